#pragma once

/* For a step of a hot loop, or a function that its constant arguments specialise. */
#define VT_ALWAYS_INLINE static inline __attribute__((always_inline))
