// Reading and writing by index tensors.
#include "core/levels.h"
#include "ops/index/along.h"
#include "ops/index/selection.h"
#include "ops/quantized/quantized.h"
#include "ops/sparse/sparse.h"
#include "ops/support/dims.h"
#include "ops/support/shapes.h"

namespace rushlight {
namespace {

// Throughout, a 0-d tensor acts as a vector of one element.

Tensor checked_index(const char* op, const Tensor& input, const Tensor& index) {
  if (index.dtype() != int64 && index.dtype() != int32 && index.numel() > 0)
    fail(op, ": the index must be int64 or int32, not ", index.dtype(), "; convert with long()");
  check_same_device(op, backend_of(input), index);
  return index.long_();
}

void check_source(const char* op, const Tensor& input, const Tensor& source) {
  check_same_dtype(op, input, source);
  check_same_device(op, backend_of(input), source);
}

// For an index with an entry per element, as gather and scatter take.
Along by_elements(const char* op, const char* node, const Tensor& input, int64_t dim,
                  const Tensor& index) {
  Along along{op, node, wrap_dim(op, dim, input.dim()),
              atleast_1d(checked_index(op, input, index))};
  const Size shape(input.dim() > 0 ? input.shape() : IntList({1}));
  if (index.numel() == 0) {
    along.index = view(along.index, Dims(shape.size()));  // it may have any shape
    return along;
  }
  if (along.index.dim() != shape.rank())
    fail(op, ": the index of shape ", index.shape(), " must have the same number of dimensions ",
         "as the input of shape ", input.shape());
  for (int64_t other = 0; other < shape.rank(); ++other) {
    if (other != along.dim && along.index.shape()[other] > shape[other])
      fail(op, ": the index of shape ", index.shape(),
           " must be no larger than the input of shape ", input.shape(), ", apart from dimension ",
           along.dim);
  }
  return along;
}

// The part of `src` that has an index.
Tensor scattered_part(const Tensor& input, const Along& along, const Tensor& src) {
  check_source(along.op, input, src);
  const IntList shape = along.index.shape();
  Tensor part = atleast_1d(src);
  if (along.index.numel() == 0) return view(narrow_unchecked(flatten(part), 0, 0, 0), shape);
  if (part.dim() != shape.rank() || !std::ranges::equal(shape, part.shape(), std::less_equal{}))
    fail(along.op, ": the index of shape ", shape, " must have the same number of dimensions as ",
         "src of shape ", src.shape(), ", and be no larger");
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    if (shape[dim] < part.shape()[dim]) part = narrow_unchecked(part, dim, 0, shape[dim]);
  }
  return part;
}

Tensor scatter_with(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src,
                    std::optional<Reduction> combine, Into into) {
  const Along along = by_elements("scatter", "ScatterBackward0", input, dim, index);
  const Tensor values = src.is_tensor() ? scattered_part(input, along, src.tensor())
                                        : fill_value_for("scatter", src, input);
  const Tensor target = write_target(input, into);
  put_along(atleast_1d(target), along, values, combine);
  return deliver("scatter", target, into);
}

Tensor scatter_by_name(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src,
                       std::optional<std::string_view> reduce, Into into) {
  if (!reduce) return scatter(input, dim, index, src, into);
  if (reduce != "add" && reduce != "multiply")
    fail("scatter: reduce must be 'add' or 'multiply', not '", *reduce, "'; use scatter_reduce()");
  return scatter_with(input, dim, index, src, reduce == "add" ? Reduction::Sum : Reduction::Product,
                      into);
}

// For a vector that picks whole entries along a dimension.
Along by_entries(const char* op, const char* node, const Tensor& input, int64_t dim,
                 const Tensor& index) {
  const int64_t axis = wrap_dim(op, dim, input.dim());
  if (index.dim() > 1)
    fail<IndexError>(op, ": the index must be a vector, but has shape ", index.shape());
  const Tensor positions = checked_index(op, input, index);
  Geometry spread{
      input.dim() > 0 ? input.geometry().sizes : Dims{1}, {}, positions.storage_offset()};
  spread.strides.resize(spread.sizes.size());
  spread.sizes[axis] = positions.numel();
  spread.strides[axis] = positions.dim() > 0 ? positions.stride()[0] : 0;
  checked_numel(op, spread.sizes);
  return {op, node, axis, alias(positions, std::move(spread)), BadIndex::IndexError};
}

Tensor entries_from(const Tensor& input, const Along& along, const Tensor& source) {
  check_source(along.op, input, source);
  Tensor entries = atleast_1d(source);
  if (entries.shape() != along.index.shape())
    fail(along.op, ": the source has shape ", source.shape(), ", but needs ", along.index.shape(),
         ": that of the input, with an entry per index along dimension ", along.dim);
  return entries;
}

Tensor flat_index(const char* op, const Tensor& input, const Tensor& index) {
  if (index.dtype() != int64)
    fail(op, ": the index must be int64, not ", index.dtype(), "; convert with long()");
  return checked_index(op, input, index);
}

// The gradient has an entry for each element of the index.
Tensor gather_sparsely(const Tensor& input, int64_t dim, const Tensor& index) {
  if (!should_record(input) || is_batching()) return gather(input, dim, index);
  Tensor result = gather(input.detach(), dim, index).detach();
  const int64_t axis = wrap_dim("gather", dim, input.dim());
  Ref<Node> node = make_node("GatherBackward0", edges_of(input), [axis](Backward& pass) {
    const Tensor places = atleast_1d(pass.saved(0));
    const IntList shape = input_shape(pass);
    const Tensor indices = empty(joined(shape.rank(), places.shape()), {int64, places.device()});
    for (int64_t d = 0; d < shape.rank(); ++d) {
      const Tensor own = arange(places.size(d), indices.options());
      indices[d].copy_(d == axis ? places
                                 : view(own, joined(own.numel(), Dims(places.dim() - 1 - d, 1))));
    }
    const sparse::Pattern pattern{shape.copy(), view(indices, {shape.rank(), places.numel()})};
    pass.give(0,
              sparse::make(std::make_shared<const sparse::Pattern>(pattern), flatten(pass.grad())));
  });
  node->save(index);
  attach(result, std::move(node));
  return result;
}

}  // namespace

