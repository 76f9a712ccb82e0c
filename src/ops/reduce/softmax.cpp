// Softmax and its relatives.
#include "core/fused/softmax.h"

#include <rushlight/special.h>

#include "ops/reduce/reducing.h"
#include "ops/table.h"

namespace rushlight {
namespace {

const SoftmaxKernels* kernels_for(const Tensor& x, int64_t dim) {
  return dim + 1 >= x.dim() && x.numel() > 0 ? backend_of(x).fused().softmax : nullptr;
}

Tensor as_rows(const Tensor& x) {
  const int64_t length = x.dim() > 0 ? x.size(-1) : 1;
  const Tensor packed = x.contiguous();
  return alias(packed, {{x.numel() / length, length}, {length, 1}, packed.storage_offset()});
}

Tensor normalised(const char* op, const Tensor& x, int64_t dim, bool logarithm) {
  const no_grad guard;
  Tensor result = allocate(op, backend_of(x), x.shape(), x.dtype());
  if (x.numel() == 0) return result;
  if (const SoftmaxKernels* kernels = kernels_for(x, dim)) {
    kernels->forward(as_rows(result), as_rows(x), logarithm);
    return result;
  }
  sub(x, amax(x, dim, true), 1, Into::out(result));
  return logarithm ? result.sub_(log(sum(exp(result), dim, true)))
                   : result.div_(sum(result.exp_(), dim, true));
}

Tensor input_grad(const Tensor& g, const Tensor& y, int64_t dim, bool logarithm) {
  const SoftmaxKernels* kernels = kernels_for(y, dim);
  if (kernels == nullptr || should_record(g, y)) {
    // A row that was all -inf is NaN, which must not reach the input if nothing used the row.
    if (logarithm) {
      const Tensor total = sum(g, dim, true);
      return addcmul(g, exp(muted(y, total)), -total);
    }
    const Tensor shares = muted(y, g);
    const Tensor total = sum(g * shares, dim, true);
    return (g - total).mul_(shares);
  }
  Tensor result = allocate("softmax", backend_of(y), y.shape(), y.dtype());
  kernels->backward(as_rows(result), as_rows(g), as_rows(y), logarithm);
  return result;
}

// Only a half type, which is widened, needs blocks.
Blocks blocks_for(const Tensor& x, int64_t dim) {
  return Blocks(x, compute_dtype(x.dtype()) == x.dtype() ? DimSet::all() : DimSet::only(dim));
}

Tensor softmax_of(const char* op, const Tensor& given, int64_t dim, std::optional<DType> dtype,
                  bool logarithm) {
  const Tensor input = given.to(dtype.value_or(given.dtype()));
  if (!input.is_floating_point())
    fail<NotImplementedError>(op, ": needs a floating-point tensor, not ", input.dtype(),
                              "; call float() first, or pass dtype=");
  const int64_t axis = wrap_dim(op, dim, input.dim());
  Tensor result = blocks_for(input, axis)
                      .map(
                          [&](const Tensor& x) {
                            return normalised(op, widened(x), axis, logarithm).to(x.dtype());
                          },
                          input.detach());
  if (!should_record(input)) return result;
  Ref<Node> node = make_node(
      logarithm ? "LogSoftmaxBackward0" : "SoftmaxBackward0", edges_of(input),
      [axis, logarithm](Backward& pass) {
        const auto derivative = [&](const Tensor& g, const Tensor& y) {
          return input_grad(widened(g), widened(y), axis, logarithm).to(y.dtype());
        };
        pass.give(0, blocks_for(pass.grad(), axis).map(derivative, pass.grad(), pass.saved(0)));
      });
  node->save_output(result);
  attach(result, std::move(node));
  return result;
}

}  // namespace

Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return softmax_of("softmax", input, dim, dtype, false);
}

Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return softmax_of("log_softmax", input, dim, dtype, true);
}

Tensor logsumexp(const Tensor& input, IntList dim, bool keepdim) {
  const Reduced plan("logsumexp", input, dim, keepdim);
  const Tensor x = widened(input.detach());
  Tensor peak = x.numel() > 0 ? amax(real(x), dim, true) : sum(real(x), dim, true);
  peak = where(isinf(peak), 0, peak);
  const Tensor total = log(sum((x - peak).exp_(), dim, true)).add_(peak);
  return derive_reduction(
      alias(total.to(inexact_dtype(input.dtype())).contiguous(), contiguous_geometry(plan.shape)),
      input, plan.dims, "LogsumexpBackward0",
      [](const Tensor& g, const Tensor& values, const Tensor& result) {
        // Nothing flows back from a total of nothing, and no NaN from one that nothing used.
        const Tensor shift = result.is_complex() ? result : where(isneginf(result), 0, result);
        return weighed(conj(exp(values - shift)), g);
      });
}

void register_softmax(OpTable& table) {
  table.add("softmax(input, dim, dtype=None)", softmax, kEverywhere | kFloatOnGpu,
            "exp(x) / sum(exp(x)) along a dimension.");
  table.add("log_softmax(input, dim, dtype=None)", log_softmax, kEverywhere | kFloatOnGpu,
            "The logarithm of softmax, without its underflow.");
  table.add("logsumexp(input, dim, keepdim=False)", logsumexp, kEverywhere | kFloatOnGpu,
            "log(sum(exp(x))), without overflow.");
}

}  // namespace rushlight
