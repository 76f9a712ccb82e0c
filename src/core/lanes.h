// Storages that hold a copy of their bytes for each lane; see Note [Lanes].
#pragma once

#include "core/levels.h"

namespace rushlight {

bool has_lanes(const Storage& storage);
/// Those for which the storage holds lanes.
Levels levels_of(const Storage& storage);
inline Levels levels_of(const Tensor& tensor) { return levels_of(tensor.untyped_storage()); }
/// Narrows each of them.
void narrow_levels(const Storage& storage);

/// Lets a new storage widen, if this thread is inside `vmap`.
void mark_born_inside(Storage& storage);

/// Gets the tensor ready for `with_lanes_first`, and adds those of its levels that have not
/// narrowed. Throws if the tensor has outlived one of them, or what it was sliced from has changed.
void gather_levels(const Tensor& tensor, Levels& levels);
/// Narrows and drops those of the levels at which the storage may not widen.
void confine_levels(const Storage& target, Levels& levels);
/// Gives the tensor's storage lanes of its own at these levels.
void widen(const Tensor& target, const Levels& levels, bool keeps_values);

/// An ordinary tensor over the same memory, with a leading dimension for each of the levels, and
/// then `rank` more.
Tensor with_lanes_first(const Tensor& tensor, const Levels& levels, int64_t rank);
/// All that the tensor holds, for an op that wants a bound which is right for every lane.
Tensor all_lanes(const Tensor& tensor);

/// A tensor whose lanes are the rows of a contiguous one. It borrows them until it is written.
Tensor rows_as_lanes(const Tensor& rows, const Ref<Level>& level);
/// Makes it an error to mix writes to such a tensor with uses of the rows, or the other way round.
void mark_as_argument(const Tensor& tensor, const Tensor& rows);
/// Whether such a tensor has been written, which leaves the rows as they were.
bool has_left_its_rows(const Tensor& tensor);
/// A tensor with a row for each lane that is computed, and no other owner.
Tensor lanes_as_rows(const Tensor& tensor, const Ref<Level>& level);
/// The same without any copy, to be read at once and not kept.
Tensor view_lanes_as_rows(const Tensor& tensor, const Ref<Level>& level);

/// Backend::find_data and Backend::make_ordinary.
std::byte* find_first_lane(const Storage& storage);
void keep_first_lane(Storage& storage);

}  // namespace rushlight
