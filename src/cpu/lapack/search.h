// Finding LAPACK, which nothing links to.
#pragma once

#include "core/library.h"

namespace rushlight::cpu::lapack {

/// Opens the file that RUSHLIGHT_LAPACK names. Without that: our OpenBLAS, from beside the program
/// or library that holds this code or else from its run path, and failing that the system's.
Library open_library();

}  // namespace rushlight::cpu::lapack
