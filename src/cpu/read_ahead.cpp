#include "cpu/read_ahead.h"

#include <algorithm>
#include <array>
#include <atomic>

namespace rushlight::cpu {
namespace {

constexpr int64_t kSmallestWeight = int64_t{1} << 15;
constexpr int64_t kMostFetched = int64_t{1} << 19;  // by each thread, into its own cache
constexpr unsigned kSlotBits = 12;

// Any thread may write one at any time. A torn pair is only a wrong guess.
struct Guess {
  std::atomic<uintptr_t> start;
  std::atomic<int64_t> bytes;

  void set(uintptr_t first, int64_t count) {
    bytes.store(count, std::memory_order_relaxed);
    start.store(first, std::memory_order_relaxed);
  }
};

std::array<Guess, size_t{1} << kSlotBits> successors;  // by a hash of the weight's address
std::atomic<size_t> latest_slot;
alignas(64) Guess upcoming;

}  // namespace

void note_weight(Bytes weight) {
  if (weight.count < kSmallestWeight) return;
  const auto start = reinterpret_cast<uintptr_t>(weight.start);
  const size_t slot = (uint64_t{start} * 0x9E3779B97F4A7C15) >> (64 - kSlotBits);
  successors[latest_slot.load(std::memory_order_relaxed)].set(start, weight.count);
  latest_slot.store(slot, std::memory_order_relaxed);
  upcoming.set(successors[slot].start.load(std::memory_order_relaxed),
               successors[slot].bytes.load(std::memory_order_relaxed));
}

bool ReadAhead::step(int64_t index, int64_t shares) {
  constexpr uintptr_t kLine = 64;
  constexpr uintptr_t kLinesAtOnce = 16;
  if (const uintptr_t start = upcoming.start.load(std::memory_order_relaxed); start != start_) {
    const int64_t share = upcoming.bytes.load(std::memory_order_relaxed) / shares;
    start_ = start;
    next_ = start + (share * index);
    end_ = next_ + std::min(share, kMostFetched);
  }
  if (next_ >= end_) return false;
  for (uintptr_t line = 0; line < kLinesAtOnce; ++line, next_ += kLine)
    __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);  // NOLINT(*-no-int-to-ptr)
  return true;
}

}  // namespace rushlight::cpu
