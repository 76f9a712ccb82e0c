// Forms of the view ops that share no memory: `op_copy` reads the view, and `op_scatter` gives a
// copy of the whole input with the view overwritten.
#include "ops/support/shapes.h"

namespace rushlight {
namespace {

Tensor packed_copy(const Tensor& view) { return view.clone(contiguous_format); }
std::vector<Tensor> packed_copy(const std::vector<Tensor>& views) {
  return each_of(views, packed_copy);
}

template <auto kView>
struct Copying;
template <class Views, class... Params, Views (*kView)(Params...)>
struct Copying<kView> {
  static Views call(Params... params) { return packed_copy(kView(params...)); }
};

Tensor narrow_copy(const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  if (dim >= input.dim())  // unlike narrow's, this is no IndexError in PyTorch
    fail("narrow_copy: the shape ", input.shape(), " has no dimension ", dim);
  return packed_copy(narrow(input, dim, start, length));
}

void overwrite(const char* op, const Tensor& part, const Tensor& src) {
  if (src.shape() != part.shape())
    fail(op, ": src has shape ", src.shape(), ", but must have that of the slice, ", part.shape());
  check_same_device(op, backend_of(part), src);
  part.copy_(src);
}

Tensor select_scatter(const Tensor& input, const Tensor& src, int64_t dim, int64_t index) {
  Tensor result = input.clone();
  overwrite("select_scatter", select(result, dim, index), src);
  return result;
}

Tensor slice_scatter(const Tensor& input, const Tensor& src, int64_t dim,
                     std::optional<int64_t> start, std::optional<int64_t> end, int64_t step) {
  std::vector<Index> subscript(existing_dim("slice_scatter", input, dim), Slice{});
  subscript.emplace_back(Slice{start, end, step});
  Tensor result = input.clone();
  overwrite("slice_scatter", index(result, subscript), src);
  return result;
}

Tensor diagonal_scatter(const Tensor& input, const Tensor& src, int64_t offset, int64_t dim1,
                        int64_t dim2) {
  Tensor result = input.clone();
  overwrite("diagonal_scatter", diagonal(result, offset, dim1, dim2), src);
  return result;
}

// The strides refer to the input's storage, so the copy has the same layout in one of its own.
Tensor as_strided_scatter(const Tensor& input, const Tensor& src, IntList size, IntList stride,
                          std::optional<int64_t> storage_offset) {
  const Tensor model = is_expanded(input.geometry()) ? input.clone() : input;
  const Tensor memory =
      zeros(model.untyped_storage().nbytes() / model.element_size(), model.options());
  Tensor result = as_strided(memory, model.shape(), model.stride(), model.storage_offset());
  result.copy_(model);
  overwrite("as_strided_scatter", as_strided(result, size, stride, storage_offset), src);
  return result;
}

Tensor whole(const Tensor& input) { return input; }
Tensor view_shape(const Tensor& input, IntList size) { return reshape(input, size); }
Tensor view_dtype(const Tensor& input, DType dtype) { return view(input, dtype); }
std::vector<Tensor> split_sizes(const Tensor& input, IntList sizes, int64_t dim) {
  return split(input, sizes, dim);
}

}  // namespace

void register_view_copies(OpTable& table) {
  constexpr std::string_view kDoc = "A contiguous copy of what the op without _copy would view.";
  table.add("alias_copy(input)", Copying<whole>::call, kFactory, "A contiguous copy.");
  table.add("as_strided_copy(input, size, stride, storage_offset=None)", Copying<as_strided>::call,
            kFactory, kDoc);
  table.add("diagonal_copy(input, offset=0, dim1=0, dim2=1)", Copying<diagonal>::call, kFactory,
            kDoc);
  table.add("expand_copy(input, size)", Copying<expand>::call, kFactory, kDoc);
  table.add("narrow_copy(input, dim, start, length)", narrow_copy, kEverywhere, kDoc);
  table.add("permute_copy(input, dims)", Copying<permute>::call, kFactory, kDoc);
  table.add("select_copy(input, dim, index)", Copying<select>::call, kFactory, kDoc);
  table.add("split_with_sizes_copy(input, split_sizes, dim=0)", Copying<split_sizes>::call,
            kFunction, kDoc);
  table.add("squeeze_copy(input, dim=None)", Copying<squeeze>::call, kFactory, kDoc);
  table.add("t_copy(input)", Copying<t>::call, kFactory, kDoc);
  table.add("transpose_copy(input, dim0, dim1)", Copying<transpose>::call, kFactory, kDoc);
  table.add("unbind_copy(input, dim=0)", Copying<unbind>::call, kFunction, kDoc);
  table.add("unfold_copy(input, dimension, size, step)", Copying<unfold>::call, kFactory, kDoc);
  table.add("unsqueeze_copy(input, dim)", Copying<unsqueeze>::call, kFactory, kDoc);
  table.add("view_copy(input, size)", Copying<view_shape>::call, kFactory, kDoc);
  table.add("view_copy(input, dtype)", Copying<view_dtype>::call, kFactory, "");

  table.add("select_scatter(input, src, dim, index)", select_scatter, kBoth,
            "A copy with src in place of one entry along a dimension.");
  table.add("slice_scatter(input, src, dim=0, start=None, end=None, step=1)", slice_scatter,
            kEverywhere, "A copy with src in place of a slice along a dimension.");
  table.add("diagonal_scatter(input, src, offset=0, dim1=0, dim2=1)", diagonal_scatter, kBoth,
            "A copy with src in place of a diagonal.");
  table.add("as_strided_scatter(input, src, size, stride, storage_offset=None)", as_strided_scatter,
            kBoth, "A copy with src in place of what as_strided would view.");
  table.add(
      "fill(input, value)",
      [](const Tensor& input, const Operand& value) {
        return (should_record(input) || input.is_quantized() ? input.clone() : empty_like(input))
            .fill_(value);
      },
      kFunction, "A copy with every element set to one value.");
}

}  // namespace rushlight
