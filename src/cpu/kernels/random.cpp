// The Mersenne Twister (MT19937) and the Box-Muller transform, a block at a time.
#include "cpu/kernels/vec_math.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {
namespace {

RUSHLIGHT_INLINE uint32_t mix(uint32_t word, uint32_t next, uint32_t far) {
  const uint32_t joined = (word & 0x80000000U) | (next & 0x7FFFFFFFU);
  return far ^ (joined >> 1U) ^ (-(joined & 1U) & 0x9908B0DFU);
}

void twist(uint32_t* state, uint32_t* words) {
  constexpr size_t kFar = 397;
  constexpr size_t kWrap = kTwisterWords - kFar;
  for (size_t i = 0; i < kWrap; ++i) state[i] = mix(state[i], state[i + 1], state[i + kFar]);
  for (size_t i = kWrap; i < kTwisterWords - 1; ++i)
    state[i] = mix(state[i], state[i + 1], state[i - kWrap]);
  state[kTwisterWords - 1] = mix(state[kTwisterWords - 1], state[0], state[kFar - 1]);
  for (size_t i = 0; i < kTwisterWords; ++i) {
    uint32_t word = state[i];
    word ^= word >> 11U;
    word ^= (word << 7U) & 0x9D2C5680U;
    word ^= (word << 15U) & 0xEFC60000U;
    words[i] = word ^ (word >> 18U);
  }
}

template <class T>
RUSHLIGHT_INLINE void make_pairs_normal(Vec<T>& first, Vec<T>& second, T deviation) {
  const Vec<T> radius = sqrt(log(T(1) - first) * T(-2)) * deviation;
  const Vec<T> angle = second * (2 * std::numbers::pi_v<T>);
  // Within one turn, xsimd's sine and cosine are accurate.
  const auto [sine, cosine] = xsimd::sincos(angle.lanes);
  first = radius * cosine;
  second = radius * sine;
}

// In each block, the first half gives the radii and the second half the angles.
template <class T>
void box_muller(void* data, int64_t blocks, double deviation) {
  using V = Vec<T>;
  constexpr int64_t kHalf = kNormalBlock / 2;
  // Where one vector holds a whole block, two blocks trade halves.
  constexpr bool kTrades = V::size > kHalf;
  constexpr int64_t kBlocksAtOnce = kTrades ? 2 : 1;
  auto* block = static_cast<T*>(data);
  for (; blocks > 0; blocks -= kBlocksAtOnce, block += kBlocksAtOnce * kNormalBlock) {
    const int64_t to_partner = blocks > 1 ? kNormalBlock : 0;  // the last may trade with itself
    const int64_t apart = kTrades ? to_partner : kHalf;
    for (int64_t i = 0; i < kHalf; i += V::size) {
      V first = V::load(block + i);
      V second = V::load(block + apart + i);
      if constexpr (kTrades) interleave<kHalf>(first.lanes, second.lanes);
      make_pairs_normal(first, second, static_cast<T>(deviation));
      if constexpr (kTrades) interleave<kHalf>(first.lanes, second.lanes);
      first.store(block + i);
      second.store(block + apart + i);
    }
  }
}

}  // namespace

void install_random(Kernels& table) {
  table.twist = twist;
  table.box_muller[float32] = box_muller<float>;
  table.box_muller[float64] = box_muller<double>;
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
