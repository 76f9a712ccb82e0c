// Reductions. `keepdim` leaves each reduced dimension in place, with size 1.
#pragma once

#include <rushlight/pointwise.h>

#pragma GCC visibility push(default)
namespace rushlight {

struct ValuesIndices {
  Tensor values;
  Tensor indices;
};

/// Integers and bools sum to int64, unless `dtype` says otherwise.
Tensor sum(const Tensor& input, DimList dim = {}, bool keepdim = false,
           std::optional<DType> dtype = {});
Tensor mean(const Tensor& input, DimList dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
Tensor prod(const Tensor& input, DimList dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
/// The extremes over several dimensions. Equal extremes share the gradient.
Tensor amax(const Tensor& input, DimList dim = {}, bool keepdim = false);
Tensor amin(const Tensor& input, DimList dim = {}, bool keepdim = false);
Tensor all(const Tensor& input, DimList dim = {}, bool keepdim = false);
Tensor any(const Tensor& input, DimList dim = {}, bool keepdim = false);

// NaN counts as both the largest and the smallest value. Among equals, the first is chosen.
Tensor max(const Tensor& input);
Tensor min(const Tensor& input);
inline Tensor max(const Tensor& input, const Tensor& other) { return input.max(other); }
inline Tensor min(const Tensor& input, const Tensor& other) { return input.min(other); }
void max(const Tensor& input, std::floating_point auto use_maximum_or_clamp) = delete;
void min(const Tensor& input, std::floating_point auto use_minimum_or_clamp) = delete;
ValuesIndices max(const Tensor& input, int64_t dim, bool keepdim = false);
ValuesIndices min(const Tensor& input, int64_t dim, bool keepdim = false);
/// Without `dim`, the position in the flattened input.
Tensor argmax(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);

}  // namespace rushlight
#pragma GCC visibility pop
