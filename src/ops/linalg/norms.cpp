// Norms of vectors and matrices, and condition numbers.
#include <rushlight/statistics.h>

#include <cmath>
#include <limits>

#include "ops/linalg/common.h"

namespace rushlight::linalg {
namespace {

using OptionalDType = std::optional<DType>;
template <class Order, class Dim>
using Norm = Tensor (*)(const Tensor&, Order, Dim, bool, OptionalDType);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_matrix_order(double ord) {
  return std::abs(ord) == 1 || std::abs(ord) == 2 || std::isinf(ord);
}

Tensor extreme(const Tensor& sizes, double ord) {
  if (ord < 0) return amin(sizes, -1);
  return sizes.size(-1) > 0 ? amax(sizes, -1) : sum(sizes, -1);
}

// Applies `measure` to the matrices in the dimensions `dim`.
Tensor measure_matrices(const Tensor& A, IntList dim, bool keepdim, OptionalDType dtype,
                        const std::function<Tensor(const Tensor&)>& measure) {
  constexpr const char* op = "linalg.matrix_norm";
  check_matrices(op, A);
  if (dim.size() != 2) fail(op, ": dim must be a 2-tuple, not ", dim);
  const DimSet chosen = DimSet::of(op, dim, A.dim());
  Dims others;
  Dims kept_shape;
  for (int64_t d = 0; d < A.dim(); ++d) {
    if (!chosen.has(d)) others.push_back(d);
    kept_shape.push_back(chosen.has(d) ? 1 : A.size(d));
  }
  const Tensor a = permute(cast_for_norm(op, A, dtype), joined(others, dim));
  const Tensor result = measure(a.to(compute_dtype(a.dtype()))).to(real_dtype(a.dtype()));
  return keepdim ? reshape(result, kept_shape) : result;
}

// The dimensions for `norm` with an order.
Dims norm_dims(const Tensor& A, DimList dim) {
  if (dim.given()) {
    if (dim.dims().empty() || dim.dims().size() > 2)
      fail("linalg.norm: dim must be of length 1 or 2, not ", dim.dims(), "; use vector_norm");
    return dim.dims().copy();
  }
  if (A.dim() != 1 && A.dim() != 2)
    fail("linalg.norm: with ord but no dim, the input must be 1D or 2D, but its shape is ",
         A.shape());
  return A.dim() == 1 ? Dims{0} : Dims{0, 1};
}

template <class Order>
Tensor cond_by_inverse(const Tensor& A, Order ord) {
  check_square("linalg.cond", A);
  const Tensor product = matrix_norm(A, ord) * matrix_norm(inv_ex(A).result, ord);
  return where(isnan(product), kInfinity, product);
}

// Runs `formula` on the CPU. An empty matrix has the condition number zero.
Tensor condition(const Tensor& A, const std::function<Tensor(const Tensor&)>& formula) {
  check_matrices("linalg.cond", A);
  const HostCall call("linalg.cond", A);
  const Tensor a = call.enter(A);
  return call.leave(a.numel() == 0 ? sum(abs(a), {-2, -1}) : formula(a));
}

}  // namespace

Tensor vector_norm(const Tensor& x, double ord, DimList dim, bool keepdim, OptionalDType dtype) {
  return rushlight::norm(cast_for_norm("linalg.vector_norm", x, dtype), ord, dim, keepdim);
}

Tensor matrix_norm(const Tensor& A, double ord, IntList dim, bool keepdim, OptionalDType dtype) {
  if (!is_matrix_order(ord))
    fail("linalg.matrix_norm: order ", ord,
         " is not supported; use 'fro', 'nuc', or plus or minus 1, 2 or inf");
  return measure_matrices(A, dim, keepdim, dtype, [ord](const Tensor& a) {
    return extreme(std::abs(ord) == 2 ? svdvals(a) : sum(abs(a), std::isinf(ord) ? -1 : -2), ord);
  });
}

Tensor matrix_norm(const Tensor& A, std::string_view ord, IntList dim, bool keepdim,
                   OptionalDType dtype) {
  if (ord != "fro" && ord != "nuc")
    fail("linalg.matrix_norm: order '", ord, "' is not supported; use 'fro', 'nuc' or a number");
  return measure_matrices(A, dim, keepdim, dtype, [ord](const Tensor& a) {
    return ord == "fro" ? vector_norm(a, 2, {-2, -1}) : sum(svdvals(a), -1);
  });
}

Tensor norm(const Tensor& A, std::optional<double> ord, DimList dim, bool keepdim,
            OptionalDType dtype) {
  if (!ord && !dim.given()) return vector_norm(A, 2, dim, keepdim, dtype);
  const Dims dims = norm_dims(A, dim);
  return ord && dims.size() == 2 ? matrix_norm(A, *ord, dims, keepdim, dtype)
                                 : vector_norm(A, ord.value_or(2), IntList(dims), keepdim, dtype);
}

Tensor norm(const Tensor& A, std::string_view ord, DimList dim, bool keepdim, OptionalDType dtype) {
  return matrix_norm(A, ord, norm_dims(A, dim), keepdim, dtype);
}

Tensor cond(const Tensor& A, double p) {
  if (!is_matrix_order(p))
    fail<ValueError>("linalg.cond: invalid norm type ", p,
                     "; use 'fro', 'nuc', or plus or minus 1, 2 or inf");
  return condition(A, [p](const Tensor& a) {
    if (std::abs(p) != 2) return cond_by_inverse(a, p);
    const Tensor S = svdvals(a);
    return p > 0 ? select(S, -1, 0) / select(S, -1, -1) : select(S, -1, -1) / select(S, -1, 0);
  });
}

Tensor cond(const Tensor& A, std::string_view p) {
  if (p != "fro" && p != "nuc")
    fail<ValueError>("linalg.cond: invalid norm type '", p, "'; use 'fro', 'nuc' or a number");
  check_square("linalg.cond", A);
  return condition(A, [p](const Tensor& a) {
    if (p == "fro") return cond_by_inverse(a, p);
    const Tensor S = svdvals(a);
    return sum(S, -1) * sum(reciprocal(S), -1);
  });
}

void register_norms(OpTable& table) {
  using Name = std::string_view;
  table.add("linalg_vector_norm(input, ord=2, dim=None, keepdim=False, *, dtype=None)", vector_norm,
            kFactory | kFloatOnGpu, "The norm of the elements along dim, taken as one vector.");
  table.add("linalg_matrix_norm(input, ord='fro', dim=(-2,-1), keepdim=False, *, dtype=None)",
            Norm<Name, IntList>{matrix_norm}, kFactory | kFloatOnGpu,
            "A norm of each matrix. The order is 'fro', 'nuc', or plus or minus 1, 2 or inf.");
  table.add("linalg_matrix_norm(input, ord, dim=(-2,-1), keepdim=False, *, dtype=None)",
            Norm<double, IntList>{matrix_norm}, kFactory | kFloatOnGpu, "");
  table.add("linalg_norm(input, ord=None, dim=None, keepdim=False, *, dtype=None)",
            Norm<std::optional<double>, DimList>{norm}, kFactory | kFloatOnGpu,
            "A vector norm over one dimension, or a matrix norm over two.");
  table.add("linalg_norm(input, ord, dim=None, keepdim=False, *, dtype=None)",
            Norm<Name, DimList>{norm}, kFactory | kFloatOnGpu, "");
  table.add(
      "linalg_cond(input, p=None)",
      [](const Tensor& A, std::optional<double> p) { return cond(A, p.value_or(2)); },
      kFactory | kFloatOnCpu, "The norm of each matrix times that of its inverse.");
  table.add(
      "linalg_cond(input, p)", [](const Tensor& A, Name p) { return cond(A, p); },
      kFactory | kFloatOnCpu, "");
}

}  // namespace rushlight::linalg
