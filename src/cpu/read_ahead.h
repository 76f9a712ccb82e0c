// Note [Reading ahead]
// A model reads its weights in the same order on every call, and between two products the pool's
// threads are idle while the host runs. So each weight's successor is remembered, and idle threads
// fetch the start of their share of it. These are only prefetches: a wrong guess, or memory that
// has since been freed, costs a little bandwidth and nothing else.
#pragma once

#include "cpu/product_loops.h"

namespace rushlight::cpu {

/// Says that a product is about to read this, in order.
void note_weight(Bytes weight);

/// One idle thread's progress.
class ReadAhead {
 public:
  /// Fetches a few lines of share `index` of `shares`. False if there is nothing left to fetch.
  bool step(int64_t index, int64_t shares);

 private:
  uintptr_t start_ = 0;
  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
};

}  // namespace rushlight::cpu
