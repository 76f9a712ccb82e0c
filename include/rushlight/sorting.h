// Sorting, searching and counting. Every sort is stable, and puts NaN above all numbers.
#pragma once

#include <rushlight/reductions.h>

#include <string_view>

#pragma GCC visibility push(default)
namespace rushlight {

ValuesIndices sort(const Tensor& input, int64_t dim = -1, bool descending = false);
Tensor argsort(const Tensor& input, int64_t dim = -1, bool descending = false);
/// The k largest or smallest elements, in order.
ValuesIndices topk(const Tensor& input, int64_t k, int64_t dim = -1, bool largest = true);
/// The kth smallest element, counting from 1.
ValuesIndices kthvalue(const Tensor& input, int64_t k, int64_t dim = -1, bool keepdim = false);
/// Of an even count, the lower of the middle two.
Tensor median(const Tensor& input);
ValuesIndices median(const Tensor& input, int64_t dim, bool keepdim = false);
Tensor nanmedian(const Tensor& input);
ValuesIndices nanmedian(const Tensor& input, int64_t dim, bool keepdim = false);
/// The smallest of the commonest values.
ValuesIndices mode(const Tensor& input, int64_t dim = -1, bool keepdim = false);
/// `q` is a number or a vector. `interpolation` is linear, lower, higher, midpoint or nearest.
Tensor quantile(const Tensor& input, const Operand& q, std::optional<int64_t> dim = {},
                bool keepdim = false, std::string_view interpolation = "linear");
Tensor nanquantile(const Tensor& input, const Operand& q, std::optional<int64_t> dim = {},
                   bool keepdim = false, std::string_view interpolation = "linear");

/// Where each value would go in the matching row of `sorted`: before its equals, or after if
/// `right`.
Tensor searchsorted(const Tensor& sorted, const Operand& values, bool right = false);
/// Where `elements` are among `test_elements`.
Tensor isin(const Operand& elements, const Operand& test_elements);

struct Unique {
  Tensor values;
  Tensor inverse;  ///< Where each element, or each slice along `dim`, is among the values.
  Tensor counts;
};
/// The distinct elements, or slices along `dim`, in sorted order.
Unique unique(const Tensor& input, std::optional<int64_t> dim = {});
/// The same without sorting: one value for each run of equals.
Unique unique_consecutive(const Tensor& input, std::optional<int64_t> dim = {});

/// How often each non-negative integer occurs, or the sum of its weights.
Tensor bincount(const Tensor& input, const OptionalTensor& weights = {}, int64_t minlength = 0);
/// Counts in bins of equal width. If min equals max, they span the data.
Tensor histc(const Tensor& input, int64_t bins = 100, double min = 0, double max = 0);

struct Histogram {
  Tensor hist;
  Tensor bin_edges;
};
Histogram histogram(const Tensor& input, const Tensor& bin_edges, const OptionalTensor& weight = {},
                    bool density = false);

}  // namespace rushlight
#pragma GCC visibility pop
