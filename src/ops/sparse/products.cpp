// The two products of a sparse matrix, each of which gives the other's derivatives.
#include <rushlight/gather.h>

#include "core/fused/mixing.h"
#include "ops/sparse/patterns.h"
#include "ops/support/blocks.h"
#include "ops/support/checks.h"
#include "ops/table.h"

namespace rushlight::sparse {
namespace {

Tensor sample(const SharedPattern& pattern, const Tensor& left, const Tensor& right);

const MixingKernels* kernels_for(const Tensor& dense) {
  const bool suits = dense.dtype() == float32 || dense.dtype() == float64;
  return suits && dense.numel() > 0 ? backend_of(dense).fused().mixing : nullptr;
}

Tensor in_compute_dtype(const Tensor& input) {
  return is_inexact(input.dtype()) ? input.to(compute_dtype(input.dtype())) : input;
}

// Calls `visit(block)` on the entries, few enough at a time for a row of `dense` each.
template <class Visit>
void each_block(const Pattern& pattern, const Tensor& dense, const Visit& visit) {
  Blocks({pattern.count(), dense.size(1)}, DimSet::only(1), dense.device(), dense.numel())
      .each(visit);
}

Tensor mixed_rows(const Pattern& pattern, const Tensor& values, const Tensor& dense, int64_t dim) {
  const Dims shape{pattern.shape[dim], dense.size(1)};
  const MixingKernels* kernels = kernels_for(dense);
  if (kernels != nullptr && pattern.count() > 0) {
    const auto [starts, places, order] = grouping_of(pattern, dim);
    Tensor result = empty(shape, dense.options());
    kernels->mix(unsqueeze(result, 0), unsqueeze(dense.contiguous(), 0),
                 {starts, places, order.defined() ? take(values, order) : values.contiguous()});
    return result;
  }
  Tensor result = zeros(shape, dense.options());
  each_block(pattern, dense, [&](const Block& block) {
    const Tensor rows = index_select(dense, 0, block.of(pattern.indices[1 - dim]));
    index_add(result, 0, block.of(pattern.indices[dim]), rows * unsqueeze(block.of(values), 1), 1,
              Into::self(result));
  });
  return result;
}

// The matrix with these values times `dense` if `dim` is 0, and its transpose times that if 1.
Tensor mix(const SharedPattern& pattern, const Tensor& values, const Tensor& dense, int64_t dim) {
  Tensor result;
  {
    const no_grad guard;
    result = mixed_rows(*pattern, in_compute_dtype(values), in_compute_dtype(dense), dim)
                 .to(dense.dtype());
  }
  if (!should_record(values, dense)) return result;
  Ref<Node> node =
      make_node("SparseAddmmBackward0", edges_of(values, dense), [pattern, dim](Backward& pass) {
        if (pass.needs(0)) {
          const Tensor other = conj(pass.saved(1));
          pass.give(0, dim == 0 ? sample(pattern, pass.grad(), other)
                                : sample(pattern, other, pass.grad()));
        }
        if (pass.needs(1)) pass.give(1, mix(pattern, conj(pass.saved(0)), pass.grad(), 1 - dim));
      });
  node->save(node->edges[1] ? values : Tensor());
  node->save(node->edges[0] ? dense : Tensor());
  attach(result, std::move(node));
  return result;
}

Tensor sampled_rows(const Pattern& pattern, const Tensor& left, const Tensor& right) {
  Tensor result = empty(pattern.count(), left.options());
  const MixingKernels* kernels = kernels_for(left);
  if (kernels != nullptr && pattern.count() > 0) {
    const auto [starts, places, order] = grouping_of(pattern, 0);
    kernels->sample(result, left.contiguous(), right.contiguous(), {starts, places, {}});
    return order.defined() ? index_copy(result, 0, order, result) : result;
  }
  each_block(pattern, left, [&](const Block& block) {
    const Tensor terms = index_select(left, 0, block.of(pattern.indices[0])) *
                         index_select(right, 0, block.of(pattern.indices[1]));
    block.of(result).copy_(sum(terms, 1));
  });
  return result;
}

// The elements of left @ right.T at the pattern's entries.
Tensor sample(const SharedPattern& pattern, const Tensor& left, const Tensor& right) {
  Tensor result;
  {
    const no_grad guard;
    result =
        sampled_rows(*pattern, in_compute_dtype(left), in_compute_dtype(right)).to(left.dtype());
  }
  if (!should_record(left, right)) return result;
  Ref<Node> node =
      make_node("SparseSampledAddmmBackward0", edges_of(left, right), [pattern](Backward& pass) {
        for (const int64_t dim : {0, 1}) {
          if (pass.needs(dim))
            pass.give(dim, mix(pattern, pass.grad(), conj(pass.saved(1 - dim)), dim));
        }
      });
  node->save(node->edges[1] ? left : Tensor());
  node->save(node->edges[0] ? right : Tensor());
  attach(result, std::move(node));
  return result;
}

SharedPattern matrix_pattern(const char* op, const Tensor& model, const Tensor& first,
                             const Tensor& second) {
  SharedPattern pattern = pattern_of(model);
  if (model.dim() != 2 || pattern->rank() != 2) {
    fail(op, ": the sparse operand must be a matrix with scalar values, but has shape ",
         model.shape(), " and ", model.dim() - pattern->rank(), " dense dimensions");
  }
  check_same_dtype(op, first, second, "both operands");
  for (const Tensor& operand : {first, second})
    check_same_device(op, backend_of(pattern->indices), operand);
  return pattern;
}

Tensor checked_mix(const Tensor& model, const Tensor& values, const Tensor& dense,
                   bool transposed) {
  const SharedPattern pattern = matrix_pattern("mm", model, values, dense);
  const int64_t dim = transposed ? 1 : 0;
  if (dense.dim() != 2 || dense.size(0) != model.size(1 - dim) ||
      values.shape() != IntList(pattern->count())) {
    fail("mm: shapes ", model.shape(), " and ", dense.shape(), " cannot be multiplied");
  }
  return mix(pattern, values, dense, dim);
}

Tensor checked_sample(const Tensor& model, const Tensor& left, const Tensor& right) {
  const SharedPattern pattern = matrix_pattern("sampled_addmm", model, left, right);
  if (left.dim() != 2 || right.dim() != 2 || left.size(1) != right.size(0) ||
      left.size(0) != model.size(0) || right.size(1) != model.size(1)) {
    fail("sampled_addmm: shapes ", left.shape(), " and ", right.shape(),
         " cannot be multiplied to give ", model.shape());
  }
  return sample(pattern, left, t(right));
}

}  // namespace

void register_products(OpTable& table) {
  table.add("_sparse_mix(model, values, dense, transposed)", checked_mix, kFunction, "");
  table.add("_sparse_sample(model, left, right)", checked_sample, kFunction, "");
}

}  // namespace rushlight::sparse
