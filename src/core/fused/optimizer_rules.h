// How each optimizer changes one element. Like the formulas of scalar/, a rule is written once: on
// SIMD vectors it is the CPU kernel, on symbols the GPU kernel, and on tensors the composed step.
// V is the type of the values, and K that of the coefficients, which all the elements share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/inline.h"

namespace rushlight::optim {

enum class Rule : uint8_t { Momentum, Moments, MeanSquare, Adamax, Adadelta, Averaged, Resilient };
inline constexpr size_t kRuleCount = 7;
inline constexpr size_t kBuffers = 3;
inline constexpr size_t kCoefficients = 8;

/// The bits that switch parts of a rule on.
enum Switch : uint8_t {
  kHasFirst = 1,  // these three say which buffers there are
  kHasSecond = 2,
  kHasThird = 4,
  kMaximize = 8,
  kPenalty = 16,  // weight decay that is added to the gradient
  kShrink = 32,   // weight decay that scales the parameter
  kNesterov = 64,
  kStarting = 128,  // the buffers or their statistics are too young to use
};

/// All that a step does to one parameter, as numbers.
struct Plan {
  Rule rule;
  unsigned switches;
  double penalty;
  double shrink;
  double coefficients[kCoefficients];
};

template <class K>
struct Coefficients {
  K penalty;
  K shrink;
  K own[kCoefficients];
};

template <class V>
struct Element {
  V param;
  V grad;
  V buffers[kBuffers];
};

namespace rules {

template <class V>
RUSHLIGHT_INLINE V larger(const V& a, const V& b) {
  return select(a < b, b, select(b <= a, a, a + b));  // the sum is NaN
}

// SGD
template <class V, class K>
RUSHLIGHT_INLINE void momentum(Element<V>& x, unsigned switches, const K& lr, const K& keep,
                               const K& take) {
  if (switches & kHasFirst) {
    V& velocity = x.buffers[0];
    velocity = switches & kStarting ? x.grad : (keep * velocity) + (take * x.grad);
    x.grad = switches & kNesterov ? x.grad + (keep * velocity) : velocity;
  }
  x.param = x.param - (lr * x.grad);
}

// Adam, NAdam and RAdam
template <class V, class K>
RUSHLIGHT_INLINE void moments(Element<V>& x, unsigned switches, const K& keep1, const K& take1,
                              const K& keep2, const K& take2, const K& eps, const K& unbias,
                              const K& mean_rate, const K& grad_rate) {
  auto& [mean, square, peak] = x.buffers;
  mean = (keep1 * mean) + (take1 * x.grad);
  square = (keep2 * square) + (take2 * x.grad * x.grad);
  if (switches & kHasThird) peak = larger(peak, square);
  V move = mean_rate * mean;
  if (switches & kNesterov) move = move + (grad_rate * x.grad);
  if (!(switches & kStarting))
    move = move / ((sqrt(switches & kHasThird ? peak : square) * unbias) + eps);
  x.param = x.param - move;
}

// RMSprop and Adagrad
template <class V, class K>
RUSHLIGHT_INLINE void mean_square(Element<V>& x, unsigned switches, const K& lr, const K& keep,
                                  const K& take, const K& eps, const K& inertia) {
  auto& [square, velocity, mean] = x.buffers;
  square = (keep * square) + (take * x.grad * x.grad);
  V spread = square;
  if (switches & kHasThird) {
    mean = (keep * mean) + (take * x.grad);
    spread = square - (mean * mean);
  }
  V move = x.grad / (sqrt(spread) + eps);
  if (switches & kHasSecond) move = velocity = (inertia * velocity) + move;
  x.param = x.param - (lr * move);
}

template <class V, class K>
RUSHLIGHT_INLINE void adamax(Element<V>& x, const K& rate, const K& keep1, const K& take1,
                             const K& keep2, const K& eps) {
  auto& [mean, peak, unused] = x.buffers;
  mean = (keep1 * mean) + (take1 * x.grad);
  peak = larger(keep2 * peak, abs(x.grad) + eps);
  x.param = x.param - (rate * mean / peak);
}

template <class V, class K>
RUSHLIGHT_INLINE void adadelta(Element<V>& x, const K& lr, const K& keep, const K& take,
                               const K& eps) {
  auto& [grad_square, move_square, unused] = x.buffers;
  grad_square = (keep * grad_square) + (take * x.grad * x.grad);
  const V move = sqrt(move_square + eps) / sqrt(grad_square + eps) * x.grad;
  move_square = (keep * move_square) + (take * move * move);
  x.param = x.param - (lr * move);
}

// ASGD
template <class V, class K>
RUSHLIGHT_INLINE void averaged(Element<V>& x, unsigned switches, const K& rate, const K& take) {
  V& average = x.buffers[0];
  x.param = x.param - (rate * x.grad);
  average = switches & kStarting ? x.param : average + (take * (x.param - average));
}

// Rprop
template <class V, class K>
RUSHLIGHT_INLINE void resilient(Element<V>& x, const K& slower, const K& faster, const K& least,
                                const K& most) {
  auto& [previous, size, unused] = x.buffers;
  const K zero(0.0);
  const V agreement = x.grad * previous;
  size = select(agreement > zero, faster * size, select(agreement < zero, slower * size, size));
  size = select(size < least, least, select(size > most, most, size));
  previous = select(agreement < zero, zero, x.grad);
  x.param =
      select(previous > zero, x.param - size, select(previous < zero, x.param + size, x.param));
}

}  // namespace rules

/// Updates the parameter and its buffers. The gradient is left as scratch.
template <class V, class K>
RUSHLIGHT_INLINE void apply_rule(Rule rule, unsigned switches, Element<V>& x,
                                 const Coefficients<K>& coefficients) {
  if (switches & kMaximize) x.grad = -x.grad;
  if (switches & kPenalty) x.grad = x.grad + (coefficients.penalty * x.param);
  if (switches & kShrink) x.param = coefficients.shrink * x.param;
  const K* k = coefficients.own;
  switch (rule) {
    case Rule::Momentum: return rules::momentum(x, switches, k[0], k[1], k[2]);
    case Rule::Moments:
      return rules::moments(x, switches, k[0], k[1], k[2], k[3], k[4], k[5], k[6], k[7]);
    case Rule::MeanSquare: return rules::mean_square(x, switches, k[0], k[1], k[2], k[3], k[4]);
    case Rule::Adamax: return rules::adamax(x, k[0], k[1], k[2], k[3], k[4]);
    case Rule::Adadelta: return rules::adadelta(x, k[0], k[1], k[2], k[3]);
    case Rule::Averaged: return rules::averaged(x, switches, k[0], k[1]);
    case Rule::Resilient: return rules::resilient(x, k[0], k[1], k[2], k[3]);
  }
}

}  // namespace rushlight::optim
