// A PoolAxis, as the kernels of pooling and of unfolding are given it.
#pragma once

#include "core/fused/pooling.h"
#include "gpu/source/language.h"

namespace rushlight::gpu {

RUSHLIGHT_SHARED_STRUCT(WindowAxis, i64 input; i64 output; i64 size; i64 stride; i64 padding;
                        i64 dilation;);

inline WindowAxis window_axis(const PoolAxis& axis) {
  return {axis.input, axis.output, axis.size, axis.stride, axis.padding, axis.dilation};
}

}  // namespace rushlight::gpu