Tensor gather(const Tensor& input, int64_t dim, const Tensor& index) {
  const Tensor result =
      take_along(atleast_1d(input), by_elements("gather", "GatherBackward0", input, dim, index));
  return result.shape() == index.shape() ? result : view(result, index.shape());
}

Tensor take_along_dim(const Tensor& input, const Tensor& indices, std::optional<int64_t> dim) {
  const Tensor index = flat_index("take_along_dim", input, indices);
  if (!dim) return gather(flatten(input), 0, flatten(index));
  if (input.dim() != index.dim())
    fail("take_along_dim: the input of shape ", input.shape(), " and the indices of shape ",
         index.shape(), " must have the same number of dimensions");
  const int64_t axis = existing_dim("take_along_dim", input, *dim);
  const int64_t size = input.shape()[axis];
  Dims picked = input.geometry().sizes;
  picked[axis] = 1;
  if (!broadcast_into(picked, index.shape()))
    fail_broadcast("take_along_dim", picked, index.shape());
  Dims whole = picked;
  whole[axis] = size;
  return gather(expand(input, whole), axis, expand(where(index < 0, index + size, index), picked));
}

Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src,
               Into into) {
  return scatter_with(input, dim, index, src, {}, into);
}

Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src,
                   Into into) {
  const Along along = by_elements("scatter_add", "ScatterAddBackward0", input, dim, index);
  const Tensor values = scattered_part(input, along, src);
  const Tensor target = write_target(input, into);
  put_along(atleast_1d(target), along, values, Reduction::Sum);
  return deliver("scatter_add", target, into);
}

