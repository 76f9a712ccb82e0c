// The language that kernels are written in: C, and the few words that a Driver's dialect defines.
//
//   KERNEL, FUNCTION, GLOBAL, SHARED    qualifiers
//   GROUP, THREAD, BARRIER              a thread's group, its place there, and waiting for the rest
//   i64, u64, high_product              64-bit integers, and the high half of a 32-bit product
//   half_value, half_bits               float16, from and to its bits
//   float_value, float_bits             float32, likewise
//   swap32, swap64                      atomic compare-and-swap, which returns the old word
//   NATIVE_FLOAT_ADD                    if defined, an atomic addition of floats or doubles
#pragma once

#include <rushlight/dtype.h>

#include <array>
#include <string>
#include <string_view>

#include "core/elements.h"
#include "core/loop_plan.h"
#include "core/op_codes.h"

namespace rushlight::gpu {

using i64 = int64_t;
using u32 = uint32_t;
using u64 = uint64_t;

/// Defines a struct for the host and, as its member `source`, for kernels. The fields must leave
/// no gaps, so that every compiler lays them out alike.
#define RUSHLIGHT_SHARED_STRUCT(Name, ...)                                                       \
  struct Name {                                                                                  \
    __VA_ARGS__                                                                                  \
    static constexpr std::string_view source = "typedef struct {" #__VA_ARGS__ "} " #Name ";\n"; \
  }

struct Recipe;
/// Writes a kernel, which `whole_source` puts after the definitions that it may use.
using Writer = std::string (*)(const Recipe& recipe);

/// Everything that a kernel's source depends on. Scalars, shapes and strides are arguments instead,
/// so that a program needs few kernels.
struct Recipe {
  Writer write;
  /// Becomes the type T.
  DType compute;
  /// The elements of each buffer, which become the types Stored0 to Stored3.
  std::array<DType, kMaxOperands> stored{};
  /// The elements that a thread reads at once; see Pack0 to Pack3.
  uint8_t lanes = 1;
  /// Bit i says that buffer i holds one element for all the lanes.
  uint8_t repeated = 0;
  /// Whether the types Position and Offset need 64 bits.
  bool wide = false;
  /// Whether a walk may have more than kFewAxes axes. Without them, kernels compile much faster.
  bool deep = false;
  /// For the writer's own use.
  uint16_t variant = 0;

  bool operator==(const Recipe&) const = default;
};

/// For a kernel that loads and stores one dtype, and works in the one that this computes in.
inline Recipe recipe_for(Writer write, DType dtype) {
  return {write, compute_dtype(dtype), {dtype, dtype}};
}

std::string whole_source(const Recipe& recipe, bool has_float64);
/// Its first part, which needs no recipe.
std::string preamble(bool has_float64, bool has_float8);
/// T; R, the type of its parts; and U, an unsigned type in which integers can wrap.
std::string compute_types(DType compute);

/// In kernels, `number(words)` is the T that `store_number` put there.
inline constexpr std::string_view kNumberSource = R"(
FUNCTION T number(const i64* words) {
  union { i64 words[2]; T value; } both;
  both.words[0] = words[0];
  both.words[1] = words[1];
  return both.value;
}
)";

/// An expression that casts the variable `value` as `element_cast` does.
std::string cast(DType to, DType from, std::string_view value);
/// The functions `T loaded(Stored1)` and `Stored0 stored(T)`.
std::string conversions(const Recipe& recipe);
/// The name of a dtype's type. Half types are their bits.
std::string_view type_name(DType dtype);

/// The vocabulary, and `T combined(T, T)`, which merges two totals of a reduction.
std::string combination(Reduction op, DType compute);

/// The functions on T that formulas call.
std::string_view vocabulary(DType compute);

}  // namespace rushlight::gpu
