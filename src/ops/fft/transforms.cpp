// Fourier transforms over any dimensions, done one dimension at a time.
#include <cmath>
#include <numeric>

#include "ops/fft/common.h"
#include "ops/table.h"
#include "scalar/formulas.h"

namespace rushlight {
namespace fft {
namespace {

/// What a transform gives: a whole spectrum, the first half of a real input's, or real numbers.
enum class Output : uint8_t { Whole, Half, Real };

struct Family {
  Output output;
  bool forward;
};

// The transform along one dimension, of a signal with this length.
struct Step {
  int64_t dim;
  int64_t length;
  bool forward;
  double scale;
  Dims order{};  // of the result's dimensions in memory, the outermost first

  [[nodiscard]] Step adjoint() const { return {dim, length, !forward, scale, order}; }
  [[nodiscard]] int64_t half() const { return (length / 2) + 1; }
  /// How many terms of a half spectrum also stand for their mirror images. They start at 1.
  [[nodiscard]] int64_t mirrored() const { return length - half(); }
};

Geometry laid_out(Dims sizes, const Step& step) {
  checked_numel("fft", sizes);
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (size_t i = sizes.size(); i-- > 0; stride *= std::max<int64_t>(sizes[step.order[i]], 1))
    strides[step.order[i]] = stride;
  return {std::move(sizes), std::move(strides)};
}

Tensor compute(const Tensor& input, const Step& step, int64_t size, DType dtype) {
  Dims sizes = input.shape().copy();
  sizes[step.dim] = size;
  Tensor result = allocate("fft", backend_of(input), laid_out(std::move(sizes), step), dtype);
  routines_for(input).fourier_transform(result, input, step.dim, step.forward, step.scale);
  return result;
}

Tensor weigh_mirrored(const Tensor& half, const Step& step, double weight) {
  Dims sizes;
  for (int64_t d = 0; d < half.dim(); ++d) sizes.push_back(d == step.dim ? step.half() : 1);
  const Tensor weights = ones(sizes, {real_dtype(half.dtype()), half.device()});
  narrow(weights, step.dim, 1, step.mirrored()).fill_(weight);
  return half * weights;
}

Tensor complex_to_complex(const Tensor& input, const Step& step) {
  return derive(compute(input, step, step.length, input.dtype()), input, "FftC2CBackward0",
                [step](const Tensor& g) { return complex_to_complex(g, step.adjoint()); });
}

Tensor half_to_real(const Tensor& input, const Step& step);

Tensor real_to_half(const Tensor& input, const Step& step) {
  return derive(compute(input, step, step.half(), complex_dtype(input.dtype())), input,
                "FftR2CBackward0", [step](const Tensor& g) {
                  return half_to_real(weigh_mirrored(g, step, 0.5), step.adjoint());
                });
}

Tensor half_to_real(const Tensor& input, const Step& step) {
  return derive(
      compute(input, step, step.length, real_dtype(input.dtype())), input, "FftC2RBackward0",
      [step](const Tensor& g) { return weigh_mirrored(real_to_half(g, step.adjoint()), step, 2); });
}

// Mirroring the half spectrum makes the whole one exactly symmetric.
Tensor real_to_whole(const Tensor& input, const Step& step) {
  const Tensor whole = allocate("fft", backend_of(input), laid_out(input.shape().copy(), step),
                                complex_dtype(input.dtype()));
  routines_for(input).fourier_transform(narrow(whole, step.dim, 0, step.half()), input, step.dim,
                                        step.forward, step.scale);
  const Tensor image = narrow(whole, step.dim, step.half(), step.mirrored());
  Geometry reversed = image.geometry();
  reversed.offset = step.mirrored() * reversed.strides[step.dim];
  reversed.strides[step.dim] *= -1;
  backend_of(whole).map(scalar::id<scalar::Conj>, whole.dtype(), image,
                        std::array<Operand, 1>{alias(whole, std::move(reversed))});
  return derive(whole, input, "FftR2CBackward0",
                [step](const Tensor& g) { return real(complex_to_complex(g, step.adjoint())); });
}

Tensor as_complex(const Tensor& input) {
  return input.is_complex() ? input : input.to(complex_dtype(input.dtype()));
}

double scale_for(const char* op, Norm norm, bool forward, int64_t length) {
  const std::string_view mode = norm.value_or("backward");
  if (mode == "ortho") return 1 / std::sqrt(static_cast<double>(length));
  if (mode != "forward" && mode != "backward")
    fail(op, ": invalid normalization mode '", mode, "'; use 'forward', 'backward' or 'ortho'");
  return (mode == "forward") == forward ? 1 / static_cast<double>(length) : 1;
}

Dims chosen_dims(const char* op, const Tensor& input, DimList lengths, DimList dim) {
  Dims dims;
  if (!dim.given()) {
    const int64_t count = lengths.given() ? lengths.dims().rank() : input.dim();
    if (count > input.dim())
      fail(op, ": s has ", count, " lengths, but the input has shape ", input.shape());
    for (int64_t d = input.dim() - count; d < input.dim(); ++d) dims.push_back(d);
    return dims;
  }
  for (const int64_t d : dim.dims()) {
    if (input.dim() == 0)
      fail<IndexError>(op, ": dimension ", d, " was given, but the tensor has no dimensions");
    dims.push_back(wrap_dim(op, d, input.dim()));
  }
  DimSet::of(op, dims, input.dim());
  if (lengths.given() && lengths.dims().size() != dims.size())
    fail(op, ": s and dim must have the same length, but they are ", lengths.dims(), " and ",
         dim.dims());
  return dims;
}

void check_length(const char* op, int64_t length) {
  if (length < 1)
    fail(op, ": invalid number of data points (", length, "); there must be at least 1");
}

// A length of -1 means the default.
std::vector<Step> plan(const char* op, Family family, const Tensor& input, DimList lengths,
                       DimList dim, Norm norm) {
  const Dims dims = chosen_dims(op, input, lengths, dim);
  if (dims.empty() && family.output != Output::Whole) fail(op, " must transform at least one axis");
  std::vector<Step> steps;
  for (size_t i = 0; i < dims.size(); ++i) {
    int64_t length = input.shape()[dims[i]];
    if (family.output == Output::Real && i + 1 == dims.size()) length = 2 * (length - 1);
    if (lengths.given() && lengths.dims()[i] != -1) length = lengths.dims()[i];
    check_length(op, length);
    steps.push_back({dims[i], length, family.forward, scale_for(op, norm, family.forward, length)});
  }
  return steps;
}

// As in PyTorch, the transformed dimensions lie innermost, and others keep the input's order.
Dims memory_order(Family family, const Tensor& input, const std::vector<Step>& others,
                  const Step& last) {
  const auto depth = [&](int64_t dim) {
    if (dim != last.dim) return std::ranges::count(others, dim, &Step::dim) > 0 ? 2 : 0;
    if (family.output == Output::Whole) return 2;
    return family.output == Output::Half && !family.forward ? 1 : 3;
  };
  Dims order(input.dim());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int64_t dim) { return std::tuple(depth(dim), -input.stride(dim), dim); });
  return order;
}

Tensor transform(const char* op, Family family, const Tensor& input, DimList lengths, DimList dim,
                 Norm norm) {
  if (family.output == Output::Half && input.is_complex())
    fail<TypeError>(op, " expects a real input tensor, but found ", input.dtype(),
                    "; use fft or ifft");
  std::vector<Step> steps = plan(op, family, input, lengths, dim, norm);
  const Tensor signal = is_inexact(input.dtype()) ? input : input.to(get_default_dtype());
  const HostCall call(op, signal);
  Tensor x = call.enter(signal);
  if (steps.empty()) return call.leave(as_complex(x).clone());

  Step last = steps.back();
  steps.pop_back();
  for (const Step& step : steps) x = resized(x, step.dim, step.length);
  x = resized(x, last.dim, family.output == Output::Real ? last.half() : last.length);
  last.order = memory_order(family, x, steps, last);
  for (Step& step : steps) step.order = last.order;
  if (family.output == Output::Real) {
    x = as_complex(x);
  } else if (family.output == Output::Half) {
    x = real_to_half(x, last);
  } else {
    x = x.is_complex() ? complex_to_complex(x, last) : real_to_whole(x, last);
  }
  for (const Step& step : steps) x = complex_to_complex(x, step);
  return call.leave(family.output == Output::Real ? half_to_real(x, last) : x);
}

Tensor shifted(const char* op, const Tensor& input, DimList dim, int64_t direction) {
  const Dims dims = chosen_dims(op, input, {}, dim);
  Dims shifts;
  for (const int64_t d : dims) shifts.push_back(direction * (input.shape()[d] / 2));
  return dims.empty() ? input.clone() : roll(input, shifts, dims);
}

}  // namespace

