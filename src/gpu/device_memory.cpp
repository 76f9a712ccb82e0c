#include "gpu/device_memory.h"

#include <algorithm>

#include "core/backend.h"
#include "core/fail.h"
#include "core/loop_plan.h"
#include "core/size_class.h"

namespace rushlight::gpu {
namespace {

constexpr int64_t kSmallestBlock = 2 * kBufferAlignment;
constexpr int64_t kLargestSmallBlock = int64_t{1} << 20;
constexpr int64_t kGranule = int64_t{2} << 20;
constexpr int64_t kLeastLargeSegment = int64_t{16} << 20;

// Blocks that cannot be split come in few sizes, so that they fit again. A device has less memory
// to waste than the host, so large ones are rounded finely.
int64_t whole_block_size(int64_t nbytes) {
  if (nbytes > 4 * kGranule) return rounded_up(nbytes, kGranule);
  return static_cast<int64_t>(SizeClass(std::max(nbytes, kSmallestBlock)).bytes);
}

}  // namespace

DeviceMemory::DeviceMemory(Driver& driver, int64_t capacity, ForkGuard fork_guard)
    : driver_(driver),
      fork_guard_(fork_guard),
      splits_(driver.direct_access() != nullptr && !is_disabled("splitting")),
      capacity_(capacity),
      limit_(capacity) {}

Ref<Storage> DeviceMemory::allocate(Backend& backend, int64_t nbytes) {
  if (nbytes == 0) return Storage::wrap(backend, nullptr, 0, recycle);
  Block* block = nbytes <= capacity_ ? take(nbytes) : nullptr;
  if (block == nullptr) {
    fail<OutOfMemoryError>("out of memory: can't allocate ", nbytes, " bytes (", nbytes >> 20,
                           " MiB) on ", backend.device(), ", where tensors hold ",
                           stats().allocated >> 20, " MiB of the ", limit_ >> 20,
                           " MiB allowed; free other tensors, or work in smaller batches");
  }
  Place* const context = block;
  try {
    return Storage::wrap(backend, block->address, nbytes, recycle, context);
  } catch (...) {
    recycle(context, nullptr, 0);
    throw;
  }
}

DeviceMemory::Block* DeviceMemory::take(int64_t nbytes) {
  const int64_t bytes = splits_ ? rounded_up(nbytes, kSmallestBlock) : whole_block_size(nbytes);
  const std::scoped_lock lock(mutex_);
  FreeBlocks& pool = splits_ && bytes <= kLargestSmallBlock ? small_ : large_;
  // The smallest free block that is large enough. One that stays whole must be at least half used.
  const auto fit = pool.lower_bound({bytes, nullptr});
  const bool found = fit != pool.end() && (splits_ || fit->first.first <= 2 * bytes);
  Block* block = found ? fit->second : add_segment(pool, bytes);
  if (block == nullptr) return nullptr;
  if (splits_ && block->bytes > bytes) {
    split(*block, bytes);
  } else {
    block->mark_used();
  }
  stats_.allocated += block->bytes;
  stats_.peak_allocated = std::max(stats_.peak_allocated, stats_.allocated);
  return block;
}

DeviceMemory::Block* DeviceMemory::add_free_block(FreeBlocks& pool, Allocation at, int64_t bytes) {
  auto* block = new Block{{at.buffer, 0}, this, &pool, at.address, bytes};
  pool.emplace(block->key(), block);
  return block;
}

// Keeps the first `bytes` for use, and frees the rest.
void DeviceMemory::split(Block& block, int64_t bytes) {
  const Buffer buffer{static_cast<uintptr_t>(block.buffer) + bytes};
  Block* rest = add_free_block(*block.pool, {buffer, block.address + bytes}, block.bytes - bytes);
  block.mark_used();
  block.bytes = bytes;
  rest->before = &block;
  rest->after = std::exchange(block.after, rest);
  if (rest->after != nullptr) rest->after->before = rest;
}

// Segments grow with the memory in use, so that their number grows only with its logarithm.
int64_t DeviceMemory::segment_size(int64_t bytes) const {
  if (!splits_) return bytes;
  if (bytes <= kLargestSmallBlock) return kGranule;
  return rounded_up(std::max({bytes, kLeastLargeSegment, stats_.reserved / 16}), kGranule);
}

DeviceMemory::Block* DeviceMemory::add_segment(FreeBlocks& pool, int64_t bytes) {
  const auto attempt = [&](int64_t size) -> Block* {
    const auto made = stats_.reserved + size <= limit_ ? driver_.allocate(size) : std::nullopt;
    if (!made) return nullptr;
    stats_.reserved += size;
    stats_.peak_reserved = std::max(stats_.peak_reserved, stats_.reserved);
    return add_free_block(pool, *made, size);
  };
  // A cache this large that still misses holds sizes that are no longer in use.
  if (stats_.reserved - stats_.allocated > std::min(capacity_ / 4, 4 * stats_.peak_allocated))
    release_free_segments();
  if (Block* roomy = attempt(segment_size(bytes))) return roomy;
  release_free_segments();
  return attempt(bytes);
}

void DeviceMemory::Block::absorb_next() {
  const std::unique_ptr<Block> next(after);
  bytes += next->bytes;
  after = next->after;
  if (after != nullptr) after->before = this;
}

void DeviceMemory::recycle(void* context, std::byte* /*data*/, int64_t /*nbytes*/) noexcept {
  auto* block = static_cast<Block*>(static_cast<Place*>(context));
  // In a forked child, the memory is still the parent's.
  if (block == nullptr || block->owner->fork_guard_.is_inherited()) return;
  DeviceMemory& memory = *block->owner;
  const std::scoped_lock lock(memory.mutex_);
  memory.stats_.allocated -= block->bytes;
  if (block->after != nullptr && block->after->is_free()) {
    block->after->mark_used();
    block->absorb_next();
  }
  if (block->before != nullptr && block->before->is_free()) {
    block = block->before;
    block->mark_used();
    block->absorb_next();
  }
  block->mark_free();
}

void DeviceMemory::release_free_segments() {
  bool has_waited = false;
  for (FreeBlocks* pool : {&small_, &large_}) {
    for (auto entry = pool->begin(); entry != pool->end();) {
      Block* block = (entry++)->second;
      if (block->before != nullptr || block->after != nullptr) continue;
      // Or the memory would not be free until pending work has run.
      if (!std::exchange(has_waited, true)) driver_.synchronize();
      driver_.free(block->buffer);
      stats_.reserved -= block->bytes;
      block->mark_used();
      delete block;
    }
  }
}

void DeviceMemory::empty_cache() {
  const std::scoped_lock lock(mutex_);
  release_free_segments();
}

void DeviceMemory::set_fraction(double fraction) {
  const std::scoped_lock lock(mutex_);
  limit_ = static_cast<int64_t>(fraction * static_cast<double>(capacity_));
}

MemoryStats DeviceMemory::stats() {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void DeviceMemory::reset_peaks() {
  const std::scoped_lock lock(mutex_);
  stats_.peak_allocated = stats_.allocated;
  stats_.peak_reserved = stats_.reserved;
}

int64_t DeviceMemory::free_bytes() {
  return driver_.free_memory().value_or(capacity_ - stats().reserved);
}

}  // namespace rushlight::gpu
