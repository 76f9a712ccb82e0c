// 8-bit floats. They only store values: arithmetic happens in float.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace rushlight {

/// The codes here are without a sign bit, except where 0x80 stands for NaN in place of -0.
struct Float8Format {
  int fraction_bits;
  int bias;
  uint8_t largest;   ///< The code of the largest finite number
  uint8_t overflow;  ///< What a larger number becomes: that one, infinity or NaN
  uint8_t nan;

  /// Rounds to nearest, with ties to even.
  [[nodiscard]] uint8_t encode(float value) const;
  [[nodiscard]] float decode(uint8_t code) const;
};

template <Float8Format kFormat>
struct Float8 {
  static constexpr Float8Format format = kFormat;
  uint8_t bits;

  Float8() = default;
  explicit Float8(float value) : bits(format.encode(value)) {}
  explicit operator float() const { return format.decode(bits); }
};

using Float8E4M3FN = Float8<Float8Format{3, 7, 0x7E, 0x7E, 0x7F}>;
using Float8E5M2 = Float8<Float8Format{2, 15, 0x7B, 0x7C, 0x7F}>;
using Float8E4M3FNUZ = Float8<Float8Format{3, 8, 0x7F, 0x80, 0x80}>;
using Float8E5M2FNUZ = Float8<Float8Format{2, 16, 0x7F, 0x80, 0x80}>;
/// A power of two, with no sign and no zero.
using Float8E8M0FNU = Float8<Float8Format{0, 127, 0xFE, 0xFF, 0xFF}>;

}  // namespace rushlight
#pragma GCC visibility pop
