/* Call-frame information: from .eh_frame or, as for Go, from .debug_frame. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/image/image.h"

/* DWARF's numbers for the stack pointer. */
#define VT_X86_SP 7
#define VT_AARCH64_SP 31

typedef bool vt_frame_fn(Dwarf_Frame *frame, void *data);

/* Calls @use, under libdw's lock, with the rules at @file_offset. False if there are none. */
bool vt_image_with_frame(struct vt_image *image, uint64_t file_offset, vt_frame_fn *use,
                         void *data);
