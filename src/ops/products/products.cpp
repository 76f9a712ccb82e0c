// Products that are composed from matmul and mul.
#include "core/mismatch.h"
#include "ops/pointwise/pointwise.h"
#include "ops/support/shapes.h"

namespace rushlight {
namespace {

void check_ranks(const char* op, const Tensor& a, int64_t a_rank, const Tensor& b, int64_t b_rank) {
  if (a.dim() != a_rank || b.dim() != b_rank)
    fail(op, ": expected a ", a_rank, "D and a ", b_rank, "D tensor, but the shapes are ",
         a.shape(), " and ", b.shape());
}

// Checks operands of fixed ranks, whose stacks do not broadcast.
void check_factors(const char* op, const Tensor& a, int64_t a_rank, const Tensor& b,
                   int64_t b_rank) {
  check_ranks(op, a, a_rank, b, b_rank);
  check_same_dtype(op, a, b);
  if (a.size(-1) != b.size(b_rank == 3 ? 1 : 0) || (a_rank == 3 && a.size(0) != b.size(0)))
    fail(op, ": shapes ", a.shape(), " and ", b.shape(), " cannot be multiplied: rows of the ",
         "first must be as long as columns of the second",
         a_rank == 3 ? ", and the stacks equally deep" : "",
         show_product(a.shape(), b.shape(), false));
}

// Half types are summed and scaled in float, so that the result is rounded once.
Scalar as_factor(const char* op, const Scalar& number, DType dtype) {
  return as_element(op, number, is_inexact(dtype) ? compute_dtype(dtype) : dtype);
}

// Zeros that still depend on `term`, so that it gets a gradient.
Tensor left_out(const Tensor& term) {
  return masked_fill(term, ones({}, {bool_, term.device()}), 0);
}

// `product` is fresh, and is overwritten.
Tensor add_product(const char* op, const char* node, const Tensor& input, Tensor product,
                   const Scalar& beta, const Scalar& alpha) {
  if (!is_expandable_to(input.shape(), product.shape()))
    fail(op, ": the input of shape ", input.shape(), " cannot be expanded to the product's shape ",
         product.shape(), show_expansion(input.shape(), product.shape()));
  check_same_device(op, backend_of(product), input);
  const DType dtype = input.dtype();
  const Scalar weight = as_factor(op, beta, dtype);
  const Scalar scale = as_factor(op, alpha, dtype);
  if (!scale.equals(1)) product = scale.equals(0) ? left_out(product) : unhalved(product) * scale;
  product.add_(weight.equals(0) ? left_out(input) : input, weight);
  return recorded_as(node, product.to(dtype));
}

// Alone among in-place ops, and as in PyTorch, this one grows its tensor to the result's shape.
Tensor addbmm_(const Tensor& input, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
               const Scalar& alpha) {
  const bool records = should_record(input, batch1, batch2);
  if (records) check_recordable_write("addbmm_", input);
  const Tensor result = addbmm(input, batch1, batch2, beta, alpha);
  if (result.shape() == input.shape()) return input.copy_(result);
  if (records && input.impl().base)
    fail("addbmm_: cannot differentiate the growth of a view to the shape ", result.shape(),
         "; use addbmm");
  claim_memory("addbmm_", input);
  input.set_data(resize_(input.detach(), result.shape()).copy_(result.detach()));
  if (records) set_history(input, gradient_edge(result));
  return input;
}

// PyTorch takes one number as a dot product, which the CPU does not lower.
Casts cast_for_inner(const Arg* args) {
  const Tensor& a = args[0].operand.tensor();
  const Tensor& b = args[1].operand.tensor();
  const bool is_dot =
      a.dim() == 0 || b.dim() == 0 || (a.numel() == a.size(-1) && b.numel() == b.size(-1));
  return {is_dot ? Precision::Unchanged : Precision::Lower, Precision::Widest};
}

}  // namespace

Tensor mv(const Tensor& input, const Tensor& vec) {
  check_factors("mv", input, 2, vec, 1);
  return matmul(input, vec);
}

Tensor bmm(const Tensor& input, const Tensor& mat2) {
  check_factors("bmm", input, 3, mat2, 3);
  return recorded_as("BmmBackward0", matmul(input, mat2));
}

Tensor vdot(const Tensor& input, const Tensor& other) {
  check_factors("vdot", input, 1, other, 1);
  return dot(conj(input), other);
}

Tensor inner(const Tensor& input, const Tensor& other) {
  if (input.dim() == 0 || other.dim() == 0) return input * other;
  check_same_dtype("inner", input, other);
  if (input.size(-1) != other.size(-1))
    fail("inner: the last dimension must match, but the shapes are ", input.shape(), " and ",
         other.shape());
  return tensordot(input, other, -1, -1);
}

Tensor outer(const Tensor& input, const Tensor& vec2) {
  check_ranks("outer", input, 1, vec2, 1);
  return unsqueeze(input, 1) * vec2;
}

Tensor kron(const Tensor& input, const Tensor& other) {
  // Each dimension of the result is a pair: which block, and where in it.
  Dims blocks;
  Dims within;
  Dims sizes;
  for (int64_t back = std::max(input.dim(), other.dim()); back > 0; --back) {
    const int64_t count = back <= input.dim() ? input.size(-back) : 1;
    const int64_t length = back <= other.dim() ? other.size(-back) : 1;
    for (const int64_t size : {count, int64_t{1}}) blocks.push_back(size);
    for (const int64_t size : {int64_t{1}, length}) within.push_back(size);
    sizes.push_back(checked_numel("kron", {count, length}));
  }
  return reshape(view(input.contiguous(), blocks) * view(other.contiguous(), within), sizes);
}

Tensor cross(const Tensor& input, const Tensor& other, std::optional<int64_t> dim) {
  const IntList shape = input.shape();
  const int64_t first = std::ranges::find(shape, 3) - shape.begin();
  if (!dim && first == shape.rank())
    fail("cross: there is no dimension of size 3 in the shape ", input.shape());
  const int64_t axis = dim ? existing_dim("cross", input, *dim) : first;
  if (input.dim() != other.dim() || input.shape()[axis] != 3 || other.shape()[axis] != 3)
    fail("cross: both operands need the same number of dimensions, and length 3 along dimension ",
         axis, ", but the shapes are ", input.shape(), " and ", other.shape());
  check_same_dtype("cross", input, other);
  const std::vector<Tensor> a = unbind(unhalved(input), axis);
  const std::vector<Tensor> b = unbind(unhalved(other), axis);
  const auto minor = [&](size_t i, size_t j) { return (a[i] * b[j]) - (a[j] * b[i]); };
  return recorded_as("LinalgCrossBackward0",
                     stack({minor(1, 2), minor(2, 0), minor(0, 1)}, axis).to(input.dtype()));
}

Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
             const Scalar& alpha) {
  check_factors("addmm", mat1, 2, mat2, 2);
  check_same_dtype("addmm", input, mat1);
  return add_product("addmm", "AddmmBackward0", input, mm(mat1, mat2), beta, alpha);
}

Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, const Scalar& beta,
             const Scalar& alpha) {
  check_factors("addmv", mat, 2, vec, 1);
  check_same_dtype("addmv", input, mat);
  return add_product("addmv", "AddmvBackward0", input, matmul(mat, vec), beta, alpha);
}