Tensor resized(const Tensor& input, int64_t dim, int64_t length) {
  const int64_t missing = length - input.size(dim);
  if (missing <= 0) return missing == 0 ? input : narrow(input, dim, 0, length);
  Dims sizes = input.shape().copy();
  sizes[wrap_dim("fft", dim, input.dim())] = missing;
  return cat({input, expand(zeros({}, input.options()), sizes)}, dim);
}

#define RUSHLIGHT_DEFINE(name, output, forward)                                          \
  Tensor name(const Tensor& input, std::optional<int64_t> n, int64_t dim, Norm norm) {   \
    if (n) check_length("fft." #name, *n);                                               \
    return transform("fft." #name, {output, forward}, input, n.value_or(-1), dim, norm); \
  }                                                                                      \
  Tensor name##2(const Tensor& input, DimList s, IntList dim, Norm norm) {               \
    return transform("fft." #name "2", {output, forward}, input, s, dim, norm);          \
  }                                                                                      \
  Tensor name##n(const Tensor& input, DimList s, DimList dim, Norm norm) {               \
    return transform("fft." #name "n", {output, forward}, input, s, dim, norm);          \
  }
RUSHLIGHT_DEFINE(fft, Output::Whole, true)
RUSHLIGHT_DEFINE(ifft, Output::Whole, false)
RUSHLIGHT_DEFINE(rfft, Output::Half, true)
RUSHLIGHT_DEFINE(irfft, Output::Real, false)
RUSHLIGHT_DEFINE(hfft, Output::Real, true)
RUSHLIGHT_DEFINE(ihfft, Output::Half, false)
#undef RUSHLIGHT_DEFINE

Tensor fftshift(const Tensor& input, DimList dim) { return shifted("fft.fftshift", input, dim, 1); }
Tensor ifftshift(const Tensor& input, DimList dim) {
  return shifted("fft.ifftshift", input, dim, -1);
}

}  // namespace fft

void register_transforms(OpTable& table) {
#define RUSHLIGHT_ADD(name, doc)                                                                  \
  table.add("fft_" #name "(input, n=None, dim=-1, norm=None)", fft::name, kFactory | kFloatOnCpu, \
            doc);                                                                                 \
  table.add("fft_" #name "2(input, s=None, dim=(-2,-1), norm=None)", fft::name##2,                \
            kFactory | kFloatOnCpu, doc " It works on two dimensions.");                          \
  table.add("fft_" #name "n(input, s=None, dim=None, norm=None)", fft::name##n,                   \
            kFactory | kFloatOnCpu, doc " It works on any number of dimensions.");
  RUSHLIGHT_TRANSFORMS(RUSHLIGHT_ADD)
#undef RUSHLIGHT_ADD
  table.add("fft_fftshift(input, dim=None)", fft::fftshift, kFunction,
            "Moves frequency zero to the middle.");
  table.add("fft_ifftshift(input, dim=None)", fft::ifftshift, kFunction, "Undoes fftshift.");
}

}  // namespace rushlight
