// The distances between all pairs of points.
#include "core/fused/distances.h"

#include <rushlight/functional.h>
#include <rushlight/matmul.h>
#include <rushlight/statistics.h>

#include "ops/pointwise/pointwise.h"
#include "ops/support/blocks.h"
#include "ops/support/dims.h"
#include "ops/support/recompute.h"
#include "ops/support/shapes.h"

namespace rushlight {
namespace {

// The shape of the distances.
Dims checked_pairs(const Tensor& x1, const Tensor& x2, double p) {
  if (x1.dim() < 2 || x2.dim() < 2 || x1.size(-1) != x2.size(-1))
    fail("cdist: needs matrices with the same number of columns, but the shapes are ", x1.shape(),
         " and ", x2.shape());
  if (!x1.is_floating_point() || x1.dtype() != x2.dtype())
    fail("cdist: only supports floating-point tensors of one dtype, not ", x1.dtype(), " and ",
         x2.dtype());
  if (!(p >= 0)) fail("cdist: only supports non-negative p values, not ", p);
  Dims batch = x1.shape().first(x1.dim() - 2).copy();
  if (!broadcast_into(batch, x2.shape().first(x2.dim() - 2)))
    fail_broadcast("cdist", x1.shape().first(x1.dim() - 2), x2.shape().first(x2.dim() - 2));
  return joined(batch, {x1.size(-2), x2.size(-2)});
}

// The points lined up with the pairs: each has a dimension of size 1 where the other's are listed.
Tensor among_pairs(const Tensor& points, IntList pairs, int64_t others_dim) {
  Tensor spread = unsqueeze(points, others_dim);
  while (spread.dim() <= pairs.rank()) spread = unsqueeze(spread, 0);
  return spread;
}

// The product loses digits in proportion to the points' sizes, so they are moved near the origin.
std::pair<Tensor, Tensor> centred(const Tensor& x1, const Tensor& x2) {
  const Tensor centre = nan_to_num(mean(x2.detach(), -2, true), 0, 0, 0);
  return {x1 - centre, x2 - centre};
}

// Measures the pairs that `chosen` marks directly.
void measure_again(const Tensor& squared, const Tensor& chosen, const Tensor& x1,
                   const Tensor& x2) {
  if (peek_most(any(chosen), false).equals(0)) return;
  const std::vector<Tensor> places = where(chosen);
  const IntList batch = squared.shape().first(squared.dim() - 2);
  const Dims work{places[0].numel(), x1.size(-1)};
  Blocks(work, DimSet::only(1), x1.device(), squared.numel()).each([&](const Block& block) {
    std::vector<Tensor> pairs;
    pairs.reserve(places.size());
    for (const Tensor& place : places) pairs.push_back(block.of(place));
    const auto points = [&](const Tensor& all, const Tensor& rows) {
      std::vector<Index> at(pairs.begin(), pairs.end() - 2);
      at.emplace_back(rows);
      return index(expand(all, joined(batch, all.shape().after(all.dim() - 2))), at);
    };
    const Tensor gaps = points(x1, pairs[pairs.size() - 2]).sub_(points(x2, pairs.back()));
    index_put(squared, pairs, sum(gaps.square_(), 1), false, Into::self(squared));
  });
}

// |a - b|^2 = |a|^2 - 2ab + |b|^2 is far quicker than differences, except that it cancels between
// points that are close.
Tensor distances_by_product(const Tensor& x1, const Tensor& x2) {
  constexpr double kClose = 0x1p-8;
  const no_grad guard;
  const auto [a, b] = centred(x1, x2);
  const Tensor sizes = sum(square(a), -1, true);
  const Tensor squared = matmul(a * -2, b.mT()).add_(sizes).add_(unsqueeze(sum(square(b), -1), -2));
  measure_again(squared, ~(squared > sizes * kClose), x1, x2);
  return squared.sqrt_();
}

void differentiate_distances(Backward& pass) {
  const auto slope = [](const Tensor& g, const Tensor& distance) {
    const Tensor is_zero = distance == 0;
    return where(is_zero, 0, g / where(is_zero, 1, distance));
  };
  const Tensor slopes = Blocks(pass.grad()).map(slope, pass.grad(), pass.saved(2));
  const auto [a, b] = centred(pass.saved(0), pass.saved(1));
  if (pass.needs(0)) pass.give(0, (a * sum(slopes, -1, true)) - matmul(slopes, b));
  if (pass.needs(1)) pass.give(1, (b * sum(slopes, -2, true).mT()) - matmul(slopes.mT(), a));
}

Tensor euclidean_by_product(const Tensor& x1, const Tensor& x2) {
  Tensor result = distances_by_product(x1, x2);
  if (!should_record(x1, x2)) return result;
  Ref<Node> node = make_node("EuclideanDistBackward0", edges_of(x1, x2), differentiate_distances);
  node->save(x1);
  node->save(x2);
  node->save_output(result);
  attach(result, std::move(node));
  return result;
}

Tensor cdist_by_mode(const Tensor& x1, const Tensor& x2, double p, std::string_view mode) {
  constexpr int64_t kMostWithoutProduct = 25;
  const bool if_large = mode == "use_mm_for_euclid_dist_if_necessary";
  if (!if_large && mode != "use_mm_for_euclid_dist" && mode != "donot_use_mm_for_euclid_dist")
    fail<ValueError>("cdist: '", mode, "' is not a valid value for compute_mode");
  checked_pairs(x1, x2, p);
  const bool by_product =
      if_large ? std::max(x1.size(-2), x2.size(-2)) > kMostWithoutProduct : mode.starts_with("use");
  return p == 2 && by_product ? euclidean_by_product(widened(x1), widened(x2)).to(x1.dtype())
                              : cdist(x1, x2, p);
}

Blocks strips_of(const Tensor& points) {
  constexpr int64_t kRoomPerPair = 4;  // a distance, its gradient, and their offset
  const int64_t count = points.size(0);
  return {{count, kRoomPerPair * count}, DimSet::only(1), points.device(), count * count};
}

// The distances from each point of a strip to the later points.
Tensor strip_distances(const Tensor& points, const Block& strip, double p) {
  const Tensor later = slice(points, 0, strip.start(0));
  const Tensor places = arange(later.size(0), {.device = points.device()});
  const Tensor own = strip.of(points);
  return cdist(own, later, p).index({unsqueeze(slice(places, 0, 0, own.size(0)), 1) < places});
}

// A strip's part of the list of all pairs of `count` points.
Tensor pairs_of(const Block& strip, const Tensor& pairs, int64_t count) {
  const auto before = [count](int64_t row) { return row * ((2 * count) - row - 1) / 2; };
  return slice(pairs, 0, before(strip.starts[0]), before(strip.starts[0] + strip.sizes[0]));
}

void differentiate_strips(Backward& pass, double p) {
  const Tensor points = pass.saved(0).detach().requires_grad_();
  pass.give(0, zeros_like(points, {compute_dtype(points.dtype())}));
  strips_of(points).each([&](const Block& strip) {
    const Tensor grad = pairs_of(strip, pass.grad(), points.size(0));
    pass.input_grads[0].add_(
        grads_of([&] { return strip_distances(points, strip, p); }, {points}, grad)[0]);
  });
}

// Undefined if no kernel serves. Without a second set, it gives those of pdist.
Tensor by_kernel(IntList shape, const Tensor& x1, const Tensor& x2, double p) {
  const DistanceKernels* kernels = backend_of(x1).fused().distances;
  const Tensor& others = x2.defined() ? x2 : x1;
  if (kernels == nullptr || should_record(x1, others) || (p != 1 && p != 2 && p != HUGE_VAL) ||
      others.device() != x1.device() || x1.numel() == 0 || others.numel() == 0 ||
      others.size(-2) < 8 ||
      x1.shape().first(x1.dim() - 2) != others.shape().first(others.dim() - 2))
    return {};
  const auto stacked = [](const Tensor& x) {
    return view(contiguous_as(x.detach(), float64), {-1, x.size(-2), x.size(-1)});
  };
  const Tensor result = empty(shape, {compute_dtype(x1.dtype()), x1.device()});
  const Metric metric = p == 1 ? Metric::Manhattan : Metric::Euclidean;
  kernels->measure(result, stacked(x1), stacked(others.mT()),
                   p == HUGE_VAL ? Metric::Chebyshev : metric, !x2.defined());
  return result.to(x1.dtype());
}

}  // namespace

Tensor cdist(const Tensor& x1, const Tensor& x2, double p) {
  const Dims pairs = checked_pairs(x1, x2, p);
  if (Tensor result = by_kernel(pairs, x1, x2, p); result.defined()) return result;
  if (x1.size(-1) == 0) p = 1;  // points without coordinates are no distance apart
  const auto distances = [p](const Tensor& a, const Tensor& b) { return norm(a - b, p, -1); };
  // Each coordinate has a difference, and a power of that.
  return Blocks(joined(pairs, 2 * x1.size(-1)), DimSet::only(std::ssize(pairs)), x1.device(),
                IntList(pairs).numel())
      .map_and_rerun("CdistBackward0", distances, among_pairs(x1, pairs, -2),
                     among_pairs(x2, pairs, -3));
}

Tensor functional::pdist(const Tensor& input, double p) {
  if (input.dim() != 2 || !input.is_floating_point() || !(p >= 0))
    fail("pdist: needs a floating-point matrix and p >= 0, not ", input.dtype(), input.shape(),
         " and ", p);
  const int64_t count = input.size(0);
  if (Tensor result = by_kernel(count * (count - 1) / 2, input, {}, p); result.defined())
    return result;
  const Blocks strips = strips_of(input);
  if (strips.is_single()) return strip_distances(input, {}, p);
  Tensor result = empty(count * (count - 1) / 2, input.options());
  strips.each([&](const Block& strip) {
    pairs_of(strip, result, count).copy_(strip_distances(input.detach(), strip, p));
  });
  if (!should_record(input)) return result;
  attach(result, make_recomputing_node(
                     "PdistBackward0", std::array{input},
                     [p](Backward& pass) { differentiate_strips(pass, p); },
                     [p](const Backward& /*pass*/, TensorList x) {
                       return std::vector{strip_distances(x[0], {}, p)};
                     }));
  return result;
}

void register_distances(OpTable& table) {
  table.add("cdist(x1, x2, p=2.0, compute_mode='use_mm_for_euclid_dist_if_necessary')",
            cdist_by_mode, kFunction | kFloat,
            "The p-norm distance between each row of x1 and each row of x2.");
  table.add("pdist(input, p=2.0)", functional::pdist, kFunction | kFloatOnGpu,
            "The distance between each pair of rows.");
}

}  // namespace rushlight
