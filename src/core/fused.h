// Note [Fused kernels]
// What training spends its time in has kernels beyond the primitives, in families whose interfaces
// are in core/fused/. A backend may lack any family, as the meta device lacks all; the op is then
// composed of primitives, so a fused kernel only ever adds speed. An op calls a kernel only with
// the dtypes and layouts that its interface names. A backward kernel serves only while no graph is
// being recorded.
#pragma once

namespace rushlight {

class AttentionKernels;
class ConvolutionKernels;
class DropoutKernels;
class LinearKernels;
class LossKernels;
class NormKernels;
class OptimizerKernels;
class PoolingKernels;
class RecurrentKernels;
class SoftmaxKernels;

struct FusedKernels {
  const AttentionKernels* attention = nullptr;
  const ConvolutionKernels* convolution = nullptr;
  const DropoutKernels* dropout = nullptr;
  const LinearKernels* linear = nullptr;
  const LossKernels* losses = nullptr;
  const NormKernels* norms = nullptr;
  const OptimizerKernels* optimizers = nullptr;
  const PoolingKernels* pooling = nullptr;
  const RecurrentKernels* recurrent = nullptr;
  const SoftmaxKernels* softmax = nullptr;
};

}  // namespace rushlight
