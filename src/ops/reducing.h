// What the families of reductions share.
#pragma once

#include "ops/pointwise.h"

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

/// Records a reduction whose derivative is `derivative(grad, input, result)`. It gets the gradient
/// and the result unreduced.
template <class Derivative>
Tensor derive_reduction(Tensor result, const Tensor& input, DimSet dims, const char* name,
                        const Derivative& derivative) {
  if (!should_record(input)) return result;
  Ref<Node> node = make_node(name, edges_of(input), [dims, derivative](Backward& pass) {
    const Tensor x = pass.saved(0);
    pass.give(0, derivative(unreduce(pass.grad(), x.shape(), dims), x,
                            unreduce(pass.saved(1), x.shape(), dims)));
  });
  node->save(input);
  node->save_output(result);
  attach(result, std::move(node));
  return result;
}

/// Records a result that is one of the input's elements. Those equal to it share the gradient.
Tensor derive_choice(Tensor result, const Tensor& input, const Reduced& plan, const char* name);

/// The sum of the squared sizes of the elements, in the widest real dtype, without history.
Tensor sum_of_squares(const char* op, const Tensor& input, const Reduced& plan);

/// The products of the elements before each one along `dim`.
Tensor products_before(const Tensor& input, int64_t dim);

inline Tensor reversed(const Tensor& input, int64_t dim) {
  return slice(input, dim, None, None, -1);
}

/// The positions along `dim`, shaped to broadcast against `input`.
Tensor positions_along(const Tensor& input, int64_t dim);

}  // namespace rushlight
