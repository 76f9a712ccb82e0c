// Bessel functions of the kinds J, Y and K, and Airy's function.
#pragma once

#include "core/routines.h"

namespace rushlight::cpu {

void bessel(Bessel function, const Tensor& out, const Tensor& x);

}  // namespace rushlight::cpu
