// Pooling, over windows of a fixed size or of one that adapts to the output's.
#include <cmath>

#include "ops/nn/pool/fused_pooling.h"

namespace rushlight::functional {
namespace {

Windows pooling_windows(const std::string& op, const Tensor& input, int64_t rank,
                        IntList kernel_size, DimList stride, IntList padding, IntList dilation,
                        bool ceil_mode) {
  Windows windows(op, rank, kernel_size, stride.dims().empty() ? kernel_size : stride.dims(),
                  padding, dilation);
  check_images(op, input, rank);
  if (input.dtype() == bool_ || input.is_complex())
    fail<NotImplementedError>(op, ": needs real numbers, not ", input.dtype());
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (windows.padding[axis] > windows.kernel[axis] / 2)
      fail(op, ": padding ", padding, " should be at most half of the kernel size ", kernel_size);
  }
  windows.slide_over(op, spatial_shape(input, rank), ceil_mode);
  return windows;
}

Scalar lowest_value(DType dtype) {
  if (is_floating_point(dtype)) return -kInfinity;
  if (is_unsigned(dtype)) return 0;
  return std::numeric_limits<int64_t>::min() >> (64 - (8 * element_size(dtype)));
}

// Where each element of each window lies in a flattened channel, built up an axis at a time.
class Places {
 public:
  explicit Places(Device device) : table_(zeros({1, 1}, {int64, device})) {}

  // `along` is (window elements, stops), for an axis of this size.
  void add_axis(const Tensor& along, int64_t size) {
    const Tensor outer = view(table_ * size, {table_.size(0), 1, table_.size(1), 1});
    table_ = flatten(flatten(outer + unsqueeze(along, 1), 2), 0, 1);
  }

  [[nodiscard]] const Tensor& table() const { return table_; }

  // The largest of `candidates`, which are laid out like the table, taken from the input.
  [[nodiscard]] ValuesIndices largest(const Tensor& input, const Tensor& candidates,
                                      IntList stops) const {
    const Tensor winners = argmax(candidates, -2, true);
    const Tensor places = squeeze(gather(expand(table_, candidates.shape()), -2, winners), -2);
    const Dims shape = joined(input.shape().first(input.dim() - stops.rank()), stops);
    const Tensor values = gather(flatten(input, -stops.rank()), -1, places);
    return {in_form_of(input, view(values, shape)), view(places, shape)};
  }

 private:
  Tensor table_;
};

// The windows of adaptive pooling along one axis. Those shorter than the longest repeat their last
// element.
struct AdaptiveAxis {
  AdaptiveAxis(int64_t size, int64_t stops, Device device) {
    const Tensor edges = arange(stops, {int64, device}) * size;
    const Tensor starts = floor_divide(edges, stops);
    lengths = floor_divide(edges + (size + stops - 1), stops) - starts;
    const int64_t longest = (size / stops) + (size % stops == 0 ? 0 : 2);
    const Tensor offsets = unsqueeze(arange(longest, {int64, device}), 1);
    places = starts + minimum(offsets, lengths - 1);
    repeated = offsets >= lengths;
  }

