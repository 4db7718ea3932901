/* What a user could ask `--value` for. */
#pragma once

#include "lib/image/image.h"

struct vt_offer {
    char *value; /* `len`, `name/str`, `req->size` */
    char *type;
    char *unavailable; /* the reason, or NULL */
    bool simple;       /* a number or a string, rather than an address or a structure */
};

struct vt_probe_place {
    const char *where; /* a function, or usdt:PROVIDER:NAME */
    uint64_t file_offset;
    unsigned inlined_copies;
    bool only_inlined;
    GArray *offers; /* struct vt_offer */
};

/* The struct vt_offer of @function: its arguments, their members, and its result. */
GArray *vt_function_offers(struct vt_image *image, const struct vt_function *function);

/* Each struct vt_probe_place in @image whose name matches @glob, by name. */
GArray *vt_image_probe_places(struct vt_image *image, const char *glob);
