// Picks the instruction set.
#include <rushlight/runtime.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "core/fail.h"
#include "cpu/isa_level.h"

namespace rushlight::cpu {

namespace {

constexpr std::array<std::string_view, 3> kNames{"baseline", "avx2", "avx512"};

size_t highest_supported() {
#if defined(__x86_64__) && !defined(RUSHLIGHT_BASELINE_ONLY)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512vl");
  return wide ? 2 : 1;
#else
  return 0;
#endif
}

DotInstructions supported_dots([[maybe_unused]] size_t level) {
#ifdef __x86_64__
  if (level == 2) {
    const bool bytes = __builtin_cpu_supports("avx512vnni");
    const bool bfloat16 = __builtin_cpu_supports("avx512bf16");
    return {bytes, bfloat16};
  }
  // Clang 18 is the first to have a name for AVX-VNNI.
  constexpr unsigned kAvxVnni = 1U << 4U;
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  return {level == 1 && (features & kAvxVnni) != 0};
#elif defined(__aarch64__) && defined(__linux__)
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
#else
  return {};
#endif
}

}  // namespace

DotInstructions dot_instructions() {
  static const DotInstructions chosen = [] {
    const char* given = std::getenv("RUSHLIGHT_DOT_PRODUCTS");
    const std::string_view setting = given != nullptr ? given : "";
    if (!setting.empty() && setting != "0" && setting != "1")
      fail<ValueError>("RUSHLIGHT_DOT_PRODUCTS is '", setting, "', but must be 0 or 1");
    return setting == "0" ? DotInstructions() : supported_dots(isa_level());
  }();
  return chosen;
}

size_t isa_level() {
  static const size_t chosen = [] {
    const char* limit = std::getenv("RUSHLIGHT_ISA");
    if (limit == nullptr || *limit == '\0') return highest_supported();
    const auto* found = std::ranges::find(kNames, limit);
    if (found == kNames.end())
      fail<ValueError>("RUSHLIGHT_ISA is '", limit, "', but must be baseline, avx2 or avx512");
    return std::min<size_t>(found - kNames.begin(), highest_supported());
  }();
  return chosen;
}

}  // namespace rushlight::cpu

namespace rushlight {

std::string_view instruction_set() { return cpu::kNames[cpu::isa_level()]; }

std::vector<std::string_view> supported_instruction_sets() {
  return {cpu::kNames.begin(), cpu::kNames.begin() + cpu::highest_supported() + 1};
}

}  // namespace rushlight
