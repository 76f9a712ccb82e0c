// The few operations that xsimd lacks or only estimates.
#pragma once

#include <array>
#include <cstring>
#include <xsimd/xsimd.hpp>

#include "cpu/kernels/install.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {

#if RUSHLIGHT_ISA_LEVEL == 2
using Arch = xsimd::avx512bw;
#elif RUSHLIGHT_ISA_LEVEL == 1
using Arch = xsimd::fma3<xsimd::avx2>;
#elif defined(__x86_64__)
using Arch = xsimd::sse2;
#else
using Arch = xsimd::default_arch;
#endif

template <class T>
using Batch = xsimd::batch<T, Arch>;

template <class T>
RUSHLIGHT_INLINE Batch<T> exact_quotient(Batch<T> a, Batch<T> b) {
  return a / b;
}
template <class T>
RUSHLIGHT_INLINE Batch<T> exact_root(Batch<T> x) {
  return xsimd::sqrt(x);
}
#ifdef __aarch64__
// For floats, xsimd refines an estimate, as 32-bit ARM must. That is wrong in the last bits, and at
// zeros, infinities and subnormals.
RUSHLIGHT_INLINE Batch<float> exact_quotient(Batch<float> a, Batch<float> b) {
  return vdivq_f32(a, b);
}
RUSHLIGHT_INLINE Batch<float> exact_root(Batch<float> x) { return vsqrtq_f32(x); }
#endif

#if RUSHLIGHT_ISA_LEVEL == 2

template <class T>
RUSHLIGHT_INLINE __mmask16 first_words(int64_t count) {
  return static_cast<__mmask16>((1U << (count * sizeof(T) / 4)) - 1);
}
template <class T>
RUSHLIGHT_INLINE Batch<T> load_first(const T* data, int64_t count) {
  return xsimd::bitwise_cast<T>(Batch<float>(_mm512_maskz_loadu_ps(first_words<T>(count), data)));
}
template <class T>
RUSHLIGHT_INLINE void store_first(T* data, int64_t count, Batch<T> value) {
  _mm512_mask_storeu_ps(data, first_words<T>(count), xsimd::bitwise_cast<float>(value));
}
RUSHLIGHT_INLINE Batch<double> load_as_double(const float* data) {
  return _mm512_cvtps_pd(_mm256_loadu_ps(data));
}
RUSHLIGHT_INLINE Batch<double> low_as_double(Batch<float> x) {
  return _mm512_cvtps_pd(_mm512_castps512_ps256(x));
}
RUSHLIGHT_INLINE Batch<double> high_as_double(Batch<float> x) {
  return _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1));
}
RUSHLIGHT_INLINE Batch<float> joined_as_float(Batch<double> low, Batch<double> high) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
}
RUSHLIGHT_INLINE Batch<float> load_widened(const Half* data) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(data)));
}
RUSHLIGHT_INLINE void store_narrowed(Half* data, Batch<float> value) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(data),
                      _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}
RUSHLIGHT_INLINE Batch<uint32_t> load_shorts(const void* data) {
  return _mm512_cvtepu16_epi32(_mm256_loadu_si256(static_cast<const __m256i*>(data)));
}
RUSHLIGHT_INLINE void store_shorts(void* data, Batch<uint32_t> value) {
  _mm256_storeu_si256(static_cast<__m256i*>(data), _mm512_cvtepi32_epi16(value));
}
RUSHLIGHT_INLINE Batch<float> times_power_of_two(Batch<float> x, Batch<float> n) {
  return _mm512_scalef_ps(x, n);
}
RUSHLIGHT_INLINE Batch<double> times_power_of_two(Batch<double> x, Batch<double> n) {
  return _mm512_scalef_pd(x, n);
}
/// Takes runs of `kRun` lanes from `a` and `b` in turn. The first half of them becomes `a`.
template <size_t kRun, class T>
RUSHLIGHT_INLINE void interleave(Batch<T>& a, Batch<T>& b) {
  static constexpr auto kSources = [] {
    constexpr size_t kWords = kRun * sizeof(T) / 4;
    std::array<uint32_t, 32> words{};
    for (uint32_t i = 0; i < words.size(); ++i)
      words[i] = (i / kWords % 2 * 16) + (i / kWords / 2 * kWords) + (i % kWords);
    return words;
  }();
  const Batch<float> first = xsimd::bitwise_cast<float>(a);
  const Batch<float> second = xsimd::bitwise_cast<float>(b);
  const auto picked = [&](const uint32_t* sources) {
    return xsimd::bitwise_cast<T>(
        Batch<float>(_mm512_permutex2var_ps(first, _mm512_loadu_si512(sources), second)));
  };
  a = picked(&kSources[0]);
  b = picked(&kSources[16]);
}

