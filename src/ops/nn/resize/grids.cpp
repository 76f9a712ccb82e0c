// Reading images at arbitrary points.
#include <rushlight/matmul.h>

#include "ops/index/along.h"
#include "ops/nn/common.h"
#include "ops/support/recompute.h"

namespace rushlight::functional {
namespace {

// One of the pixels that each point reads. Outside the image, its weight is zero.
struct Tap {
  Tensor place;
  Tensor weight;

  [[nodiscard]] Along among(const Tensor& pixels) const {
    return {"grid_sample", "GatherBackward0", 2,
            expand(place, {pixels.size(0), pixels.size(1), place.size(2)}), BadIndex::Impossible};
  }
  [[nodiscard]] Tensor read(const Tensor& pixels) const {
    return muted(widened(take_along(pixels, among(pixels))), weight);
  }
};

// Pixels are [batch, channels, places], and points [batch, 1, points, coordinates].
struct Sampling {
  std::string mode;
  std::string padding_mode;
  bool align_corners;
  Dims image;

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
    Tensor given = align_corners ? scaled : scaled - 0.5;
    // Nothing changes this far out, and an infinity would make the weights NaN.
    if (padding_mode != "reflection") given = clamp(given, -4, (2 * size) + 4);
    const auto tap = [&](const Tensor& place, const Tensor& weight) {
      const Tensor inside = (place >= 0) & (place < size);
      return Tap{where(inside, place, 0).to(int64), weight * inside};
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

  [[nodiscard]] std::vector<Tap> taps_at(const Tensor& points) const {
    const auto along = [&](int64_t axis) {
      return taps_along(widened(select(points, -1, std::ssize(image) - 1 - axis)), image[axis]);
    };
    std::vector<Tap> taps = along(0);
    for (int64_t axis = 1; axis < std::ssize(image); ++axis) {
      std::vector<Tap> combined;
      for (const Tap& next : along(axis)) {
        for (const Tap& tap : taps)
          combined.push_back({add(next.place, tap.place, image[axis]), tap.weight * next.weight});
      }
      taps = std::move(combined);
    }
    return taps;
  }

  [[nodiscard]] Tensor values(const Tensor& pixels, const Tensor& points) const {
    Tensor total;
    for (const Tap& tap : taps_at(points)) {
      const Tensor read = tap.read(pixels);
      total = total.defined() ? addcmul(total, read, tap.weight) : read * tap.weight;
    }
    return total.to(points.dtype());
  }
};

Blocks blocks_of_points(const Tensor& pixels, const Tensor& points) {
  constexpr int64_t kChannelsOfTaps = 16;  // which take as much room as this many channels
  return {{pixels.size(0), pixels.size(1) + kChannelsOfTaps, points.size(2)},
          DimSet::only(1),
          pixels.device(),
          pixels.numel() + (2 * pixels.size(0) * pixels.size(1) * points.size(2))};
}

// The images that a block's points lie in.
Tensor images_of(const Block& block, const Tensor& pixels) {
  return squeeze(block.of(unsqueeze(pixels, 2)), 2);
}

void differentiate_sampling(Backward& pass, const Sampling& sampling) {
  const Tensor pixels = pass.saved(0).detach();
  const Tensor points = pass.saved(1).detach();
  if (pass.needs(0))
    pass.give(0, zeros(pixels.shape(), {compute_dtype(pixels.dtype()), pixels.device()}));
  if (pass.needs(1)) pass.give(1, empty_like(points));
  blocks_of_points(pixels, points).each([&](const Block& block) {
    const Tensor grad = widened(block.of(pass.grad()));
    const Tensor images = images_of(block, pixels);
    const Tensor own = block.of(points).detach().requires_grad_(pass.needs(1));
    // The gradient of this sum with respect to the points is the one that is wanted.
    const auto spread = [&] {
      Tensor total = zeros({}, grad.options());
      for (const Tap& tap : sampling.taps_at(own)) {
        if (pass.needs(0))
          put_along(images_of(block, pass.input_grads[0]), tap.among(images),
                    weighed(grad, tap.weight.detach()), Reduction::Sum);
        if (pass.needs(1)) total = total + sum(tap.weight * sum(grad * tap.read(images), 1, true));
      }
      return total;
    };
    const std::vector<Tensor> found = grads_of(spread, {own}, ones({}, grad.options()));
    if (pass.needs(1)) block.of(pass.input_grads[1]).copy_(found[0]);
  });
}

Tensor sample_points(const Sampling& sampling, const Tensor& pixels, const Tensor& points) {
  const Blocks blocks = blocks_of_points(pixels, points);
  if (blocks.is_single()) return sampling.values(widened(pixels), points);
  const auto values = [&](const Tensor& images, const Tensor& own) {
    return sampling.values(squeeze(images, 2), own);
  };
  Tensor result = blocks.map(values, unsqueeze(pixels.detach(), 2), points.detach());
  if (!should_record(pixels, points)) return result;
  attach(result, make_recomputing_node(
                     "GridSamplerBackward0", std::array{pixels, points},
                     [sampling](Backward& pass) { differentiate_sampling(pass, sampling); },
                     [sampling](const Backward& /*pass*/, TensorList x) {
                       return std::vector{sampling.values(widened(x[0]), x[1])};
                     }));
  return result;
}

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
  check_floating("grid_sample", input);
  check_same_dtype("grid_sample", input, grid, "the input and the grid");

  const Sampling sampling{std::string(mode), std::string(padding_mode), align_corners,
                          input.shape().after(2).copy()};
  // Points are read a channel at a time, so many of them repay a copy of each channel's own.
  const Tensor points = unsqueeze(flatten(grid, 1, rank), 1);
  const Tensor pixels = flatten(input, 2);
  const bool is_copied = pixels.stride(2) > 1 && 4 * points.size(2) >= pixels.size(2);
  const Tensor values = sample_points(sampling, is_copied ? pixels.contiguous() : pixels, points);
  return unflatten(values, 2, grid.shape().after(1).first(rank));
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
            kFunction | kWidestOnGpu | kFloatOnCpu,
            "Reads a batch of images at the points of a grid.");
  table.add("_nn_affine_grid(theta, size, align_corners)", affine_grid, kFunction | kLowerResult,
            "The grid of a batch of affine maps.");
}

}  // namespace rushlight::functional
