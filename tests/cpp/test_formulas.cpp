// The element-wise kernels, against the C library and plain C++, one element at a time.
#include <cmath>
#include <limits>
#include <numbers>

#include "harness.h"

using namespace rushlight;

namespace {

using harness::check_close;
using harness::epsilon_of;
using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Tensor&, const Tensor&);

constexpr double kInf = std::numeric_limits<double>::infinity();

// Edges, and then every size from tiny to huge, in both signs. The count is odd, to leave a tail.
Tensor awkward_numbers(DType dtype, double growth) {
  std::vector<double> values{NAN};
  for (const double edge : {0.0, 1e-310, 1e-40, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 88.5, 100.0, 709.5,
                            0x1p23 + 1, 0x1p31, 0x1p52 + 1, 1e30, 3e38, kInf})
    values.insert(values.end(), {edge, -edge});
  for (int step = 0; std::pow(growth, step) < 1e12; ++step) {
    const double size = 1e-6 * std::pow(growth, step);
    values.insert(values.end(), {size, -size});
  }
  return tensor(values, {dtype});
}

// `formula` of each element in double, rounded to `dtype`.
template <class Formula, class... Others>
Tensor one_by_one(DType dtype, const Formula& formula, const Tensor& first,
                  const Others&... others) {
  std::vector<double> results;
  [&](const auto&... values) {
    for (int64_t i = 0; i < first.numel(); ++i) results.push_back(formula(values[i]...));
  }(first.tolist<double>(), others.template tolist<double>()...);
  return tensor(results, {dtype}).view(first.shape());
}

void check_ulps(const char* name, const Tensor& actual, const Tensor& expected, double ulps) {
  const double smallest = actual.dtype() == float64 ? 0x1p-1074 : 0x1p-149;
  check_close(name, actual, expected, ulps * epsilon_of(actual.dtype()), ulps * smallest);
}

void check_unary(const char* name, Unary op, double (*formula)(double), double ulps) {
  for (const DType dtype : {float32, float64}) {
    const Tensor x = awkward_numbers(dtype, 1.1);
    const Tensor expected = one_by_one(dtype, formula, x);
    check_ulps(name, op(x), expected, ulps);
    // Shorter than a vector.
    check_ulps(name, op(x[Slice{7, 8}]), expected[Slice{7, 8}], ulps);
  }
}

void check_binary(const char* name, Binary op, double (*formula)(double, double), double ulps) {
  for (const DType dtype : {float32, float64}) {
    const Tensor values = awkward_numbers(dtype, 7.3);
    const Tensor a = repeat_interleave(values, values.numel());
    const Tensor b = values.repeat(values.numel());
    check_ulps(name, op(a, b), one_by_one(dtype, formula, a, b), ulps);
  }
}

// Values and derivatives where layers work. The reference derivative is a central difference.
void check_layer(const char* name, Unary op, double (*formula)(double)) {
  for (const DType dtype : {float32, float64}) {
    const Tensor x = linspace(-8.01, 8.02, 203, {.dtype = dtype, .requires_grad = true});
    const Tensor y = op(x);
    const double tolerance = 8 * epsilon_of(dtype);
    check_close(name, y, one_by_one(dtype, formula, x), tolerance, tolerance);
    y.sum().backward();
    const auto slope = [formula](double at) {
      return (formula(at + 1e-6) - formula(at - 1e-6)) / 2e-6;
    };
    check_close(name, x.grad(), one_by_one(dtype, slope, x), 2e-6, 2e-6);
  }
}

double logistic(double x) {
  return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
}
double unless_nan(double a, double b, double value) {
  return std::isnan(a) || std::isnan(b) ? NAN : value;
}
double floor_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
void check_integers() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::min(), Limits::max(), Limits::max() / 2};
  for (int value = -9; value < 11; ++value) values.push_back(static_cast<T>(value));
  const Tensor a = repeat_interleave(tensor(values), std::ssize(values));
  const Tensor b = tensor(values).repeat(std::ssize(values));
  const auto check = [&](const char* name, const Tensor& result, const auto& formula) {
    std::vector<T> expected;
    for (const T x : values) {
      for (const T y : values) expected.push_back(static_cast<T>(formula(x, y)));
    }
    harness::check(result.tolist<T>() == expected, name, info(dtype_of<T>).name.data(), 0);
  };
