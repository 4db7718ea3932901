/* Everything that marks out code in an image: symbols, unwind entries and PLT stubs. */
#pragma once

#include "lib/image/image.h"

/* Where several marks start together, the earliest kind decides the extent. */
enum vt_mark_kind {
    VT_MARK_SYMBOL,
    VT_MARK_STUB,
    VT_MARK_FDE,
    VT_MARK_LABEL, /* a symbol with no size */
};

struct vt_mark {
    uint64_t start;   /* a file offset, as is @owner */
    uint64_t owner;   /* for a cold part, the start of its function; else 0 */
    const char *name; /* NULL for stubs and unwind entries */
    uint32_t size;
    uint8_t kind; /* enum vt_mark_kind */
    bool local;
    bool resolver;
};

/* Each struct vt_mark, in no order. */
GArray *vt_image_marks(struct vt_image *image);

/* Adds a struct vt_mark for each function in Go's own table, which stripping leaves in place. */
void vt_image_add_go_marks(struct vt_image *image, GArray *marks);

/* Adds a struct vt_mark for each PLT stub. */
void vt_image_add_stub_marks(struct vt_image *image, GArray *marks);

/* The symbol that the stub at @file_offset leads to, or NULL. */
const char *vt_image_stub_symbol(struct vt_image *image, uint64_t file_offset);
