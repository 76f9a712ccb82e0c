// Lengths of vectors, and distances between them.
#include <rushlight/statistics.h>

#include "ops/nn/common.h"

namespace rushlight::functional {

Tensor normalize(const Tensor& input, double p, DimList dim, double eps) {
  // In float16 a length can overflow, and eps is zero.
  const Tensor x = input.dtype() == float16 ? widened(input) : input;
  return (x / clamp(norm(x, p, dim, true), eps)).to(input.dtype());
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  const DType dtype = promote_types(x1.dtype(), x2.dtype());
  if (!is_floating_point(dtype))
    fail("cosine_similarity: needs floating-point tensors, not ", dtype, "; call float() first");
  if (!(eps >= 0)) fail("cosine_similarity: eps must be non-negative, not ", eps);
  const Size shape = broadcast_shapes(x1.shape(), x2.shape());
  const auto direction = [&](const Tensor& given) {
    const Tensor x = expand(widened(given.to(dtype)), shape);
    return x / floored(norm(x, 2, dim, true), eps);
  };
  return sum(direction(x1) * direction(x2), dim).to(dtype);
}

Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p, double eps, bool keepdim) {
  return norm(x1 - x2 + eps, p, -1, keepdim);
}

void register_normalization(OpTable& table) {
  table.add("_nn_normalize(input, p=2.0, dim=1, eps=1e-12)", normalize, kFactory | kFloatOnGpu,
            "Scales vectors to length 1.");
  table.add("cosine_similarity(x1, x2, dim=1, eps=1e-08)", cosine_similarity,
            kFunction | kFloatOnGpu, "The cosine of the angle between vectors.");
  table.add("pairwise_distance(x1, x2, p=2.0, eps=1e-06, keepdim=False)", pairwise_distance,
            kFunction, "The norm of x1 - x2 + eps along the last dimension.");
}

}  // namespace rushlight::functional
