// Reading images at arbitrary points.
#include <rushlight/matmul.h>

#include "ops/nn/common.h"

namespace rushlight::functional {
namespace {

// One of the pixels that each point reads.
struct Tap {
  Tensor place;
  Tensor weight;
  Tensor inside;
};

struct Sampling {
  std::string_view mode;
  std::string_view padding_mode;
  bool align_corners;

  // Moves coordinates, in pixels, into the image as the padding mode says.
  [[nodiscard]] Tensor confined(Tensor x, double size) const {
    if (padding_mode == "zeros") return x;
    if (padding_mode == "reflection" && size > 1) {
      const double edge = align_corners ? 0 : -0.5;
      const double width = align_corners ? size - 1 : size;
      const Tensor phase = abs(x - edge) % (2 * width);
      x = where(phase < width, phase, (2 * width) - phase) + edge;
    }
    return where(x > 0, where(x < size - 1, x, size - 1), 0);
  }

  [[nodiscard]] std::vector<Tap> taps_along(const Tensor& coordinates, int64_t pixels) const {
    const auto size = static_cast<double>(pixels);
    const Tensor scaled = (coordinates + 1) * ((align_corners ? size - 1 : size) / 2);
    const Tensor given = align_corners ? scaled : scaled - 0.5;
    const auto tap = [&](const Tensor& place, const Tensor& weight) {
      const Tensor inside = (place >= 0) & (place < size);
      return Tap{where(inside, place, 0).to(int64), weight, inside};
    };
    const Tensor x = mode == "bicubic" ? given : confined(given, size);
    if (mode == "nearest") {
      // The weight is 1, in a form that gives the grid a gradient of zero.
      return {tap(round(x.detach()), where(ones_like(x, {.dtype = bool_}), 1, x))};
    }
    const Tensor low = floor(x.detach());
    const Tensor t = x - low;
    if (mode == "bilinear") return {tap(low, 1 - t), tap(low + 1, t)};
    const auto inner = [](const Tensor& d) { return (1.25 * d - 2.25) * square(d) + 1; };
    const auto outer = [](const Tensor& d) { return -0.75 * d * square(1 - d); };
    return {tap(confined(low - 1, size), outer(t)), tap(confined(low, size), inner(t)),
            tap(confined(low + 1, size), inner(1 - t)), tap(confined(low + 2, size), outer(1 - t))};
  }
};

}  // namespace

Tensor grid_sample(const Tensor& input, const Tensor& grid, std::string_view mode,
                   std::string_view padding_mode, bool align_corners) {
  if (mode != "bilinear" && mode != "nearest" && mode != "bicubic")
    fail<ValueError>("grid_sample: mode must be bilinear, nearest or bicubic, not '", mode, "'");
  if (padding_mode != "zeros" && padding_mode != "border" && padding_mode != "reflection")
    fail<ValueError>("grid_sample: padding_mode must be zeros, border or reflection, not '",
                     padding_mode, "'");
  const int64_t rank = input.dim() - 2;
  if ((rank != 2 && rank != 3) || grid.dim() != input.dim() || grid.size(0) != input.size(0) ||
      grid.size(-1) != rank || input.shape().after(2).numel() == 0) {
    fail("grid_sample: needs (N, C, H, W) with a grid of (N, h, w, 2), or (N, C, D, H, W) with ",
         "(N, d, h, w, 3), and at least one pixel; got ", input.shape(), " and ", grid.shape());
  }
  if (mode == "bicubic" && rank == 3) fail("grid_sample: bicubic sampling needs a 4D input");
  require_floating("grid_sample", input);
  require_dtype_of("grid_sample", input, "grid", grid);

  const Sampling sampling{mode, padding_mode, align_corners};
  const Tensor points = unsqueeze(flatten(widened(grid), 1, rank), 1);
  std::vector<Tap> taps = sampling.taps_along(select(points, -1, rank - 1), input.size(2));
  for (int64_t axis = 1; axis < rank; ++axis) {
    const int64_t size = input.size(axis + 2);
    std::vector<Tap> combined;
    for (const Tap& next : sampling.taps_along(select(points, -1, rank - 1 - axis), size)) {
      for (const Tap& tap : taps)
        combined.push_back(
            {add(next.place, tap.place, size), tap.weight * next.weight, tap.inside & next.inside});
    }
    taps = std::move(combined);
  }
  const Tensor pixels = flatten(widened(input), 2);
  const Dims shape{input.size(0), input.size(1), points.size(2)};
  Tensor total = zeros(shape, pixels.options());
  for (const Tap& tap : taps)
    total = addcmul(total, where(tap.inside, gather(pixels, 2, expand(tap.place, shape)), 0),
                    tap.weight);
  return unflatten(total, 2, grid.shape().after(1).first(rank)).to(input.dtype());
}

Tensor affine_grid(const Tensor& theta, IntList size, bool align_corners) {
  const int64_t rank = size.rank() - 2;
  if (rank != 2 && rank != 3)
    fail<NotImplementedError>("affine_grid: size must have 4 or 5 entries, not ", size);
  if (!theta.is_floating_point() || theta.shape() != IntList{size[0], rank, rank + 1} ||
      std::ranges::min(size) < 1) {
    fail<ValueError>("affine_grid: size ", size, " must be positive, and theta floating-point and ",
                     IntList{size[0], rank, rank + 1}, ", not ", theta.dtype(), theta.shape());
  }
  const Tensor maps = widened(theta);
  std::vector<Tensor> coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const int64_t count = size[axis + 2];
    const double end = align_corners && count > 1 ? 1 : 1 - (1 / static_cast<double>(count));
    coordinates.push_back(expand(
        spread_along(linspace(-end, end, count, maps.options()), axis, rank), size.after(2)));
  }
  coordinates.push_back(ones(size.after(2), maps.options()));
  const Tensor points = flatten(stack(coordinates, -1), 0, -2);
  return unflatten(matmul(points, maps.mT()), 1, size.after(2)).to(theta.dtype());
}

void register_grids(OpTable& table) {
  table.add("_nn_grid_sample(input, grid, mode, padding_mode, align_corners)", grid_sample,
            kFunction, "Reads a batch of images at the points of a grid.");
  table.add("_nn_affine_grid(theta, size, align_corners)", affine_grid, kFunction,
            "The grid of a batch of affine maps.");
}

}  // namespace rushlight::functional
