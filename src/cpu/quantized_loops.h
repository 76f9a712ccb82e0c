// The inner loops of products in integers; see Note [Packed weights].
#pragma once

#include "core/fused/quantized.h"
#include "cpu/product_loops.h"

namespace rushlight::cpu {

/// Rows of inputs that have been rounded to bytes, with a scale and a starting sum for each group.
struct RoundedRows {
  Matrix<int8_t> codes;
  Matrix<float> scales;
  Matrix<int32_t> starts;

  RUSHLIGHT_INLINE RoundedRows from(int64_t row) const {
    return {codes.from(row, 0), scales.from(row, 0), starts.from(row, 0)};
  }
  RUSHLIGHT_INLINE RoundedRows after(int64_t groups, int64_t inputs) const {
    return {codes.from(0, inputs), scales.from(0, groups), starts.from(0, groups)};
  }
};

struct QuantizedProduct {
  Matrix<float> out;
  int64_t outputs;
  const float* bias;
  RoundedRows input;
  const int32_t* codes;
  int64_t words;   // of each output
  int64_t groups;  // likewise
  const void* scales;
  /// Whether each row of the input is followed by what rounding lost, in groups of its own. Those
  /// with a scale of zero are not filled in.
  bool has_remainders = false;

  // For a dynamic product, whose input has only codes.
  const int32_t* code_sums = nullptr;
  float input_scale = 1;
  int32_t zero_point = 0;
};

struct ValueRange {
  float least;
  float most;
};

struct QuantizedLoops {
  /// For some rows of the input, and one of the sets of `panels_at_once` that cover the weight.
  using Multiply = void (*)(const QuantizedProduct& product, int64_t row, int64_t rows,
                            int64_t index);

  int64_t panels_at_once;
  Multiply dynamic;
  Multiply in_bytes;
  Multiply in_nibbles;

  /// It includes zero, and is NaN unless all values are finite.
  ValueRange (*range)(const float* values, int64_t count);
  void (*round_all)(int8_t* codes, const float* values, int64_t count, float scale,
                    int32_t zero_point);
  /// Returns the sum of the results' sizes.
  double (*scale)(float* out, const float* values, const float* factors, int64_t count);
  /// One row, which has `groups * group_length` values.
  void (*round_groups)(const RoundedRows& row, const float* values, int64_t groups,
                       int64_t group_length, int64_t bits);
};

RUSHLIGHT_LOOP_TABLE(QuantizedLoops, quantized_loops)

}  // namespace rushlight::cpu
