#pragma once

#include <rushlight/tensor.h>

#include <algorithm>
#include <optional>
#include <vector>

namespace rushlight::cpu {

/// Some of a tensor's dimensions, whose positions are counted in row-major order.
class Lattice {
 public:
  Lattice(const Tensor& tensor, int64_t lead, int64_t first, int64_t count)
      : sizes_{tensor.shape()[lead]}, strides_{tensor.stride()[lead]} {
    for (int64_t dim = first; dim < first + count; ++dim) {
      if (tensor.shape()[dim] == 1) continue;
      sizes_.push_back(tensor.shape()[dim]);
      strides_.push_back(tensor.stride()[dim]);
    }
  }

  [[nodiscard]] Lattice up_to(int64_t lead_size) const {
    Lattice part = *this;
    part.sizes_[0] = lead_size;
    return part;
  }
  /// The same positions, counted with the first dimension fastest.
  [[nodiscard]] Lattice with_lead_last(bool moves) const {
    Lattice moved = *this;
    for (Dims* dims : {&moved.sizes_, &moved.strides_})
      // NOLINTNEXTLINE(modernize-use-ranges): Clang 14 cannot compile the subrange that it returns
      std::rotate(dims->begin(), dims->begin() + (moves ? 1 : 0), dims->end());
    return moved;
  }

  [[nodiscard]] int64_t count() const { return IntList(sizes_).numel(); }
  /// The distance from each position to the next, if that is always the same.
  [[nodiscard]] std::optional<int64_t> step() const {
    std::optional<int64_t> step;
    for (int64_t axis = std::ssize(sizes_) - 1, inner = 1; axis >= 0; inner *= sizes_[axis--]) {
      if (sizes_[axis] == 1) continue;
      if (step.value_or(strides_[axis]) * inner != strides_[axis]) return {};
      step = step.value_or(strides_[axis]);
    }
    return step.value_or(1);
  }

  [[nodiscard]] int64_t offset_of(int64_t position) const {
    int64_t offset = 0;
    for (size_t axis = sizes_.size(); axis-- > 0; position /= sizes_[axis])
      offset += position % sizes_[axis] * strides_[axis];
    return offset;
  }

  void list(int64_t* offsets, int64_t first, int64_t count) const {
    for (int64_t done = 0; done < count;) {
      const int64_t run = std::min(count - done, sizes_.back() - ((first + done) % sizes_.back()));
      const int64_t start = offset_of(first + done);
      for (int64_t i = 0; i < run; ++i) offsets[done++] = start + (i * strides_.back());
    }
  }

  [[nodiscard]] std::vector<int64_t> first(int64_t count) const {
    std::vector<int64_t> offsets(count);
    list(offsets.data(), 0, count);
    return offsets;
  }

 private:
  Dims sizes_;
  Dims strides_;
};

}  // namespace rushlight::cpu
