// One recurrent layer in one direction, over a whole sequence, on operands that have been checked.
#pragma once

#include <array>

#include "core/fused/recurrent.h"

namespace rushlight {

/// The places of a sweep's operands. Those that a cell does without are undefined.
enum SweepSlot : uint8_t {
  kSweepInput,  ///< A row for each step of each sequence
  kHiddenState,
  kCellState,
  kInputWeight,
  kHiddenWeight,
  kInputBias,
  kHiddenBias,
  kProjection,
  kSweepSlots
};
using SweepOperands = std::array<Tensor, kSweepSlots>;

/// Takes `steps` in order. Returns the output, with a row for each of the input's; each sequence's
/// last hidden state; and, for an LSTM, its last cell state.
std::vector<Tensor> run_sweep(Cell cell, const SweepOperands& operands,
                              const std::vector<TimeStep>& steps);

}  // namespace rushlight
