// Pooling by a backend's fused kernels, on operands that have been checked.
#pragma once

#include "core/fused/pooling.h"
#include "ops/nn/windows.h"

namespace rushlight::functional {

class FusedPooling {
 public:
  /// Whether the kernels can pool the last dimensions of `input` into `stops`.
  static bool suits(const Tensor& input, IntList stops);

  /// With adaptive windows.
  FusedPooling(const Tensor& input, IntList stops);
  FusedPooling(const Tensor& input, const Windows& windows, bool counts_padding = false,
               int64_t divisor = 0);

  [[nodiscard]] ValuesIndices maxima(const Tensor& input, bool with_indices) const;
  [[nodiscard]] Tensor averages(const Tensor& input) const;

 private:
  /// The input's gradient: each output's goes to its index, or without any is shared evenly.
  [[nodiscard]] Tensor spread(const Tensor& grad, const Tensor& indices) const;
  [[nodiscard]] MemoryFormat kernel_format() const {
    return pool_.channels > 1 ? format_ : contiguous_format;
  }
  [[nodiscard]] MemoryFormat result_format(bool of_maxima) const;
  [[nodiscard]] const char* node_name(bool of_maxima) const;

  int64_t rank_;
  Dims input_shape_;
  Dims output_shape_;
  MemoryFormat format_;
  Pool pool_;
};

}  // namespace rushlight::functional
