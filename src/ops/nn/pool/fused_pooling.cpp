#include "ops/nn/pool/fused_pooling.h"

namespace rushlight::functional {
namespace {

Tensor allocate_in(Backend& backend, IntList shape, DType dtype, MemoryFormat format) {
  return allocate("pooling", backend, {shape.copy(), strides_in_format("pooling", shape, format)},
                  dtype);
}

// Runs `kernel(kernels, to, from)` on tensors of the arithmetic's dtype, in the layout `own`.
template <class Kernel>
Tensor run(const Tensor& source, IntList shape, MemoryFormat own, MemoryFormat format,
           const Kernel& kernel) {
  const DType dtype = compute_dtype(source.dtype());
  Backend& backend = backend_of(source);
  Tensor result = allocate_in(backend, shape, dtype, own);
  const bool is_ready = source.dtype() == dtype && source.is_contiguous(own);
  kernel(*backend.fused().pooling, result, is_ready ? source : duplicate(source, dtype, own));
  if (dtype == source.dtype() && format == own) return result;
  return duplicate(result, source.dtype(), format);
}

}  // namespace

bool FusedPooling::suits(const Tensor& input, IntList stops) {
  return input.is_floating_point() && input.numel() > 0 && stops.numel() > 0 && stops.rank() <= 3 &&
         backend_of(input).fused().pooling != nullptr;
}

FusedPooling::FusedPooling(const Tensor& input, IntList stops)
    : rank_(stops.rank()),
      input_shape_(input.shape().copy()),
      output_shape_(joined(input.shape().first(input.dim() - rank_), stops)),
      format_(input.dim() == rank_ + 2 ? suggested_format(input.geometry()) : contiguous_format) {
  for (int64_t i = 0; i < rank_; ++i)
    pool_.axes[3 - rank_ + i] = {.input = input.size(i - rank_), .output = stops[i], .size = 0};
  constexpr int64_t kFewestChannels = 4;
  constexpr int64_t kLargestPlane = int64_t{1} << 24;  // whose places are exact as floats
  if (format_ != contiguous_format && input.size(1) >= kFewestChannels &&
      pool_.inputs() <= kLargestPlane && backend_of(input).fused().pooling->takes_channels_last())
    pool_.channels = input.size(1);
}

FusedPooling::FusedPooling(const Tensor& input, const Windows& windows, bool counts_padding,
                           int64_t divisor)
    : FusedPooling(input, windows.stops) {
  for (int64_t i = 0; i < rank_; ++i) {
    PoolAxis& axis = pool_.axes[3 - rank_ + i];
    axis.size = windows.kernel[i];
    axis.stride = windows.stride[i];
    axis.padding = windows.padding[i];
    axis.dilation = windows.dilation[i];
  }
  pool_.counts_padding = counts_padding;
  pool_.divisor = divisor;
}

ValuesIndices FusedPooling::maxima(const Tensor& input, bool with_indices) const {
  const bool records = should_record(input);
  Tensor indices;
  if (with_indices || records)
    indices = allocate_in(backend_of(input), output_shape_, int64, kernel_format());
  const MemoryFormat format = result_format(true);
  Tensor result = run(input, output_shape_, kernel_format(), format,
                      [&](const PoolingKernels& kernels, const Tensor& to, const Tensor& from) {
                        kernels.maximum(to, indices, from, pool_);
                      });
  if (records) {
    Ref<Node> node = make_node(node_name(true), edges_of(input), [*this](Backward& pass) {
      pass.give(0, spread(pass.grad(), pass.saved(0)));
    });
    node->save(indices);
    attach(result, std::move(node));
  }
  return {std::move(result), with_indices ? indices.contiguous(format) : Tensor()};
}

Tensor FusedPooling::averages(const Tensor& input) const {
  Tensor result = run(input, output_shape_, kernel_format(), result_format(false),
                      [&](const PoolingKernels& kernels, const Tensor& to, const Tensor& from) {
                        kernels.average(to, from, pool_);
                      });
  return derive(std::move(result), input, node_name(false),
                [*this](const Tensor& grad) { return spread(grad, {}); });
}

Tensor FusedPooling::spread(const Tensor& grad, const Tensor& indices) const {
  Tensor result = run(grad, input_shape_, kernel_format(), format_,
                      [&](const PoolingKernels& kernels, const Tensor& to, const Tensor& from) {
                        kernels.backward(to, from, indices, pool_);
                      });
  if (!should_record(grad)) return result;
  Ref<Node> node = make_node("PoolBackwardBackward0", edges_of(grad), [*this](Backward& pass) {
    const Tensor places = pass.saved(0);
    if (!places.defined()) {
      pass.give(0, averages(pass.grad()));
      return;
    }
    const Tensor picked = gather(pass.grad().flatten(-rank_), -1, clamp(places, 0).flatten(-rank_));
    pass.give(0, where(places < 0, 0, picked.view(places.shape())));
  });
  node->save(indices);
  attach(result, std::move(node));
  return result;
}

// Of PyTorch's pools in three dimensions, only max_pool3d keeps the channels last.
MemoryFormat FusedPooling::result_format(bool of_maxima) const {
  return rank_ < 3 || (of_maxima && pool_.axes[2].size > 0) ? format_ : contiguous_format;
}

const char* FusedPooling::node_name(bool of_maxima) const {
  // As in PyTorch, one dimension goes by the name of two.
  static constexpr const char* kNames[][2] = {
      {"AvgPool2DBackward0", "AvgPool3DBackward0"},
      {"MaxPool2DWithIndicesBackward0", "MaxPool3DWithIndicesBackward0"},
      {"AdaptiveAvgPool2DBackward0", "AdaptiveAvgPool3DBackward0"},
      {"AdaptiveMaxPool2DBackward0", "AdaptiveMaxPool3DBackward0"}};
  return kNames[(pool_.axes[2].size == 0 ? 2 : 0) + (of_maxima ? 1 : 0)][rank_ == 3 ? 1 : 0];
}

}  // namespace rushlight::functional