#elif RUSHLIGHT_ISA_LEVEL == 1

template <class T>
RUSHLIGHT_INLINE __m256i first_words(int64_t count) {
  const auto words = static_cast<int>(count * sizeof(T) / 4);
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(words), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
template <class T>
RUSHLIGHT_INLINE Batch<T> load_first(const T* data, int64_t count) {
  return xsimd::bitwise_cast<T>(Batch<float>(
      _mm256_maskload_ps(reinterpret_cast<const float*>(data), first_words<T>(count))));
}
template <class T>
RUSHLIGHT_INLINE void store_first(T* data, int64_t count, Batch<T> value) {
  _mm256_maskstore_ps(reinterpret_cast<float*>(data), first_words<T>(count),
                      xsimd::bitwise_cast<float>(value));
}
RUSHLIGHT_INLINE Batch<double> load_as_double(const float* data) {
  return _mm256_cvtps_pd(_mm_loadu_ps(data));
}
RUSHLIGHT_INLINE Batch<double> low_as_double(Batch<float> x) {
  return _mm256_cvtps_pd(_mm256_castps256_ps128(x));
}
RUSHLIGHT_INLINE Batch<double> high_as_double(Batch<float> x) {
  return _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1));
}
RUSHLIGHT_INLINE Batch<float> joined_as_float(Batch<double> low, Batch<double> high) {
  return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}
RUSHLIGHT_INLINE Batch<float> load_widened(const Half* data) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(data)));
}
RUSHLIGHT_INLINE void store_narrowed(Half* data, Batch<float> value) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(data),
                   _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}
RUSHLIGHT_INLINE Batch<uint32_t> load_shorts(const void* data) {
  return _mm256_cvtepu16_epi32(_mm_loadu_si128(static_cast<const __m128i*>(data)));
}
RUSHLIGHT_INLINE void store_shorts(void* data, Batch<uint32_t> value) {
  _mm_storeu_si128(
      static_cast<__m128i*>(data),
      _mm_packus_epi32(_mm256_castsi256_si128(value), _mm256_extracti128_si256(value, 1)));
}

#else

/// The first `count` lanes from memory, and zeros after them.
template <class T>
RUSHLIGHT_INLINE Batch<T> load_first(const T* data, int64_t count) {
  T lanes[Batch<T>::size];
  for (int64_t i = 0; i < std::ssize(lanes); ++i) lanes[i] = i < count ? data[i] : T(0);
  return Batch<T>::load_unaligned(lanes);
}
template <class T>
RUSHLIGHT_INLINE void store_first(T* data, int64_t count, Batch<T> value) {
  T lanes[Batch<T>::size];
  value.store_unaligned(lanes);
  for (int64_t i = 0; i < std::ssize(lanes); ++i) {
    if (i < count) data[i] = lanes[i];
  }
}
RUSHLIGHT_INLINE Batch<double> load_as_double(const float* data) {
  return Batch<double>::load_unaligned(data);
}
RUSHLIGHT_INLINE Batch<double> low_as_double(Batch<float> x) {
  float lanes[Batch<float>::size];
  x.store_unaligned(lanes);
  return load_as_double(lanes);
}
RUSHLIGHT_INLINE Batch<double> high_as_double(Batch<float> x) {
  float lanes[Batch<float>::size];
  x.store_unaligned(lanes);
  return load_as_double(lanes + Batch<double>::size);
}
RUSHLIGHT_INLINE Batch<float> joined_as_float(Batch<double> low, Batch<double> high) {
  float lanes[Batch<float>::size];
  low.store_unaligned(lanes);
  high.store_unaligned(lanes + Batch<double>::size);
  return Batch<float>::load_unaligned(lanes);
}

