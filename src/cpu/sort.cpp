// Sorting and searching. Numbers become unsigned keys with the same order, which sort by radix.
#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <utility>

#include "core/tensors.h"
#include "cpu/cpu_backend.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kWorkPerKey = 32;
constexpr int64_t kShortestForRadix = 64;
constexpr int64_t kGroupsAtOnce = 16;

template <class T>
using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// Both zeros get one key, and every NaN the largest.
template <class T>
Key<T> key_of(T value) {
  constexpr Key<T> kTopBit = Key<T>{1} << ((8 * sizeof(T)) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Key<T>>(value + T(0));
    const auto flip = static_cast<Key<T>>(std::bit_cast<std::make_signed_t<Key<T>>>(bits) >>
                                          ((8 * sizeof(T)) - 1));
    return std::isnan(value) ? ~Key<T>{0} : bits ^ (flip | kTopBit);
  } else {
    return static_cast<Key<T>>(value) ^ (std::is_signed_v<T> ? kTopBit : 0);
  }
}

template <class K>
struct Entry {
  K key;
  K position;

  bool operator<(const Entry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

// Returns whichever of the two arrays holds the result.
template <class K>
Entry<K>* radix_sort(Entry<K>* entries, Entry<K>* spare, int64_t count) {
  K starts[sizeof(K)][256]{};
  for (const Entry<K>& entry : std::span(entries, count)) {
    for (size_t digit = 0; digit < sizeof(K); ++digit)
      ++starts[digit][(entry.key >> (8 * digit)) & 255U];
  }
  for (size_t digit = 0; digit < sizeof(K); ++digit) {
    const auto digit_of = [digit](const Entry<K>& entry) {
      return (entry.key >> (8 * digit)) & 255U;
    };
    K* next = starts[digit];
    if (next[digit_of(entries[0])] == static_cast<K>(count)) continue;
    std::exclusive_scan(next, next + 256, next, K{0});
    for (const Entry<K>& entry : std::span(entries, count)) spare[next[digit_of(entry)]++] = entry;
    std::swap(entries, spare);
  }
  return entries;
}

// A number that a row's `wanted` first all reach. The row is dealt into groups, and this is the
// best of the `wanted`th best group.
template <class Before, class T>
T bar_for(std::span<T> bests, int64_t wanted, std::span<const T> row) {
  using Limits = std::numeric_limits<T>;
  constexpr Before before;
  constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::min();
  const int64_t length = std::ssize(row);
  const int64_t groups = std::ssize(bests);
  for (int64_t group = 0; group < groups; group += kGroupsAtOnce) {
    T best[kGroupsAtOnce];
    std::ranges::fill(best, before(kLowest, kHighest) ? kHighest : kLowest);
    for (int64_t at = group; at + kGroupsAtOnce <= length; at += groups) {
#pragma GCC unroll 1
      for (int64_t i = 0; i < kGroupsAtOnce; ++i)
        best[i] = before(row[at + i], best[i]) ? row[at + i] : best[i];
    }
    std::ranges::copy(best, bests.begin() + group);
  }
  std::ranges::nth_element(bests, bests.begin() + wanted - 1, before);
  return bests[wanted - 1];
}

// Lists a row's `wanted` first numbers, and few others. `Before` orders numbers; as it holds for no
// NaN, each of those is listed.
template <class Before, class T>
int64_t shortlist(Entry<Key<T>>* list, std::span<T> bests, int64_t wanted, std::span<const T> row,
                  Key<T> flip) {
  constexpr int64_t kStretch = 16;
  constexpr Before before;
  const int64_t length = std::ssize(row);
  const T bar = bar_for<Before>(bests, wanted, row);
  int64_t count = 0;
  int64_t ties = 0;  // with the bar; only the first few can be wanted
  for (int64_t start = 0; start < length; start += kStretch) {
    Key<T> losers = 0;
    Key<T> equals = 0;
    if (start + kStretch <= length) {
      for (int64_t i = 0; i < kStretch; ++i) {
        losers += before(bar, row[start + i]) ? 1 : 0;
        equals += bar == row[start + i] ? 1 : 0;
      }
    }
    if (losers + (ties >= wanted ? equals : 0) == kStretch) continue;
    for (int64_t i = start; i < std::min(start + kStretch, length); ++i) {
      const bool is_tie = bar == row[i];
      list[count].position = i;
      count += static_cast<int64_t>(!before(bar, row[i])) -
               static_cast<int64_t>(is_tie && ties >= wanted);
      ties += static_cast<int64_t>(is_tie);
    }
  }
  for (auto& entry : std::span(list, count)) entry.key = key_of(row[entry.position]) ^ flip;
  return count;
}

template <class T>
void sort_as(const Tensor& order, const Tensor& input, bool descending) {
  using K = Key<T>;
  const int64_t rows = input.shape()[0];
  const int64_t length = input.shape()[1];
  const int64_t wanted = order.shape()[1];
  const bool wants_few = wanted > 0 && std::max(wanted * 8, 2 * kGroupsAtOnce) <= length;
  const K flip = descending ? ~K{0} : 0;
  const T* values = input.data_ptr<T>();
  auto* positions = order.data_ptr<int64_t>();
  const int64_t work = input.numel() * (wants_few ? 4 : kWorkPerKey);
  const KernelScope scope(work, order, input);
  parallel_for(rows, work, [&](int64_t begin, int64_t end) {
    const auto room = std::make_unique_for_overwrite<Entry<K>[]>(2 * length);
    std::vector<T> bests(wants_few ? ceil_div(2 * wanted, kGroupsAtOnce) * kGroupsAtOnce : 0);
    for (int64_t row = begin; row < end; ++row) {
      const std::span numbers(values + (row * length), length);
      Entry<K>* sorted = room.get();
      int64_t count = length;
      if (wants_few) {
        count = (descending ? shortlist<std::greater<>, T>
                            : shortlist<std::less<>, T>)(sorted, bests, wanted, numbers, flip);
      }
      // Another thread may change the row between the shortlist's two passes.
      if (!wants_few || count < wanted) {
        for (count = 0; count < length; ++count)
          sorted[count] = {key_of(numbers[count]) ^ flip, static_cast<K>(count)};
      }
      if (count < kShortestForRadix) {
        std::sort(sorted, sorted + count);
      } else {
        sorted = radix_sort(sorted, sorted + count, count);
      }
      for (int64_t i = 0; i < wanted; ++i)
        positions[(row * wanted) + i] = static_cast<int64_t>(sorted[i].position);
    }
  });
}

// The position of the element of this rank. A count of the keys' leading bits tells which of them
// it has, and only the elements that share those are listed.
template <class T>
int64_t position_at(std::span<const T> row, int64_t rank, std::vector<Entry<Key<T>>>& list) {
  constexpr int kBits = 11;
  const auto bucket_of = [](T value) { return key_of(value) >> ((8 * sizeof(T)) - kBits); };
  const bool narrows = row.size() > (1U << (kBits - 4));
  Key<T> bucket = 0;
  list.clear();
  if (narrows) {
    Key<T> counts[1U << kBits]{};
    for (const T value : row) ++counts[bucket_of(value)];
    for (; std::cmp_less_equal(counts[bucket], rank); ++bucket) rank -= counts[bucket];
    list.reserve(counts[bucket]);
  }
  for (size_t i = 0; i < row.size(); ++i) {
    if (!narrows || bucket_of(row[i]) == bucket)
      list.push_back({key_of(row[i]), static_cast<Key<T>>(i)});
  }
  if (rank >= std::ssize(list)) return 0;  // another thread has changed the row
  std::nth_element(list.begin(), list.begin() + rank, list.end());
  return static_cast<int64_t>(list[rank].position);
}

template <class T>
void select_ranks_as(const Tensor& positions, const Tensor& input, const Tensor& ranks) {
  const int64_t length = input.shape()[1];
  const int64_t per_row = ranks.shape()[1];
  const int64_t work = 4 * length * ranks.numel();
  const T* values = input.data_ptr<T>();
  const auto* wanted = ranks.data_ptr<int64_t>();
  auto* out = positions.data_ptr<int64_t>();
  const KernelScope scope(work, positions, input, ranks);
  parallel_for(ranks.numel(), work, [&](int64_t begin, int64_t end) {
    std::vector<Entry<Key<T>>> list;
    for (int64_t i = begin; i < end; ++i)
      out[i] = position_at(std::span(values + (i / per_row * length), length), wanted[i], list);
  });
}

template <class T>
void search_as(const Tensor& counts, const Tensor& sorted, const Tensor& values, bool right) {
  const int64_t length = sorted.shape()[1];
  const int64_t per_row = values.shape()[1];
  const int64_t total = values.numel();
  const T* rows = sorted.data_ptr<T>();
  const T* wanted = values.data_ptr<T>();
  auto* out = counts.data_ptr<int64_t>();
  const KernelScope scope(total * kWorkPerKey, counts, sorted, values);
  parallel_for(total, total * kWorkPerKey, [&](int64_t begin, int64_t end) {
    // Several values are looked for in step, and by conditional moves, so that none waits.
    constexpr int64_t kAbreast = 8;
    for (int64_t i = begin, count = 0; i < end; i += count) {
      count = std::min({kAbreast, end - i, per_row - (i % per_row)});
      const T* row = rows + (i / per_row * length);
      Key<T> keys[kAbreast];
      int64_t firsts[kAbreast]{};
      for (int64_t j = 0; j < kAbreast; ++j) keys[j] = key_of(wanted[i + std::min(j, count - 1)]);
      const auto advance = [&](int64_t step) {
        for (int64_t j = 0; j < kAbreast; ++j) {
          const Key<T> found = key_of(row[firsts[j] + step - 1]);
          firsts[j] += step & -static_cast<int64_t>(right ? found <= keys[j] : found < keys[j]);
        }
      };
      for (int64_t left = length; left > 1; left -= left / 2) advance(left / 2);
      advance(1);
      std::copy_n(firsts, count, out + i);
    }
  });
}

// Calls `body` with one of five types that holds the dtype's values, and positions up to `length`.
template <class Body>
void visit_sortable(DType dtype, int64_t length, const Body& body) {
  const bool narrow = element_size(compute_dtype(dtype)) <= 4 && std::in_range<uint32_t>(length);
  if (dtype == uint64) return body(uint64_t{});
  if (is_floating_point(dtype)) return narrow ? body(float{}) : body(double{});
  return narrow ? body(int32_t{}) : body(int64_t{});
}

}  // namespace

void CpuBackend::sort(const Tensor& order, const Tensor& input, bool descending) {
  visit_sortable(input.dtype(), input.shape()[1], [&]<class T>(T) {
    sort_as<T>(order, contiguous_as(input, dtype_of<T>), descending);
  });
}

bool CpuBackend::select_ranks(const Tensor& positions, const Tensor& input, const Tensor& ranks) {
  constexpr int64_t kMostRanks = 6;  // more take as long as a sort
  if (ranks.shape()[1] > kMostRanks) return false;
  visit_sortable(input.dtype(), input.shape()[1], [&]<class T>(T) {
    select_ranks_as<T>(positions, contiguous_as(input, dtype_of<T>), ranks);
  });
  return true;
}

void CpuBackend::search(const Tensor& counts, const Tensor& sorted, const Tensor& values,
                        bool right) {
  visit_sortable(sorted.dtype(), 0, [&]<class T>(T) {
    search_as<T>(counts, contiguous_as(sorted, dtype_of<T>), contiguous_as(values, dtype_of<T>),
                 right);
  });
}

}  // namespace rushlight::cpu
