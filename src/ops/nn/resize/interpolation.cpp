// Resizing images, an axis at a time.
#include <cmath>
#include <numeric>

#include "core/fused/mixing.h"
#include "ops/nn/windows.h"

namespace rushlight::functional {
namespace {

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic };

struct Resizing {
  Filter filter;
  bool align_corners;
  bool antialias;
};

// For each output position, the input positions that it reads and their weights.
struct Taps {
  void add(size_t tap, int64_t place, double weight) {
    // Taps that an edge has pushed onto one pixel count as one.
    for (size_t earlier = 0; earlier < tap; ++earlier) {
      if (places[earlier][position] == place)
        weights[earlier][position] += std::exchange(weight, 0);
    }
    if (tap == places.size()) {
      places.emplace_back(count, 0);
      weights.emplace_back(count, 0);
    }
    places[tap][position] = place;
    weights[tap][position] = weight;
  }

  int64_t count;
  int64_t position = 0;
  std::vector<std::vector<int64_t>> places{};
  std::vector<std::vector<double>> weights{};
};

double filter_weight(const Resizing& how, double distance) {
  const double x = std::abs(distance);
  if (how.filter == Filter::Linear) return std::max(1 - x, 0.0);
  const double a = how.antialias ? -0.5 : -0.75;
  if (x < 1) return ((((a + 2) * x) - (a + 3)) * x * x) + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

// A filter stretched over all that one output covers, and cut off at the edges.
template <class Real>
void add_smoothing_taps(Taps& taps, const Resizing& how, int64_t size, Real centre, Real step) {
  const Real stretch = std::max<Real>(step, 1);
  const Real radius = how.filter == Filter::Linear ? stretch : 2 * stretch;
  const auto first = std::max<int64_t>(std::llround(centre - radius), 0);
  const auto end = std::min<int64_t>(std::llround(centre + radius), size);
  const auto weight = [&](int64_t place) {
    return filter_weight(how, (static_cast<double>(place) + 0.5 - centre) / stretch);
  };
  double total = 0;
  for (int64_t place = first; place < end; ++place) total += weight(place);
  for (int64_t place = first; place < end; ++place)
    taps.add(place - first, place, weight(place) / total);
}

// Positions are computed in `Real`, since rounding decides which pixel is the nearest.
template <class Real>
Taps taps_for(const Resizing& how, int64_t size, int64_t count, double factor) {
  Real step = factor > 0 ? static_cast<Real>(1 / factor) : static_cast<Real>(size) / count;
  if (how.align_corners) step = count > 1 ? static_cast<Real>(size - 1) / (count - 1) : 0;
  const auto inside = [&](int64_t place) { return std::clamp<int64_t>(place, 0, size - 1); };
  Taps taps{count};
  for (; taps.position < count; ++taps.position) {
    const Real corner = step * static_cast<Real>(taps.position);
    const Real centre = step * (static_cast<Real>(taps.position) + Real(0.5));
    if (how.filter <= Filter::NearestExact) {
      taps.add(0, inside(static_cast<int64_t>(how.filter == Filter::Nearest ? corner : centre)), 1);
    } else if (how.antialias) {
      add_smoothing_taps(taps, how, size, centre, step);
    } else {
      const Real source = how.align_corners ? corner : centre - Real(0.5);
      const int64_t radius = how.filter == Filter::Linear ? 1 : 2;
      const int64_t first = static_cast<int64_t>(std::floor(source)) + 1 - radius;
      for (int64_t place = first; place < first + (2 * radius); ++place)
        taps.add(place - first, inside(place),
                 filter_weight(how, static_cast<double>(place) - source));
    }
  }
  return taps;
}

// Bytes are blended as image libraries do it, with weights of 16 bits. Returns their unit.
double round_to_fixed_point(Taps& taps) {
  double largest = 0;
  for (const auto& weights : taps.weights) largest = std::max(largest, std::ranges::max(weights));
  double unit = 1;
  while (unit < 0x1p22 && std::round(2 * unit * largest) < 0x1p15) unit *= 2;
  for (auto& weights : taps.weights) {
    for (double& weight : weights) weight = std::round(weight * unit);
  }
  return unit;
}

// The taps as a sparse matrix, with a row for each output; or transposed, for each of `size`
// inputs.
Mixture mixture_of(const Taps& taps, int64_t size, bool is_transposed, DType dtype) {
  const auto each = [&](const auto& visit) {
    for (int64_t position = 0; position < taps.count; ++position) {
      for (size_t tap = 0; tap < taps.places.size(); ++tap) {
        const int64_t place = taps.places[tap][position];
        if (const double weight = taps.weights[tap][position]; weight != 0)
          is_transposed ? visit(place, position, weight) : visit(position, place, weight);
      }
    }
  };
  std::vector<int64_t> starts((is_transposed ? size : taps.count) + 1);
  each([&](int64_t row, int64_t, double) { ++starts[row + 1]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int64_t> next = starts;
  std::vector<int64_t> places(starts.back());
  std::vector<double> weights(starts.back());
  each([&](int64_t row, int64_t column, double weight) {
    places[next[row]] = column;
    weights[next[row]++] = weight;
  });
  return {tensor(starts, {.device = kCpu}), tensor(places, {.device = kCpu}),
          tensor(weights, {dtype, kCpu})};
}

// The taps of one axis, as vectors on the device. There are none if the axis stays as it is.
class AxisMap {
 public:
  AxisMap(const Resizing& how, int64_t size, int64_t count, double factor,
          const TensorOptions& data, const MixingKernels* kernels, bool is_transposed)
      : size_(size), kernels_(kernels), is_transposed_(is_transposed) {
    const bool nearest = how.filter <= Filter::NearestExact;
    if (size == count && !nearest && factor == 0) return;
    const bool bytes = data.dtype == uint8;
    Taps taps = data.dtype == float32 || nearest ? taps_for<float>(how, size, count, factor)
                                                 : taps_for<double>(how, size, count, factor);
    if (kernels_ != nullptr) {
      mixture_ = mixture_of(taps, size, is_transposed, data.dtype.value_or(float32));
      return;
    }
    if (bytes && !nearest) unit_ = static_cast<int64_t>(round_to_fixed_point(taps));
    for (size_t tap = 0; tap < taps.places.size(); ++tap) {
      const std::vector<double>& weights = taps.weights[tap];
      taps_.push_back(
          {tensor(taps.places[tap], {.device = data.device}),
           nearest ? Tensor() : tensor(weights, {bytes ? int32 : data.dtype, data.device}),
           std::ranges::find(weights, 0) != weights.end()});
    }
  }

  [[nodiscard]] Tensor operator()(const Tensor& input, int64_t dim) const {
    if (!mixture_.starts.defined()) return is_transposed_ ? spread(input, dim) : apply(input, dim);
    Dims shape = input.geometry().sizes;
    shape[dim] = mixture_.starts.numel() - 1;
    Tensor result = empty(shape, input.options());
    const Dims sizes{input.shape().first(dim).numel(), -1, input.shape().after(dim + 1).numel()};
    kernels_->mix(view(result, sizes), view(input.contiguous(), sizes), mixture_);
    return result;
  }

 private:
  [[nodiscard]] Tensor apply(const Tensor& input, int64_t dim) const {
    if (taps_.empty()) return input;
    Tensor total;
    for (const Tap& tap : taps_) {
      Tensor entries = index_select(input, dim, tap.places);
      if (!tap.weights.defined()) return entries;
      const Tensor weights = spread_along(tap.weights, dim, input.dim());
      if (tap.has_zero) entries = muted(entries, weights);
      total = total.defined() ? addcmul(total, entries, weights, 1, Into::self(total))
                              : entries * weights;
    }
    return unit_ == 0 ? total : floor_divide(total + (unit_ / 2), unit_).clamp_(0, 255).to(uint8);
  }

  // The transposed map, which carries gradients back.
  [[nodiscard]] Tensor spread(const Tensor& grad, int64_t dim) const {
    if (taps_.empty()) return grad;
    Dims shape = grad.geometry().sizes;
    shape[dim] = size_;
    Tensor total = zeros(shape, grad.options());
    for (const Tap& tap : taps_) {
      Tensor shares = grad;
      if (tap.weights.defined()) {
        const Tensor weights = spread_along(tap.weights, dim, grad.dim());
        shares = tap.has_zero ? weighed(grad, weights) : grad * weights;
      }
      index_add(total, dim, tap.places, shares, 1, Into::self(total));
    }
    return total;
  }

  struct Tap {
    Tensor places;
    Tensor weights;  // undefined for the nearest pixel
    bool has_zero;
  };

  std::vector<Tap> taps_;
  int64_t size_;
  const MixingKernels* kernels_;
  bool is_transposed_;
  Mixture mixture_;   // in place of the taps, if there is a kernel
  int64_t unit_ = 0;  // of the weights, for bytes
};

// Whether an axis steps by the ratio of its sizes although a factor was given. The two differ when
// a fractional factor happens to keep or double a size. PyTorch's kernels then disagree with each
// other, and this says what each of them does.
bool ignores_factor(const Tensor& input, const Resizing& how, IntList counts, int64_t axis) {
  const int64_t size = input.size(axis + 2);
  if (how.filter == Filter::Nearest) {
    if (counts[axis] != size && counts[axis] != 2 * size) return false;
    if (counts.rank() == 2 && counts[0] + counts[1] <= 128) return true;
    return counts.rank() > 1 && input.size(1) > 3 &&
           input.is_contiguous(counts.rank() == 2 ? channels_last : channels_last_3d);
  }
  if (how.filter == Filter::NearestExact || counts[axis] != size) return false;
  return how.antialias || how.filter == Filter::Linear || input.dtype() == uint8;
}

// For each axis, the factor that sets its step, or 0 if its sizes do.
std::vector<double> factors_used(const Tensor& input, const Resizing& how, IntList counts,
                                 std::span<const double> given) {
  std::vector<double> factors(counts.size());
  for (int64_t axis = 0; axis < std::ssize(given); ++axis) {
    const bool is_same_step = given[axis] == 1 || given[axis] == 2;
    if (!is_same_step && !ignores_factor(input, how, counts, axis)) factors[axis] = given[axis];
  }
  return factors;
}

// A resizing is linear, and so its derivative is the transposed one, and needs nothing saved.
struct Resize {
  Resizing how;
  Dims sizes;
  Dims counts;
  std::vector<double> factors;
  MemoryFormat format;
  bool is_transposed = false;

  Tensor operator()(const Tensor& input) const {
    Resize back = *this;
    back.is_transposed = !is_transposed;
    return derive(values(input.detach()), input, "UpsampleBackward0", std::move(back));
  }

  [[nodiscard]] Tensor values(const Tensor& input) const {
    const int64_t rank = std::ssize(sizes);
    const DType dtype = input.dtype() == uint8 ? uint8 : compute_dtype(input.dtype());
    const bool blends = how.filter >= Filter::Linear;
    const bool mixes = (blends || is_transposed) && dtype != uint8 && input.numel() > 0;
    const MixingKernels* kernels = mixes ? backend_of(input).fused().mixing : nullptr;
    std::vector<AxisMap> maps;
    maps.reserve(rank);
    for (int64_t axis = 0; axis < rank; ++axis)
      maps.emplace_back(how, sizes[axis], counts[axis], factors[axis],
                        TensorOptions{dtype, input.device()}, kernels, is_transposed);
    // Channels that lie last stay there, and move together.
    const int64_t first = format == contiguous_format ? 2 : 1;
    const auto resized = [&](const Tensor& images) {
      Tensor x = (first == 2 ? images : movedim(images, 1, -1)).to(dtype);
      for (int64_t step = 0; step < rank; ++step) {
        const int64_t axis = is_transposed ? step : rank - 1 - step;
        x = maps[axis](x, first + axis);
      }
      return first == 2 ? x : movedim(x, -1, 1);
    };
    const Dims shape = joined(input.shape().first(2), is_transposed ? sizes : counts);
    DimSet spatial;
    for (int64_t axis = 0; axis < rank; ++axis) spatial.add(axis + 2);
    const IntList larger = IntList(shape).numel() > input.numel() ? IntList(shape) : input.shape();
    const Blocks blocks(larger, blends ? spatial : DimSet::all(), input.device(),
                        larger.numel() + input.numel());
    // The kernel's only temporary is no larger than the result or the input.
    if (blocks.is_single() || (kernels != nullptr && dtype == input.dtype())) {
      const Tensor result = resized(input).to(input.dtype()).contiguous(format);
      return may_overlap(result, input) ? result.clone() : alias(result);
    }
    const Tensor result = empty(shape, input.options(), format);
    blocks.each([&](const Block& block) {
      backend_of(result).copy(block.of(result), resized(block.of(input)));
    });
    return result;
  }
};

Filter filter_named(std::string_view mode, int64_t rank) {
  if (mode == "nearest" || mode == "area") return Filter::Nearest;
  if (mode == "nearest-exact") return Filter::NearestExact;
  if (mode == "bicubic" && rank == 2) return Filter::Cubic;
  if (mode == std::array{"linear", "bilinear", "trilinear"}[rank - 1]) return Filter::Linear;
  fail<NotImplementedError>("interpolate: a ", rank + 2, "D input has no mode '", mode, "'; use ",
                            "nearest, nearest-exact, area, linear (3D), bilinear or bicubic (4D), ",
                            "or trilinear (5D)");
}

Casts cast_for_resizing(const Arg* args) {
  return {float_if(args[3].text == "area" && args[0].operand.tensor().dim() == 5),
          Precision::Float};
}

}  // namespace

Tensor interpolate(const Tensor& input, DimList size, const std::vector<double>& scale_factor,
                   std::string_view mode, std::optional<bool> align_corners,
                   bool recompute_scale_factor, bool antialias) {
  const int64_t rank = input.dim() - 2;
  if (rank < 1 || rank > 3)
    fail<NotImplementedError>("interpolate: the input must be 3D, 4D or 5D, not ", input.shape());
  const Resizing how{filter_named(mode, rank), align_corners.value_or(false), antialias};
  const bool blends = how.filter >= Filter::Linear;
  if (align_corners && !blends)
    fail<ValueError>("interpolate: align_corners does not apply to the mode '", mode, "'");
  if (antialias && !(blends && rank == 2))
    fail<ValueError>("interpolate: antialias needs the mode bilinear or bicubic, not '", mode, "'");
  if (size.given() != scale_factor.empty() || (size.given() && recompute_scale_factor))
    fail<ValueError>("interpolate: pass either size, or scale_factor and recompute_scale_factor");
  const std::span<const double> factors = scale_factor;
  if ((size.given() ? size.dims().rank() : std::ssize(factors)) != rank)
    fail<ValueError>("interpolate: size or scale_factor needs an entry for each of the ", rank,
                     " spatial dimensions of the shape ", input.shape());
  check_images("interpolate", input, rank);
  Dims counts = size.dims().copy();
  for (int64_t axis = 0; axis < std::ssize(factors); ++axis) {
    const double scaled = static_cast<double>(input.size(axis + 2)) * factors[axis];
    counts.push_back(scaled >= 1 ? static_cast<int64_t>(std::min(scaled, 0x1p31)) : 0);
  }
  per_axis("interpolate", "the output size", counts, rank, 1);
  if (mode == "area") return adaptive_avg_pool(input, rank, counts);
  if (input.dtype() != uint8 || (blends && rank != 2)) check_floating("interpolate", input);
  const auto given = recompute_scale_factor ? std::span<const double>() : factors;
  const Resize resize{how, input.shape().after(2).copy(), counts,
                      factors_used(input, how, counts, given), suggested_format(input.geometry())};
  return resize(input);
}

void register_interpolation(OpTable& table) {
  table
      .add(
          "_nn_interpolate(input, size=None, scale_factor=None, mode='nearest', "
          "align_corners=None, "
          "recompute_scale_factor=False, antialias=False)",
          interpolate, kFunction, "Resizes a batch of images.")
      .choose_casts = cast_for_resizing;
}

}  // namespace rushlight::functional