#define CHECK_INTEGERS(op, formula) \
  check(#op, op, []([[maybe_unused]] T x, [[maybe_unused]] T y) { return formula; })
  CHECK_INTEGERS(a + b, static_cast<uint64_t>(x) + y);
  CHECK_INTEGERS(a - b, static_cast<uint64_t>(x) - y);
  CHECK_INTEGERS(a * b, static_cast<uint64_t>(x) * y);
  CHECK_INTEGERS(-a, 0 - static_cast<uint64_t>(x));
  CHECK_INTEGERS(abs(a), x > 0 ? x : 0 - static_cast<uint64_t>(x));
  CHECK_INTEGERS(~a, ~x);
  CHECK_INTEGERS(a & b, x & y);
  CHECK_INTEGERS(a | b, x | y);
  CHECK_INTEGERS(a ^ b, x ^ y);
  CHECK_INTEGERS(a << (b & 7), static_cast<uint64_t>(x) << (y & 7));
  CHECK_INTEGERS(a >> (b & 7), x >> (y & 7));
  CHECK_INTEGERS(a < b, x < y);
  CHECK_INTEGERS(a == b, x == y);
  CHECK_INTEGERS(maximum(a, b), std::max(x, y));
  CHECK_INTEGERS(minimum(a, b), std::min(x, y));
  CHECK_INTEGERS(div(a, (b & 7) + 1, Rounding::Trunc), x / ((y & 7) + 1));
  CHECK_INTEGERS(fmod(a, (b & 7) + 1), x % ((y & 7) + 1));
  CHECK_INTEGERS(floor_divide(a, 4), x >> 2);
  CHECK_INTEGERS(a % 4, x & 3);
}

}  // namespace

#define OF_TENSOR(...) [](const Tensor& x) { return __VA_ARGS__; }
#define OF_DOUBLE(...) [](double x) -> double { return __VA_ARGS__; }
#define CHECK_UNARY(ulps, op, ...) check_unary(#op, OF_TENSOR(op), OF_DOUBLE(__VA_ARGS__), ulps)
// The second check is for the signs of zeros.
#define CHECK_LIKE_C(ulps, name)            \
  CHECK_UNARY(ulps, name(x), std::name(x)); \
  CHECK_UNARY(0, isneginf(1 / name(x)) & (x == 0), 1.0 / std::name(x) == -kInf && x == 0)
#define CHECK_LAYER(op, ...) check_layer(#op, OF_TENSOR(op), OF_DOUBLE(__VA_ARGS__))
#define CHECK_BINARY(ulps, op, ...)                             \
  check_binary(                                                 \
      #op, [](const Tensor& a, const Tensor& b) { return op; }, \
      [](double a, double b) -> double { return __VA_ARGS__; }, ulps)

TEST(exact_functions_of_one_number) {
  CHECK_LIKE_C(0, abs);
  CHECK_LIKE_C(0, ceil);
  CHECK_LIKE_C(0, floor);
  CHECK_LIKE_C(0, trunc);
  CHECK_LIKE_C(0, sqrt);
  CHECK_UNARY(0, isnan(x), std::isnan(x));
  CHECK_UNARY(0, isinf(x), std::isinf(x));
  CHECK_UNARY(0, isfinite(x), std::isfinite(x));
  CHECK_UNARY(0, round(x), std::nearbyint(x));
  CHECK_UNARY(0, -x, -x);
  CHECK_UNARY(0, 1 / -x, 1 / -x);
  CHECK_UNARY(0, square(x), x * x);
  CHECK_UNARY(0, reciprocal(x), 1 / x);
  CHECK_UNARY(0, relu(x), x < 0 ? 0 : x);
  CHECK_UNARY(0, clamp(x, -1, 2), std::clamp(x, -1.0, 2.0));
  CHECK_UNARY(0, sign(x), (x > 0) - (x < 0));
  CHECK_UNARY(0, logical_not(x), x == 0);
}

