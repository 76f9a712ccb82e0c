// Padding images with their own pixels, an axis at a time.
#include "ops/nn/windows.h"

namespace rushlight::functional {
namespace {

// Returns how wide the padding may be.
int64_t check_widths(const Tensor& input, int64_t dim, int64_t before, int64_t after,
                     std::string_view mode) {
  const int64_t size = input.size(dim);
  const int64_t limit = mode == "replicate" ? std::numeric_limits<int32_t>::max()
                                            : size - (mode == "reflect" ? 1 : 0);
  if (std::max(before, after) > limit)
    fail("pad: ", mode, " padding of dimension ", dim, " of the shape ", input.shape(),
         " can be at most ", limit, ", not ", std::max(before, after));
  return limit;
}

Tensor pad_axis(const Tensor& input, int64_t dim, int64_t before, int64_t after,
                std::string_view mode) {
  const int64_t size = input.size(dim);
  const int64_t limit = check_widths(input, dim, before, after, mode);
  // Circular padding wraps around what cropping leaves.
  const int64_t first = -std::clamp<int64_t>(before, -size, 0);
  const int64_t period = size - first + std::clamp<int64_t>(after, -size, 0);
  if (std::min(before, after) < -size - limit || before + size + after < 1 ||
      (mode == "circular" && period < 1))
    fail("pad: the widths ", before, " and ", after, " leave nothing of a size of ", size);
  const Tensor places = arange(-before, size + after, 1, {int64, input.device()});
  if (mode == "replicate") return index_select(input, dim, places.clamp_(0, size - 1));
  if (mode == "reflect")
    return index_select(input, dim, places.abs_().sub_(size - 1).abs_().neg_().add_(size - 1));
  return index_select(input, dim, places.sub_(first).remainder_(period).add_(first));
}

// Copies the input into the middle, and then each border from what is there. Nothing is recorded.
Tensor pad_by_copying(const Tensor& input, IntList widths, std::string_view mode) {
  Dims shape = input.geometry().sizes;
  for (int64_t pair = 0; 2 * pair < widths.rank(); ++pair) {
    check_widths(input, -1 - pair, widths[2 * pair], widths[(2 * pair) + 1], mode);
    shape[input.dim() - 1 - pair] += widths[2 * pair] + widths[(2 * pair) + 1];
  }
  Tensor result =
      empty(shape, input.options(),
            mode == "circular" ? contiguous_format : suggested_format(input.geometry()));
  Geometry filled{input.geometry().sizes, result.geometry().strides};
  for (int64_t pair = 0; 2 * pair < widths.rank(); ++pair)
    filled.offset += widths[2 * pair] * filled.strides[input.dim() - 1 - pair];
  Backend& backend = backend_of(input);
  backend.copy(alias(result, Geometry(filled)), input);
  for (int64_t pair = 0; 2 * pair < widths.rank(); ++pair) {
    const int64_t dim = input.dim() - 1 - pair;
    const int64_t size = filled.sizes[dim];
    const auto part = [&](int64_t first, int64_t count, int64_t step) {
      Geometry geometry = filled;
      geometry.offset += first * geometry.strides[dim];
      geometry.sizes[dim] = count;
      geometry.strides[dim] *= step;
      return alias(result, std::move(geometry));
    };
    const auto fill = [&](int64_t first, int64_t count, int64_t edge) {
      if (count == 0) return;
      if (mode == "replicate") return backend.copy(part(first, count, 1), part(edge, count, 0));
      backend.copy(part(first, count, 1), mode == "reflect"
                                              ? part((2 * edge) - first, count, -1)
                                              : part((first + size) % size, count, 1));
    };
    fill(-widths[2 * pair], widths[2 * pair], 0);
    fill(size, widths[(2 * pair) + 1], size - 1);
    filled.offset -= widths[2 * pair] * filled.strides[dim];
    filled.sizes[dim] = shape[dim];
  }
  return result;
}

Casts cast_for_padding(const Arg* args) {
  const std::string_view mode = args[2].text;
  return {float_if(mode == "replicate" || (mode == "reflect" && args[1].ints.size() <= 4))};
}

}  // namespace

Tensor pad(const Tensor& input, IntList widths, std::string_view mode,
           const std::optional<Scalar>& value) {
  if (mode == "constant") return constant_pad_nd(input, widths, value.value_or(0));
  if (mode != "reflect" && mode != "replicate" && mode != "circular")
    fail<NotImplementedError>("pad: the mode must be constant, reflect, replicate or circular, ",
                              "not '", mode, "'");
  if (value && !value->equals(0)) fail("pad: the mode '", mode, "' takes no value");
  const int64_t rank = widths.rank() / 2;
  if (widths.rank() % 2 != 0 || rank > input.dim())
    fail("pad: ", widths, " must hold a pair of widths for some of the last dimensions of the ",
         "shape ", input.shape());
  if (rank < 1 || input.dim() < rank + 1 || input.dim() > rank + 2)
    fail<NotImplementedError>("pad: the mode '", mode, "' pads all but the first one or two ",
                              "dimensions, but the widths are ", widths, " and the shape is ",
                              input.shape());
  check_images("pad", input, rank);
  if (!should_record(input) && !input.is_quantized() && std::ranges::min(widths) >= 0)
    return pad_by_copying(input, widths, mode);
  Tensor result = input;
  for (int64_t pair = 0; pair < rank; ++pair)
    result = pad_axis(result, -1 - pair, widths[2 * pair], widths[(2 * pair) + 1], mode);
  return mode == "circular" ? result : in_form_of(input, result);
}

void register_padding(OpTable& table) {
  table
      .add("_nn_pad(input, pad, mode='constant', value=None)", pad, kFunction,
           "Pads the last dimensions, last first, by a pair of widths each.")
      .choose_casts = cast_for_padding;
}

}  // namespace rushlight::functional
