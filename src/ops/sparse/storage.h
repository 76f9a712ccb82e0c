#pragma once

#include "ops/sparse/sparse.h"

namespace rushlight::sparse {

/// `make`, with no history.
Tensor assemble(SharedPattern pattern, const Tensor& values);

}  // namespace rushlight::sparse