Tensor scatter_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self, Into into) {
  const Along along = by_elements("scatter_reduce", "ScatterReduceBackward0", input, dim, index);
  const Tensor values = scattered_part(input, along, src);
  const Tensor target = write_target(input, into);
  reduce_along(atleast_1d(target), along, values, reduce, include_self);
  return deliver("scatter_reduce", target, into);
}

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index) {
  if (input.is_quantized()) {
    return quantized::rearrange("index_select", {input}, [&](TensorList codes) {
      return index_select(codes[0], dim, index);
    });
  }
  Along along = by_entries("index_select", "IndexSelectBackward0", input, dim, index);
  if (input.dim() > 0) {
    if (along.dim > 0 || input.numel() == 0) along.bad_index = BadIndex::Error;
    return take_along(input, along);
  }
  if (index.numel() != 1)
    fail("index_select: a 0-d tensor takes exactly one index, not ", index.numel());
  return view(take_along(atleast_1d(input), along), IntList());
}

Tensor index_copy(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                  Into into) {
  const Along along = by_entries("index_copy", "IndexCopyBackward0", input, dim, index);
  if (const Tensor entries = atleast_1d(source);
      entries.dim() != along.index.dim() || entries.shape()[along.dim] != index.numel()) {
    fail<IndexError>("index_copy: the source of shape ", source.shape(), " needs the input's ",
                     "dimensions, and ", index.numel(), " entries along dimension ", along.dim);
  }
  const Tensor entries = entries_from(input, along, source);
  const Tensor target = write_target(input, into);
  put_along(atleast_1d(target), along, entries);
  return deliver("index_copy", target, into);
}

Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                 const Scalar& alpha, Into into) {
  Along along = by_entries("index_add", "IndexAddBackward0", input, dim, index);
  if (input.dim() > 1) along.bad_index = BadIndex::Error;
  Tensor entries = entries_from(input, along, source);
  if (!alpha.equals(1)) entries = entries * as_element("index_add", alpha, input.dtype());
  const Tensor target = write_target(input, into);
  put_along(atleast_1d(target), along, entries, Reduction::Sum);
  return deliver("index_add", target, into);
}

Tensor index_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self, Into into) {
  if (reduce == "sum") fail("index_reduce: reduce cannot be 'sum'; use index_add()");
  const Along along = by_entries("index_reduce", "IndexReduceBackward0", input, dim, index);
  const Tensor entries = entries_from(input, along, source);
  const Tensor target = write_target(input, into);
  reduce_along(atleast_1d(target), along, entries, reduce, include_self);
  return deliver("index_reduce", target, into);
}

Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, const Operand& value,
                  Into into) {
  const int64_t axis = wrap_dim("index_fill", dim, input.dim());
  if (index.dtype() != int64)
    fail<IndexError>("index_fill: the index must be int64, not ", index.dtype(),
                     "; convert with long()");
  if (index.dim() > 1)
    fail("index_fill: the index must be a vector, but has shape ", index.shape());
  const Tensor filler = fill_value_for("index_fill", value, input);
  const Tensor target = into.in_place() ? input : input.clone();
  const Tensor entries = atleast_1d(target);
  if (should_record(filler)) {
    // Through a mask, so that a repeated index counts once in the value's gradient.
    Dims line(entries.dim(), 1);
    line[axis] = entries.shape()[axis];
    const Tensor mask = zeros(line, {bool_, input.device()});
    index_fill(mask, axis, index, true, Into::self(mask));
    fill_where("index_fill", "IndexFillBackward1", entries, mask, filler, Into::self(entries));
  } else {
    put_selected(entries, {{axis, index}}, filler, false);
  }
  return deliver("index_fill", target, into);
}

Tensor index_put(const Tensor& input, TensorList indices, const Tensor& values, bool accumulate,
                 Into into) {
  if (indices.empty()) fail("index_put: needs at least one index; use copy_() to write everything");
  const Tensor source = values.dim() == 0 ? values.to(input.device()) : values;
  check_source("index_put", input, source);
  const Tensor target = into.in_place() ? input : input.clone();
  put_subscript(target, std::vector<Index>(indices.begin(), indices.end()), source, accumulate);
  return deliver("index_put", target, into);
}

Tensor take(const Tensor& input, const Tensor& index) {
  return take_selected(flatten(input), {{0, flat_index("take", input, index)}});
}

