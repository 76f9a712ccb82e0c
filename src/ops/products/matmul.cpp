// Matrix products.
#include <rushlight/matmul.h>

#include "core/mismatch.h"
#include "ops/lanes/lanes.h"
#include "ops/support/checks.h"
#include "ops/support/common.h"
#include "ops/support/dims.h"
#include "ops/table.h"

namespace rushlight {
namespace {

IntList batch_shape(const Tensor& tensor) {
  return tensor.shape().first(std::max<int64_t>(tensor.dim() - 2, 0));
}

// An operand as a stack of matrices: a geometry with three dimensions over some tensor's storage.
struct MatrixStack {
  Tensor memory;
  Geometry geometry;
};

// Reads `source`, a geometry over `tensor`, with the shape `sizes`; copies if no strides can.
MatrixStack reshaped(const Tensor& tensor, Geometry source, Dims sizes) {
  if (std::optional<Dims> strides = strides_for_view(source, sizes))
    return {tensor, {std::move(sizes), std::move(*strides), source.offset}};
  return {duplicate(alias(tensor, std::move(source)), tensor.dtype(), contiguous_format),
          contiguous_geometry(sizes)};
}

// Broadcasts the tensor to `batch`, and reads it with the three sizes `stack`.
MatrixStack as_stack(const Tensor& tensor, IntList batch, Dims stack) {
  const Geometry& own = tensor.geometry();
  // One matrix serves the whole batch, and a vector's stride suits either axis.
  if (tensor.dim() <= 2)
    return {tensor, {std::move(stack), {0, own.strides[0], own.strides.back()}, own.offset}};
  const Dims sizes = joined(batch, tensor.shape().after(tensor.dim() - 2));
  return reshaped(tensor, {sizes, broadcast_strides(own, sizes), own.offset}, std::move(stack));
}

Tensor multiply(const char* op, const Tensor& a, const Tensor& b) {
  const int64_t inner = a.shape()[a.dim() - 1];
  if (const int64_t other_inner = b.shape()[std::max<int64_t>(b.dim() - 2, 0)];
      inner != other_inner) {
    fail(op, ": shapes ", a.shape(), " and ", b.shape(),
         " cannot be multiplied: the first has rows of length ", inner,
         ", but the second has columns of length ", other_inner,
         ". Transpose or reshape one of them", show_product(a.shape(), b.shape()));
  }
  // As in PyTorch, a product of stacks that multiplies nothing takes the second one's dtype.
  const bool vacuous = b.dim() > 2 && (a.numel() == 0 || b.numel() == 0);
  if (!vacuous) check_same_dtype(op, a, b, "both operands");
  Backend& backend = backend_of(a);
  check_same_device(op, backend, b);
  Dims batch = batch_shape(a).copy();
  if (b.dim() > 2 && !broadcast_into(batch, batch_shape(b))) {
    fail(op, ": shapes ", a.shape(), " and ", b.shape(),
         " cannot be multiplied: their stacks do not broadcast. Before the last two dimensions, "
         "each size must match the size that it lines up with, or one of them must be 1",
         show_product(a.shape(), b.shape()));
  }

  const int64_t rows = a.dim() > 1 ? a.shape()[a.dim() - 2] : 1;
  const int64_t columns = b.dim() > 1 ? b.shape()[b.dim() - 1] : 1;
  Dims sizes = batch;
  if (a.dim() > 1) sizes.push_back(rows);
  if (b.dim() > 1) sizes.push_back(columns);
  Tensor result = allocate(op, backend, sizes, b.dtype());

  // The matrices of `a` that meet one matrix of `b` make a single tall product.
  const IntList others = batch_shape(b);
  int64_t shared = 0;
  while (a.dim() > 2 && shared < std::ssize(batch) &&
         (shared >= others.rank() || others[others.rank() - 1 - shared] == 1))
    ++shared;
  const IntList outer = IntList(batch).first(std::ssize(batch) - shared);
  const int64_t height = IntList(batch).after(outer.rank()).numel() * rows;
  const MatrixStack left = as_stack(a, batch, {outer.numel(), height, inner});
  const MatrixStack right =
      shared == 0 ? as_stack(b, batch, {outer.numel(), inner, columns})
                  : as_stack(b, joined(outer, Dims(shared, 1)), {outer.numel(), inner, columns});
  backend.matmul(result, left.memory, left.geometry, right.memory, right.geometry);
  return result;
}

// All the rows of a stack, as one matrix.
Tensor tall(const Tensor& matrices) { return flatten(matrices, 0, -2); }

// The products of two stacks, as the gradient of a stack of this shape. Along the dimensions over
// which that was broadcast they add up, which a longer inner dimension does without storing them.
Tensor summed_products(const Tensor& left, const Tensor& right, IntList shape) {
  const int64_t rows = left.size(-2);
  const int64_t inner = left.size(-1);
  const int64_t columns = right.size(-1);
  // Otherwise the products take less room than the copies would.
  if (shape.rank() < 2 || rows * columns <= inner * (rows + columns)) return matmul(left, right);
  Dims batch = batch_shape(left).copy();
  broadcast_into(batch, batch_shape(right));
  const int64_t rank = std::ssize(batch);
  const IntList own = shape.first(shape.rank() - 2);
  if (own.numel() == IntList(batch).numel()) return matmul(left, right);
  Dims kept;
  Dims summed;
  int64_t length = inner;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const int64_t place = dim + own.rank() - rank;
    const bool adds = place < 0 || own[place] != batch[dim];
    (adds ? summed : kept).push_back(dim);
    length *= adds ? batch[dim] : 1;
  }
  const auto lengthened = [&](const Tensor& stack) {
    const Tensor all = expand(stack, joined(batch, {inner, stack.size(-1)}));
    return reshape(permute(all, joined(kept, summed, {rank, rank + 1})),
                   joined(own, {length, stack.size(-1)}));
  };
  return matmul(lengthened(left.mT()).mT(), lengthened(right));
}

bool is_column_major(const Tensor& matrix) {
  return matrix.dim() == 2 && matrix.stride()[0] == 1 && matrix.stride()[1] > 1;
}

struct ProductDerivative {
  int64_t a_rank;
  int64_t b_rank;
  bool b_is_transposed;

