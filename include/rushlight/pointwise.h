// Element-wise maths. Operands broadcast together and promote to a common dtype.
#pragma once

#include <rushlight/tensor.h>

#pragma GCC visibility push(default)
namespace rushlight {

// The ops of pointwise_list.h: `exp(x)`, `maximum(x, y)` and so on.
#define RUSHLIGHT_DECLARE(name, doc) Tensor name(const Tensor& input, Into into = {});
RUSHLIGHT_UNARY_OPS(RUSHLIGHT_DECLARE)
#undef RUSHLIGHT_DECLARE
#define RUSHLIGHT_DECLARE(name, doc) \
  Tensor name(const Operand& input, const Operand& other, Into into = {});
RUSHLIGHT_BINARY_OPS(RUSHLIGHT_DECLARE)
#undef RUSHLIGHT_DECLARE

/// input + alpha * other.
Tensor add(const Operand& input, const Operand& other, const Scalar& alpha = 1, Into into = {});
/// input - alpha * other.
Tensor sub(const Operand& input, const Operand& other, const Scalar& alpha = 1, Into into = {});
/// The quotient. Without rounding, integers divide to floating point.
Tensor div(const Operand& input, const Operand& other, Rounding rounding = Rounding::None,
           Into into = {});
Tensor pow(const Operand& input, const Operand& exponent, Into into = {});
/// Limits the elements to [min, max]. Where min > max, the result is max.
Tensor clamp(const Tensor& input, const std::optional<Operand>& min,
             const std::optional<Operand>& max = {}, Into into = {});
/// `input` where the condition holds, and `other` elsewhere.
Tensor where(const Tensor& condition, const Operand& input, const Operand& other, Into into = {});
/// Rounds to a number of decimal places, with ties to even.
Tensor round(const Tensor& input, int64_t decimals);
/// input + value * tensor1 * tensor2, and the same with a quotient.
Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value = 1, Into into = {});
Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value = 1, Into into = {});
/// input + weight * (end - input), exact at both ends.
Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight, Into into = {});
/// By default, infinities become the dtype's largest and lowest numbers.
Tensor nan_to_num(const Tensor& input, std::optional<double> nan = {},
                  std::optional<double> posinf = {}, std::optional<double> neginf = {});
/// The power, computed in float64 or complex128.
Tensor float_power(const Operand& input, const Operand& exponent);

struct MantissaExponent {
  Tensor mantissa;
  Tensor exponent;
};
/// input = mantissa * 2^exponent, with mantissas from 0.5 up to 1 in size.
MantissaExponent frexp(const Tensor& input);

/// Where |input - other| <= atol + rtol * |other|.
Tensor isclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);
/// The complex conjugate: a copy of a complex tensor, and any other tensor itself.
Tensor conj(const Tensor& input);

/// Whether the shapes and all the elements are equal.
bool equal(const Tensor& input, const Tensor& other);
/// Whether |input - other| <= atol + rtol * |other| everywhere.
bool allclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);

/// The dtype in which an op on these operands computes. Numbers and 0-d tensors count only when
/// they are of a higher kind than the tensors with dimensions.
DType result_type(std::span<const Operand> operands);

// The operators are Python's, with a tensor or a number on either side: `2 * x + y`, `x > 0`.
// `/` divides exactly, `%` has the divisor's sign, and `x += y` writes into the elements of x.
// A comparison gives a bool tensor; combine those with `&`, `|` and `~`. For `@` and `**`, call
// `matmul` and `pow`.

inline Tensor operator-(const Tensor& input) { return neg(input); }
inline Tensor operator~(const Tensor& input) { return bitwise_not(input); }
inline Tensor operator<<(const Tensor& input, const Operand& count) {
  return bitwise_left_shift(input, count);
}
inline Tensor operator>>(const Tensor& input, const Operand& count) {
  return bitwise_right_shift(input, count);
}

#define RUSHLIGHT_OPERATOR(symbol, name)                                      \
  inline Tensor operator symbol(const Operand& input, const Operand& other) { \
    return name(input, other);                                                \
  }
#define RUSHLIGHT_ASSIGNING_OPERATOR(symbol, name)                                \
  RUSHLIGHT_OPERATOR(symbol, name)                                                \
  inline Tensor operator symbol## = (const Tensor& input, const Operand& other) { \
    return input.name##_(other);                                                  \
  }
RUSHLIGHT_ASSIGNING_OPERATOR(+, add)
RUSHLIGHT_ASSIGNING_OPERATOR(-, sub)
RUSHLIGHT_ASSIGNING_OPERATOR(*, mul)
RUSHLIGHT_ASSIGNING_OPERATOR(/, div)
RUSHLIGHT_ASSIGNING_OPERATOR(%, remainder)
RUSHLIGHT_ASSIGNING_OPERATOR(&, bitwise_and)
RUSHLIGHT_ASSIGNING_OPERATOR(|, bitwise_or)
RUSHLIGHT_ASSIGNING_OPERATOR(^, bitwise_xor)
RUSHLIGHT_OPERATOR(==, eq)
RUSHLIGHT_OPERATOR(!=, ne)
RUSHLIGHT_OPERATOR(<, lt)
RUSHLIGHT_OPERATOR(<=, le)
RUSHLIGHT_OPERATOR(>, gt)
RUSHLIGHT_OPERATOR(>=, ge)
#undef RUSHLIGHT_ASSIGNING_OPERATOR
#undef RUSHLIGHT_OPERATOR

}  // namespace rushlight
#pragma GCC visibility pop
