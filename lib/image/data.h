/* The variables that an image's symbols name. */
#pragma once

#include "lib/image/image.h"

struct vt_data_symbol {
    uint64_t link_address;
    uint64_t size;
    const char *name; /* as the linker spells it */
};

/* Each struct vt_data_symbol, in no order. */
GArray *vt_image_data_symbols(struct vt_image *image);
