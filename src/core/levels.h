// The calls of `vmap` that a thread is inside.
//
// Note [Lanes]
// Each call of `vmap` is a level, with a lane for each slice of its inputs. The function runs once,
// on tensors that have the shape of one slice. What differs between lanes is known only to storage,
// which holds either one copy of its bytes or one for each lane. A storage widens when a value that
// has lanes is first written to it. So views, writes and derivatives run as they always do, and
// only the primitives, in transforms/batch.cpp, see all the lanes.
//
// Some things cannot be done for all lanes at once: reading a value on which they disagree, or
// writing one to a tensor from outside. The level then narrows to its first lane, and goes on.
// Whoever began the level sees that afterwards, and runs the function again for each other lane.
// The function has then run once per lane, as in a loop, and no side effect has been repeated.
#pragma once

#include "core/backend.h"

namespace rushlight {

enum class Randomness : uint8_t { Error, Same, Different };

struct Level {
  Level(int64_t lanes, Randomness mode);

  void narrow() { count = 1; }

  /// Grows with time.
  const uint32_t number;
  const Randomness randomness;
  /// How many lanes it began with, and how many a storage holds.
  const int64_t width;
  int64_t size;
  /// The lanes that are computed: all of them, or one.
  int64_t first = 0;
  int64_t count;
  /// Whether the lanes stand in for a batch that has none, so that no check on data can fail.
  bool is_empty = false;
  /// The arguments whose lanes have been written. They are out of date until the level ends.
  std::vector<Tensor> superseded;
  RefCount refs;

  friend void retain(Level* level) noexcept { level->refs.increment(); }
  friend void release(Level* level) noexcept {
    if (level->refs.decrement()) delete level;
  }
};

/// A set of levels, the oldest first.
class Levels {
 public:
  [[nodiscard]] bool empty() const { return items_.empty(); }
  [[nodiscard]] size_t size() const { return items_.size(); }
  [[nodiscard]] const Ref<Level>* begin() const { return items_.begin(); }
  [[nodiscard]] const Ref<Level>* end() const { return items_.end(); }
  [[nodiscard]] bool has(const Ref<Level>& level) const;
  /// Those that `others` lacks.
  [[nodiscard]] Levels without(const Levels& others) const;

  void add(const Ref<Level>& level);
  void add(const Levels& others);
  void remove(const Ref<Level>& level);

 private:
  SmallVector<Ref<Level>, 2> items_;
};

/// Those of this thread.
const Levels& open_levels();
void set_open_levels(Levels levels);
uint32_t latest_level_number();

/// Whether this thread's ops go through the batching layer.
bool is_batching();

/// Until the end of the scope, exactly these levels are open.
class [[nodiscard]] LevelScope {
 public:
  explicit LevelScope(Levels levels) : outer_(open_levels()) { set_open_levels(std::move(levels)); }
  LevelScope(const LevelScope&) = delete;
  LevelScope& operator=(const LevelScope&) = delete;
  ~LevelScope() { set_open_levels(std::move(outer_)); }

 private:
  Levels outer_;
};

/// Until the end of the scope, ops reach the backends themselves. The levels stay open.
class [[nodiscard]] BelowLayer {
 public:
  BelowLayer();
  BelowLayer(const BelowLayer&) = delete;
  BelowLayer& operator=(const BelowLayer&) = delete;
  ~BelowLayer();

 private:
  bool was_below_;
};

/// The layer over a device's backend.
Backend& batching_backend(Backend& below);

}  // namespace rushlight
