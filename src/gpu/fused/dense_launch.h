// Launching a kernel on dense tensors, which it finds through the `starts` of its arguments.
#pragma once

#include <bit>

#include "gpu/gpu_backend.h"

namespace rushlight::gpu {

/// `DATA(buffer, i)` points at the first T of operand i, `STORED` at its first Stored1, and
/// `HAS(i)` says whether it is defined.
inline constexpr std::string_view kDenseSource = R"c(
#define DATA(buffer, operand) ((GLOBAL T*)(buffer + args.starts[operand]))
#define STORED(buffer, operand) ((GLOBAL Stored1*)(buffer + args.starts[operand]))
#define HAS(operand) (args.starts[operand] >= 0)
)c";

/// `FOLD` gives each `member` of a `team` the merger of their values, through the shared `parts`.
inline constexpr std::string_view kFoldSource = R"c(
#define FOLD(value, MERGE)                                                       \
  parts[thread] = value;                                                         \
  BARRIER;                                                                       \
  for (u32 gap = team / 2; gap > 0; gap /= 2) {                                  \
    if (member < gap) parts[thread] = MERGE(parts[thread], parts[thread + gap]); \
    BARRIER;                                                                     \
  }                                                                              \
  value = parts[thread - member];                                                \
  BARRIER;
#define PLUS(a, b) ((a) + (b))
)c";

/// The size of the team that folds a row of this length.
inline int64_t folding_team(int64_t length) {
  constexpr int64_t kElementsPerThread = 4;
  const int64_t wanted = std::min(ceil_div(length, kElementsPerThread), kGroupSize);
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(wanted)));
}

/// The first operand must be defined. `reach` bounds the positions that the kernel works out.
template <class Arguments, size_t kCount = std::extent_v<decltype(Arguments::starts)>>
void launch_dense(Recipe recipe, uint16_t variant, int64_t reach, int64_t groups,
                  const std::type_identity_t<std::array<const Tensor*, kCount>>& operands,
                  Arguments arguments) {
  recipe.variant = variant;
  recipe.wide = needs_wide(reach);
  std::array<Buffer, kCount> buffers{};
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool present = operands[i] != nullptr && operands[i]->defined();
    if (present) buffers[i] = place_of(*operands[i]).buffer;
    arguments.starts[i] = present ? place_of(*operands[i]).offset : -1;
  }
  gpu_of(*operands[0]).launch(recipe, groups, buffers, arguments);
}

}  // namespace rushlight::gpu