Tensor put(const Tensor& input, const Tensor& index, const Tensor& source, bool accumulate,
           Into into) {
  const Tensor positions = flatten(flat_index("put", input, index));
  check_source("put", input, source);
  if (source.numel() != index.numel())
    fail<IndexError>("put: the source has ", source.numel(), " elements, but the index has ",
                     index.numel());
  const Tensor target = write_target(input, into);
  check_writable("put", target);
  const Tensor packed = target.contiguous();
  put_selected(flatten(packed), {{0, positions}}, flatten(source), accumulate);
  if (!packed.is_same(target)) target.copy_(packed);
  return deliver("put", target, into);
}

std::vector<Tensor> unravel_index(const Tensor& indices, IntList shape) {
  if (kind_of(indices.dtype()) != Kind::Integer)
    fail<TypeError>("unravel_index: the indices must be integers, not ", indices.dtype());
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    fail<ValueError>("unravel_index: the shape ", shape, " has a negative size");
  if (shape.numel() == 0 && indices.numel() > 0)
    fail<ValueError>("unravel_index: the shape ", shape, " has no elements to index");
  std::vector<Tensor> coordinates(shape.size());
  Tensor rest = indices.long_();
  for (size_t dim = shape.size(); dim-- > 0;) {
    coordinates[dim] = rest % shape[dim];
    if (dim > 0) rest = floor_divide(rest, shape[dim]);
  }
  return coordinates;
}

void register_gather(OpTable& table) {
  table.add(
      "gather(input, dim, index, *, sparse_grad=False)",
      [](const Tensor& input, int64_t dim, const Tensor& index, bool sparse_grad, Into into) {
        return deliver("gather", (sparse_grad ? gather_sparsely : gather)(input, dim, index), into);
      },
      kEverywhere, "For dim 1 of a matrix, result[i][j] = input[i][index[i][j]].");
  table.add("take_along_dim(input, indices, dim=None)", take_along_dim, kEverywhere,
            "Like gather, but the operands broadcast. Without dim, both are flattened.");
  table.add("scatter(input, dim, index, src, *, reduce=None)", scatter_by_name, kPointwise,
            "For dim 1 of a matrix, result[i][index[i][j]] = src[i][j], or a number. reduce may "
            "be 'add' or 'multiply'.");
  table.add("scatter(input, dim, index, value, *, reduce=None)", scatter_by_name, kPointwise, "");
  table.add("scatter_add(input, dim, index, src)", scatter_add, kPointwise | kWidestOnGpu,
            "Like scatter, but adds, and every repeat counts.");
  table.add("scatter_reduce(input, dim, index, src, reduce, *, include_self=True)", scatter_reduce,
            kPointwise, "Like scatter, but combines by 'sum', 'prod', 'mean', 'amax' or 'amin'.");
  table.add("index_select(input, dim, index)", index_select, kEverywhere,
            "The entries along a dimension at a vector of positions.");
  table.add("index_copy(input, dim, index, source)", index_copy, kPointwise | kWidestOnCpu,
            "Writes the entries of source at a vector of positions along a dimension.");
  table.add("index_add(input, dim, index, source, *, alpha=1)", index_add, kPointwise,
            "Like index_copy, but adds alpha * source, and every repeat counts.");
  table.add("index_reduce(input, dim, index, source, reduce, *, include_self=True)", index_reduce,
            kPointwise, "Like index_copy, but combines by 'prod', 'mean', 'amax' or 'amin'.");
  table.add("index_fill(input, dim, index, value)", index_fill, kBoth | kInPlace,
            "Sets the entries at a vector of positions along a dimension to one value.");
  table.add("index_put(input, indices, values, accumulate=False)", index_put,
            kBoth | kInPlace | kInPlaceFunction | kWidestOnGpu,
            "input[indices] = values, or with accumulate, += with every repeat counted.");
  table.add("take(input, index)", take, kEverywhere,
            "The elements at positions that count in row-major order.");
  table.add("put(input, index, source, accumulate=False)", put, kBoth | kInPlace,
            "Writes, or adds, at positions that count in row-major order.");
  table.add("unravel_index(indices, shape)", unravel_index, kFunction,
            "Positions in row-major order, as one tensor of coordinates per dimension.");
}

}  // namespace rushlight
