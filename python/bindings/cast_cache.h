// Under autocast, a weight that is used many times is converted once.
#pragma once

#include <rushlight/tensor.h>

namespace rushlight::python {

/// `tensor.to(dtype)`, in memory that this thread's earlier conversion shares, if the tensor is a
/// leaf that needs a gradient or a view of one, and has not been written since.
Tensor cached_cast(const Tensor& tensor, DType dtype);
void clear_cast_cache();

}  // namespace rushlight::python
