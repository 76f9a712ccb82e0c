#include "graph/mirror.h"

#include <map>

#include "core/fail.h"
#include "core/tensors.h"
#include "graph/history.h"
#include "scalar/formulas.h"

namespace rushlight {
namespace {

struct Mirror;
using Mirrors = std::multimap<const Storage*, const Mirror*>;

Mirrors& mirrors_by_source() {
  static auto& all = *new Mirrors;
  return all;
}

// Attached to an image's storage. It holds no history, so no cycle runs through it.
struct Mirror {
  Mirror(const Tensor& original, const Tensor& image, int64_t links)
      : source(alias(original)),
        depth(links),
        image_storage(&image.untyped_storage()),
        image_geometry(image.geometry()),
        entry(mirrors_by_source().emplace(&original.untyped_storage(), this)) {}
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror() { mirrors_by_source().erase(entry); }

  [[nodiscard]] Tensor image() const {
    return make_tensor(Ref<Storage>::share(image_storage), Geometry(image_geometry),
                       source.dtype());
  }

  Tensor source;
  int64_t depth;  // 1 unless the source is an image too
  Storage* image_storage;
  Geometry image_geometry;
  Mirrors::iterator entry;
};

const Mirror* mirror_of(const Storage& storage) {
  return storage.is_mirrored() ? static_cast<Mirror*>(storage.attachment()) : nullptr;
}

bool is_laid_out_as(const Geometry& one, const Geometry& other) {
  return IntList(one.sizes) == other.sizes && IntList(one.strides) == other.strides &&
         one.offset == other.offset;
}

void write_conjugate(const Tensor& to, const Tensor& from) {
  const Tensor values = unexpanded(from);
  backend_of(to).map(scalar::id<scalar::Conj>, compute_dtype(to.dtype()), unexpanded(to),
                     std::array<Operand, 1>{values});
}

// Where the elements of `part`, which lie among those of `from`, are in `to`. It is known only if
// the two are laid out alike.
std::optional<Geometry> counterpart(const Tensor& part, const Tensor& from, const Tensor& to) {
  const std::optional<Extent> inner = extent_of(part.geometry());
  const std::optional<Extent> outer = extent_of(from.geometry());
  if (!inner || !outer || inner->first < outer->first || inner->last > outer->last ||
      part.dtype() != from.dtype() || from.stride() != to.stride() || !is_dense(from.geometry()))
    return {};
  Geometry geometry = part.geometry();
  geometry.offset += to.storage_offset() - from.storage_offset();
  return geometry;
}

// Passes on a write to each storage that is tied to that of `written`, except `origin`. A write
// through `data` counts as one on neither side.
void pass_on(const Tensor& written, const Storage* origin, bool counts) {
  const Storage& storage = written.untyped_storage();
  std::vector<std::pair<Tensor, Tensor>> pairs;  // to, from
  if (const Mirror* mirror = mirror_of(storage))
    pairs.emplace_back(mirror->source, mirror->image());
  for (auto [entry, end] = mirrors_by_source().equal_range(&storage); entry != end; ++entry)
    pairs.emplace_back(entry->second->image(), entry->second->source);
  for (const auto& [to, from] : pairs) {
    if (&to.untyped_storage() == origin || !may_overlap(from, written)) continue;
    const std::optional<Geometry> place = counterpart(written, from, to);
    const Tensor changed = place ? alias(to, Geometry(*place)) : to;
    write_conjugate(changed, place ? written : from);
    const bool is_counted = counts && &written.impl().version() == &from.impl().version();
    if (is_counted) to.impl().version().bump();
    pass_on(changed, &storage, is_counted);
  }
}

// The conjugate of a view of an image as a view of the image's source, so that no chain grows.
Tensor view_of_source(const Tensor& view) {
  const TensorImpl& impl = view.impl();
  const TensorImpl& root = impl.base && impl.base->storage == impl.storage ? *impl.base : impl;
  if (!is_tied_image(root)) return {};
  const Tensor source(root.base);
  std::optional<Geometry> place = counterpart(view, mirror_of(*root.storage)->image(), source);
  if (!place || view.requires_grad() != source.requires_grad()) return {};
  return make_view(source, *std::move(place), impl.view_origin);
}

}  // namespace

Tensor make_conjugate_view(const Tensor& source) {
  if (Tensor direct = view_of_source(source); direct.defined()) return direct;
  constexpr int64_t kLongestChain = 1000;  // writes and destructors recurse along it
  const Mirror* earlier = mirror_of(source.untyped_storage());
  const int64_t depth = earlier != nullptr ? earlier->depth + 1 : 1;
  if (depth > kLongestChain)
    fail("conj: the tensor ends a chain of ", kLongestChain, " conjugate views; clone() it first");
  const Tensor memory =
      allocate("conj", backend_of(source),
               geometry_like("conj", unexpanded(source), preserve_format), source.dtype());
  Geometry geometry = memory.geometry();
  for (int64_t dim = 0; dim < source.dim(); ++dim) {
    if (source.stride()[dim] == 0) geometry.strides[dim] = 0;
    geometry.sizes[dim] = source.shape()[dim];
  }
  Tensor image = alias(memory, std::move(geometry));
  write_conjugate(image, source);
  image.untyped_storage().attach(std::make_shared<Mirror>(source, image, depth));
  image.untyped_storage().mark_mirrored();
  source.untyped_storage().mark_mirrored();
  image.impl().base = Ref<TensorImpl>::share(&source.impl());
  if (!is_grad_enabled()) image.impl().view_origin = ViewOrigin::NoGradMode;
  return image;
}

bool is_conjugate_view(const Tensor& tensor) {
  const Mirror* mirror = mirror_of(tensor.untyped_storage());
  return mirror != nullptr && mirror->depth % 2 == 1;
}

bool is_image(const Storage& storage) { return mirror_of(storage) != nullptr; }

bool is_tied_image(const TensorImpl& impl) {
  const Mirror* mirror = impl.base ? mirror_of(*impl.storage) : nullptr;
  return mirror != nullptr && impl.base->storage == mirror->source.impl().storage &&
         is_laid_out_as(impl.base->geometry, mirror->source.geometry()) &&
         is_laid_out_as(impl.geometry, mirror->image_geometry);
}

void claim_reflections(const char* op, const Storage& storage) {
  const Mirror* mirror = mirror_of(storage);
  if (mirror == nullptr) return;
  if (may_self_overlap(unexpanded(mirror->source).geometry()))
    fail(op, ": this is the conjugate of a tensor whose elements overlap; write to that tensor");
  claim_memory(op, mirror->source);
  // What was written unseen must not be undone by the values that go back.
  if (mirror->depth > 1 || mirror->source.untyped_storage().may_change_unseen())
    write_conjugate(mirror->image(), mirror->source);
}

void reflect_write(const Tensor& target) { pass_on(target, nullptr, true); }

}  // namespace rushlight
