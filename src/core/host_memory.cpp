// A fresh large block costs a page fault for every page, which is several times the work of a
// simple op. So freed blocks are kept by size class, and large ones ask for huge pages.
//
// The cache never lifts the program's memory above its own peak use, until it proves too small:
// each block that is given back and then wanted again earns it that much room. So a loop is served
// from the cache by its third pass, while a tensor that keeps growing leaves no trail of blocks.
#include "core/host_memory.h"

#include <pthread.h>
#include <rushlight/runtime.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

#include "core/fail.h"
#include "core/process_limits.h"
#include "core/size_class.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace rushlight {
namespace {

constexpr int64_t kInlineBytes = 1024;
constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = size_t{2} << 20U;
constexpr int64_t kCacheCeiling = int64_t{1} << 30;
constexpr size_t kLeastRoom = size_t{2} << 20U;  // beyond the peak
constexpr size_t kMostRoomPerPeak = 2;

// What the cache may hold of a limit on the process's memory.
size_t share_of(int64_t limit) { return std::min(kCacheCeiling, limit / 16); }

// Tells AddressSanitizer how much of a block is in use, which rounding up and reuse would hide.
void mark_used([[maybe_unused]] void* block, [[maybe_unused]] size_t used,
               [[maybe_unused]] size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  ASAN_UNPOISON_MEMORY_REGION(block, used);
  ASAN_POISON_MEMORY_REGION(static_cast<std::byte*>(block) + used, bytes - used);
#endif
}

// Only the `wanted` bytes get huge pages, which would commit what rounding up has added.
void* obtain(size_t bytes, [[maybe_unused]] size_t wanted) {
  if (bytes < kHugePage) return std::aligned_alloc(kAlignment, bytes);
  // Huge pages need an aligned range: map extra, and trim both ends.
  void* mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  std::byte* block = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(block + bytes, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(block, wanted, MADV_HUGEPAGE);
#endif
  return block;
}

void give_back(void* block, size_t bytes) {
  mark_used(block, bytes, bytes);
  if (bytes < kHugePage) {
    std::free(block);
  } else {
    munmap(block, bytes);
  }
}

class Cache {
 public:
  // Never destroyed: tensors may be freed while the process exits.
  static Cache& instance() {
    static auto* const cache = new Cache;
    return *cache;
  }

  /// Null if the system has no room.
  void* take(SizeClass size, size_t wanted) {
    const std::scoped_lock lock(mutex_);
    List& list = lists_[size.index];
    void* block = list.head != nullptr ? pop(list) : fresh(list, size.bytes, wanted);
    if (block != nullptr) in_use_ += size.bytes;
    peak_ = std::max(peak_, in_use_);
    return block;
  }

  void keep(void* block, SizeClass size) {
    const std::scoped_lock lock(mutex_);
    in_use_ -= size.bytes;
    if (size.bytes > limit_) {
      give_back(block, size.bytes);
      return;
    }
    mark_used(block, sizeof(Link), size.bytes);
    shrink_to(limit_ - size.bytes);
    List& list = lists_[size.index];
    list = {new (block) Link{list.head}, list.evictions, size.bytes, ++clock_};
    bytes_ += size.bytes;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
    lists_ = {};
    peak_ = in_use_;
    earned_ = 0;
  }

  size_t bytes() {
    const std::scoped_lock lock(mutex_);
    return bytes_;
  }

 private:
  struct Link {
    Link* next;
  };
  struct List {
    Link* head = nullptr;
    size_t evictions = 0;  // that have not yet earned room
    size_t block_bytes = 0;
    uint64_t last_used = 0;
  };

  Cache() {
    const auto lock = [] { instance().mutex_.lock(); };
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork(lock, unlock, unlock);
  }

  void* pop(List& list) {
    bytes_ -= list.block_bytes;
    return std::exchange(list.head, list.head->next);
  }

  void* fresh(List& list, size_t bytes, size_t wanted) {
    // A program may lower this limit at any time, and beside a mapping the question is cheap.
    if (bytes >= kHugePage) limit_ = share_of(std::min(memory_, address_space_limit()));
    const size_t peak = std::max(peak_, in_use_ + bytes);
    if (list.evictions > 0) {
      --list.evictions;
      earned_ = std::min(earned_ + bytes, kMostRoomPerPeak * peak);
    }
    shrink_to(std::min(limit_, peak + kLeastRoom + earned_ - (in_use_ + bytes)));
    if (void* block = obtain(bytes, wanted)) return block;
    shrink_to(0);
    return obtain(bytes, wanted);
  }

  // Frees from the size classes that have been idle longest.
  void shrink_to(size_t target) {
    while (bytes_ > target) {
      const auto age = [](const List& list) {
        return list.head != nullptr ? list.last_used : UINT64_MAX;
      };
      List& oldest = *std::ranges::min_element(lists_, {}, age);
      for (; oldest.head != nullptr && bytes_ > target; ++oldest.evictions)
        give_back(pop(oldest), oldest.block_bytes);
    }
  }

  std::mutex mutex_;
  std::array<List, 256> lists_;
  size_t bytes_ = 0;
  size_t in_use_ = 0;
  size_t peak_ = 0;
  size_t earned_ = 0;
  uint64_t clock_ = 0;
  int64_t memory_ = usable_memory();
  size_t limit_ = share_of(memory_);
};

void recycle(void* /*context*/, std::byte* data, int64_t nbytes) noexcept {
  Cache::instance().keep(data, SizeClass(nbytes));
}

}  // namespace

Ref<Storage> allocate_host(Backend& backend, int64_t nbytes) {
  if (nbytes <= kInlineBytes) return Storage::with_inline_data(backend, nbytes);
  const SizeClass size(nbytes);
  void* block = Cache::instance().take(size, nbytes);
  if (block == nullptr) {
    fail<OutOfMemoryError>("out of memory: can't allocate ", nbytes, " bytes (", nbytes >> 20,
                           " MiB) on the CPU; free other tensors, or work in smaller batches");
  }
  mark_used(block, nbytes, size.bytes);
  try {
    return Storage::wrap(backend, static_cast<std::byte*>(block), nbytes, recycle);
  } catch (...) {
    Cache::instance().keep(block, size);
    throw;
  }
}

int64_t cached_host_bytes() { return static_cast<int64_t>(Cache::instance().bytes()); }
void empty_host_cache() { Cache::instance().clear(); }

}  // namespace rushlight
