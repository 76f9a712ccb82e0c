// src/gpu/source/language.cpp has the same two functions for kernels.
#include <rushlight/float8.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace rushlight {
namespace {
constexpr uint32_t kSignOfByte = 0x80;

float two_to_the(int exponent) {
  return std::bit_cast<float>(static_cast<uint32_t>(exponent + 127) << 23U);
}
}  // namespace

uint8_t Float8Format::encode(float value) const {
  const float magnitude = std::fabs(value);
  const auto field = static_cast<int>(std::bit_cast<uint32_t>(magnitude) >> 23U);
  uint32_t code = std::isnan(value) ? nan : overflow;
  if (std::isfinite(value)) {
    // Below the least exponent, the numbers are evenly spaced. A carry moves to the next exponent.
    const int exponent = std::max(field - 127, 1 - bias);
    const float steps = std::rint(magnitude / two_to_the(exponent - fraction_bits));
    code = ((exponent + bias - 1) << fraction_bits) + static_cast<int>(steps);
    if (code > largest) code = overflow;
  }
  const bool has_sign = std::signbit(value) && (code != 0 || nan != kSignOfByte);
  return has_sign && largest < kSignOfByte ? code | kSignOfByte : code;
}

float Float8Format::decode(uint8_t code) const {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (code == nan) return kNan;
  if (largest >= kSignOfByte) return code == 0 ? 0x1p-127F : two_to_the(code - bias);
  const int rest = code & ~kSignOfByte;
  const int below = std::max((rest >> fraction_bits) - 1, 0);  // exponents, above the least
  float magnitude = static_cast<float>(rest - (below << fraction_bits)) *
                    two_to_the(below + 1 - bias - fraction_bits);
  if (std::cmp_greater(rest, largest))
    magnitude = std::cmp_equal(rest, overflow) ? HUGE_VALF : kNan;
  return code >= kSignOfByte ? -magnitude : magnitude;
}

}  // namespace rushlight
