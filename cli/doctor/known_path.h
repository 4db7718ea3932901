/* A program whose path is known: each of its functions counts its own calls. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define VT_KNOWN_FUNCTIONS 6

struct vt_known_calls {
    const char *function;
    uint64_t calls;
};

/* Takes the same path every time, visiting each CPU that it may use. */
void vt_known_path(struct vt_known_calls counts[VT_KNOWN_FUNCTIONS]);
