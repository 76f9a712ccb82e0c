// Brings matrix products of every dtype to those that have kernels.
#include "core/fused/linear.h"
#include "core/tensors.h"
#include "cpu/fused/families.h"
#include "cpu/product_blocks.h"
#include "scalar/formulas.h"

namespace rushlight::cpu {
namespace {

// For integers that are too large to be multiplied as doubles.
template <class T>
void multiply_plainly(const Product<T>& p) {
  for (int64_t row = 0; row < p.m; ++row) {
    T* c = p.c.from(row, 0).data;
    std::fill_n(c, p.n, T{});
    for (int64_t step = 0; step < p.k; ++step) {
      const T factor = *p.a.from(row, step).data;
      const T* b = p.b.from(step, 0).data;
      for (int64_t column = 0; column < p.n; ++column)
        c[column] += factor * b[column * p.b.column_stride];
    }
  }
}

void multiply_integers(const Tensor& out, const Tensor& left, const Geometry& a,
                       const Tensor& right, const Geometry& b) {
  const Stack<int64_t> stack = stack_of<int64_t>(out, left, a, right, b, {});
  const KernelScope scope(stack.work(), out, left, right);
  for_each_block(stack, kCombineWidth, stack.first.m, multiply_plainly<int64_t>);
}

DType product_dtype(DType dtype) { return is_inexact(dtype) ? compute_dtype(dtype) : int64; }

// A cast copy of a stack of matrices, in which a repeated matrix is still stored once.
Tensor widened(const Tensor& tensor, Geometry geometry, DType dtype,
               MemoryFormat format = contiguous_format) {
  const int64_t count = geometry.sizes[0];
  const bool repeated = geometry.strides[0] == 0;
  if (repeated) geometry.sizes[0] = 1;
  const Tensor copy = duplicate(alias(tensor, std::move(geometry)), dtype, format);
  Geometry result = copy.geometry();
  result.sizes[0] = count;
  if (repeated) result.strides[0] = 0;
  return alias(copy, std::move(result));
}

using Corner = std::array<int64_t, 3>;

// The part of a stack that starts at `corner`, and is no larger than `most`.
Geometry tile_of(const Tensor& stack, const Corner& corner, const Corner& most) {
  Geometry tile = stack.geometry();
  for (size_t dim = 0; dim < corner.size(); ++dim) {
    tile.offset += corner[dim] * tile.strides[dim];
    tile.sizes[dim] = std::min(most[dim], tile.sizes[dim] - corner[dim]);
  }
  return tile;
}

// For a dtype that has no kernel. Only a tile of each stack is widened at a time, and it is
// multiplied while it is in the cache.
void multiply_in_tiles(const Tensor& out, const Tensor& a, const Tensor& b, DType dtype) {
  constexpr int64_t kSide = 512;
  constexpr int64_t kElements = kSide * kSide;
  const Dims sizes{a.size(0), a.size(1), b.size(2)};
  const Tensor c = alias(out, {sizes, contiguous_strides(sizes), out.storage_offset()});
  const int64_t m = std::min(sizes[1], kSide);
  const int64_t n = std::min(sizes[2], kSide);
  const int64_t k = std::min(a.size(2), kElements / std::max(m, n));
  const int64_t count = kElements / std::max({m * k, k * n, m * n});
  Backend& backend = cpu_backend();
  const auto fill = [&](int64_t first, int64_t row, int64_t column) {
    const Tensor target = alias(c, tile_of(c, {first, row, column}, {count, m, n}));
    Tensor total;
    for (int64_t step = 0; step < a.size(2); step += k) {
      const Tensor left =
          widened(a, tile_of(a, {first, row, step}, {count, m, k}), dtype, preserve_format);
      const Tensor right =
          widened(b, tile_of(b, {first, step, column}, {count, k, n}), dtype, preserve_format);
      const Tensor product = allocate("matmul", backend, target.shape(), dtype);
      backend.matmul(product, left, left.geometry(), right, right.geometry());
      if (total.defined())
        backend.map(scalar::id<scalar::Add>, dtype, product,
                    std::array<Operand, 2>{product, total});
      total = product;
    }
    backend.copy(target, total);
  };
  for (int64_t first = 0; first < sizes[0]; first += count) {
    for (int64_t column = 0; column < sizes[2]; column += n) {
      for (int64_t row = 0; row < sizes[1]; row += m) fill(first, row, column);
    }
  }
}

// The largest size of an element.
double reach_of(const Tensor& doubles) {
  const Tensor extreme = allocate("matmul", cpu_backend(), IntList(), float64);
  const auto size_of = [&](Reduction op) {
    cpu_backend().reduce(op, extreme, doubles, DimSet::all(), 1);
    return std::abs(extreme.item<double>());
  };
  return std::max(size_of(Reduction::Max), size_of(Reduction::Min));
}

// Doubles are exact while no sum can reach 2^53, and have the tuned kernel.
bool try_as_doubles(const Tensor& out, const Tensor& left, const Geometry& a, const Tensor& right,
                    const Geometry& b) {
  constexpr int64_t kFewestToRepayCopies = 16;
  if (std::min({a.sizes[1], a.sizes[2], b.sizes[2]}) < kFewestToRepayCopies) return false;
  const Tensor first = widened(left, a, float64);
  const Tensor second = widened(right, b, float64);
  if (reach_of(first) * reach_of(second) * static_cast<double>(a.sizes[2]) >= 0x1p53) return false;
  const Tensor product = allocate("matmul", cpu_backend(), out.shape(), float64);
  multiply_reals(product, first, first.geometry(), second, second.geometry(), {});
  cpu_backend().copy(out, product);
  return true;
}

// Contiguous complex matrices, as real ones with rows twice as long.
Tensor as_parts(const Tensor& matrices) {
  Geometry geometry = matrices.geometry();
  geometry.offset *= 2;
  geometry.strides = {2 * geometry.strides[0], 2 * geometry.sizes[2], 1};
  geometry.sizes[2] *= 2;
  return make_tensor(matrices.impl().storage, std::move(geometry), real_dtype(matrices.dtype()));
}

// A real part of a multiplies a row of b, and an imaginary part multiplies i times that row. With
// the two rows interleaved, this is one real product.
template <class T>
void multiply_complex(const Tensor& out, const Tensor& left, const Geometry& a, const Tensor& right,
                      const Geometry& b) {
  const Tensor first = as_parts(widened(left, a, out.dtype()));
  const Tensor rows = widened(right, b, out.dtype());
  const int64_t matrices = rows.stride()[0] == 0 ? 1 : b.sizes[0];
  const int64_t n = b.sizes[2];
  const Tensor pairs =
      allocate("matmul", cpu_backend(), {matrices, 2 * b.sizes[1], n}, out.dtype());
  const auto* from = rows.data_ptr<std::complex<T>>();
  auto* to = pairs.data_ptr<std::complex<T>>();
  for (int64_t row = 0; row < matrices * b.sizes[1]; ++row, from += n, to += 2 * n) {
    for (int64_t i = 0; i < n; ++i) {
      to[i] = from[i];
      to[n + i] = {-from[i].imag(), from[i].real()};
    }
  }
  const Tensor second = as_parts(pairs);
  Geometry stacked = second.geometry();
  if (matrices == 1) stacked.strides[0] = 0;
  const Dims sizes{a.sizes[0], a.sizes[1], n};
  multiply_reals(as_parts(alias(out, {sizes, contiguous_strides(sizes), out.storage_offset()})),
                 first, first.geometry(), second, stacked, {});
}

template <class T>
Tensor pack_as(const Tensor& matrix) {
  const int64_t rows = matrix.size(0);
  const int64_t columns = matrix.size(1);
  Tensor packed = allocate("matmul", cpu_backend(), packed_size(rows, columns), matrix.dtype());
  const Matrix<const T> from{matrix.data_ptr<T>(), matrix.stride(0), matrix.stride(1)};
  T* room = packed.data_ptr<T>();
  const KernelScope scope(rows * columns, packed, matrix);
  parallel_for(ceil_div(columns, kWidestPanel), rows * columns, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kWidestPanel;
    product_loops<T>().pack(room + (first * rows), from.from(0, first), rows,
                            std::min(end * kWidestPanel, columns) - first);
  });
  return packed;
}

template <class T>
void multiply_packed(const Tensor& out, const Tensor& left, const Geometry& a,
                     const Tensor& packed) {
  const int64_t m = a.sizes[1];
  const int64_t k = a.sizes[2];
  const int64_t n = out.size(1);
  const Matrix<T> c{out.data_ptr<T>(), n, 1};
  const Matrix<const T> rows = first_matrix<T>(left, a);
  const Panels<T> panels{packed.data_ptr<T>(), k};
  const int64_t strips = ceil_div(m, kBlockHeight);
  const int64_t work = m * n * k / kMultiplyAddsPerUnitOfWork;
  const KernelScope scope(work, out, left, packed);
  parallel_for(ceil_div(n, kWidestPanel) * strips, work, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task / strips * kWidestPanel;
      const int64_t row = task % strips * kBlockHeight;
      product_loops<T>().by_panels({c.from(row, column), rows.from(row, 0), panels.after(column),
                                    std::min(kBlockHeight, m - row),
                                    std::min(kWidestPanel, n - column), k});
    }
  });
}

