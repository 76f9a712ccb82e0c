#include "core/lanes.h"

#include <rushlight/views.h>

#include "core/fail.h"
#include "core/tensors.h"

namespace rushlight {
namespace {

struct Spread {
  Ref<Level> level;
  int64_t step;  // the bytes from one lane to the next
};

// Where the lanes of a storage lie.
struct Lanes : Pooled {
  Ref<Storage> block;
  int64_t start = 0;
  SmallVector<Spread, 2> spreads;
  // The tensor that owns the memory, if the storage does not, and its version when it lent it.
  Tensor lender;
  uint32_t lent_version = 0;
  bool is_argument = false;

  [[nodiscard]] const Spread* find(const Ref<Level>& level) const {
    const auto* found = std::ranges::find(spreads, level, &Spread::level);
    return found != spreads.end() ? found : nullptr;
  }
  [[nodiscard]] int64_t step_at(const Ref<Level>& level) const {
    const Spread* spread = find(level);
    return spread != nullptr ? spread->step : 0;
  }
  [[nodiscard]] int64_t first_byte() const {
    int64_t byte = start;
    for (const Spread& spread : spreads) byte += spread.level->first * spread.step;
    return byte;
  }
  void borrow_from(const Tensor& owner) {
    lender = alias(owner);
    lent_version = owner.impl().version().value();
  }
};

void free_lanes(void* context, std::byte* /*data*/, int64_t /*nbytes*/) noexcept {
  delete static_cast<Lanes*>(context);
}

Lanes* lanes_of(const Storage& storage) {
  return storage.deleter() == free_lanes ? static_cast<Lanes*>(storage.context()) : nullptr;
}

Ref<Storage> storage_over(std::unique_ptr<Lanes> lanes, int64_t nbytes) {
  Ref<Storage> storage = Storage::wrap(batching_backend(lanes->block->backend()), nullptr, nbytes,
                                       free_lanes, lanes.get());
  std::ignore = lanes.release();
  storage->set_birth(latest_level_number());
  return storage;
}

// The lanes of any storage, as a copy that borrows nothing.
std::unique_ptr<Lanes> describe(Storage& storage) {
  auto copy = std::make_unique<Lanes>();
  const Lanes* own = lanes_of(storage);
  copy->block = own != nullptr ? own->block : Ref<Storage>::share(&storage);
  if (own != nullptr) {
    copy->start = own->start;
    copy->spreads = own->spreads;
  }
  return copy;
}

void check_usable(const Lanes& lanes) {
  for (const Spread& spread : lanes.spreads) {
    if (spread.level->size > 1 && !open_levels().has(spread.level)) {
      fail(
          "vmap: this tensor has escaped from inside a mapped function, where it stood for all the "
          "slices at once. Return it from the function, rather than keeping it elsewhere");
    }
  }
  for (const Lanes* link = &lanes; link != nullptr && link->lender.defined();
       link = lanes_of(link->lender.untyped_storage())) {
    if (link->lender.impl().version().value() != link->lent_version || has_lanes(*link->block)) {
      fail(
          "vmap: an argument or result of the mapped function is still needed, but has been "
          "modified by an inplace operation; clone() it before writing");
    }
  }
}

void check_up_to_date(const Tensor& tensor) {
  for (const Ref<Level>& level : open_levels()) {
    for (const Tensor& argument : level->superseded) {
      if (!shares_memory(tensor, argument)) continue;
      fail(
          "vmap: the function writes to an argument, and then uses the same memory by another "
          "name; clone() one of them");
    }
  }
}

// Moves the storage to a block of its own, with lanes at `order`, of which the last lie closest.
void rehouse(Storage& storage, std::span<const Ref<Level>> order, int64_t alignment,
             bool keeps_values) {
  const BelowLayer below;
  const std::unique_ptr<Lanes> old = describe(storage);
  const int64_t nbytes = storage.nbytes();
  Dims sizes;
  for (const Ref<Level>& level : order) sizes.push_back(level->size);
  sizes.push_back((nbytes + alignment - 1) / alignment * alignment);
  Backend& backend = old->block->backend();
  const Tensor block = allocate("vmap", backend, sizes, uint8);
  if (keeps_values) {
    sizes.back() = nbytes;
    Geometry source{sizes, {}, old->start};
    for (const Ref<Level>& level : order) source.strides.push_back(old->step_at(level));
    source.strides.push_back(1);
    backend.copy(alias(block, {sizes, block.stride().copy()}),
                 make_tensor(old->block, std::move(source), uint8));
  }
  auto lanes = std::make_unique<Lanes>();
  lanes->block = block.impl().storage;
  for (size_t i = 0; i < order.size(); ++i) lanes->spreads.push_back({order[i], block.stride()[i]});
  storage.replace_memory(storage_over(std::move(lanes), nbytes));
}

std::span<const Ref<Level>> in_order(const Levels& levels) {
  return {levels.begin(), levels.end()};
}

// Whether the lanes at this level are a block that could be given away.
bool is_separable(const Tensor& tensor, const Ref<Level>& level) {
  const Lanes* lanes = lanes_of(tensor.untyped_storage());
  return lanes != nullptr && !lanes->lender.defined() && lanes->spreads.back().level == level &&
         !tensor.untyped_storage().is_mirrored();
}

}  // namespace

bool has_lanes(const Storage& storage) { return lanes_of(storage) != nullptr; }

Levels levels_of(const Storage& storage) {
  Levels levels;
  if (const Lanes* lanes = lanes_of(storage)) {
    for (const Spread& spread : lanes->spreads) levels.add(spread.level);
  }
  return levels;
}

void narrow_levels(const Storage& storage) {
  if (const Lanes* lanes = lanes_of(storage)) {
    check_usable(*lanes);
    for (const Spread& spread : lanes->spreads) spread.level->narrow();
  }
}

void mark_born_inside(Storage& storage) {
  if (may_be_transforming() && !open_levels().empty()) storage.set_birth(latest_level_number());
}

void gather_levels(const Tensor& tensor, Levels& levels) {
  check_up_to_date(tensor);
  Storage& storage = tensor.untyped_storage();
  const Lanes* lanes = lanes_of(storage);
  if (lanes == nullptr) return;
  check_usable(*lanes);
  int64_t offsets = lanes->start;
  for (const Spread& spread : lanes->spreads) {
    offsets |= spread.step;
    if (spread.level->count > 1) levels.add(spread.level);
  }
  // A view of a wider dtype may find its lanes starting in the middle of an element.
  if (offsets % tensor.element_size() != 0)
    rehouse(storage, in_order(levels_of(storage)), kMaxElementSize, true);
}

void confine_levels(const Storage& target, Levels& levels) {
  const Lanes* lanes = lanes_of(target);
  for (size_t i = levels.size(); i-- > 0;) {
    const Ref<Level> level = levels.begin()[i];
    const bool may_widen = target.birth() >= level->number && !target.may_change_unseen();
    if (may_widen || (lanes != nullptr && lanes->find(level) != nullptr)) continue;
    level->narrow();
    levels.remove(level);
  }
}

void widen(const Tensor& target, const Levels& levels, bool keeps_values) {
  Storage& storage = target.untyped_storage();
  const Lanes* lanes = lanes_of(storage);
  const auto is_held = [lanes](const Ref<Level>& level) { return lanes->find(level) != nullptr; };
  // Whoever has a pointer into the memory must go on seeing it.
  const bool is_ready = lanes == nullptr
                            ? levels.empty()
                            : std::ranges::all_of(levels, is_held) &&
                                  (!lanes->lender.defined() || storage.may_change_unseen());
  if (is_ready) return;
  if (lanes != nullptr && lanes->is_argument)
    lanes->spreads.back().level->superseded.push_back(lanes->lender);
  Levels all = levels_of(storage);
  all.add(levels);
  rehouse(storage, in_order(all), target.element_size(),
          keeps_values || all.size() > levels.size());
}

Tensor with_lanes_first(const Tensor& tensor, const Levels& levels, int64_t rank) {
  const Lanes* lanes = lanes_of(tensor.untyped_storage());
  if (lanes == nullptr && levels.empty() && rank == tensor.dim()) return tensor;
  const int64_t size = tensor.element_size();
  Geometry geometry{{}, {}, tensor.storage_offset()};
  for (const Ref<Level>& level : levels) {
    geometry.sizes.push_back(level->count);
    geometry.strides.push_back(lanes != nullptr ? lanes->step_at(level) / size : 0);
  }
  for (int64_t dim = tensor.dim() - rank; dim < tensor.dim(); ++dim) {
    geometry.sizes.push_back(dim < 0 ? 1 : tensor.shape()[dim]);
    geometry.strides.push_back(dim < 0 ? 0 : tensor.stride()[dim]);
  }
  if (lanes != nullptr) geometry.offset += lanes->first_byte() / size;
  return make_tensor(lanes != nullptr ? lanes->block : tensor.impl().storage, std::move(geometry),
                     tensor.dtype());
}

Tensor all_lanes(const Tensor& tensor) {
  Levels levels;
  gather_levels(tensor, levels);
  return with_lanes_first(tensor, levels, tensor.dim());
}

Tensor rows_as_lanes(const Tensor& rows, const Ref<Level>& level) {
  std::unique_ptr<Lanes> lanes = describe(rows.untyped_storage());
  check_usable(*lanes);
  const IntList shape = rows.shape().after(1);
  const int64_t nbytes = shape.numel() * rows.element_size();
  lanes->start += rows.storage_offset() * rows.element_size();
  lanes->spreads.push_back({level, nbytes});
  lanes->borrow_from(rows);
  return make_tensor(storage_over(std::move(lanes), nbytes), contiguous_geometry(shape),
                     rows.dtype());
}

void mark_as_argument(const Tensor& tensor, const Tensor& rows) {
  Lanes& lanes = *lanes_of(tensor.untyped_storage());
  lanes.borrow_from(rows);
  lanes.is_argument = true;
}

bool has_left_its_rows(const Tensor& tensor) {
  Storage& storage = tensor.untyped_storage();
  const Lanes* lanes = lanes_of(storage);
  return lanes != nullptr && !lanes->lender.defined() &&
         storage.write_count().value_or(storage.version().value()) != 0;
}

Tensor view_lanes_as_rows(const Tensor& tensor, const Ref<Level>& level) {
  Levels unused;
  gather_levels(tensor, unused);
  Storage& storage = tensor.untyped_storage();
  std::unique_ptr<Lanes> lanes = describe(storage);
  const int64_t step = lanes->step_at(level);
  const int64_t size = tensor.element_size();
  Geometry geometry = tensor.geometry();
  geometry.sizes.insert_at(0, level->count);
  geometry.strides.insert_at(0, step / size);
  lanes->start += level->first * step;
  if (const Spread* spread = lanes->find(level))
    lanes->spreads.erase_at(spread - lanes->spreads.data());
  if (lanes->spreads.empty()) {
    geometry.offset += lanes->start / size;
    return make_tensor(lanes->block, std::move(geometry), tensor.dtype());
  }
  const int64_t nbytes = ((level->count - 1) * step) + std::max(step, storage.nbytes());
  return make_tensor(storage_over(std::move(lanes), nbytes), std::move(geometry), tensor.dtype());
}

Tensor lanes_as_rows(const Tensor& tensor, const Ref<Level>& level) {
  if (level->count == 1) {
    const Tensor row = view_lanes_as_rows(tensor, level);
    return duplicate(row, row.dtype());
  }
  Tensor source = tensor;
  if (!is_separable(tensor, level)) {
    Backend& backend = backend_of(tensor);
    source = allocate("vmap", backend, tensor.shape(), tensor.dtype());
    Levels others;
    gather_levels(tensor, others);
    others.remove(level);
    SmallVector<Ref<Level>, 2> order(others.begin(), others.end());
    order.push_back(level);
    rehouse(source.untyped_storage(), order, tensor.element_size(), false);
    backend.copy(source, tensor);
  }
  Tensor rows = view_lanes_as_rows(source, level);
  mark_born_inside(rows.untyped_storage());
  lanes_of(source.untyped_storage())->borrow_from(rows);
  return rows;
}

std::byte* find_first_lane(const Storage& storage) {
  narrow_levels(storage);
  const Lanes& lanes = *lanes_of(storage);
  return lanes.block->data_ptr() + lanes.first_byte();
}

void keep_first_lane(Storage& storage) {
  if (!has_lanes(storage)) return;
  narrow_levels(storage);
  const Tensor bytes = all_lanes(
      make_tensor(Ref<Storage>::share(&storage), contiguous_geometry(storage.nbytes()), uint8));
  const BelowLayer below;
  storage.replace_memory(duplicate(bytes, uint8).impl().storage);
}

}  // namespace rushlight
