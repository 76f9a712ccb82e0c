// The short-time Fourier transform and its inverse.
#include "core/host.h"
#include "ops/fft/common.h"
#include "ops/table.h"

namespace rushlight {
namespace {

constexpr double kSmallestEnvelope = 1e-11;

// A Framing with its defaults filled in.
struct Frames {
  Frames(const char* op, const Framing& framing, const Tensor& input)
      : size(framing.n_fft),
        hop(framing.hop_length.value_or(size / 4)),
        window_length(framing.win_length.value_or(size)),
        norm(framing.normalized ? "ortho" : "backward") {
    if (size < 1 || hop < 1 || window_length < 1 || window_length > size) {
      fail(op, ": expected 0 < win_length <= n_fft and 0 < hop_length, but win_length is ",
           window_length, ", n_fft is ", size, " and hop_length is ", hop);
    }
    const Tensor given = framing.window
                             ? *framing.window
                             : ones(window_length, {real_dtype(input.dtype()), input.device()});
    if (given.shape() != IntList(window_length)) {
      fail(op, ": expected a 1D window tensor of size win_length, which is ", window_length,
           ", but its shape is ", given.shape());
    }
    check_same_device(op, backend_of(input), given);
    const int64_t spare = size - window_length;
    window = constant_pad_nd(on_host(op, given), {spare / 2, spare - (spare / 2)});
  }