#endif

template <class T, size_t kSide>
RUSHLIGHT_INLINE void transpose_square(Batch<T> (&rows)[kSide]) {
#if RUSHLIGHT_ISA_LEVEL == 2
  // xsimd would swap the elements one at a time. Each round rotates an element's index by one bit.
#pragma GCC unroll 4
  for (size_t done = 1; done < kSide; done *= 2) {
    Batch<T> next[kSide];
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide / 2; ++i)
      interleave<1>(next[2 * i] = rows[i], next[(2 * i) + 1] = rows[i + (kSide / 2)]);
#pragma GCC unroll 16
    for (size_t i = 0; i < kSide; ++i) rows[i] = next[i];
  }
#else
  xsimd::transpose(rows, rows + kSide);
#endif
}

#if RUSHLIGHT_ISA_LEVEL >= 1
RUSHLIGHT_INLINE Batch<float> load_widened(const BFloat16* data) {
  return xsimd::bitwise_cast<float>(load_shorts(data) << 16);
}
/// Rounds as BFloat16's constructor does.
RUSHLIGHT_INLINE void store_narrowed(BFloat16* data, Batch<float> value) {
  const auto word = xsimd::bitwise_cast<uint32_t>(value);
  const Batch<uint32_t> rounded = (word + 0x7FFFU + ((word >> 16) & 1U)) >> 16;
  store_shorts(data, xsimd::select(xsimd::batch_bool_cast<uint32_t>(xsimd::isnan(value)),
                                   Batch<uint32_t>(0x7FC0U), rounded));
}
#elif defined(__aarch64__)
RUSHLIGHT_INLINE Batch<float> load_widened(const Half* data) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&data->bits)));
}
RUSHLIGHT_INLINE Batch<float> load_widened(const BFloat16* data) {
  return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(&data->bits), 16));
}
#else
template <class Narrow>
RUSHLIGHT_INLINE Batch<float> load_widened(const Narrow* data) {
  float lanes[Batch<float>::size];
  for (size_t i = 0; i < std::size(lanes); ++i) lanes[i] = static_cast<float>(data[i]);
  return Batch<float>::load_unaligned(lanes);
}
#endif

/// Writes the sum of each vector's lanes. All four are added up in the same order.
template <class T>
RUSHLIGHT_INLINE void store_sums(T* out, Batch<T> a, Batch<T> b, Batch<T> c, Batch<T> d) {
  out[0] = xsimd::reduce_add(a);
  out[1] = xsimd::reduce_add(b);
  out[2] = xsimd::reduce_add(c);
  out[3] = xsimd::reduce_add(d);
}
#if RUSHLIGHT_ISA_LEVEL == 2
RUSHLIGHT_INLINE void store_sums(float* out, Batch<float> a, Batch<float> b, Batch<float> c,
                                 Batch<float> d) {
  const __m512 ab = _mm512_add_ps(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
  const __m512 cd = _mm512_add_ps(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
  const __m512 all =
      _mm512_add_ps(_mm512_shuffle_ps(ab, cd, 0x44), _mm512_shuffle_ps(ab, cd, 0xEE));
  const __m256 half = _mm256_add_ps(_mm512_castps512_ps256(all), _mm512_extractf32x8_ps(all, 1));
  _mm_storeu_ps(out, _mm_add_ps(_mm256_castps256_ps128(half), _mm256_extractf128_ps(half, 1)));
}
#elif RUSHLIGHT_ISA_LEVEL == 1
RUSHLIGHT_INLINE void store_sums(float* out, Batch<float> a, Batch<float> b, Batch<float> c,
                                 Batch<float> d) {
  const __m256 all = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
  _mm_storeu_ps(out, _mm_add_ps(_mm256_castps256_ps128(all), _mm256_extractf128_ps(all, 1)));
}
#endif

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
