// The inner loops of mixing and of distances. core/fused/ says what each computes.
#pragma once

#include "core/fused/distances.h"
#include "cpu/kernels.h"

namespace rushlight::cpu {

struct MixJob {
  void* out;
  const void* input;
  const int64_t* starts;
  const int64_t* places;
  const void* weights;
  int64_t inputs;
  int64_t outputs;
  int64_t inner;
  bool is_of_vector = false;  // whether the input is one vector, and there are weights
};

struct RowLoops {
  /// The rows of the output in [begin, end), counted over both of its first dimensions.
  ByDType<void (*)(const MixJob& job, int64_t begin, int64_t end)> mix;
  /// For an `inner` of 1, over the first dimension. It takes room for `inputs + outputs` vectors.
  ByDType<void (*)(const MixJob& job, int64_t begin, int64_t end, void* room)> mix_abreast;
  /// The entries of the rows in [begin, end). The job's input is the right operand.
  ByDType<void (*)(const MixJob& job, const void* left, int64_t begin, int64_t end)> sample;

  /// From one point to `count` others, whose coordinates are `stride` apart. By Metric.
  void (*measure[3])(double* out, const double* point, const double* others, int64_t coordinates,
                     int64_t count, int64_t stride);
};

RUSHLIGHT_LOOP_TABLE(RowLoops, row_loops)

}  // namespace rushlight::cpu