  void operator()(Backward& pass) const {
    // A vector acts as a row on the left, and as a column on the right.
    Tensor g = b_rank == 1 ? unsqueeze(pass.grad(), -1) : pass.grad();
    if (a_rank == 1) g = unsqueeze(g, -2);
    if (pass.needs(0)) {
      Tensor b = b_rank == 1 ? unsqueeze(pass.saved(1), 1) : pass.saved(1);
      Tensor own = g;
      stack_summed_lanes(pass, 0, own, b);
      pass.give(0, summed_products(own, adjoint(b), input_shape(pass, 0)));
    }
    if (pass.needs(1)) {
      Tensor a = a_rank == 1 ? unsqueeze(pass.saved(0), 0) : pass.saved(0);
      stack_summed_lanes(pass, 1, a, g);
      const Tensor grad = b_rank > 2 ? summed_products(adjoint(a), g, input_shape(pass, 1))
                                     : shared_matrix_grad(tall(a), tall(g));
      pass.give(1, b_rank == 1 ? squeeze(grad, 1) : grad);
    }
  }

  // In `x @ w.t()`, a gradient laid out like w.t() becomes w's without a copy.
  [[nodiscard]] Tensor shared_matrix_grad(const Tensor& a, const Tensor& g) const {
    return b_is_transposed ? t(mm(t(g), conj(a))) : mm(adjoint(a), g);
  }
};

// PyTorch names the node after the last of the steps into which it breaks a product.
const char* node_name(int64_t a_rank, int64_t b_rank) {
  if (a_rank > 2 || b_rank > 2) return "UnsafeViewBackward0";
  if (a_rank == 2) return b_rank == 2 ? "MmBackward0" : "MvBackward0";
  return b_rank == 2 ? "SqueezeBackward4" : "DotBackward0";
}

Tensor product(const char* op, const Tensor& a, const Tensor& b) {
  Tensor result = multiply(op, a, b);
  if (!should_record(a, b)) return result;
  Ref<Node> node = make_node(node_name(a.dim(), b.dim()), edges_of(a, b),
                             ProductDerivative{a.dim(), b.dim(), is_column_major(b)});
  node->save(node->edges[1] ? a : Tensor());
  node->save(node->edges[0] ? b : Tensor());
  attach(result, std::move(node));
  return result;
}

}  // namespace

Tensor matmul(const Tensor& input, const Tensor& other) {
  if (input.dim() == 0 || other.dim() == 0) {
    fail("matmul: both operands need at least one dimension, but the shapes are ", input.shape(),
         " and ", other.shape(), "; use * to scale");
  }
  // Rows that do not form one tall matrix are copied anyway. As in PyTorch, backward keeps that
  // copy, and so the input may be overwritten meanwhile.
  if (input.dim() > 2 && other.dim() <= 2 && !input.is_contiguous() && should_record(other)) {
    const int64_t inner = input.size(-1);
    if (!strides_for_view(input.geometry(), {input.numel() / inner, inner}))
      return product("matmul", input.contiguous(), other);
  }
  return product("matmul", input, other);
}

Tensor mm(const Tensor& input, const Tensor& other) {
  if (input.dim() != 2 || other.dim() != 2)
    fail("mm: each operand must be a matrix, but the shapes are ", input.shape(), " and ",
         other.shape(), "; use matmul");
  return product("mm", input, other);
}

Tensor dot(const Tensor& input, const Tensor& other) {
  if (input.dim() != 1 || other.dim() != 1)
    fail("dot: 1D tensors expected, but the shapes are ", input.shape(), " and ", other.shape(),
         "; use matmul, or flatten them");
  return product("dot", input, other);
}

Tensor Tensor::matmul(const Tensor& other) const { return rushlight::matmul(*this, other); }
Tensor Tensor::mm(const Tensor& other) const { return rushlight::mm(*this, other); }
Tensor Tensor::dot(const Tensor& other) const { return rushlight::dot(*this, other); }

void register_matmul(OpTable& table) {
  table.add("matmul(input, other)", matmul, kEverywhere | kLower,
            "The product of vectors, matrices, or stacks of matrices whose leading dimensions "
            "broadcast.");
  table.add("mm(input, mat2)", mm, kEverywhere | kLower, "The product of two matrices.");
  table.add("dot(input, tensor)", dot, kEverywhere | kWidestOnGpu,
            "The inner product of two vectors, without conjugation.");
}

}  // namespace rushlight
