// The fused kernels that serve inside `vmap`. Ops compose the other families of primitives.
#include "core/fused/convolution.h"
#include "core/fused/pooling.h"
#include "core/fused/softmax.h"
#include "transforms/batch.h"

namespace rushlight::batch {
namespace {

class Softmax final : public SoftmaxKernels {
 public:
  explicit Softmax(const SoftmaxKernels& below) : below_(below) {}

  void forward(const Tensor& out, const Tensor& input, bool logarithm) const override {
    const Call call({out}, {input});
    call.fill_stacked(
        out, [&](const Tensor& all) { below_.forward(all, call.stacked(input), logarithm); });
  }
  void backward(const Tensor& input_grad, const Tensor& grad, const Tensor& result,
                bool logarithm) const override {
    const Call call({input_grad}, {grad, result});
    call.fill_stacked(input_grad, [&](const Tensor& all) {
      below_.backward(all, call.stacked(grad), call.stacked(result), logarithm);
    });
  }

 private:
  const SoftmaxKernels& below_;
};

// The memory of a dense tensor, as a vector.
Tensor flat(const Tensor& dense) {
  return dense.defined() ? alias(dense, {{dense.numel()}, {1}, dense.storage_offset()}) : dense;
}

// The kernels count their planes from the number of elements.
class Pooling final : public PoolingKernels {
 public:
  explicit Pooling(const PoolingKernels& below) : below_(below) {}

  [[nodiscard]] bool takes_channels_last() const override { return below_.takes_channels_last(); }

  void maximum(const Tensor& out, const Tensor& indices, const Tensor& input,
               const Pool& pool) const override {
    const Call call({out, indices}, {input});
    call.fill_stacked(flat(out), [&](const Tensor& all) {
      const auto run = [&](const Tensor& places) {
        below_.maximum(all, places, call.stacked(flat(input)), pool);
      };
      indices.defined() ? call.fill_stacked(flat(indices), run) : run(indices);
    });
  }
  void average(const Tensor& out, const Tensor& input, const Pool& pool) const override {
    const Call call({out}, {input});
    call.fill_stacked(flat(out), [&](const Tensor& all) {
      below_.average(all, call.stacked(flat(input)), pool);
    });
  }
  void backward(const Tensor& input_grad, const Tensor& grad, const Tensor& indices,
                const Pool& pool) const override {
    const Call call({input_grad}, {grad, indices});
    call.fill_stacked(flat(input_grad), [&](const Tensor& all) {
      below_.backward(all, call.stacked(flat(grad)),
                      indices.defined() ? call.stacked(flat(indices)) : indices, pool);
    });
  }

 private:
  const PoolingKernels& below_;
};

// The lanes of a batch of images as more images, if its strides allow; otherwise undefined.
Tensor as_more_images(const Call& call, const Tensor& images) {
  const Tensor all = call(images);
  Dims sizes = images.geometry().sizes;
  sizes[0] *= call.lanes();
  std::optional<Dims> strides = strides_for_view(all.geometry(), sizes);
  if (!strides) return {};
  Geometry geometry{sizes, images.geometry().strides, all.storage_offset()};
  geometry.strides[0] = (*strides)[0];
  return alias(all, std::move(geometry));
}

Tensor in_lane(const Call& call, const Tensor& operand, int64_t lane) {
  if (!operand.defined()) return operand;
  const Tensor all = call(operand);
  int64_t offset = all.storage_offset();
  for (int64_t dim = call.depth() - 1; dim >= 0; lane /= all.shape()[dim--])
    offset += lane % all.shape()[dim] * all.stride()[dim];
  return alias(all, {operand.geometry().sizes, operand.geometry().strides, offset});
}

bool is_shared(const Tensor& operand) {
  return !operand.defined() || !has_lanes(operand.untyped_storage());
}

bool is_laid_out_like(const Tensor& images, const Tensor& model) {
  return images.defined() && images.stride()[0] == model.numel() / model.size(0);
}

// Lanes that share their filters are one larger batch. Others take turns.
class Convolution final : public ConvolutionKernels {
 public:
  explicit Convolution(const ConvolutionKernels& below) : below_(below) {}

  void respond(const Tensor& response, const Tensor& patches, const Tensor& filters,
               const Tensor& bias) const override {
    const Call call({response}, {patches, filters, bias});
    if (is_shared(filters) && is_shared(bias)) {
      const Tensor responses = as_more_images(call, response);
      const Tensor all_patches = as_more_images(call, patches);
      if (is_laid_out_like(responses, response) && all_patches.defined())
        return below_.respond(responses, all_patches, filters, bias);
    }
    for (int64_t lane = 0; lane < call.lanes(); ++lane) {
      below_.respond(in_lane(call, response, lane), in_lane(call, patches, lane),
                     in_lane(call, filters, lane), in_lane(call, bias, lane));
    }
  }

  void filter_grad(const Tensor& filters, const Tensor& patches,
                   const Tensor& response) const override {
    const Call call({filters}, {patches, response});
    for (int64_t lane = 0; lane < call.lanes(); ++lane) {
      below_.filter_grad(in_lane(call, filters, lane), in_lane(call, patches, lane),
                         in_lane(call, response, lane));
    }
  }

  [[nodiscard]] bool try_planes(ConvolutionPart wanted,
                                const PlaneConvolution& convolution) const override {
    const auto& parts = convolution.parts;
    const Call call({parts[wanted]},
                    {parts[(wanted + 1) % 3], parts[(wanted + 2) % 3], convolution.bias});
    PlaneConvolution own = convolution;
    if (is_shared(parts[kWeight]) && is_shared(convolution.bias)) {
      for (const ConvolutionPart part : {kImage, kResponse})
        own.parts[part] = as_more_images(call, parts[part]);
      if (is_laid_out_like(own.parts[kImage], parts[kImage]) &&
          is_laid_out_like(own.parts[kResponse], parts[kResponse]))
        return below_.try_planes(wanted, own);
    }
    for (int64_t lane = 0; lane < call.lanes(); ++lane) {
      for (size_t part = 0; part < parts.size(); ++part)
        own.parts[part] = in_lane(call, parts[part], lane);
      own.bias = in_lane(call, convolution.bias, lane);
      if (!below_.try_planes(wanted, own)) return false;
    }
    return true;
  }

 private:
  const ConvolutionKernels& below_;
};

template <class Layer, class Kernels>
const Kernels* over(const Kernels* below) {
  return below != nullptr ? new Layer(*below) : nullptr;
}

}  // namespace

FusedKernels make_fused(Backend& below) {
  const FusedKernels& own = below.fused();
  return {.convolution = over<Convolution>(own.convolution),
          .pooling = over<Pooling>(own.pooling),
          .softmax = over<Softmax>(own.softmax)};
}

}  // namespace rushlight::batch
