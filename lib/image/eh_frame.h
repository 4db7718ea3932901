/* The entries of .eh_frame, as far as they tell where functions and their handlers are. */
#pragma once

#include "lib/image/image.h"

struct vt_fde {
    uint64_t start; /* a link address, as is @handlers */
    uint64_t size;
    uint64_t handlers; /* the language-specific data area, or 0 */
    bool has_frame;    /* its first instruction already runs inside a stack frame */
};

/* Each struct vt_fde, in the order of the table. */
GArray *vt_image_fdes(struct vt_image *image);
