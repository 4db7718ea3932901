/*
 * Finds an image's separate debug files: by build id, debug link, dwz link and debuginfod.
 *
 * A file counts only if its build id or checksum proves that it belongs to the image.
 */
#pragma once

#include "lib/image/image.h"

/* Looks under @root_fd, unless it is -1, and then on this machine. Never uses the network. */
void vt_image_find_companions(struct vt_image *image, int root_fd);

/* Downloads what @image lacks to debuginfod's cache, where the call above looks. True if any. */
bool vt_image_fetch_companions(struct vt_image *image);

/* Opens @path for reading, as a process whose root is @root_fd would, or as we would for -1. */
int vt_open_under(int root_fd, const char *path);
