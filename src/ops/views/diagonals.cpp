// Diagonals and triangles.
#include "ops/support/shapes.h"

namespace rushlight {
namespace {

enum class Triangle : uint8_t { Lower, Upper };

// One flag per diagonal, read with strides that spread it over a matrix.
Tensor outside_of(Triangle triangle, const Tensor& matrices, int64_t diagonal) {
  if (matrices.numel() == 0) return zeros({}, {bool_, matrices.device()});
  const int64_t rows = matrices.size(-2);
  const int64_t columns = matrices.size(-1);
  const Tensor numbers = arange(1 - rows, columns, 1, {.device = matrices.device()});
  return alias(triangle == Triangle::Lower ? numbers > diagonal : numbers < diagonal,
               {{rows, columns}, {-1, 1}, rows - 1});
}

Tensor keep_triangle(Triangle triangle, const Tensor& input, int64_t diagonal, Into into) {
  const bool lower = triangle == Triangle::Lower;
  const char* op = lower ? "tril" : "triu";
  if (input.dim() < 2)
    fail(op, ": the input must have at least 2 dimensions, but has shape ", input.shape());
  return fill_where(op, lower ? "TrilBackward0" : "TriuBackward0", input,
                    outside_of(triangle, input, diagonal), 0, into);
}

Tensor triangle_indices(Triangle triangle, int64_t rows, int64_t columns, int64_t offset,
                        const TensorOptions& options) {
  const bool lower = triangle == Triangle::Lower;
  const char* op = lower ? "tril_indices" : "triu_indices";
  if (rows < 0 || columns < 0)
    fail(op, ": row and col must be non-negative, not ", rows, " and ", columns);
  const DType dtype = options.dtype.value_or(int64);
  // Only the rows from `top` to `bottom` have any element.
  const int64_t diagonal = std::clamp(offset, -rows, columns);
  const int64_t top = lower ? std::max<int64_t>(-diagonal, 0) : 0;
  const int64_t limit = lower ? rows : columns - std::max(diagonal, columns - rows);
  const int64_t bottom = columns > 0 ? limit : 0;
  const auto span_of = [&](int64_t row) {
    const int64_t crossing = std::min(row, columns - diagonal) + diagonal;
    return lower ? std::pair<int64_t, int64_t>(0, std::min(crossing, columns - 1) + 1)
                 : std::pair<int64_t, int64_t>(std::max<int64_t>(crossing, 0), columns);
  };
  const Tensor starts = allocate(op, cpu_backend(), std::max<int64_t>(bottom - top, 0), int64);
  int64_t count = 0;
  for (int64_t row = top; row < bottom; ++row) {
    starts.data_ptr<int64_t>()[row - top] = count;
    if (__builtin_add_overflow(count, span_of(row).second - span_of(row).first, &count))
      fail(op, ": the number of elements overflows 64 bits");
  }
  const Tensor table = allocate(op, cpu_backend(), {2, count}, int64);
  for (int64_t row = top; row < bottom; ++row) {
    int64_t* place = table.data_ptr<int64_t>() + starts.data_ptr<int64_t>()[row - top];
    for (auto [column, end] = span_of(row); column < end; ++column, ++place) {
      place[0] = row;
      place[count] = column;
    }
  }
  return finish_new(as_tensor(table, dtype, options.device), options);
}

}  // namespace

Tensor diagonal(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  const int64_t down = wrap_dim("diagonal", dim1, input.dim());
  const int64_t across = wrap_dim("diagonal", dim2, input.dim());
  if (down == across)
    fail("diagonal: the dimensions cannot be identical, but are ", dim1, " and ", dim2);
  const int64_t rows = input.shape()[down];
  const int64_t columns = input.shape()[across];
  const int64_t shift = std::clamp(offset, -rows, columns);
  const int64_t row = std::max<int64_t>(-shift, 0);
  const int64_t column = std::max<int64_t>(shift, 0);
  const int64_t length = std::min(rows - row, columns - column);
  return region_view(input, "DiagonalBackward0", ViewOrigin::Ordinary, [&](Geometry geometry) {
    if (length > 0)
      geometry.offset += (row * geometry.strides[down]) + (column * geometry.strides[across]);
    geometry.sizes.push_back(length);
    geometry.strides.push_back(geometry.strides[down] + geometry.strides[across]);
    for (const int64_t dim : {std::max(down, across), std::min(down, across)}) {
      geometry.sizes.erase_at(dim);
      geometry.strides.erase_at(dim);
    }
    return geometry;
  });
}

Tensor diag_embed(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  const int64_t down = wrap_dim("diag_embed", dim1, input.dim() + 1);
  const int64_t across = wrap_dim("diag_embed", dim2, input.dim() + 1);
  if (down == across)
    fail("diag_embed: the dimensions cannot be identical, but are ", dim1, " and ", dim2);
  const int64_t side = input.size(-1) + (offset < 0 ? -offset : offset);
  Dims sizes = input.geometry().sizes;
  sizes.pop_back();
  for (const int64_t dim : {std::min(down, across), std::max(down, across)})
    sizes.insert_at(dim, side);
  Tensor result = zeros(sizes, input.options());
  diagonal(result.data(), offset, down, across).copy_(input.detach());
  return derive(std::move(result), input, "DiagEmbedBackward0",
                [=](const Tensor& grad) { return diagonal(grad, offset, down, across); });
}

Tensor diag(const Tensor& input, int64_t diagonal) {
  if (input.dim() != 1 && input.dim() != 2)
    fail("diag: expected a 1D or 2D tensor, but the shape is ", input.shape(),
         "; use diagonal() or diag_embed()");
  return input.dim() == 1 ? diag_embed(input, diagonal)
                          : rushlight::diagonal(input, diagonal).clone();
}

Tensor trace(const Tensor& input) {
  if (input.dim() != 2) fail("trace: expected a matrix, but the shape is ", input.shape());
  return recorded_as("TraceBackward0", sum(diagonal(input)));
}

Tensor fill_diagonal_(const Tensor& input, const Scalar& fill_value, bool wrap) {
  const IntList shape = input.shape();
  if (shape.rank() < 2 || (shape.rank() > 2 && shape.after(1) != shape.first(shape.size() - 1)))
    fail("fill_diagonal_: expected a matrix, or more dimensions of equal length, but the shape is ",
         shape);
  Tensor line = input;
  if (wrap && shape.rank() == 2 && shape[0] > shape[1]) {
    const int64_t period = shape[1] + 1;
    const int64_t wrapped = shape[0] - (shape[0] % period);
    diagonal(unflatten(narrow(input, 0, 0, wrapped), 0, {-1, period}), 0, 1, 2).fill_(fill_value);
    line = narrow(input, 0, wrapped, shape[0] - wrapped);
  }
  while (line.dim() > 1) line = diagonal(line);
  line.fill_(fill_value);
  return input;
}

Tensor block_diag(TensorList tensors) {
  if (tensors.empty()) return empty({1, 0});
  const std::vector<Tensor> blocks = each_of(tensors, atleast_2d);
  Dims sizes{0, 0};
  DType dtype = blocks[0].dtype();
  for (const Tensor& block : blocks) {
    if (block.dim() > 2)
      fail("block_diag: each block must have 2 or fewer dimensions, but one has shape ",
           block.shape());
    check_same_device("block_diag", backend_of(blocks[0]), block);
    dtype = promote_types(dtype, block.dtype());
    if (__builtin_add_overflow(sizes[0], block.size(0), sizes.data()) ||
        __builtin_add_overflow(sizes[1], block.size(1), &sizes[1]))
      fail("block_diag: the joined size overflows 64 bits");
  }
  Tensor result = zeros(sizes, {dtype, blocks[0].device()});
  int64_t row = 0;
  int64_t column = 0;
  for (const Tensor& block : blocks) {
    narrow(narrow(result, 0, row, block.size(0)), 1, column, block.size(1)).copy_(block);
    row += block.size(0);
    column += block.size(1);
  }
  return result;
}

Tensor tril(const Tensor& input, int64_t diagonal, Into into) {
  return keep_triangle(Triangle::Lower, input, diagonal, into);
}
Tensor triu(const Tensor& input, int64_t diagonal, Into into) {
  return keep_triangle(Triangle::Upper, input, diagonal, into);
}

Tensor tril_indices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return triangle_indices(Triangle::Lower, row, col, offset, options);
}
Tensor triu_indices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return triangle_indices(Triangle::Upper, row, col, offset, options);
}

