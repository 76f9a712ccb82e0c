// The incomplete gamma function, and the derivatives of it and of the incomplete beta function in
// their parameters. Each element needs its own number of terms.
#pragma once

#include "core/routines.h"

namespace rushlight::cpu {

GammaRoutines gamma_routines();

}  // namespace rushlight::cpu
