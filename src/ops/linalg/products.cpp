// Products of vectors and of chains of matrices. These stay on their operands' device.
#include <rushlight/statistics.h>

#include "ops/linalg/common.h"
#include "ops/support/blocks.h"

namespace rushlight::linalg {
namespace {

// The cheapest way to multiply each run of neighbours in a chain of matrices.
class Chain {
 public:
  explicit Chain(std::vector<Tensor> matrices)
      : matrices_(std::move(matrices)),
        plans_(matrices_.size(), std::vector<Plan>(matrices_.size())) {
    for (size_t span = 1; span < matrices_.size(); ++span) {
      for (size_t first = 0; first + span < matrices_.size(); ++first)
        plans_[first][first + span] = cheapest(first, first + span);
    }
  }

  [[nodiscard]] Tensor product(size_t first, size_t last) const {
    if (first == last) return matrices_[first];
    const size_t cut = plans_[first][last].cut;
    return mm(product(first, cut), product(cut + 1, last));
  }

 private:
  struct Plan {
    double cost = 0;
    size_t cut = 0;  // the last matrix of the left factor
  };

  [[nodiscard]] Plan cheapest(size_t first, size_t last) const {
    const auto side = [this](size_t i, size_t dim) {
      return static_cast<double>(matrices_[i].shape()[dim]);
    };
    Plan best;
    for (size_t cut = first; cut < last; ++cut) {
      const double cost = plans_[first][cut].cost + plans_[cut + 1][last].cost +
                          (side(first, 0) * side(cut, 1) * side(last, 1));
      if (cut == first || cost <= best.cost) best = {cost, cut};
    }
    return best;
  }

  std::vector<Tensor> matrices_;
  std::vector<std::vector<Plan>> plans_;
};

Tensor powers_of(const Tensor& x, int64_t count) {
  const Tensor powers =
      cumprod(expand(unsqueeze(x, -1), joined(x.shape(), std::max<int64_t>(count - 1, 0))), -1);
  return count == 0 ? powers : constant_pad_nd(powers, {1, 0}, 1);
}

// NumPy's form, in which the powers fall by default.
Tensor vector_vander(const Tensor& x, std::optional<int64_t> N, bool increasing) {
  if (x.dim() != 1)
    fail("vander: x must be a one-dimensional tensor, but its shape is ", x.shape());
  const int64_t count = N.value_or(x.size(0));
  if (count < 0) fail("vander: N must be non-negative, not ", count);
  const Tensor powers = powers_of(x, count);
  return increasing ? powers : flip(powers, 1);
}

}  // namespace

Tensor multi_dot(TensorList tensors) {
  constexpr const char* op = "linalg.multi_dot";
  if (tensors.size() < 2) fail(op, ": expected at least 2 tensors, but found ", tensors.size());
  std::vector<Tensor> matrices(tensors.begin(), tensors.end());
  const bool starts_with_vector = tensors.front().dim() == 1;
  const bool ends_with_vector = tensors.back().dim() == 1;
  if (starts_with_vector) matrices.front() = unsqueeze(tensors.front(), 0);
  if (ends_with_vector) matrices.back() = unsqueeze(tensors.back(), 1);
  for (size_t i = 0; i < matrices.size(); ++i) {
    if (matrices[i].dim() != 2) {
      fail(op, ": tensor ", i, " must be 2D, but its shape is ", tensors[i].shape(),
           "; only the first and the last may be vectors");
    }
    if (i > 0 && matrices[i - 1].size(1) != matrices[i].size(0)) {
      fail(op, ": tensors ", i - 1, " and ", i, " with shapes ", tensors[i - 1].shape(), " and ",
           tensors[i].shape(), " cannot be multiplied");
    }
  }
  Tensor result = Chain(std::move(matrices)).product(0, tensors.size() - 1);
  if (ends_with_vector) result = squeeze(result, 1);
  return starts_with_vector ? squeeze(result, 0) : result;
}

Tensor vecdot(const Tensor& x, const Tensor& y, int64_t dim) {
  check_same_dtype("linalg.vecdot", x, y, "x and y");
  const DType wide = compute_dtype(x.dtype());
  const auto dots = [wide, dim](const Tensor& a, const Tensor& b) {
    return sum(conj(a.to(wide)) * b.to(wide), dim, true);
  };
  const bool are_alike = x.dim() > 0 && x.shape() == y.shape();
  const Tensor totals =
      are_alike ? Blocks(x, DimSet::only(wrap_dim("linalg.vecdot", dim, x.dim()))).map(dots, x, y)
                : dots(x, y);
  return squeeze(totals, dim).to(x.dtype());
}

Tensor cross(const Tensor& input, const Tensor& other, int64_t dim) {
  return rushlight::cross(input, other, dim);
}

Tensor diagonal(const Tensor& A, int64_t offset, int64_t dim1, int64_t dim2) {
  return rushlight::diagonal(A, offset, dim1, dim2);
}

Tensor vander(const Tensor& x, std::optional<int64_t> N) {
  const Tensor bases = x.dim() == 0 ? unsqueeze(x, 0) : x;
  const int64_t count = N.value_or(bases.size(-1));
  if (count < 2) fail("linalg.vander: N must be greater than 1, not ", count);
  return powers_of(bases, count);
}

void register_products(OpTable& table) {
  table.add(
      "linalg_multi_dot(tensors)", multi_dot, kFactory | kLower,
      "A chain of matrix products, in the cheapest order. The first and the last may be vectors.");
  table.add("linalg_vecdot(x, y, *, dim=-1)", vecdot, kFactory | kLower,
            "The sum of x.conj() * y along dim.");
  table.add("linalg_cross(input, other, *, dim=-1)", cross, kFactory,
            "The cross products of the vectors of length 3 along dim.");
  table.add("linalg_diagonal(A, *, offset=0, dim1=-2, dim2=-1)", diagonal, kFunction,
            "A view of a diagonal of each matrix.");
  table.add("linalg_vander(x, *, N=None)", vander, kFunction,
            "The powers 0 to N - 1 of each element, along a new last dimension.");
  table.add("vander(x, N=None, increasing=False)", vector_vander, kFunction,
            "A row for each element of a vector, of its powers N - 1 down to 0.");
}

}  // namespace rushlight::linalg