Tensor addr(const Tensor& input, const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
            const Scalar& alpha) {
  check_ranks("addr", vec1, 1, vec2, 1);
  const DType dtype = result_type(std::array<Operand, 3>{input, vec1, vec2});
  if (!is_inexact(dtype) && !(beta.is_integral() && alpha.is_integral()))
    fail("addr: for ", dtype, " tensors, beta and alpha must be integers, not ", beta, " and ",
         alpha);
  const Tensor scaled = unhalved(vec1.to(dtype)) * as_factor("addr", alpha, dtype);
  return add_product("addr", "AddrBackward0", input.to(dtype), outer(scaled, vec2.to(dtype)), beta,
                     1);
}

Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
               const Scalar& alpha) {
  check_factors("baddbmm", batch1, 3, batch2, 3);
  check_same_dtype("baddbmm", input, batch1);
  return add_product("baddbmm", "BaddbmmBackward0", input, matmul(batch1, batch2), beta, alpha);
}

Tensor addbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
              const Scalar& alpha) {
  check_factors("addbmm", batch1, 3, batch2, 3);
  check_same_dtype("addbmm", input, batch1);
  const Tensor wide = flatten(transpose(batch1, 0, 1), 1);
  return add_product("addbmm", "AddbmmBackward0", input, mm(wide, flatten(batch2, 0, 1)), beta,
                     alpha);
}

void register_products(OpTable& table) {
  table.add("mv(input, vec)", mv, kEverywhere | kLowerOnGpu,
            "The product of a matrix and a vector.");
  table.add("bmm(input, mat2)", bmm, kEverywhere | kLower,
            "The products of two stacks of equally many matrices.");
  table.add("vdot(input, other)", vdot, kEverywhere | kWidestOnGpu,
            "The inner product of two vectors, with the first conjugated.");
  table
      .add("inner(input, other)", inner, kEverywhere,
           "Sums products over the last dimension of both.")
      .choose_casts = cast_for_inner;
  table.add("outer(input, vec2)", outer, kEverywhere, "The outer product of two vectors.");
  table.alias("ger", "outer");
  table.add("kron(input, other)", kron, kEverywhere,
            "The Kronecker product: a copy of other for each element of input, scaled by it.");
  table.add("cross(input, other, dim=None)", cross, kEverywhere | kWidestOnGpu,
            "The cross product of vectors along dim, or along the first dimension of size 3.");
  table.add("addmm(input, mat1, mat2, *, beta=1, alpha=1)", addmm, kPointwise | kLower,
            "beta * input + alpha * mm(mat1, mat2).");
  table.add("addmv(input, mat, vec, *, beta=1, alpha=1)", addmv,
            kPointwise | kInPlaceFunction | kLowerOnGpu, "beta * input + alpha * mv(mat, vec).");
  table.add("addr(input, vec1, vec2, *, beta=1, alpha=1)", addr, kPointwise | kLowerOnGpu,
            "beta * input + alpha * outer(vec1, vec2).");
  table.add("baddbmm(input, batch1, batch2, *, beta=1, alpha=1)", baddbmm, kPointwise | kLower,
            "beta * input + alpha * bmm(batch1, batch2).");
  table.add("addbmm(input, batch1, batch2, *, beta=1, alpha=1)", addbmm, kEverywhere | kLower,
            "beta * input + alpha * bmm(batch1, batch2).sum(0).");
  table.add("addbmm_(input, batch1, batch2, *, beta=1, alpha=1)", addbmm_, kMethod,
            "addbmm in place. The tensor is resized if it broadcasts.");
}

}  // namespace rushlight
