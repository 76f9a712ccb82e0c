#include "ops/sparse/patterns.h"

#include <rushlight/gather.h>
#include <rushlight/sorting.h>
#include <rushlight/statistics.h>

#include "ops/support/checks.h"

namespace rushlight::sparse {

struct Derived {
  // How a change to the indices is noticed: by their count of writes, or else against a copy.
  std::optional<uint32_t> writes;
  Tensor indices;

  std::optional<Merging> merging{};
  std::array<std::optional<Grouping>, 2> groupings{};
};

namespace {

std::shared_ptr<Derived> derived_from(const Pattern& pattern) {
  const std::optional<uint32_t> writes = pattern.indices.untyped_storage().write_count();
  std::shared_ptr<Derived> known = pattern.derived;
  if (known && (writes ? known->writes == writes
                       : known->indices.defined() && equal(known->indices, pattern.indices)))
    return known;
  check_indices("a sparse tensor", pattern);
  return pattern.derived = std::make_shared<Derived>(
             Derived{writes, writes ? Tensor() : pattern.indices.clone()});
}

// Whether each element is above the one before, or also equal to it.
bool is_ascending(const Tensor& keys, bool strictly) {
  const int64_t pairs = keys.numel() - 1;
  if (pairs < 1) return true;
  const Tensor earlier = narrow_unchecked(keys, 0, 0, pairs);
  const Tensor later = narrow_unchecked(keys, 0, 1, pairs);
  return all(strictly ? earlier < later : earlier <= later).item<bool>();
}

Merging merge(const Pattern& pattern) {
  Pattern merged{pattern.shape, pattern.indices, pattern.layout, true, pattern.index_dtype};
  const Tensor keys = keys_of(pattern, pattern.layout);
  Tensor places;
  if (!is_ascending(keys, true)) {
    const Unique distinct = unique(keys);
    places = distinct.inverse;
    // Entries that go to one place have the same indices, so any of them will do.
    merged.indices = empty({pattern.rank(), distinct.values.numel()}, keys.options());
    index_copy(merged.indices, 1, places, pattern.indices, Into::self(merged.indices));
  }
  return {std::make_shared<const Pattern>(std::move(merged)), std::move(places)};
}

Grouping group(const Pattern& pattern, int64_t dim) {
  // Checked again as a copy, which no other thread can change.
  const Pattern own{pattern.shape, pattern.indices.clone(contiguous_format)};
  check_indices("a sparse tensor", own);
  const Tensor groups = own.indices[dim];
  Grouping grouping{zeros(pattern.shape[dim] + 1, groups.options()), own.indices[1 - dim], {}};
  narrow_unchecked(grouping.starts, 0, 1, pattern.shape[dim])
      .copy_(cumsum(bincount(groups, {}, pattern.shape[dim]), 0));
  if (is_ascending(groups, false)) {
    grouping.places = grouping.places.clone();
  } else {
    grouping.order = argsort(groups);
    grouping.places = index_select(grouping.places, 0, grouping.order);
  }
  return grouping;
}

}  // namespace

void check_indices(const char* op, const Pattern& pattern) {
  for (int64_t dim = 0; dim < pattern.rank() && pattern.count() > 0; ++dim) {
    const Tensor lowest = min(pattern.indices[dim]);
    const Tensor highest = max(pattern.indices[dim]);
    refuse_any(lowest < 0,
               [&] { fail(op, ": found negative index ", lowest.item(), " for dim ", dim); });
    refuse_any(highest >= pattern.shape[dim], [&] {
      fail(op, ": size is inconsistent with indices: for dim ", dim, ", size is ",
           pattern.shape[dim], " but found index ", highest.item());
    });
  }
}

Tensor keys_of(const Pattern& pattern, Layout layout) {
  Tensor keys = zeros(pattern.count(), pattern.indices.options());
  const int64_t rank = pattern.rank();
  for (int64_t step = 0; step < rank; ++step) {
    const bool is_swapped = layout == Layout::Csc && step >= rank - 2;
    const int64_t dim = is_swapped ? (2 * rank) - 3 - step : step;
    keys.mul_(pattern.shape[dim]).add_(pattern.indices[dim]);
  }
  return keys;
}

Merging merging_of(const Pattern& pattern) {
  const std::shared_ptr<Derived> derived = derived_from(pattern);
  if (derived->merging) return *derived->merging;
  Merging merging = merge(pattern);
  derived->merging = merging;
  return merging;
}

Grouping grouping_of(const Pattern& pattern, int64_t dim) {
  const std::shared_ptr<Derived> derived = derived_from(pattern);
  std::optional<Grouping>& known = derived->groupings[dim];
  if (known) return *known;
  Grouping grouping = group(pattern, dim);
  known = grouping;
  return grouping;
}

}  // namespace rushlight::sparse
