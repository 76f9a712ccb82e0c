// What the samplers share.
#pragma once

#include <rushlight/random.h>

#include "core/random_stream.h"
#include "ops/support/blocks.h"

namespace rushlight {

class OpTable;

/// The stream of `generator`, which must suit the tensor's device, or that device's own.
RandomStream& stream_for(const char* op, const Tensor& tensor, const Generator* generator);

/// The largest finite value of a floating dtype.
double largest_value(DType dtype);

/// Memory to draw a new tensor in. With out=, it is in the order of the target's.
Tensor allocate_drawn(const char* op, IntList size, const TensorOptions& options, DType fallback,
                      Into into);
/// The drawn tensor, or the out= target with its values.
Tensor deliver_drawn(const char* op, Tensor drawn, const TensorOptions& options, Into into);

/// Normal values for `target`, in its own memory if that is dense. `into` is where they will go.
Tensor draw_normal(const char* op, const Tensor& target, double mean, double deviation,
                   const Generator* generator, Into into = {});

/// A node that gives each of its inputs a gradient of zero.
Ref<Node> constant_node(const char* name, Edges&& edges);

/// Overwrites `target` with the tensor that `draw()` returns, which may be `target` itself.
/// The values are taken not to depend on the old ones, or on `parameter`.
template <class Draw>
Tensor redraw(const char* op, const char* node_name, const Tensor& target, const Draw& draw,
              const Tensor& parameter = {}) {
  check_writable(op, target);
  Ref<Node> node;
  const Tensor& other = parameter.defined() ? parameter : target;
  if (is_inexact(target.dtype()) && should_record(target, other)) {
    check_recordable_write(op, target);
    node =
        constant_node(node_name, parameter.defined() ? edges_of(target, other) : edges_of(target));
  }
  const Tensor values = draw();
  if (!values.is_same(target)) backend_of(target).copy(target, values);
  finish_write(target, std::move(node));
  return target;
}

/// Dense memory of `dtype`, in the order of the model's. Numbers are drawn in that order.
inline Tensor room_like(const char* op, const Tensor& model, DType dtype) {
  return allocate(op, backend_of(model), geometry_like(op, model, preserve_format), dtype);
}

inline Tensor dense_room(const char* op, const Tensor& target) {
  return is_dense(target.geometry()) ? target : room_like(op, target, target.dtype());
}

/// Values for `target` that are drawn in a wider dtype, by `draw(model)`. A large target gets them
/// a stretch at a time, in its own memory if that is dense.
template <class Draw>
Tensor draw_widely(const char* op, const Tensor& target, const Draw& draw) {
  const Blocks stretches(target.numel(), {}, target.device(), target.numel());
  if (stretches.is_single()) return draw(target);
  Tensor values = dense_room(op, target);
  const Tensor memory = alias(values, {{values.numel()}, {1}, values.storage_offset()});
  stretches.each([&](const Block& block) {
    const Tensor stretch = block.of(memory);
    backend_of(stretch).copy(stretch, draw(stretch));
  });
  return values;
}

}  // namespace rushlight
