// Moving the pixels of images between channels.
#include "ops/nn/windows.h"

namespace rushlight::functional {
namespace {

// Splits the last three dimensions into five, reorders those, and merges them into three again.
Tensor shuffled(const Tensor& input, IntList split, IntList order, IntList merged) {
  const IntList lead = input.shape().first(input.dim() - 3);
  const Tensor parts = reshape(input, joined(lead, split));
  const Tensor moved = permute(parts, joined(dims_between(0, lead.rank()), order));
  if (input.dim() == 4 && !should_record(input) && !input.is_quantized()) {
    Tensor result =
        empty(joined(lead, merged), input.options(), suggested_format(input.geometry()));
    view(result, moved.shape()).copy_(moved);
    return result;
  }
  const Tensor result = view(moved.clone(contiguous_format), joined(lead, merged));
  return input.dim() == 4 ? in_form_of(input, result) : result;
}

void check_shuffle(const char* op, const Tensor& input, int64_t factor) {
  if (input.dim() < 3) fail(op, ": needs at least 3 dimensions, not the shape ", input.shape());
  per_axis(op, "the factor", factor, 1, 1);
}

}  // namespace

Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor) {
  const int64_t r = upscale_factor;
  check_shuffle("pixel_shuffle", input, r);
  if (input.size(-3) % (r * r) != 0)
    fail("pixel_shuffle: the ", input.size(-3), " channels must be divisible by ", r * r);
  const int64_t channels = input.size(-3) / (r * r);
  return shuffled(input, {channels, r, r, input.size(-2), input.size(-1)}, {-5, -2, -4, -1, -3},
                  {channels, input.size(-2) * r, input.size(-1) * r});
}

Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor) {
  const int64_t r = downscale_factor;
  check_shuffle("pixel_unshuffle", input, r);
  if (input.size(-2) % r != 0 || input.size(-1) % r != 0)
    fail("pixel_unshuffle: the height and width of ", input.shape(), " must be divisible by ", r);
  const int64_t height = input.size(-2) / r;
  const int64_t width = input.size(-1) / r;
  return shuffled(input, {input.size(-3), height, r, width, r}, {-5, -3, -1, -4, -2},
                  {input.size(-3) * r * r, height, width});
}

Tensor channel_shuffle(const Tensor& input, int64_t groups) {
  if (input.dim() < 3 || groups < 1 || input.size(1) % groups != 0)
    fail("channel_shuffle: the input must be (N, C, ...), with C divisible by groups, ", groups,
         ", but its shape is ", input.shape());
  const Tensor parts = unflatten(input, 1, {groups, input.size(1) / groups});
  return in_form_of(input, view(transpose(parts, 1, 2).clone(contiguous_format), input.shape()));
}

void register_shuffles(OpTable& table) {
  table.add("pixel_shuffle(input, upscale_factor)", pixel_shuffle, kFunction,
            "Spreads channels out into blocks of pixels.");
  table.add("pixel_unshuffle(input, downscale_factor)", pixel_unshuffle, kFunction,
            "Gathers blocks of pixels into channels.");
  table.add("channel_shuffle(input, groups)", channel_shuffle, kFunction,
            "Interleaves groups of channels.");
}

}  // namespace rushlight::functional