class CpuLinear final : public LinearKernels {
 public:
  void biased_product(const Tensor& out, const Tensor& left, const Geometry& a, const Tensor& right,
                      const Geometry& b, const Tensor& bias) const override {
    multiply_reals(out, left, a, right, b, bias);
  }

  [[nodiscard]] Tensor pack(const Tensor& matrix) const override {
    return matrix.dtype() == float32 ? pack_as<float>(matrix) : pack_as<double>(matrix);
  }

  void packed_product(const Tensor& out, const Tensor& left, const Geometry& a,
                      const Tensor& packed) const override {
    (out.dtype() == float32 ? multiply_packed<float> : multiply_packed<double>)(out, left, a,
                                                                                packed);
  }
};

}  // namespace

const LinearKernels& linear_kernels() {
  static const CpuLinear kernels;
  return kernels;
}

void CpuBackend::matmul(const Tensor& out, const Tensor& left, const Geometry& a,
                        const Tensor& right, const Geometry& b) {
  const DType dtype = product_dtype(out.dtype());
  if (out.numel() == 0 || a.sizes[2] == 0) {
    copy(out, 0);
  } else if (out.is_floating_point() && out.element_size() > 1) {
    multiply_reals(out, left, a, right, b, {});
  } else if (dtype != out.dtype()) {
    multiply_in_tiles(out, alias(left, Geometry(a)), alias(right, Geometry(b)), dtype);
  } else if (dtype == int64) {
    if (!try_as_doubles(out, left, a, right, b)) multiply_integers(out, left, a, right, b);
  } else if (dtype == complex64) {
    multiply_complex<float>(out, left, a, right, b);
  } else {
    multiply_complex<double>(out, left, a, right, b);
  }
}

}  // namespace rushlight::cpu
