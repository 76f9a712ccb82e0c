// Products, reductions, scans and copies against plain loops, at sizes that leave every kind of
// tail. The elements are small whole numbers, so every order of summing gives the same, exact,
// result.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness.h"

using namespace rushlight;

namespace {

using Row = std::vector<double>;

Tensor small_numbers(IntList shape, DType dtype) { return randint(-3, 4, shape).to(dtype); }

Tensor plain_product(const Tensor& a, const Tensor& b) {
  const Row left = a.tolist<double>();
  const Row right = b.tolist<double>();
  const int64_t depth = a.size(1);
  const int64_t width = b.size(1);
  Row result(a.size(0) * width);
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    for (int64_t k = 0; k < depth; ++k)
      result[i] += left[(i / width * depth) + k] * right[(k * width) + (i % width)];
  }
  return tensor(result, {a.dtype()}).view({-1, width});
}

// `op(x, dim)` is `fold` of each row, whether the rows lie along memory or across it.
template <class Op, class Fold>
void check_fold(const char* name, const Tensor& x, const Op& op, const Fold& fold) {
  Row expected;
  for (const Tensor row : x) expected.push_back(fold(row.tolist<double>()));
  harness::check_close(name, op(x, 1), tensor(expected), 0);
  harness::check_close(name, op(x.t().contiguous(), 0), tensor(expected), 0);
}

int64_t place_of_largest(const Row& row, double sign) {
  return std::ranges::max_element(row,
                                  [sign](double a, double b) {
                                    return !std::isnan(a) && (std::isnan(b) || sign * a < sign * b);
                                  }) -
         row.begin();
}

#define CHECK_FOLD(op, ...)                                         \
  check_fold(                                                       \
      #op, matrix, [](const Tensor& x, int64_t dim) { return op; }, \
      [](const Row& row) -> double { return __VA_ARGS__; })

void check_folds(const Tensor& matrix) {
  CHECK_FOLD(x.sum(dim), std::accumulate(row.begin(), row.end(), 0.0));
  CHECK_FOLD(x.cumsum(dim).select(dim, -1), std::accumulate(row.begin(), row.end(), 0.0));
  CHECK_FOLD(x.amax(dim), row[place_of_largest(row, 1)]);
  CHECK_FOLD(x.amin(dim), row[place_of_largest(row, -1)]);
  CHECK_FOLD(x.argmax(dim), place_of_largest(row, 1));
  CHECK_FOLD(x.argmin(dim), place_of_largest(row, -1));
  CHECK_FOLD(x.sort(dim).values.select(dim, -1), row[place_of_largest(row, 1)]);
  CHECK_FOLD(x.topk(1, dim).values.select(dim, 0), row[place_of_largest(row, 1)]);
  CHECK_FOLD(x.all(dim), std::ranges::count(row, 0) == 0);
  CHECK_FOLD(count_nonzero(x, dim), std::ssize(row) - std::ranges::count(row, 0));
}

}  // namespace

TEST(products_of_every_shape_and_layout) {
  manual_seed(0);
  for (const DType dtype : {float32, float64, float16, bfloat16, int32}) {
    for (const auto [m, k, n] : {std::array<int64_t, 3>{1, 37, 1},
                                 {1, 70, 45},
                                 {45, 70, 1},
                                 {3, 4, 5},
                                 {2, 33, 67},
                                 {29, 530, 19},
                                 {37, 9, 83}}) {
      const Tensor a = small_numbers({m, k}, dtype);
      const Tensor b = small_numbers({k, n}, dtype);
      const Tensor expected = plain_product(a, b);
      for (const Tensor& left : {a, a.t().contiguous().t()}) {
        for (const Tensor& right : {b, b.t().contiguous().t()})
          harness::check_close("mm", mm(left, right), expected, 0);
      }
      harness::check_close("bmm", bmm(stack({a, -a}), stack({b, b})), stack({expected, -expected}),
                           0);
    }
  }
}

TEST(reductions_along_and_across_memory) {
  manual_seed(0);
  for (const int64_t length : {1, 3, 17, 70, 1101}) {
    for (const DType dtype : {uint8, int8, int32, int64, float32, float64})
      check_folds(small_numbers({19, length}, dtype));
    for (const DType dtype : {float32, float64}) {
      const Tensor matrix = randint(-999, 999, {19, length}, {dtype});
      matrix.index_put_({2, -1}, NAN).index_put_({5, 0}, NAN).index_put_({7, length / 2}, NAN);
      check_folds(matrix);
      const Tensor signs = (randint(2, {19, length}, {dtype}) * 2) - 1;
      check_fold(
          "prod", signs, [](const Tensor& x, int64_t dim) { return x.prod(dim); },
          [](const Row& row) { return std::ranges::count(row, -1) % 2 == 0 ? 1 : -1; });
      harness::check_close("norm", signs.norm(2, 1), full(19, std::sqrt(length), {dtype}),
                           harness::epsilon_of(dtype));
    }
  }
}

TEST(transposes_with_every_kind_of_edge) {
  for (const DType dtype : {float32, float64}) {
    for (int64_t rows = 1; rows < 36; ++rows) {
      for (int64_t columns = 1; columns < 36; ++columns) {
        const Tensor x = arange(rows * columns).to(dtype).view({rows, columns});
        const Tensor expected = arange(columns).unsqueeze(1) + (arange(rows) * columns);
        CHECK(x.t().contiguous().equal(expected.to(dtype)));
      }
    }
  }
}

TEST(transposed_and_strided_copies) {
  constexpr int64_t kRows = 37;
  constexpr int64_t kColumns = 53;
  Row transposed;
  for (int64_t i = 0; i < kRows * kColumns; ++i)
    transposed.push_back(static_cast<double>(((i % kRows * kColumns) + (i / kRows)) % 251));
  for (const DType dtype : {uint8, int16, float32, float64}) {
    const Tensor x = (arange(kRows * kColumns) % 251).to(dtype).view({kRows, kColumns});
    CHECK(x.t().contiguous().tolist<double>() == transposed);
    CHECK(equal(x[{0, Slice{None, None, -1}}].clone(), arange(kColumns - 1, -1, -1, {dtype})));
    CHECK(equal(x[{0, Slice{None, None, 2}}].clone(), arange(0, kColumns, 2, {dtype})));
  }
}
