// Instructions that multiply the narrow numbers in each 32-bit lane, and add up the products.
//
// They are written as assembly, so that the kernels need not be built once more for each of them.
// A loop that uses one is installed only if `dot_instructions()` says that the processor has it.
#pragma once

#include "cpu/kernels/vec.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {

#if RUSHLIGHT_ISA_LEVEL == 2
/// Each lane holds two bfloat16.
RUSHLIGHT_INLINE Vec<float> add_pair_products(Vec<float> a, Vec<float> b, Vec<float> sums) {
  __m512 result = sums.lanes;
  asm("vdpbf16ps %2, %1, %0" : "+v"(result) : "v"(__m512(a.lanes)), "v"(__m512(b.lanes)));
  return Batch<float>(result);
}
#endif

/// Each lane holds four bytes, or a sum of their products.
using Quads = Batch<int32_t>;

/// The range of what `add` takes first is 0 to 128, less this.
inline constexpr int32_t kSmallShift = RUSHLIGHT_ISA_LEVEL == 0 ? 64 : 0;

// `add` multiplies small bytes by signed ones. `add_signed` multiplies signed bytes, of
// which the first are not -128, and the second have been through `prepare`. That adds `kOffset`.

/// With the instructions that every processor of this set has.
struct PlainQuads {
  static constexpr int32_t kOffset = 0;
  RUSHLIGHT_INLINE static Quads prepare(Quads bytes) { return bytes; }

#if RUSHLIGHT_ISA_LEVEL == 2
  RUSHLIGHT_INLINE static Quads add(Quads small, Quads bytes, Quads sums) {
    return sums +
           Quads(_mm512_madd_epi16(_mm512_maddubs_epi16(small, bytes), _mm512_set1_epi16(1)));
  }
  RUSHLIGHT_INLINE static Quads add_signed(Quads a, Quads b, Quads sums) {
    const __m512i zero = _mm512_setzero_si512();
    return add(_mm512_abs_epi8(b), _mm512_mask_sub_epi8(a, _mm512_movepi8_mask(b), zero, a), sums);
  }
#elif RUSHLIGHT_ISA_LEVEL == 1
  RUSHLIGHT_INLINE static Quads add(Quads small, Quads bytes, Quads sums) {
    return sums +
           Quads(_mm256_madd_epi16(_mm256_maddubs_epi16(small, bytes), _mm256_set1_epi16(1)));
  }
  RUSHLIGHT_INLINE static Quads add_signed(Quads a, Quads b, Quads sums) {
    return add(_mm256_abs_epi8(b), _mm256_sign_epi8(a, b), sums);
  }
#else
  RUSHLIGHT_INLINE static Quads add(Quads small, Quads bytes, Quads sums) {
    return add_signed(small, bytes, sums);
  }
  RUSHLIGHT_INLINE static Quads add_signed(Quads a, Quads b, Quads sums) {
    const auto x = xsimd::bitwise_cast<int16_t>(a);
    const auto y = xsimd::bitwise_cast<int16_t>(b);
    // Two products fit 16 bits, as the first bytes are not -128.
    const Batch<int16_t> pairs = (((x << 8) >> 8) * ((y << 8) >> 8)) + ((x >> 8) * (y >> 8));
    const auto both = xsimd::bitwise_cast<int32_t>(pairs);
    return sums + ((both << 16) >> 16) + (both >> 16);
  }
#endif
};

#if RUSHLIGHT_ISA_LEVEL >= 1
/// With VNNI, whose first bytes are unsigned.
struct FusedQuads {
  using Register = Quads::register_type;
  static constexpr int32_t kOffset = 128;
  RUSHLIGHT_INLINE static Quads prepare(Quads bytes) {
    return bytes ^ Quads(static_cast<int32_t>(0x80808080U));
  }

  RUSHLIGHT_INLINE static Quads add(Quads small, Quads bytes, Quads sums) {
    Register result = sums;
#if RUSHLIGHT_ISA_LEVEL == 2
    asm("vpdpbusd %2, %1, %0" : "+v"(result) : "v"(Register(small)), "v"(Register(bytes)));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(result) : "x"(Register(small)), "x"(Register(bytes)));
#endif
    return result;
  }
  RUSHLIGHT_INLINE static Quads add_signed(Quads a, Quads b, Quads sums) { return add(b, a, sums); }
};
#elif defined(__aarch64__)
/// With NEON's signed dot product.
struct FusedQuads : PlainQuads {
  RUSHLIGHT_INLINE static Quads add(Quads small, Quads bytes, Quads sums) {
    return add_signed(small, bytes, sums);
  }
  RUSHLIGHT_INLINE static Quads add_signed(Quads a, Quads b, Quads sums) {
    int32x4_t result = sums;
#ifndef __ARM_FEATURE_DOTPROD
    // This only lets the assembler accept more, for the rest of the file.
#define RUSHLIGHT_ALLOW_SDOT ".arch armv8.4-a+dotprod+sve\n"
#else
#define RUSHLIGHT_ALLOW_SDOT
#endif
    asm(RUSHLIGHT_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(result)
        : "w"(int32x4_t(a)), "w"(int32x4_t(b)));
    return result;
  }
};
#else
using FusedQuads = PlainQuads;
#endif

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
