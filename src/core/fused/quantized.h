// Note [Packed weights]
// A quantized layer keeps its weight only in the form that products read, which is the same on
// every processor. The codes are int32 words, [panels, words, 16]: a panel has 16 outputs, side by
// side, and a word has one output's codes for the next few inputs. With 8 bits those are four
// signed bytes. With 4 bits they are eight, each plus 8: the low halves of the bytes come first.
// Outputs and inputs are padded to whole panels and groups.
#pragma once

#include <rushlight/tensor.h>

#include "core/fused.h"

namespace rushlight {

inline constexpr int64_t kPanelOutputs = 16;
inline constexpr int64_t kGroupGranule = 32;

/// An element is its code, times its group's scale, times its input's.
struct GroupedWeight {
  Tensor codes;
  Tensor scales;        ///< [panels, groups, 16], with the bits of bfloat16
  Tensor input_scales;  ///< with the bits of float32
  int64_t bits;
};

/// Each computes input @ weight.T + bias in integers. `out` and `input` are float32 matrices that
/// are not empty, `bias` is float32 or undefined, and all tensors are contiguous.
class QuantizedKernels {
 public:
  virtual ~QuantizedKernels() = default;

  /// Each row of the input is scaled, and rounded to 8 bits in the weight's groups, whose length is
  /// a multiple of kGroupGranule.
  virtual void grouped_linear(const Tensor& out, const Tensor& input, const GroupedWeight& weight,
                              const Tensor& bias) const = 0;
  /// For 8 bits, with a float32 scale and the int32 sum of the codes for each output of each panel.
  /// The whole input is rounded to 7 bits, as in PyTorch. False if it is not finite.
  [[nodiscard]] virtual bool dynamic_linear(const Tensor& out, const Tensor& input,
                                            const Tensor& codes, const Tensor& scales,
                                            const Tensor& sums, const Tensor& bias) const = 0;
};

}  // namespace rushlight
