// Reading and writing by one index tensor that runs along one dimension, as gather and scatter do.
#pragma once

#include <rushlight/tensor.h>

#include "core/op_codes.h"

namespace rushlight {

/// What an index outside [0, size) throws. PyTorch's ops differ in this.
enum class BadIndex : uint8_t { Error, IndexError, Impossible };

/// The elements that an op picks, one for each of `index`. That is int64, has the indexed tensor's
/// rank and device, and is no larger than it in the other dimensions. It may be expanded.
struct Along {
  const char* op;
  const char* node;
  int64_t dim;
  Tensor index;
  BadIndex bad_index = BadIndex::Error;
};

/// A contiguous tensor of the index's shape.
Tensor take_along(const Tensor& input, const Along& along);
/// `values` broadcasts to the index's shape, and has the target's dtype and device.
void put_along(const Tensor& target, const Along& along, const Tensor& values,
               std::optional<Reduction> combine = {});
/// The same for a reduction that goes by a name, as in scatter_reduce.
void reduce_along(const Tensor& target, const Along& along, const Tensor& values,
                  std::string_view reduce, bool include_self);

}  // namespace rushlight