  Tensor lengths;
  Tensor places;
  Tensor repeated;
};

Dims adaptive_stops(const std::string& op, const Tensor& input, int64_t rank, IntList output_size) {
  // Without a batch, the planes count as one.
  const bool has_no_planes =
      input.dim() == rank + 1 && input.size(0) == 0 && op.starts_with("adaptive_avg");
  check_images(op, has_no_planes ? unsqueeze(input.detach(), 1) : input, rank);
  check_floating(op, input);
  return per_axis(op, "output_size", output_size, rank, 0);
}

Tensor no_windows(const Tensor& input, IntList stops) {
  return reshape(narrow(input, -1, 0, 0),
                 joined(input.shape().first(input.dim() - stops.rank()), stops));
}

ValuesIndices window_maxima(const Tensor& input, const Windows& windows, bool with_indices) {
  // A volume without a batch keeps its channels last too.
  if (windows.stops.size() == 3 && input.dim() == 4 && !input.is_contiguous()) {
    const Tensor batch = movedim(unsqueeze(movedim(input, 0, -1), 0), -1, 1);
    const auto [values, indices] = window_maxima(batch, windows, with_indices);
    return {squeeze(values, 0), indices.defined() ? squeeze(indices, 0) : indices};
  }
  if (FusedPooling::suits(input, windows.stops))
    return FusedPooling(input, windows).maxima(input, with_indices);
  const int64_t rank = windows.rank();
  const Scalar lowest = lowest_value(input.dtype());
  // Padding wins only a tie with the whole window, so it stands for the window's first element.
  Places places(input.device());
  bool skips_input = false;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t size = input.size(axis - rank);
    const int64_t gap = windows.dilation[axis];
    std::vector<int64_t> along;
    for (int64_t element = 0; element < windows.kernel[axis]; ++element) {
      for (int64_t stop = 0; stop < windows.stops[axis]; ++stop) {
        const int64_t place =
            (stop * windows.stride[axis]) - windows.padding[axis] + (element * gap);
        along.push_back(std::min(place < 0 ? ((place % gap) + gap) % gap : place, size - 1));
      }
    }
    places.add_axis(view(tensor(along, {.device = input.device()}), {windows.kernel[axis], -1}),
                    size);
    skips_input = skips_input || gap > size;
  }
  const Tensor patches = windows.patches(windows.padded(input.detach(), lowest));
  const Tensor candidates = flatten(flatten(patches, -rank), -rank - 1, -2);
  ValuesIndices result = places.largest(input, candidates, windows.stops);
  if (skips_input) {
    const Tensor blank = view(amax(candidates, -2) == lowest, result.values.shape());
    result.values = masked_fill(result.values, blank, lowest);
  }
  result.indices = result.indices.contiguous(suggested_format(input.geometry()));
  return result;
}

Casts cast_for_pooling(const Arg* args) { return {float_if(args[1].integer == 3)}; }

}  // namespace

ValuesIndices max_pool(const Tensor& input, int64_t rank, IntList kernel_size, DimList stride,
                       IntList padding, IntList dilation, bool ceil_mode) {
  const Windows windows = pooling_windows(join({"max_pool", rank, "d"}), input, rank, kernel_size,
                                          stride, padding, dilation, ceil_mode);
  return window_maxima(input, windows, true);
}

Tensor avg_pool(const Tensor& input, int64_t rank, IntList kernel_size, DimList stride,
                IntList padding, bool ceil_mode, bool count_include_pad,
                std::optional<int64_t> divisor_override) {
  const std::string op = join({"avg_pool", rank, "d"});
  const Windows windows =
      pooling_windows(op, input, rank, kernel_size, stride, padding, 1, ceil_mode);
  if (divisor_override == 0) fail(op, ": the divisor must not be zero");
  if (FusedPooling::suits(input, windows.stops))
    return FusedPooling(input, windows, count_include_pad, divisor_override.value_or(0))
        .averages(input);
  const Tensor total = sum(windows.patches(windows.padded(unhalved(input))),
                           IntList(dims_between(-2 * rank, -rank)));
  const Rounding rounding = input.is_floating_point() ? Rounding::None : Rounding::Trunc;
  if (divisor_override || (count_include_pad && !ceil_mode)) {
    const int64_t divisor = divisor_override.value_or(IntList(windows.kernel).numel());
    return in_form_of(input, div(total, divisor, rounding));
  }
  Tensor counts = ones({}, {int64, input.device()});
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t margin = count_include_pad ? windows.padding[axis] : 0;
    const Tensor starts = arange(windows.stops[axis], counts.options()) * windows.stride[axis] -
                          windows.padding[axis];
    const Tensor ends = clamp(starts + windows.kernel[axis], {}, input.size(axis - rank) + margin);
    counts = unsqueeze(counts, -1) * (ends - clamp(starts, -margin));
  }
  return in_form_of(input, div(total, counts, rounding));
}

