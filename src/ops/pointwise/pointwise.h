// What every element-wise op shares: promotion, broadcasting, `out=`, in-place writes and the
// recording of derivatives. An op supplies only a description.
#pragma once

#include "ops/support/common.h"
#include "scalar/formulas.h"

namespace rushlight {

enum class Promotion : uint8_t {
  Common,     // the operands' common dtype
  Numeric,    // the same, but bool is refused
  ToFloat,    // integers and bools become the default floating dtype
  Magnitude,  // complex operands give a real result
  Compare,    // the result is bool, and numbers keep their true value
  Select,     // the first operand is a condition, and does not count
};

/// The operands and result of the forward op. Only those that a Partial lists are filled in.
struct Values {
  Operand a;
  Operand b;
  Operand c;
  Tensor result;

  /// The operand of a unary op.
  [[nodiscard]] const Tensor& x() const { return a.tensor(); }
};

enum Uses : uint8_t { kNothing = 0, kA = 1, kB = 2, kC = 4, kResult = 8 };

/// The derivative with respect to one operand: `g` times the partial derivative, written with
/// public ops. Write it as for real numbers; the conjugation that complex gradients need is added
/// around it.
struct Partial {
  int uses = kNothing;
  Tensor (*apply)(const Tensor& g, const Values& v) = nullptr;
};

/// A Partial from an expression in `g` and `v`.
#define RUSHLIGHT_PARTIAL(uses, ...)                                                         \
  Partial {                                                                                  \
    uses, []([[maybe_unused]] const Tensor& g, [[maybe_unused]] const Values& v) -> Tensor { \
      return __VA_ARGS__;                                                                    \
    }                                                                                        \
  }

struct Pointwise {
  const char* name;
  FormulaId formula;
  Promotion promotion;
  const char* node = nullptr;  // PyTorch's name for the derivative
  std::array<Partial, 3> partials{};

  /// The same op and derivative, computed another way. The formula may ignore trailing operands.
  [[nodiscard]] constexpr Pointwise computed_by(FormulaId other) const {
    return {name, other, promotion, node, partials};
  }
  [[nodiscard]] constexpr Pointwise recorded_as(const char* other) const {
    return {name, formula, promotion, other, partials};
  }
};

Tensor apply(const Pointwise& op, std::initializer_list<Operand> operand_list, Into into = {});

/// An operand as a tensor of the gradient's dtype, since arithmetic in its own could wrap or lose
/// precision, and most functions take no plain numbers.
Tensor like_grad(const Operand& operand, const Tensor& g);

inline DType result_type(std::initializer_list<Operand> operands) {
  return result_type(std::span(operands.begin(), operands.size()));
}

/// The dtype of a function that has no integer results.
inline DType inexact_dtype(DType dtype) { return is_inexact(dtype) ? dtype : get_default_dtype(); }
/// The tensor in the inexact dtype that such a function computes in, so that a composition rounds
/// to a half type only once.
inline Tensor widened(const Tensor& input) {
  return input.to(compute_dtype(inexact_dtype(input.dtype())));
}
/// Half types as float, and every other dtype as it is.
inline Tensor unhalved(const Tensor& input) {
  return is_inexact(input.dtype()) ? widened(input) : input;
}
/// Throws for a complex tensor.
template <class Exception = NotImplementedError>
void check_real(const char* op, const Tensor& input) {
  if (input.is_complex())
    fail<Exception>(op, ": not defined for ", input.dtype(),
                    " tensors; it needs real numbers, such as their abs() or real part");
}

/// `input`, with zeros for any NaN or infinity whose weight is zero. Such an entry does not count,
/// but a product with its weight would be NaN.
Tensor muted(const Tensor& input, const Tensor& weight);
inline Tensor weighed(const Tensor& input, const Tensor& weight) {
  return muted(input, weight) * weight;
}

/// Gives a composition `function(input)` its `out=` and in-place forms.
template <class Function>
Tensor compose(const char* op, const Operand& input, Into into, const Function& function) {
  if (into.target() == nullptr) return function(input);
  if (into.in_place()) {
    // The function may save its operand for backward.
    store_in_place(op, *into.target(),
                   function(is_grad_enabled() ? input.tensor().clone() : input.tensor()));
  } else {
    copy_to_out(op, *into.target(), function(input));
  }
  return *into.target();
}

inline constexpr Partial kUnchanged{kNothing, [](const Tensor& g, const Values&) { return g; }};
inline constexpr Partial kNegated{kNothing, [](const Tensor& g, const Values&) { return -g; }};
inline constexpr Partial kFlat{kNothing,
                               [](const Tensor& g, const Values&) { return zeros_like(g); }};

}  // namespace rushlight
