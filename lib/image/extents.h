/* Which bytes of an image a recording keeps. */
#pragma once

#include "lib/image/image.h"

struct vt_extent {
    uint64_t start;
    uint64_t end;
};

/*
 * The struct vt_extent of @image that belong in chunks of @kind, in order and apart. A file that
 * only holds another's debug information has no @code.
 */
GArray *vt_image_extents(struct vt_image *image, enum vt_chunk_kind kind, bool code);
