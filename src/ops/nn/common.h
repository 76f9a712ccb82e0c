// What the families of nn.functional share.
#pragma once

#include <rushlight/functional.h>
#include <rushlight/gather.h>
#include <rushlight/shapes.h>

#include <limits>

#include "ops/pointwise/pointwise.h"
#include "ops/support/blocks.h"
#include "ops/support/checks.h"
#include "ops/support/dims.h"
#include "ops/table.h"

namespace rushlight::functional {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The slope of selu above zero, and how far below zero it reaches.
inline constexpr double kSeluScale = 1.0507009873554805;
inline constexpr double kSeluFloor = 1.7580993408473766;

/// `result` with the dtype and the memory format of `input`.
inline Tensor in_form_of(const Tensor& input, const Tensor& result) {
  return result.to(input.dtype()).contiguous(suggested_format(input.geometry()));
}

/// max(input, least), with the gradient of the input itself.
inline Tensor floored(const Tensor& input, double least) {
  return input + clamp(least - input.detach(), 0);
}

/// An `inplace` argument. As in Python, any number but zero is true.
using Switch = const std::optional<Scalar>&;

inline Into target_if(Switch inplace, const Tensor& input) {
  return inplace && !inplace->equals(0) ? Into::self(input) : Into();
}

inline Dims dims_between(int64_t start, int64_t stop) {
  Dims dims;
  for (int64_t dim = start; dim < stop; ++dim) dims.push_back(dim);
  return dims;
}

/// A vector, shaped to broadcast along `dim` of a tensor of this rank.
inline Tensor spread_along(const Tensor& vector, int64_t dim, int64_t rank) {
  Dims shape{vector.numel()};
  for (int64_t later = dim + 1; later < rank; ++later) shape.push_back(1);
  return reshape(vector, shape);
}

/// A setting with one entry for each spatial dimension, none of them below `least`.
inline Dims per_axis(std::string_view op, const char* name, IntList given, int64_t rank,
                     int64_t least) {
  if (given.rank() != 1 && given.rank() != rank)
    fail(op, ": ", name, " must be one int or ", rank, " of them, not ", given);
  Dims values;
  for (int64_t axis = 0; axis < rank; ++axis) {
    values.push_back(given[given.rank() == 1 ? 0 : axis]);
    // The upper limit keeps arithmetic on settings from overflowing.
    if (values.back() < least || values.back() > std::numeric_limits<int32_t>::max())
      fail(op, ": ", name, " must be at least ", least, " and below 2^31, not ", given);
  }
  return values;
}

}  // namespace rushlight::functional
