// Discrete Fourier transforms. They run on the CPU, and compute half types in float32.
#pragma once

#include <rushlight/creation.h>

#include <string_view>

#pragma GCC visibility push(default)
namespace rushlight {
namespace fft {

/// Which direction divides by the length: "backward" (the default) or "forward". With "ortho", both
/// divide by its square root.
using Norm = std::optional<std::string_view>;

// X(name, docstring)
#define RUSHLIGHT_TRANSFORMS(X)                                                        \
  X(fft, "The discrete Fourier transform.")                                            \
  X(ifft, "The inverse Fourier transform.")                                            \
  X(rfft, "The Fourier transform of a real signal, without the negative frequencies.") \
  X(irfft, "The real signal with this one-sided spectrum.")                            \
  X(hfft, "The real spectrum of a Hermitian signal, given by its first half.")         \
  X(ihfft, "The first half of the Hermitian signal with this real spectrum.")

// Each comes for one, two and any number of dimensions, as `fft`, `fft2` and `fftn` do. The signal
// is cut or padded with zeros to the lengths `n` or `s`. Of several dimensions, the last is the
// one-sided one.
#define RUSHLIGHT_DECLARE(name, doc)                                                           \
  Tensor name(const Tensor& input, std::optional<int64_t> n = {}, int64_t dim = -1,            \
              Norm norm = {});                                                                 \
  Tensor name##2(const Tensor& input, DimList s = {}, IntList dim = {-2, -1}, Norm norm = {}); \
  Tensor name##n(const Tensor& input, DimList s = {}, DimList dim = {}, Norm norm = {});
RUSHLIGHT_TRANSFORMS(RUSHLIGHT_DECLARE)
#undef RUSHLIGHT_DECLARE

/// The frequency of each term, for `n` samples that are `d` apart.
Tensor fftfreq(int64_t n, double d = 1, const TensorOptions& options = {});
Tensor rfftfreq(int64_t n, double d = 1, const TensorOptions& options = {});
/// Moves frequency zero to the middle, and back.
Tensor fftshift(const Tensor& input, DimList dim = {});
Tensor ifftshift(const Tensor& input, DimList dim = {});

}  // namespace fft

/// How a signal is cut into frames.
struct Framing {
  int64_t n_fft;
  std::optional<int64_t> hop_length{};  ///< By default, n_fft / 4.
  std::optional<int64_t> win_length{};  ///< By default, n_fft.
  OptionalTensor window{};              ///< By default, ones.
  bool center = true;                   ///< Pads the signal by n_fft / 2 at both ends.
  bool normalized = false;
  std::optional<bool> onesided{};  ///< By default, for real signals.
};
/// The complex spectrum of each frame, as [..., frequency, frame]. `pad_mode` is reflect, constant,
/// replicate or circular. Without `center`, `align_to_window` starts the first window at sample 0.
Tensor stft(const Tensor& input, const Framing& framing, std::string_view pad_mode = "reflect",
            bool align_to_window = false);
/// The signal whose `stft` is nearest to the input.
Tensor istft(const Tensor& input, const Framing& framing, std::optional<int64_t> length = {},
             bool return_complex = false);

// A periodic window is the symmetric one that is one longer, without its last element.
Tensor bartlett_window(int64_t length, bool periodic = true, const TensorOptions& options = {});
Tensor blackman_window(int64_t length, bool periodic = true, const TensorOptions& options = {});
Tensor hann_window(int64_t length, bool periodic = true, const TensorOptions& options = {});
Tensor hamming_window(int64_t length, bool periodic = true, double alpha = 0.54, double beta = 0.46,
                      const TensorOptions& options = {});
Tensor kaiser_window(int64_t length, bool periodic = true, double beta = 12,
                     const TensorOptions& options = {});

}  // namespace rushlight
#pragma GCC visibility pop
