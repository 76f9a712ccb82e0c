// Resizing images, an axis at a time.
#include <cmath>

#include "ops/nn/windows.h"

namespace rushlight::functional {
namespace {

Tensor entries_at(const Tensor& input, int64_t dim, const std::vector<int64_t>& places) {
  return index_select(input, dim, tensor(places, {.device = input.device()}));
}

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

Tensor resize_axis(const Tensor& input, int64_t dim, const Resizing& how, int64_t count,
                   double factor) {
  const int64_t size = input.size(dim);
  const bool nearest = how.filter <= Filter::NearestExact;
  const bool bytes = input.dtype() == uint8;
  if (size == count && !nearest && factor == 0) return input;
  Taps taps = input.dtype() == float32 || nearest ? taps_for<float>(how, size, count, factor)
                                                  : taps_for<double>(how, size, count, factor);
  if (nearest) return entries_at(input, dim, taps.places[0]);
  const auto unit = static_cast<int64_t>(bytes ? round_to_fixed_point(taps) : 1);
  const TensorOptions options{bytes ? int32 : input.dtype(), input.device()};
  Tensor total;
  for (size_t tap = 0; tap < taps.places.size(); ++tap) {
    const Tensor entries = entries_at(input, dim, taps.places[tap]);
    const Tensor weights = spread_along(tensor(taps.weights[tap], options), dim, input.dim());
    total = tap == 0 ? entries * weights : addcmul(total, entries, weights);
  }
  return bytes ? floor_divide(total + (unit / 2), unit).clamp_(0, 255).to(uint8) : total;
}

enum class Pass : uint8_t { Values, Gradient };

// Whether an axis steps by the ratio of its sizes although a factor was given. The two differ when
// a fractional factor happens to keep or double a size. PyTorch's kernels then disagree with each
// other, even between a result and its gradient, and this says what each of them does.
bool ignores_factor(const Tensor& input, const Resizing& how, IntList counts, int64_t axis,
                    Pass pass) {
  const int64_t size = input.size(axis + 2);
  if (how.filter == Filter::Nearest) {
    if (counts[axis] != size && counts[axis] != 2 * size) return false;
    if (pass == Pass::Gradient || (counts.rank() == 2 && counts[0] + counts[1] <= 128)) return true;
    return counts.rank() > 1 && input.size(1) > 3 &&
           input.is_contiguous(counts.rank() == 2 ? channels_last : channels_last_3d);
  }
  if (how.filter == Filter::NearestExact || counts[axis] != size) return false;
  if (how.antialias) return pass == Pass::Values;
  if (how.filter == Filter::Linear || input.dtype() == uint8) return true;
  return pass == Pass::Gradient && counts[0] == input.size(2) && counts[1] == input.size(3);
}

// For each axis, the factor that sets its step, or 0 if its sizes do.
std::vector<double> factors_used(const Tensor& input, const Resizing& how, IntList counts,
                                 std::span<const double> given, Pass pass) {
  std::vector<double> factors(counts.size());
  for (int64_t axis = 0; axis < std::ssize(given); ++axis) {
    const bool is_same_step = given[axis] == 1 || given[axis] == 2;
    if (!is_same_step && !ignores_factor(input, how, counts, axis, pass))
      factors[axis] = given[axis];
  }
  return factors;
}

Tensor resize_axes(const Tensor& input, const Resizing& how, IntList counts,
                   std::span<const double> factors) {
  Tensor result = unhalved(input);
  // Channels that lie last stay there, and move together.
  const bool is_planar = suggested_format(input.geometry()) == contiguous_format;
  if (!is_planar) result = movedim(result, 1, -1);
  for (int64_t axis = counts.rank() - 1; axis >= 0; --axis)
    result = resize_axis(result, axis + (is_planar ? 2 : 1), how, counts[axis], factors[axis]);
  if (!is_planar) result = movedim(result, -1, 1);
  const bool is_unchanged = &result.untyped_storage() == &input.untyped_storage();
  if (is_unchanged) return input.clone();
  return in_form_of(input, result);
}

Filter filter_named(std::string_view mode, int64_t rank) {
  if (mode == "nearest" || mode == "area") return Filter::Nearest;
  if (mode == "nearest-exact") return Filter::NearestExact;
  if (mode == "bicubic" && rank == 2) return Filter::Cubic;
  if (mode == std::array{"linear", "bilinear", "trilinear"}[rank - 1]) return Filter::Linear;
  fail<NotImplementedError>("interpolate: a ", rank + 2, "D input has no mode '", mode, "'; use ",
                            "nearest, nearest-exact, area, linear (3D), bilinear or bicubic (4D), ",
                            "or trilinear (5D)");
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
  if (input.dtype() != uint8 || (blends && rank != 2)) require_floating("interpolate", input);
  const auto given = recompute_scale_factor ? std::span<const double>() : factors;
  const auto for_values = factors_used(input, how, counts, given, Pass::Values);
  const auto for_gradient = factors_used(input, how, counts, given, Pass::Gradient);
  if (for_values == for_gradient || !should_record(input))
    return resize_axes(input, how, counts, for_values);
  const Tensor result = resize_axes(input, how, counts, for_gradient);
  result.data().copy_(resize_axes(input.detach(), how, counts, for_values));
  return result;
}

void register_interpolation(OpTable& table) {
  table.add(
      "_nn_interpolate(input, size=None, scale_factor=None, mode='nearest', align_corners=None, "
      "recompute_scale_factor=False, antialias=False)",
      interpolate, kFunction, "Resizes a batch of images.");
}

}  // namespace rushlight::functional