TEST(transcendental_functions_of_one_number) {
  CHECK_LIKE_C(3, exp);
  CHECK_LIKE_C(3, exp2);
  CHECK_LIKE_C(3, expm1);
  CHECK_LIKE_C(3, log);
  CHECK_LIKE_C(3, log2);
  CHECK_LIKE_C(3, log10);
  CHECK_LIKE_C(3, log1p);
  CHECK_LIKE_C(3, sin);
  CHECK_LIKE_C(3, cos);
  CHECK_LIKE_C(3, tan);
  CHECK_LIKE_C(3, asin);
  CHECK_LIKE_C(3, acos);
  CHECK_LIKE_C(3, atan);
  CHECK_LIKE_C(3, sinh);
  CHECK_LIKE_C(3, cosh);
  CHECK_LIKE_C(3, tanh);
  CHECK_LIKE_C(3, asinh);
  CHECK_LIKE_C(3, acosh);
  CHECK_LIKE_C(3, atanh);
  CHECK_LIKE_C(3, erf);
  CHECK_LIKE_C(3, erfc);
  CHECK_LIKE_C(3, lgamma);
  CHECK_UNARY(3, rsqrt(x), 1 / std::sqrt(x));
  CHECK_UNARY(3, sigmoid(x), logistic(x));
  CHECK_UNARY(3, pow(x, 3), x * x * x);
  CHECK_UNARY(3, special::entr(x), x < 0 ? -kInf : (x == 0 ? 0 : -x * std::log(x)));
}

TEST(functions_of_two_numbers) {
  CHECK_BINARY(0, a + b, a + b);
  CHECK_BINARY(0, a - b, a - b);
  CHECK_BINARY(0, a * b, a * b);
  CHECK_BINARY(0, a / b, a / b);
  CHECK_BINARY(0, a == b, a == b);
  CHECK_BINARY(0, a != b, a != b);
  CHECK_BINARY(0, a < b, a < b);
  CHECK_BINARY(0, a <= b, a <= b);
  CHECK_BINARY(0, a > b, a > b);
  CHECK_BINARY(0, a >= b, a >= b);
  CHECK_BINARY(0, logical_and(a, b), a != 0 && b != 0);
  CHECK_BINARY(0, logical_or(a, b), a != 0 || b != 0);
  CHECK_BINARY(0, logical_xor(a, b), (a != 0) != (b != 0));
  CHECK_BINARY(0, where(a < 1, a, b), a < 1 ? a : b);
  CHECK_BINARY(0, maximum(a, b), unless_nan(a, b, std::max(a, b)));
  CHECK_BINARY(0, minimum(a, b), unless_nan(a, b, std::min(a, b)));
  CHECK_BINARY(0, fmax(a, b), std::fmax(a, b));
  CHECK_BINARY(0, copysign(a, b), std::copysign(a, b));
  CHECK_BINARY(0, fmod(a, b), std::fmod(a, b));
  CHECK_BINARY(0, a % b, floor_remainder(a, b));
  CHECK_BINARY(3, pow(a, b), std::pow(a, b));
  CHECK_BINARY(3, atan2(a, b), std::atan2(a, b));
  CHECK_BINARY(3, hypot(a, b), std::hypot(a, b));
  CHECK_BINARY(3, xlogy(a, b), a == 0 && !std::isnan(b) ? 0 : a * std::log(b));
  CHECK_BINARY(3, special::xlog1py(a, b), a == 0 && !std::isnan(b) ? 0 : a * std::log1p(b));
}

TEST(activations_and_losses_with_their_derivatives) {
  using std::numbers::pi;
  CHECK_LAYER(relu(x), std::max(x, 0.0));
  CHECK_LAYER(tanh(x), std::tanh(x));
  CHECK_LAYER(sigmoid(x), logistic(x));
  CHECK_LAYER(F::leaky_relu(x, 0.25), x < 0 ? x / 4 : x);
  CHECK_LAYER(F::hardtanh(x, 0, 6), std::clamp(x, 0.0, 6.0));
  CHECK_LAYER(F::hardswish(x), x * std::clamp(x + 3, 0.0, 6.0) / 6);
  CHECK_LAYER(F::elu(x), x < 0 ? std::expm1(x) : x);
  CHECK_LAYER(F::silu(x), x * logistic(x));
  CHECK_LAYER(F::softplus(x), std::log1p(std::exp(x)));
  CHECK_LAYER(F::gelu(x), x * std::erfc(-x / std::numbers::sqrt2) / 2);
  CHECK_LAYER(F::gelu(x, "tanh"),
              x * (1 + std::tanh(std::sqrt(2 / pi) * (x + (0.044715 * x * x * x)))) / 2);
  CHECK_LAYER(logaddexp(x, 1 - x), std::log(std::exp(x) + std::exp(1 - x)));
  CHECK_LAYER(logaddexp2(x, 1 - x), std::log2(std::exp2(x) + std::exp2(1 - x)));
  CHECK_LAYER(div(x, 0.75, Rounding::Floor), std::floor(x / 0.75));
  CHECK_LAYER(div(x, 0.75, Rounding::Trunc), std::trunc(x / 0.75));
  CHECK_LAYER(add(x, x, 0.5), 1.5 * x);
  CHECK_LAYER(addcmul(x, x, x, 0.5), x + (0.5 * x * x));
  CHECK_LAYER(lerp(x, x * x, 0.25), x + (((x * x) - x) / 4));
  CHECK_LAYER(F::mse_loss(x, ones_like(x), "none"), (x - 1) * (x - 1));
  CHECK_LAYER(F::huber_loss(x, zeros_like(x), "none"),
              std::abs(x) < 1 ? x * x / 2 : std::abs(x) - 0.5);
  CHECK_LAYER(F::binary_cross_entropy_with_logits(x, ones_like(x), {}, "none"),
              -std::log(logistic(x)));
  CHECK_LAYER(F::binary_cross_entropy((x / 32) + 0.5, ones_like(x), {}, "none"),
              -std::log((x / 32) + 0.5));
}

