#include "ops/linalg/common.h"

namespace rushlight::linalg {

void check_matrices(const char* op, const Tensor& A) {
  if (A.dim() < 2)
    fail(op, ": the input must have at least 2 dimensions, but its shape is ", A.shape());
}

void check_square(const char* op, const Tensor& A) {
  check_matrices(op, A);
  if (A.size(-2) != A.size(-1))
    fail(op, ": the input must be batches of square matrices, but its shape is ", A.shape());
}

Dims common_batch(const char* op, const Tensor& A, const Tensor& B) {
  Dims batch = batch_of(A).copy();
  if (!broadcast_into(batch, batch_of(B))) fail_broadcast(op, batch_of(A), batch_of(B));
  return batch;
}

bool holds_vectors(const Tensor& A, const Tensor& B) {
  return B.dim() == 1 || B.shape() == A.shape().first(A.dim() - 1);
}

Tensor new_matrices(const Tensor& like, IntList batch, int64_t rows, int64_t columns, DType dtype) {
  lapack_for(like).check_size(rows, columns);
  Geometry geometry{joined(batch, {rows, columns}),
                    contiguous_strides(joined(batch, {columns, rows}))};
  std::swap(geometry.strides[batch.size()], geometry.strides.back());
  return allocate("linalg", backend_of(like), std::move(geometry), dtype);
}

Tensor new_vectors(const Tensor& like, IntList batch, int64_t length, DType dtype) {
  return allocate("linalg", backend_of(like), joined(batch, length), dtype);
}

Tensor column_major_copy(const Tensor& A, IntList batch) {
  Tensor copy = new_matrices(A, batch, A.size(-2), A.size(-1), A.dtype());
  backend_of(A).copy(copy, A);
  return copy;
}

bool is_column_major(const Tensor& A) {
  return (A.size(-2) < 2 || A.stride(-2) == 1) && (A.size(-1) < 2 || A.stride(-1) == A.size(-2));
}

void refuse_failure(const Tensor& info, const std::function<void(const Failure&)>& refuse) {
  refuse_any(info, [&] {
    const Tensor codes = flatten(info);
    const auto first = argmax((codes != 0).to(uint8)).item<int64_t>();
    refuse({codes[first].item<int32_t>(),
            info.dim() == 0 ? "the matrix" : join({"the matrix at batch element ", first})});
  });
}

void check_converged(const char* op, const Tensor& info) {
  refuse_failure(info, [op](const Failure& failure) {
    fail<LinAlgError>(op, ": the algorithm failed to converge, because ", failure.matrix,
                      failure.code == lapack::kNotFinite
                          ? " contains non-finite values; look for them with isfinite"
                          : " is ill-conditioned; try it in float64");
  });
}

void check_invertible(const char* op, const Tensor& info) {
  refuse_failure(info, [&](const Failure& failure) {
    if (failure.code == lapack::kNotFinite) check_converged(op, info);
    fail<LinAlgError>(
        op, ": ", failure.matrix, " is singular: diagonal element ", failure.code,
        " of its factorisation is zero; linalg.pinv and linalg.lstsq accept such matrices");
  });
}

Tensor mirror_lower(const Tensor& A) {
  return plus_adjoint(tril(A, -1)) + diag_embed(real(diagonal_of(A)));
}

Tensor grad_or_zeros(const Backward& pass, size_t output) {
  const OutputInfo& model = pass.node.outputs[output];
  const Tensor& grad = pass.output_grads[output];
  return grad.defined() ? grad : zeros(model.sizes, {model.dtype, model.device});
}

Edges Recording::edges() const {
  Edges edges;
  if (is_grad_enabled() && std::ranges::any_of(inputs, &Tensor::requires_grad)) {
    for (const Tensor& input : inputs) edges.push_back(gradient_edge(input));
  }
  return edges;
}

void Recording::finish(const Ref<Node>& node) const {
  for (const Tensor& tensor : saved) {
    const auto found =
        std::ranges::find_if(outputs, [&](const Tensor& output) { return output.is_same(tensor); });
    if (found == outputs.end()) {
      node->save(tensor);
    } else {
      node->save_output(tensor, found - outputs.begin());
    }
  }
  for (const Tensor& output : outputs) attach(output, node);
}

void record_without_derivative(const char* op, const Recording& recording) {
  record("NotImplemented", recording, [op](Backward& /*pass*/) {
    fail<NotImplementedError>(
        "the derivative for ", op,
        " is not implemented; use linalg.qr, linalg.cholesky or linalg.solve");
  });
}

}  // namespace rushlight::linalg
