#include "cast_cache.h"

#include <map>

#include "ops/support/common.h"

namespace rushlight::python {
namespace {

struct Cast {
  Tensor source;  // an alias, without history
  Tensor result;
  std::optional<uint32_t> source_writes;

  [[nodiscard]] bool serves(const Tensor& tensor, DType dtype) const {
    return result.defined() && result.dtype() == dtype && source.dtype() == tensor.dtype() &&
           source.shape() == tensor.shape() && source.stride() == tensor.stride() &&
           source_writes == tensor.untyped_storage().write_count() &&
           result.untyped_storage().write_count() == 0;
  }
};

struct Casts {
  std::map<std::pair<const Storage*, int64_t>, Cast> by_place;
  size_t prune_at = 0;
};

// A pointer, since a thread's destructors run without the interpreter's lock. Leaving autocast
// frees it.
thread_local Casts* casts = nullptr;

// A long block may make and drop any number of leaves.
void prune(Casts& all) {
  if (all.by_place.size() < all.prune_at) return;
  std::map<const Storage*, int64_t> held;
  for (const auto& [place, cast] : all.by_place) ++held[place.first];
  std::erase_if(held, [](const auto& entry) { return entry.first->use_count() > entry.second; });
  std::erase_if(all.by_place, [&](const auto& entry) { return held.contains(entry.first.first); });
  all.prune_at = all.by_place.size() + (all.by_place.size() / 4) + 1;
}

bool is_weight(const Tensor& tensor) {
  const Tensor root = tensor.impl().base ? Tensor(tensor.impl().base) : tensor;
  return root.requires_grad() && root.is_leaf() && tensor.untyped_storage().write_count();
}

}  // namespace

Tensor cached_cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype || !is_weight(tensor)) return tensor.to(dtype);
  if (casts == nullptr) casts = new Casts;
  const std::pair place{&std::as_const(tensor.untyped_storage()), tensor.storage_offset()};
  auto found = casts->by_place.find(place);
  if (found == casts->by_place.end() || !found->second.serves(tensor, dtype)) {
    prune(*casts);
    const std::optional<uint32_t> writes = tensor.untyped_storage().write_count();
    found = casts->by_place
                .insert_or_assign(place, Cast{alias(tensor), duplicate(tensor, dtype), writes})
                .first;
  }
  // Each use has a node of its own, so that the gradients add up in the weight's precision.
  return derive(alias(found->second.result), tensor, "ToCopyBackward0",
                [](const Tensor& grad) { return grad; });
}

void clear_cast_cache() { delete std::exchange(casts, nullptr); }

}  // namespace rushlight::python
