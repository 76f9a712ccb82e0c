#pragma once

#include <rushlight/tensor.h>

#include <array>

#include "core/fused.h"

namespace rushlight {

/// The three tensors that a convolution ties together.
enum ConvolutionPart : uint8_t { kImage, kWeight, kResponse };

/// A convolution in two dimensions, of float32 tensors that are not empty. The image is not padded.
struct PlaneConvolution {
  using Pair = std::array<int64_t, 2>;

  /// The one that is wanted is contiguous, or else an image or response with the channels last.
  std::array<Tensor, 3> parts;
  /// For the response: contiguous, or undefined.
  Tensor bias;
  Pair stride;
  Pair padding;
  Pair dilation;
  int64_t groups;
};

/// Convolution without an unfolded copy. The tensors are float32 or float64, and not empty:
///
///   patches   (N, groups * C, *kernel, *stops), a view of a padded image, with any strides
///   filters   (groups, O, C, *kernel), with any strides
///   response  (N, groups * O, *stops), contiguous or with the channels last
class ConvolutionKernels {
 public:
  virtual ~ConvolutionKernels() = default;

  /// `bias` is contiguous, or undefined.
  virtual void respond(const Tensor& response, const Tensor& patches, const Tensor& filters,
                       const Tensor& bias) const = 0;
  /// The gradient of contiguous `filters`, given that of the response.
  virtual void filter_grad(const Tensor& filters, const Tensor& patches,
                           const Tensor& response) const = 0;
  /// Computes one part from the others and returns true, if there is a better method for it.
  [[nodiscard]] virtual bool try_planes(ConvolutionPart wanted,
                                        const PlaneConvolution& convolution) const = 0;
};

}  // namespace rushlight
