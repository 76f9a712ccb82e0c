// 16-bit floats. They only store values: arithmetic happens in float.
#pragma once

#include <bit>
#include <cstdint>

#pragma GCC visibility push(default)
namespace rushlight {

/// IEEE 754 binary16. Conversion rounds to nearest, with ties to even.
struct Half {
  uint16_t bits;

  Half() = default;
  explicit Half(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7FFFFFFFU;
    uint32_t result = 0;
    if (magnitude >= kOverflow) {
      result = magnitude > kFloatInfinity ? 0x7E00U : 0x7C00U;
    } else if (magnitude < kSmallestNormal) {
      // Floats near 0.5 are spaced like half's subnormals, so this addition does the rounding.
      result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FFU;
    } else {
      result = (magnitude - kBiasGap + 0xFFFU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    bits = static_cast<uint16_t>(result | ((word >> 16U) & 0x8000U));
  }

  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7FFFU;
    uint32_t word = (magnitude << 13U) + kBiasGap;
    if (magnitude >= 0x7C00U) word |= kFloatInfinity;
    if (magnitude < 0x400U)
      word = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(word | ((bits & 0x8000U) << 16U));
  }

 private:
  // Bit patterns of floats.
  static constexpr uint32_t kBiasGap = (127U - 15U) << 23U;
  static constexpr uint32_t kSmallestNormal = (127U - 14U) << 23U;
  static constexpr uint32_t kOverflow = (127U + 16U) << 23U;
  static constexpr uint32_t kFloatInfinity = 0x7F800000U;
};

/// The upper half of a float. Conversion rounds to nearest, with ties to even.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  [[gnu::always_inline]] explicit BFloat16(float value) {
    const auto word = __builtin_bit_cast(uint32_t, value);
    const uint32_t rounded = (word + 0x7FFFU + ((word >> 16U) & 1U)) >> 16U;
    bits = static_cast<uint16_t>((word & 0x7FFFFFFFU) > 0x7F800000U ? 0x7FC0U : rounded);
  }
  [[gnu::always_inline]] explicit operator float() const {
    return __builtin_bit_cast(float, static_cast<uint32_t>(bits) << 16U);
  }
};

struct ComplexHalf {
  Half real;
  Half imag;
};

}  // namespace rushlight
#pragma GCC visibility pop
