// How autocast treats an op. A table entry gives its rule among its forms: `kFunction | kLower`.
// The rules follow PyTorch's, and cover too the ops that it composes from those that have one.
#pragma once

#include <cstdint>

namespace rushlight {

/// What becomes of floating-point operands on one kind of device.
enum class Precision : uint8_t {
  Unchanged,
  Lower,
  LowerResult,  // PyTorch's op ends in a product, so its result is lower, and here only that is
  Float,
  Widest,
  Own,  // the op casts for itself, and takes the lower dtype as its last argument
  Refused
};

struct Casts {
  Precision cpu = Precision::Unchanged;
  Precision gpu = Precision::Unchanged;

  bool operator==(const Casts&) const = default;

  /// The bits lie above those of Forms.
  [[nodiscard]] constexpr int bits() const {
    return (static_cast<int>(cpu) << 8) | (static_cast<int>(gpu) << 16);
  }
  static constexpr Casts among(int forms) {
    return {static_cast<Precision>((forms >> 8) & 0xFF), static_cast<Precision>(forms >> 16)};
  }
};

inline constexpr int kLowerOnCpu = Casts{.cpu = Precision::Lower}.bits();
inline constexpr int kLowerOnGpu = Casts{.gpu = Precision::Lower}.bits();
inline constexpr int kLower = kLowerOnCpu | kLowerOnGpu;
inline constexpr int kLowerResult = Casts{Precision::LowerResult, Precision::LowerResult}.bits();
inline constexpr int kFloatOnCpu = Casts{.cpu = Precision::Float}.bits();
inline constexpr int kFloatOnGpu = Casts{.gpu = Precision::Float}.bits();
inline constexpr int kFloat = kFloatOnCpu | kFloatOnGpu;
inline constexpr int kWidestOnCpu = Casts{.cpu = Precision::Widest}.bits();
inline constexpr int kWidestOnGpu = Casts{.gpu = Precision::Widest}.bits();
inline constexpr int kOwnOnCpu = Casts{.cpu = Precision::Own}.bits();
inline constexpr int kRefusedOnGpu = Casts{.gpu = Precision::Refused}.bits();

inline Precision float_if(bool condition) {
  return condition ? Precision::Float : Precision::Unchanged;
}

}  // namespace rushlight
