// The element-wise ops with a plain signature. A line here gives the function, the method and
// the in-place method in C++, and enters them in the table that Python is built from.
#pragma once

// X(name, docstring)
#define RUSHLIGHT_UNARY_OPS(X)                                         \
  X(abs, "The absolute value; of a complex number, its modulus.")      \
  X(acos, "The inverse cosine.")                                       \
  X(acosh, "The inverse hyperbolic cosine.")                           \
  X(angle, "The argument of each number, in radians.")                 \
  X(asin, "The inverse sine.")                                         \
  X(asinh, "The inverse hyperbolic sine.")                             \
  X(atan, "The inverse tangent.")                                      \
  X(atanh, "The inverse hyperbolic tangent.")                          \
  X(bitwise_not, "Flips every bit; for bool, the logical not.")        \
  X(ceil, "Rounds up.")                                                \
  X(conj_physical, "The complex conjugate, as a copy.")                \
  X(cos, "The cosine of angles in radians.")                           \
  X(cosh, "The hyperbolic cosine.")                                    \
  X(deg2rad, "Degrees as radians.")                                    \
  X(digamma, "The derivative of lgamma.")                              \
  X(erf, "The error function.")                                        \
  X(erfc, "1 - erf(x), accurate for large x.")                         \
  X(erfinv, "The inverse of erf.")                                     \
  X(exp, "e raised to each element.")                                  \
  X(exp2, "2 raised to each element.")                                 \
  X(expm1, "exp(x) - 1, accurate for small x.")                        \
  X(floor, "Rounds down.")                                             \
  X(frac, "x - trunc(x).")                                             \
  X(i0, "The modified Bessel function of the first kind, of order 0.") \
  X(isfinite, "Where the elements are neither infinite nor NaN.")      \
  X(isinf, "Where the elements are infinite.")                         \
  X(isnan, "Where the elements are NaN.")                              \
  X(isneginf, "Where the elements are negative infinity.")             \
  X(isposinf, "Where the elements are positive infinity.")             \
  X(isreal, "Where the imaginary part is zero.")                       \
  X(lgamma, "The logarithm of the size of the gamma function.")        \
  X(log, "The natural logarithm.")                                     \
  X(log10, "The logarithm to base 10.")                                \
  X(log1p, "log(1 + x), accurate for small x.")                        \
  X(log2, "The logarithm to base 2.")                                  \
  X(logical_not, "Where the elements are zero.")                       \
  X(neg, "The negation.")                                              \
  X(rad2deg, "Radians as degrees.")                                    \
  X(reciprocal, "1 / x.")                                              \
  X(relu, "Replaces negative elements by zero.")                       \
  X(round, "Rounds to the nearest whole number, with ties to even.")   \
  X(rsqrt, "1 / sqrt(x).")                                             \
  X(sgn, "x / abs(x), or zero where x is zero.")                       \
  X(sigmoid, "1 / (1 + exp(-x)).")                                     \
  X(sign, "-1, 0 or 1.")                                               \
  X(signbit, "Where the sign bit is set, as it is in -0.0.")           \
  X(sin, "The sine of angles in radians.")                             \
  X(sinc, "sin(pi x) / (pi x), and 1 at zero.")                        \
  X(sinh, "The hyperbolic sine.")                                      \
  X(sqrt, "The square root.")                                          \
  X(square, "Each element times itself.")                              \
  X(tan, "The tangent of angles in radians.")                          \
  X(tanh, "The hyperbolic tangent.")                                   \
  X(trunc, "Rounds toward zero.")

#define RUSHLIGHT_ARITHMETIC_OPS(X)                                           \
  X(atan2, "The angle of the point (other, input).")                          \
  X(bitwise_and, "The bits set in both; for bool, the logical and.")          \
  X(bitwise_left_shift, "Shifts the bits left.")                              \
  X(bitwise_or, "The bits set in either; for bool, the logical or.")          \
  X(bitwise_right_shift, "Shifts the bits right, keeping the sign.")          \
  X(bitwise_xor, "The bits set in exactly one.")                              \
  X(copysign, "The size of input with the sign of other.")                    \
  X(floor_divide, "The quotient, rounded down.")                              \
  X(fmax, "The larger of each pair, passing over NaN.")                       \
  X(fmin, "The smaller of each pair, passing over NaN.")                      \
  X(fmod, "The remainder of truncating division, with the sign of input.")    \
  X(gcd, "The greatest common divisor.")                                      \
  X(heaviside, "0 where input is negative, 1 where positive, other at zero.") \
  X(hypot, "sqrt(input^2 + other^2), without overflow on the way.")           \
  X(lcm, "The least common multiple.")                                        \
  X(ldexp, "input * 2^other.")                                                \
  X(logaddexp, "log(exp(input) + exp(other)), without overflow.")             \
  X(logaddexp2, "log2(2^input + 2^other), without overflow.")                 \
  X(logical_and, "Where both are nonzero.")                                   \
  X(logical_or, "Where either is nonzero.")                                   \
  X(logical_xor, "Where exactly one is nonzero.")                             \
  X(maximum, "The larger of each pair, or NaN if either is NaN.")             \
  X(minimum, "The smaller of each pair, or NaN if either is NaN.")            \
  X(mul, "The product.")                                                      \
  X(nextafter, "The next number after input, toward other.")                  \
  X(remainder, "The remainder of floor division, with the sign of other.")    \
  X(xlogy, "input * log(other), and 0 where input is 0.")

#define RUSHLIGHT_COMPARISON_OPS(X)      \
  X(eq, "Where the elements are equal.") \
  X(ge, "Where input >= other.")         \
  X(gt, "Where input > other.")          \
  X(le, "Where input <= other.")         \
  X(lt, "Where input < other.")          \
  X(ne, "Where the elements differ.")

#define RUSHLIGHT_BINARY_OPS(X) RUSHLIGHT_ARITHMETIC_OPS(X) RUSHLIGHT_COMPARISON_OPS(X)