Tensor lp_pool(const Tensor& input, int64_t rank, double norm_type, IntList kernel_size,
               DimList stride, bool ceil_mode) {
  if (norm_type == 0) fail<ValueError>("lp_pool: norm_type must not be zero");
  if (std::isinf(norm_type)) {
    const double sign = norm_type > 0 ? 1 : -1;
    return sign * max_pool(sign * abs(input), rank, kernel_size, stride, 0, 1, ceil_mode).values;
  }
  const Tensor means =
      avg_pool(pow(widened(input), norm_type), rank, kernel_size, stride, 0, ceil_mode);
  const int64_t area =
      IntList(per_axis("lp_pool", "the kernel size", kernel_size, rank, 1)).numel();
  return pow(where(means == 0, 0, means) * area, 1 / norm_type).to(inexact_dtype(input.dtype()));
}

Tensor max_unpool(const Tensor& input, const Tensor& indices, int64_t rank, IntList kernel_size,
                  DimList stride, IntList padding, DimList output_size) {
  const std::string op = join({"max_unpool", rank, "d"});
  Windows windows(op, rank, kernel_size, stride.dims().empty() ? kernel_size : stride.dims(),
                  padding, 1);
  check_images(op, input, rank);
  if (indices.shape() != input.shape() || indices.dtype() != int64)
    fail(op, ": the indices must be int64", input.shape(), ", not ", indices.dtype(),
         indices.shape());
  IntList sizes = output_size.dims();
  if (sizes.rank() == rank + 2) sizes = sizes.after(2);
  if (output_size.given() && sizes.rank() != rank)
    fail<ValueError>(op, ": output_size needs ", rank, " or ", rank + 2, " entries, not ", sizes);
  windows.stops = spatial_shape(input, rank).copy();
  Dims shape = input.shape().first(input.dim() - rank).copy();
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t usual = windows.reach(axis) - (2 * windows.padding[axis]);
    const int64_t size = output_size.given() ? sizes[axis] : usual;
    if (size < 0 || std::abs(size - usual) >= windows.stride[axis])
      fail<ValueError>(op, ": the output size ", size,
                       " must not be negative, nor a stride or more away from ", usual);
    shape.push_back(size);
  }
  const Tensor blank = flatten(zeros(shape, input.options()), -rank);
  const Tensor result =
      view(scatter(blank, -1, flatten(indices, -rank), flatten(input, -rank)), shape);
  return input.dim() == 4 && rank == 2 ? in_form_of(input, result) : result;
}

ValuesIndices adaptive_max_pool(const Tensor& input, int64_t rank, IntList output_size) {
  const Dims stops =
      adaptive_stops(join({"adaptive_max_pool", rank, "d"}), input, rank, output_size);
  if (IntList(stops).numel() == 0)
    return {no_windows(input, stops), no_windows(input, stops).to(int64)};
  if (FusedPooling::suits(input, stops)) return FusedPooling(input, stops).maxima(input, true);
  Places places(input.device());
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t size = input.size(axis - rank);
    places.add_axis(AdaptiveAxis(size, stops[axis], input.device()).places, size);
  }
  const Tensor elements = index_select(flatten(input.detach(), -rank), -1, flatten(places.table()));
  return places.largest(input, unflatten(elements, -1, places.table().shape()), stops);
}

Tensor adaptive_avg_pool(const Tensor& input, int64_t rank, IntList output_size) {
  const Dims stops =
      adaptive_stops(join({"adaptive_avg_pool", rank, "d"}), input, rank, output_size);
  if (IntList(stops).numel() == 0) return no_windows(input, stops);
  if (IntList(stops).numel() == 1) return mean(input, IntList(dims_between(-rank, 0)), true);
  if (FusedPooling::suits(input, stops)) return FusedPooling(input, stops).averages(input);
  Tensor result = widened(input);
  for (int64_t dim = -rank; dim < 0; ++dim) {
    const int64_t size = input.size(dim);
    const int64_t count = stops[dim + rank];
    if (size % count == 0) {
      result = mean(unflatten(result, dim, {count, size / count}), dim);
      continue;
    }
    const AdaptiveAxis axis(size, count, input.device());
    const Tensor elements = index_select(transpose(result, dim, -1), -1, flatten(axis.places));
    const Tensor addends = where(axis.repeated, 0, unflatten(elements, -1, axis.places.shape()));
    result = transpose(sum(addends, -2) / axis.lengths, dim, -1);
  }
  return in_form_of(input, result);
}