  int64_t size;
  int64_t hop;
  int64_t window_length;
  fft::Norm norm;
  Tensor window;  // on the CPU, in the middle of a frame
};

Tensor pad_ends(const Tensor& signal, int64_t width, std::string_view mode) {
  if (mode == "constant") return constant_pad_nd(signal, {width, width});
  if (mode != "reflect" && mode != "replicate" && mode != "circular") {
    fail<NotImplementedError>("stft: unrecognised padding mode '", mode,
                              "'; use 'reflect', 'constant', 'replicate' or 'circular'");
  }
  const int64_t length = signal.size(-1);
  const int64_t needed = mode == "replicate" ? 1 : width + (mode == "reflect" ? 1 : 0);
  if (length < needed) {
    fail("stft: the padding size ", width, " is too large for ", length, " samples in mode '", mode,
         "'; use a smaller n_fft, or pad_mode='constant'");
  }
  const auto part = [&](int64_t start, int64_t count) { return narrow(signal, -1, start, count); };
  if (mode == "circular") return cat({part(length - width, width), signal, part(0, width)}, -1);
  if (mode == "reflect")
    return cat({flip(part(1, width), -1), signal, flip(part(length - width - 1, width), -1)}, -1);
  const Tensor spread = ones(width, signal.options());
  return cat({part(0, 1) * spread, signal, part(length - 1, 1) * spread}, -1);
}

// Adds frames, given as [..., frame, sample], into one signal: the adjoint of `unfold`.
Tensor overlap_add(const Tensor& frames, int64_t hop) {
  const int64_t count = frames.size(-2);
  const int64_t size = frames.size(-1);
  Dims sizes = frames.shape().first(frames.dim() - 1).copy();
  sizes.back() = size + (hop * (count - 1));
  const Tensor signal = zeros(sizes, frames.options());
  const Tensor targets = unfold(signal, -1, size, hop);
  // Slices of the frames that are no wider than a hop do not overlap.
  for (int64_t start = 0; start < size; start += hop) {
    const int64_t width = std::min(hop, size - start);
    narrow(targets, -1, start, width).add_(narrow(frames.detach(), -1, start, width));
  }
  return derive(signal, frames, "UnfoldBackwardBackward0",
                [=](const Tensor& g) { return unfold(g, -1, size, hop); });
}

void check_two_sided(const char* op, bool onesided, bool is_complex) {
  if (onesided && is_complex)
    fail(op,
         ": cannot have onesided output if the window or the signal is complex; pass "
         "onesided=False");
}

Tensor stft_with_flat_arguments(const Tensor& input, int64_t n_fft,
                                std::optional<int64_t> hop_length,
                                std::optional<int64_t> win_length, const OptionalTensor& window,
                                bool center, std::string_view pad_mode, bool normalized,
                                std::optional<bool> onesided, std::optional<bool> return_complex,
                                std::optional<bool> align_to_window) {
  if (!return_complex && !input.is_complex() && !(window && window->is_complex()))
    fail("stft requires the return_complex parameter for real inputs; pass return_complex=True");
  if (align_to_window && center) fail("stft: align_to_window may be given only with center=False");
  const Tensor result =
      stft(input, {n_fft, hop_length, win_length, window, center, normalized, onesided}, pad_mode,
           align_to_window.value_or(false));
  return return_complex.value_or(true) ? result : view_as_real(result);
}

}  // namespace

Tensor stft(const Tensor& input, const Framing& framing, std::string_view pad_mode,
            bool align_to_window) {
  if (!is_inexact(input.dtype()))
    fail<NotImplementedError>("stft: expected floating point or complex values, but found ",
                              input.dtype());
  if (input.dim() != 1 && input.dim() != 2)
    fail("stft: expected a 1D or 2D tensor, but the shape is ", input.shape());
  const Frames frames("stft", framing, input);
  Tensor signal = on_host("stft", input);
  if (framing.center) {
    signal = pad_ends(signal, frames.size / 2, pad_mode);
  } else if (align_to_window) {
    signal = pad_ends(signal, (frames.size - frames.window_length) / 2, "constant");
  }
  if (signal.size(-1) < frames.size)
    fail("stft: n_fft is ", frames.size, ", but the signal has only ", signal.size(-1), " samples");
  const Tensor windowed = unfold(signal, -1, frames.size, frames.hop) * frames.window;
  const bool onesided = framing.onesided.value_or(!windowed.is_complex());
  check_two_sided("stft", onesided, windowed.is_complex());
  return (onesided ? fft::rfft : fft::fft)(windowed, {}, -1, frames.norm).mT().to(input.device());
}

Tensor istft(const Tensor& input, const Framing& framing, std::optional<int64_t> length,
             bool return_complex) {
  if (!input.is_complex()) {
    fail<TypeError>("istft requires a complex-valued input tensor, but found ", input.dtype(),
                    "; call stft with return_complex=True");
  }
  if ((input.dim() != 2 && input.dim() != 3) || input.numel() == 0)
    fail("istft: expected a non-empty tensor with 2 or 3 dimensions, but the shape is ",
         input.shape());
  const Frames frames("istft", framing, input);
  if (frames.hop > frames.window_length)
    fail("istft: hop_length is ", frames.hop, ", which leaves gaps between windows of length ",
         frames.window_length);
  const bool onesided = framing.onesided.value_or(input.size(-2) != frames.size);
  if (const int64_t expected = onesided ? (frames.size / 2) + 1 : frames.size;
      input.size(-2) != expected)
    fail("istft: expected ", expected, " frequencies for n_fft ", frames.size,
         ", but the shape is ", input.shape());
  check_two_sided("istft", onesided, return_complex);
  if (frames.window.is_complex() && !return_complex)
    fail("istft: a complex window needs return_complex=True");
  if (length && *length < 1) fail("istft: length must be positive, not ", *length);

  const Tensor spectra = on_host("istft", input).mT();
  const Tensor pieces =
      (return_complex ? fft::ifft : fft::irfft)(spectra, frames.size, -1, frames.norm);
  const Tensor signal = overlap_add(pieces * frames.window, frames.hop);
  const Tensor envelope =
      overlap_add(expand(square(frames.window), {input.size(-1), frames.size}), frames.hop);

  const int64_t start = framing.center ? frames.size / 2 : 0;
  const int64_t wanted = length.value_or(signal.size(-1) - (2 * start));
  const int64_t kept = std::min(wanted, signal.size(-1) - start);
  const Tensor divisor = narrow(envelope, -1, start, kept);
  refuse_any(abs(divisor) < kSmallestEnvelope, [] {
    fail(
        "istft: the window overlap add has a zero, so some samples cannot be recovered; use a "
        "shorter hop_length, center=True or another window");
  });
  if (kept < wanted)
    warn(join(
        {"istft: the frames hold ", kept, " samples, so the rest of the ", wanted, " are zeros"}));
  return fft::resized(narrow(signal, -1, start, kept) / divisor, -1, wanted).to(input.device());
}

void register_short_time_transforms(OpTable& table) {
  table.add(
      "stft(input, n_fft, hop_length=None, win_length=None, window=None, center=True, "
      "pad_mode='reflect', normalized=False, onesided=None, return_complex=None, "
      "align_to_window=None)",
      stft_with_flat_arguments, kBoth | kFloatOnCpu,
      "The spectrum of each frame of a signal, as [..., frequency, frame].");
  table.add(
      "istft(input, n_fft, hop_length=None, win_length=None, window=None, center=True, "
      "normalized=False, onesided=None, length=None, return_complex=False)",
      [](const Tensor& input, int64_t n_fft, std::optional<int64_t> hop_length,
         std::optional<int64_t> win_length, const OptionalTensor& window, bool center,
         bool normalized, std::optional<bool> onesided, std::optional<int64_t> length,
         bool return_complex) {
        return istft(input, {n_fft, hop_length, win_length, window, center, normalized, onesided},
                     length, return_complex);
      },
      kBoth, "The signal whose stft is nearest to the input.");
}

}  // namespace rushlight
