// Reading and writing the elements that index tensors and masks pick; see Note [Offsets].
#pragma once

#include <rushlight/tensor.h>

namespace rushlight {

/// An integer tensor that indexes dimension `dim`, or a bool mask over the dimensions from it on.
struct Selector {
  int64_t dim;
  Tensor index;
};
/// In order of dimension.
using Selectors = SmallVector<Selector, 3>;

Tensor take_selected(const Tensor& input, const Selectors& selectors);
/// `values` broadcasts to the selection, and has the target's dtype.
void put_selected(const Tensor& target, const Selectors& selectors, const Tensor& values,
                  bool accumulate);
/// The same for any subscript.
void put_subscript(const Tensor& target, std::span<const Index> indices, const Tensor& values,
                   bool accumulate);

}  // namespace rushlight