// max_pool1d and its like leave out the indices, which take longer to write than the values.
#define RUSHLIGHT_POOLS(rank)                                                                \
  Tensor max_pool##rank##d(const Tensor& input, IntList kernel_size, DimList stride,         \
                           IntList padding, IntList dilation, bool ceil_mode) {              \
    const Windows windows = pooling_windows("max_pool" #rank "d", input, rank, kernel_size,  \
                                            stride, padding, dilation, ceil_mode);           \
    return window_maxima(input, windows, false).values;                                      \
  }                                                                                          \
  Tensor avg_pool##rank##d(const Tensor& input, IntList kernel_size, DimList stride,         \
                           IntList padding, bool ceil_mode, bool count_include_pad,          \
                           std::optional<int64_t> divisor_override) {                        \
    return avg_pool(input, rank, kernel_size, stride, padding, ceil_mode, count_include_pad, \
                    divisor_override);                                                       \
  }                                                                                          \
  Tensor adaptive_max_pool##rank##d(const Tensor& input, IntList output_size) {              \
    return adaptive_max_pool(input, rank, output_size).values;                               \
  }                                                                                          \
  Tensor adaptive_avg_pool##rank##d(const Tensor& input, IntList output_size) {              \
    return adaptive_avg_pool(input, rank, output_size);                                      \
  }
RUSHLIGHT_POOLS(1)
RUSHLIGHT_POOLS(2)
RUSHLIGHT_POOLS(3)
#undef RUSHLIGHT_POOLS

void register_pooling(OpTable& table) {
  constexpr const char* kMaxDoc = "The largest element of each window.";
  table.add("max_pool1d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)",
            max_pool1d, kFunction, kMaxDoc);
  table.add("max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)",
            max_pool2d, kFunction, kMaxDoc);
  table.add("max_pool3d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)",
            max_pool3d, kFunction | kFloatOnCpu, kMaxDoc);
  table.add(
      "avg_pool1d(input, kernel_size, stride=None, padding=0, ceil_mode=False, "
      "count_include_pad=True)",
      [](const Tensor& input, IntList size, DimList stride, IntList padding, bool ceil_mode,
         bool with_padding) {
        return avg_pool(input, 1, size, stride, padding, ceil_mode, with_padding);
      },
      kFunction, "The mean of each window.");
  table.add("adaptive_avg_pool1d(input, output_size)", adaptive_avg_pool1d, kFunction,
            "avg_pool1d, with windows that give an output of this size.");
  table.add(
      "_nn_max_pool(input, rank, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)",
      max_pool, kFunction, "The largest element of each window, and its place.");
  table
      .add(
          "_nn_avg_pool(input, rank, kernel_size, stride=None, padding=0, ceil_mode=False, "
          "count_include_pad=True, divisor_override=None)",
          avg_pool, kFunction, "The mean of each window.")
      .choose_casts = cast_for_pooling;
  table
      .add("_nn_lp_pool(input, rank, norm_type, kernel_size, stride=None, ceil_mode=False)",
           lp_pool, kFunction, "The norm of each window.")
      .choose_casts = cast_for_pooling;
  table.add(
      "_nn_max_unpool(input, indices, rank, kernel_size, stride=None, padding=0, output_size=None)",
      max_unpool, kFunction | kFloatOnCpu, "Puts maxima back in their places, among zeros.");
  table
      .add("_nn_adaptive_max_pool(input, rank, output_size)", adaptive_max_pool, kFunction,
           "max_pool, with windows that give an output of this size.")
      .choose_casts = cast_for_pooling;
  table
      .add("_nn_adaptive_avg_pool(input, rank, output_size)", adaptive_avg_pool, kFunction,
           "avg_pool, with windows that give an output of this size.")
      .choose_casts = cast_for_pooling;
}

}  // namespace rushlight::functional
