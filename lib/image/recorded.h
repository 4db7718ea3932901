/*
 * The files that a recording holds, as images. Their chunks are loaded as they are needed.
 *
 * One thread adds the records; after that any thread may use the images.
 */
#pragma once

#include "lib/image/image.h"
#include "lib/recording/reader.h"
#include "lib/recording/records.h"

struct vt_images;

/* @reader must outlive the result. */
struct vt_images *vt_images_new(struct vt_reader *reader);
void vt_images_free(struct vt_images *images);
VT_DEFINE_AUTO(vt_images, vt_images_free)

/* Takes note of @record if it describes a file or a source file, and ignores it otherwise. */
void vt_images_add_record(struct vt_images *images, const struct vt_record *record);

/* The file with this id, or NULL. */
struct vt_image *vt_images_get(struct vt_images *images, uint32_t id);

/* The first chunk that has failed to load so far, or NULL. Code in such a chunk is missing. */
const GError *vt_images_error(struct vt_images *images);

enum vt_source_check {
    VT_SOURCE_UNKNOWN,
    VT_SOURCE_SAME,
    VT_SOURCE_CHANGED,
};

/* Whether the source file at @path held @text when it was recorded. */
enum vt_source_check vt_images_check_source(struct vt_images *images, const char *path,
                                            const void *text, size_t size);
