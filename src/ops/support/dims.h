// Lists of sizes or dimensions.
#pragma once

#include <rushlight/shape.h>

namespace rushlight {

/// The lists, end to end.
inline Dims joined(IntList first, IntList second, IntList third = {}) {
  Dims all = first.copy();
  all.append(second.begin(), second.end());
  all.append(third.begin(), third.end());
  return all;
}

}  // namespace rushlight
