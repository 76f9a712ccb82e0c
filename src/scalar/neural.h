// Formulas for the activations and losses that training spends its time in. Each `Grad` takes the
// incoming gradient first, so that backward is one pass.
#pragma once

#include "scalar/transcendental.h"

namespace rushlight::scalar {

/// A leaky ReLU if `value` is x, and its gradient if `value` is the incoming one.
struct Leak : Formula<3, kFloats> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T value, T x, T slope) {
    return select(x > T(0), value, value * slope);
  }
};

struct Relu6Grad : Formula<2, kFloats> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T x) {
    return select(x <= T(0) || x >= T(6), T(0), grad);
  }
};

struct Hardswish : Formula<1, kFloats, kDivision> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return x * Clamp::apply(x + T(3), T(0), T(6)) / T(6);
  }
};

struct HardswishGrad : Formula<2, kFloats, kDivision> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T x) {
    return select(x <= T(-3), T(0), select(x < T(3), grad * ((x / T(3)) + T(0.5)), grad));
  }
};

struct Elu : Formula<2, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T alpha) {
    return select(x > T(0), x, alpha * expm1(x));
  }
};

struct EluGrad : Formula<3, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T x, T alpha) {
    return select(x > T(0), grad, grad * alpha * exp(-abs(x)));
  }
};

struct Silu : Formula<1, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return x * Sigmoid::apply(x);
  }
};

struct SiluGrad : Formula<2, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T x) {
    const T gate = Sigmoid::apply(x);
    return grad * gate * (T(1) + (x * (T(1) - gate)));
  }
};

inline constexpr double kNormalPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

template <class T>
RUSHLIGHT_INLINE T normal_cdf(T x) {
  return T(0.5) * (T(1) + erf(x * T(std::numbers::sqrt2 / 2)));
}

struct Gelu : Formula<1, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return x * normal_cdf(x);
  }
};

struct GeluGrad : Formula<2, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T x) {
    return grad * (normal_cdf(x) + (x * T(kNormalPeak) * exp(T(-0.5) * x * x)));
  }
};

// (1 + tanh(u)) / 2 is sigmoid(2u), and 2u is x * (kGeluLinear + kGeluCubic * x^2).
inline constexpr double kGeluLinear = 4 * kNormalPeak;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

template <class T>
RUSHLIGHT_INLINE T gelu_gate(T x) {
  return Sigmoid::apply(x * (T(kGeluLinear) + (T(kGeluCubic) * x * x)));
}

struct TanhGelu : Formula<1, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return x * gelu_gate(x);
  }
};

struct TanhGeluGrad : Formula<2, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T x) {
    const T gate = gelu_gate(x);
    const T rise = T(kGeluLinear) + (T(3 * kGeluCubic) * x * x);
    return grad * gate * (T(1) + (x * (T(1) - gate) * rise));
  }
};

/// log(1 + exp(x)), without overflow.
template <class T>
RUSHLIGHT_INLINE T log1p_exp(T x) {
  return Relu::apply(x) + log1p(exp(-abs(x)));
}

struct Softplus : Formula<3, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T beta, T threshold) {
    return select(x * beta > threshold, x, log1p_exp(x * beta) / beta);
  }
};

struct SoftplusGrad : Formula<3, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T beta_x, T threshold) {
    return select(beta_x > threshold, grad, grad * Sigmoid::apply(beta_x));
  }
};

/// Dropout and its gradient.
struct Masked : Formula<3, kInexact> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T mask, T scale) {
    return x * (mask * scale);
  }
};

/// The gradient of a squared error, given twice the incoming one.
struct ScaledGap : Formula<3, kFloats> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T scale, T x, T target) {
    return scale * (x - target);
  }
};

struct Huber : Formula<3, kFloats> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T target, T delta) {
    const T gap = abs(x - target);
    return select(gap < delta, T(0.5) * gap * gap, delta * (gap - (T(0.5) * delta)));
  }
};

// Logarithms stop at -100, so that a certain and wrong answer has a finite loss.
struct BinaryEntropy : Formula<2, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T p, T target) {
    return ((target - T(1)) * Maximum::apply(log1p(-p), T(-100))) -
           (target * Maximum::apply(log(p), T(-100)));
  }
};

inline constexpr float kLeastVariance = 1e-12F;

struct BinaryEntropyGrad : Formula<3, kFloats, kDivision> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T p, T target) {
    return grad * (p - target) / Maximum::apply((T(1) - p) * p, T(kLeastVariance));
  }
};

struct LogitEntropy : Formula<2, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T target) {
    const T slope = select(x > T(0), T(1) - target, -target);
    return (Muted::apply(x, slope) * slope) + log1p(exp(-abs(x)));
  }
};

struct LogitEntropyGrad : Formula<3, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T x, T target) {
    return grad * (Sigmoid::apply(x) - target);
  }
};

using NeuralFormulas =
    FormulaList<Leak, Relu6Grad, Hardswish, HardswishGrad, Elu, EluGrad, Silu, SiluGrad, Gelu,
                GeluGrad, TanhGelu, TanhGeluGrad, Softplus, SoftplusGrad, Masked, ScaledGap, Huber,
                BinaryEntropy, BinaryEntropyGrad, LogitEntropy, LogitEntropyGrad>;

}  // namespace rushlight::scalar