void register_diagonals(OpTable& table) {
  table.add("diagonal(input, offset=0, dim1=0, dim2=1)", diagonal, kBoth,
            "A view without dim1 and dim2, whose last dimension runs along their diagonal.");
  table.add("diag_embed(input, offset=0, dim1=-2, dim2=-1)", diag_embed, kBoth,
            "Matrices of zeros, with the input's last dimension on a diagonal.");
  table.add("diag(input, diagonal=0)", diag, kEverywhere,
            "A matrix with a vector on its diagonal, or a copy of a matrix's diagonal.");
  table.add(
      "diagflat(input, offset=0)",
      [](const Tensor& input, int64_t offset) { return diag_embed(flatten(input), offset); }, kBoth,
      "A matrix with all the elements on its diagonal.");
  table.add("trace(input)", trace, kBoth | kFloatOnCpu, "The sum of a matrix's diagonal.");
  table.add("fill_diagonal_(input, fill_value, wrap=False)", fill_diagonal_, kMethod,
            "Sets the main diagonal. With wrap, that of a tall matrix starts again below its end.");
  table.add("block_diag(*tensors)", block_diag, kFunction,
            "A matrix of zeros but for these blocks along its diagonal. A vector is a row.");
  table.add("block_diag()", [] { return block_diag({}); }, kFunction, "");
  table.add("tril(input, diagonal=0)", tril, kPointwise, "Zeroes each matrix above a diagonal.");
  table.add("triu(input, diagonal=0)", triu, kPointwise, "Zeroes each matrix below a diagonal.");
  table.add("tril_indices(row, col, offset=0, *, **options)", tril_indices, kFunction,
            "The rows and the columns of the elements that tril keeps.");
  table.add("triu_indices(row, col, offset=0, *, **options)", triu_indices, kFunction,
            "The rows and the columns of the elements that triu keeps.");
}

}  // namespace rushlight
