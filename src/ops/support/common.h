// What op files share beyond the public API.
#pragma once

#include <rushlight/complex.h>
#include <rushlight/creation.h>
#include <rushlight/indexing.h>
#include <rushlight/pointwise.h>
#include <rushlight/reductions.h>
#include <rushlight/views.h>

#include "core/elements.h"
#include "core/fail.h"
#include "core/tensors.h"
#include "graph/record.h"
#include "ops/support/results.h"

namespace rushlight {

/// Throws unless `tensor` is on `backend`.
void check_same_device(const char* op, const Backend& backend, const Tensor& tensor);

/// The tensor if its device has Routines, and otherwise a copy on the CPU, which warns once per op.
/// The op moves its results back with `to(input.device())`; gradients follow both moves.
Tensor on_host(const char* op, const Tensor& input);

/// Uninitialised memory for a factory function, which calls `finish_new` once it is filled.
Tensor allocate_new(const char* op, IntList size, const TensorOptions& options, DType fallback);
Tensor allocate_like(const char* op, const Tensor& input, const TensorOptions& options,
                     MemoryFormat format);
inline Tensor finish_new(Tensor tensor, const TensorOptions& options) {
  if (options.requires_grad) tensor.requires_grad_();
  return tensor;
}

/// Hands out memory that nothing has written. In deterministic mode, that holds NaN or the largest
/// integer, so that a program which reads it still repeats its results.
Tensor unwritten(Tensor tensor);

/// A view of `length` entries along `dim`. Unlike a subscript's, its bounds are trusted.
Tensor narrow_unchecked(const Tensor& input, int64_t dim, int64_t start, int64_t length,
                        const char* node = "SliceBackward0",
                        ViewOrigin origin = ViewOrigin::Ordinary);

/// A view of part of `input`. `pick` narrows a geometry to that part.
template <class Pick>
Tensor region_view(const Tensor& input, const char* node, ViewOrigin origin, const Pick& pick) {
  Tensor view = make_view(input, pick(input.geometry()), origin);
  if (should_record(input))
    attach(view, Ref<Node>::adopt(new RegionNode(node, edges_of(input),
                                                 pick(contiguous_geometry(input.shape())))));
  return view;
}

/// The elements at `positions` along `dim`, which are trusted to lie in [0, size). `positions` is
/// int64, and has the input's shape in the other dimensions. Differentiable.
Tensor take_unchecked(const Tensor& input, int64_t dim, const Tensor& positions,
                      const char* node = "GatherBackward0");

/// Sums a gradient over the dimensions along which a tensor of this shape was broadcast.
Tensor sum_to_shape(const Tensor& grad, IntList shape);

/// `target[positions] += values` for a vector, with repeated positions adding up.
void add_at(const Tensor& target, const Tensor& positions, const Tensor& values);

}  // namespace rushlight
