/* Where a piece of code is in its program and its source. Generated and stripped code has no
 * source. */
#pragma once

#include "decoder/model.h"
#include "lib/image/lines.h"

#define VT_MAX_INLINING 32

/* The address that objdump and addr2line know. */
uint64_t vt_file_link_address(const struct vt_file *file, uint64_t file_offset);

bool vt_file_has_source(const struct vt_file *file);

/* As vt_image_line(), but it zeroes @line if it fails. */
bool vt_file_line(const struct vt_file *file, uint64_t file_offset, struct vt_line *line);

/* As vt_image_frames(). */
size_t vt_file_frames(const struct vt_file *file, uint64_t file_offset,
                      struct vt_source_frame frames[VT_MAX_INLINING]);

/* The last of those, which is the real function's own line; or zeros. */
struct vt_source_frame vt_file_outer_frame(const struct vt_file *file, uint64_t file_offset);

/* In hex, or "". Free it with g_free(). */
char *vt_file_build_id(const struct vt_file *file);

/* By its name: anything but a program of its own. */
bool vt_file_is_library(const struct vt_file *file);
