/*
 * One file of code, with its symbols and debug information. Code is addressed by file offset.
 *
 * The file is untrusted. Everything is read on first use, and any thread may call anything; a
 * thread that is reading DWARF does not hold up those that look up code or functions.
 */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

struct vt_image;

struct vt_function {
    uint32_t index; /* dense within its image */
    uint64_t entry;
};

/* A stretch of code that belongs to one function, as its body or a `.cold` part, or to none. */
struct vt_function_part {
    uint64_t start;
    uint64_t end;
    const struct vt_function *function; /* NULL between functions */
};

/* The file's bytes from @file_offset on, or NULL. */
const uint8_t *vt_image_bytes(struct vt_image *image, uint64_t file_offset, size_t *size);

/* By symbols, and by unwind tables where the code is stripped. */
struct vt_function_part vt_image_function_at(struct vt_image *image, uint64_t file_offset);

/* Whether there is DWARF, here or in a separate file. Does not open it. */
bool vt_image_has_dwarf(struct vt_image *image);

/* The address that the linker gave to @file_offset. */
uint64_t vt_image_link_address(struct vt_image *image, uint64_t file_offset);
