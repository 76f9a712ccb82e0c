// Ops that change which elements a tensor views, and leave the elements alone. Graphs save
// snapshots, so none of these disturbs a backward pass through earlier ops.
#include "ops/support/shapes.h"

namespace rushlight {
namespace {

// Grows the storage of `tensor` until it holds `geometry`.
void make_room(const char* op, const Tensor& tensor, const Geometry& geometry) {
  if (checked_numel(op, geometry.sizes, tensor.element_size()) == 0) return;
  const std::optional<Extent> extent = extent_of(geometry);
  if (!extent || extent->first < 0 || extent->last >= INT64_MAX / tensor.element_size()) {
    fail(op, ": size ", geometry.sizes, ", stride ", geometry.strides, " and offset ",
         geometry.offset, " are out of bounds for any storage");
  }
  const int64_t nbytes = (extent->last + 1) * tensor.element_size();
  Storage& storage = tensor.untyped_storage();
  if (nbytes <= storage.nbytes()) return;
  if (storage.is_foreign() || storage.has_arrays()) {
    fail(op, ": the size ", geometry.sizes,
         " needs more memory, but the storage is not resizable, ",
         "as an outside array or another process shares it; clone() the tensor first");
  }
  const int64_t old_count = storage.nbytes() / tensor.element_size();
  storage.grow(nbytes);
  unwritten(alias(tensor, {{extent->last + 1 - old_count}, {1}, old_count}));
}

void check_not_quantized(const Tensor& tensor) {
  if (tensor.is_quantized()) fail_quantized(tensor.dtype());
}

void check_settable(const Tensor& input, const Tensor& source) {
  check_not_quantized(input);
  check_same_dtype("set_", input, source);
  check_same_device("set_", backend_of(input), source);
  if (should_record(input, source)) check_recordable_write("set_", input);
}

// Turns `input` into `view`, which is a view of it.
Tensor become(const char* op, const Tensor& input, const Tensor& view) {
  check_not_quantized(input);
  const bool records = should_record(input);
  if (records) check_recordable_write(op, input);
  const Edge history = records ? gradient_edge(view) : Edge{};
  input.set_data(view);
  if (records) set_history(input, history);
  return input;
}

}  // namespace

Tensor resize_(const Tensor& input, IntList size, std::optional<MemoryFormat> format) {
  if (input.requires_grad())
    fail("resize_: cannot resize variables that require grad; use reshape(), or detach() first");
  check_not_quantized(input);
  if (!format && input.shape() == size) return input;
  checked_numel("resize_", size);
  Geometry geometry{size.copy(),
                    strides_in_format("resize_", size, format.value_or(contiguous_format)),
                    std::max<int64_t>(input.storage_offset(), 0)};
  make_room("resize_", input, geometry);
  input.set_data(alias(input, std::move(geometry)));
  return input;
}

Tensor set_(const Tensor& input, const Tensor& source) {
  check_settable(input, source);
  Ref<Node> node;
  if (should_record(input, source)) {
    node = make_node("NotImplemented", edges_of(input, source), [](Backward& /*pass*/) {
      fail<NotImplementedError>("set_: it has no derivative; use copy_(), or call it in no_grad");
    });
  }
  input.set_data(source);
  if (node) attach(input, std::move(node));
  return input;
}

Tensor set_(const Tensor& input, const Tensor& source, int64_t storage_offset, IntList size,
            IntList stride) {
  check_settable(input, source);
  if (storage_offset < 0 || storage_offset > INT64_MAX / 2)
    fail("set_: invalid storage offset ", storage_offset);
  if (!stride.empty() && stride.size() != size.size())
    fail("set_: the size ", size, " and the stride ", stride, " must have the same length");
  const Geometry geometry{size.copy(), stride.empty() ? contiguous_strides(size) : stride.copy(),
                          source.storage_offset() + storage_offset};
  make_room("set_", source, geometry);
  return set_(input, as_strided(source, geometry.sizes, geometry.strides, geometry.offset));
}

void register_resizing(OpTable& table) {
  table.add("resize_(input, *size, memory_format=None)", resize_, kMethod,
            "Gives the tensor this shape and a dense layout. Its storage grows if need be, and "
            "new elements are not initialised.");
  table.add(
      "resize_as_(input, the_template, *, memory_format=None)",
      [](const Tensor& input, const Tensor& model, std::optional<MemoryFormat> format) {
        return resize_(input, model.shape(),
                       format == preserve_format ? suggested_format(model.geometry()) : format);
      },
      kBoth, "resize_ to the shape of another tensor.");
  table.add(
      "_set(input, source)",
      [](const Tensor& input, const Tensor& source) { return set_(input, source); }, kFunction, "");
  table.add(
      "_set(input, source, storage_offset, size, stride)",
      [](const Tensor& input, const Tensor& source, int64_t offset, IntList size, IntList stride) {
        return set_(input, source, offset, size, stride);
      },
      kFunction, "");

  constexpr std::string_view kDoc = "Turns the tensor itself into that view of it.";
  const auto swap = [](const Tensor& input, int64_t dim0, int64_t dim1) {
    return become("transpose_", input, transpose(input, dim0, dim1));
  };
  table.add("transpose_(input, dim0, dim1)", swap, kMethod, kDoc);
  table.add("swapdims_(input, dim0, dim1)", swap, kMethod, kDoc);
  table.add("swapaxes_(input, axis0, axis1)", swap, kMethod, kDoc);
  table.add(
      "t_(input)", [](const Tensor& input) { return become("t_", input, t(input)); }, kMethod,
      kDoc);
  table.add(
      "squeeze_(input, *dim=None)",
      [](const Tensor& input, DimList dim) {
        return become("squeeze_", input, squeeze(input, dim));
      },
      kMethod, kDoc);
  table.add(
      "unsqueeze_(input, dim)",
      [](const Tensor& input, int64_t dim) {
        return become("unsqueeze_", input, unsqueeze(input, dim));
      },
      kMethod, kDoc);
  table.add(
      "as_strided_(input, size, stride, storage_offset=None)",
      [](const Tensor& input, IntList size, IntList stride, std::optional<int64_t> offset) {
        return become("as_strided_", input, as_strided(input, size, stride, offset));
      },
      kBoth, kDoc);
}

}  // namespace rushlight