TEST(special_functions) {
  const Tensor x = linspace(0.1, 3.9, 39, {float64});
  const auto check = [&x](const char* name, const Tensor& actual, double (*formula)(double)) {
    check_close(name, actual, one_by_one(float64, formula, x), 1e-11, 1e-13);
  };
  check("erfinv", erf(erfinv(x / 4)), OF_DOUBLE(x / 4));
  check("ndtri", special::ndtr(special::ndtri(x / 4)), OF_DOUBLE(x / 4));
  check("erfcx", special::erfcx(x), OF_DOUBLE(std::exp(x * x) * std::erfc(x)));
  check("log_ndtr", special::log_ndtr(-x), OF_DOUBLE(std::log(std::erfc(x / std::sqrt(2)) / 2)));
  check("digamma", digamma(x + 1) - digamma(x), OF_DOUBLE(1 / x));
  check("zeta", special::zeta(3, x) - special::zeta(3, x + 1), OF_DOUBLE(1 / (x * x * x)));
  check("trigamma", polygamma(1, x) - polygamma(1, x + 1), OF_DOUBLE(1 / (x * x)));
  check("i0", i0(x), [](double at) {
    double total = 0;
    for (int k = 0; k < 30; ++k) total += std::pow(std::pow(at / 2, k) / std::tgamma(k + 1), 2);
    return total;
  });
}

TEST(integers_wrap_as_in_cpp) {
  check_integers<uint8_t>();
  check_integers<int8_t>();
  check_integers<int16_t>();
  check_integers<int32_t>();
  check_integers<int64_t>();
}

TEST(every_half_converts_both_ways) {
  for (const DType dtype : {float16, bfloat16}) {
    const Tensor halves = arange(65535).to(int16).view(dtype);
    const auto widen = [dtype](double bits) {
      const auto word = static_cast<uint16_t>(bits);
      return dtype == float16 ? static_cast<float>(std::bit_cast<Half>(word))
                              : static_cast<float>(std::bit_cast<BFloat16>(word));
    };
    const Tensor wide = one_by_one(float32, widen, arange(65535));
    check_close("widening", halves.float_(), wide, 0);
    check_close("narrowing", wide.to(dtype), wide, 0);

    // Halfway between two neighbours, the even one wins.
    const Tensor bits = arange(0x100, 0x7B00);
    const Tensor ties = (wide[bits] + wide[bits + 1]) / 2;
    CHECK(equal(ties.to(dtype).view(int16), (bits + (bits & 1)).to(int16)));
    const Tensor some = halves[Slice{0x3000, 0x3025}];
    check_close("product", some * some, (some.float_() * some.float_()).to(dtype), 0);
  }
}

TEST(casts_truncate_and_wrap) {
  const Tensor x = linspace(-120.75, 120.75, 67);
  for (const DType from : {float32, float64}) {
    for (const DType to : {int8, int16, int32, int64}) {
      const Tensor whole = x.to(from).to(to);
      check_close("cast", whole, one_by_one(float64, OF_DOUBLE(std::trunc(x)), x), 0);
      check_close("cast back", whole.to(from), whole, 0);
    }
    check_close("cast", x.to(from).byte(),
                one_by_one(float64, OF_DOUBLE(static_cast<int>(x) & 255), x), 0);
    check_close("cast", x.to(from).bool_(), one_by_one(float64, OF_DOUBLE(x != 0), x), 0);
  }
}
