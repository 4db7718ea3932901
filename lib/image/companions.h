/*
 * Finds an image's separate debug files: by build id, debug link, dwz link and debuginfod.
 *
 * A file counts only if its build id or checksum proves that it belongs to the image.
 */
#pragma once

#include "lib/base/rights.h"
#include "lib/image/image.h"

/* Looks with the @rights of its process, if it has one. Never uses the network. */
void vt_image_find_companions(struct vt_image *image, const struct vt_rights *rights);

/* Downloads what @image lacks to debuginfod's cache, where the call above looks. True if any. */
bool vt_image_fetch_companions(struct vt_image *image);
