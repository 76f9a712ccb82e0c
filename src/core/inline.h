#pragma once

// Everything that a hot loop calls is inlined, so that no copy built for a wide instruction set
// can be picked by the linker for a narrower one.
#define RUSHLIGHT_INLINE [[gnu::always_inline]] inline
