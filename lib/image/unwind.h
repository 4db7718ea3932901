/* Walks a stopped thread's stack by its call-frame information. */
#pragma once

#include "lib/image/image.h"

struct vt_unwind_target {
    uint64_t pc;
    uint64_t registers[32]; /* by DWARF number */
    void *data;
    bool (*read)(void *data, uint64_t address, uint64_t *value);
    /* The image that is mapped at @address, or NULL. */
    struct vt_image *(*locate)(void *data, uint64_t address, uint64_t *file_offset);
};

/* Stores up to @capacity return addresses, innermost first, and returns how many. */
size_t vt_unwind(const struct vt_unwind_target *target, uint64_t *returns, size_t capacity);
