// What the families of reductions share.
#pragma once

#include "ops/pointwise/pointwise.h"
#include "ops/support/blocks.h"

namespace rushlight {

/// Which dimensions of an input are reduced, and what that leaves.
struct Reduced {
  Reduced(const char* op, const Tensor& input, DimSet reduced, bool keepdim);
  /// No dims, or an empty list, means all of them.
  Reduced(const char* op, const Tensor& input, DimList dim, bool keepdim);

  DimSet dims;
  Dims listed;
  Dims shape;
  int64_t count = 1;  // inputs per output
};

/// A reduction without history. An empty input gives `of_nothing`.
Tensor reduce(const char* op, Reduction reduction, const Tensor& input, const Reduced& plan,
              DType dtype, const Scalar& of_nothing, int64_t divisor = 1);

/// A reduction's result, or its gradient, with the reduced dimensions put back at size 1.
Tensor unreduce(const Tensor& reduced, IntList input_sizes, DimSet dims);

/// Adds up a reduction's results for the blocks of its input; see Note [Blocks].
class BlockTotals {
 public:
  BlockTotals(const Tensor& input, const Reduced& plan) : input_(input), plan_(plan) {}

  /// `part` is contiguous, and has kept its dimensions.
  void add(const Block& block, Tensor part);
  [[nodiscard]] Tensor get() const { return alias(totals_, contiguous_geometry(plan_.shape)); }

 private:
  const Tensor& input_;
  const Reduced& plan_;
  Tensor totals_;
};

/// The sums of the real `terms(block)`, in the widest real dtype, without history.
template <class Terms>
Tensor sum_of_terms(const char* op, const Tensor& input, const Reduced& plan, const Terms& terms) {
  const DType wide = backend_of(input).at_best(float64);
  const Blocks blocks(input);
  if (blocks.is_single()) return reduce(op, Reduction::Sum, terms(Block{}), plan, wide, 0);
  BlockTotals totals(input, plan);
  blocks.each([&](const Block& block) {
    const Tensor part = terms(block);
    totals.add(block, reduce(op, Reduction::Sum, part, {op, part, plan.dims, true}, wide, 0));
  });
  return totals.get();
}

/// Records a reduction whose derivative is `derivative(grad, input, result)`. It gets the gradient
/// and the result unreduced. Unless it `needs_result`, that is undefined and may be overwritten.
template <class Derivative>
Tensor derive_reduction(Tensor result, const Tensor& input, DimSet dims, const char* name,
                        const Derivative& derivative, bool needs_result = true) {
  if (!should_record(input)) return result;
  Ref<Node> node = make_node(name, edges_of(input), [dims, derivative](Backward& pass) {
    const Tensor x = pass.saved(0);
    const Tensor y = pass.saved(1);
    pass.give(0, derivative(unreduce(pass.grad(), x.shape(), dims), x,
                            y.defined() ? unreduce(y, x.shape(), dims) : y));
  });
  node->save(input);
  needs_result ? node->save_output(result) : node->save({});
  attach(result, std::move(node));
  return result;
}

/// Records a result that is one of the input's elements. Those equal to it share the gradient.
Tensor derive_choice(Tensor result, const Tensor& input, const Reduced& plan, const char* name);

/// The sum of the squared sizes of the elements, in the widest real dtype, without history.
Tensor sum_of_squares(const char* op, const Tensor& input, const Reduced& plan);

/// Running totals along `dim`, without history.
Tensor running(const char* op, Reduction reduction, const Tensor& input, int64_t dim, DType dtype);

/// The products of the elements before each one along `dim`.
Tensor products_before(const Tensor& input, int64_t dim);

inline Tensor reversed(const Tensor& input, int64_t dim) {
  return slice(input, dim, None, None, -1);
}

/// The positions along `dim`, shaped to broadcast against `input`.
Tensor positions_along(const Tensor& input, int64_t dim);

}  // namespace rushlight
