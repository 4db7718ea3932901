/*
 * The chunks of a recording. Opening reads only their headers, and any thread may load any chunk.
 *
 * The list ends at the first header that is cut off or damaged. A damaged body shows when its
 * chunk is loaded.
 */
#pragma once

#include "lib/base/auto.h"
#include "lib/base/error.h"
#include "lib/recording/format.h"

struct vt_reader;

struct vt_chunk {
    struct vt_chunk_header header;
    uint64_t file_offset; /* of its header */
};

/* Takes over @fd, even on failure. @name is for messages. */
struct vt_reader *vt_reader_new(int fd, const char *name, GError **error);
void vt_reader_free(struct vt_reader *reader);
VT_DEFINE_AUTO(vt_reader, vt_reader_free)

/* In file order. */
const struct vt_chunk *vt_reader_chunks(const struct vt_reader *reader, size_t *count);

/* Why the list stops before the end of the file, or NULL. */
const char *vt_reader_damage(const struct vt_reader *reader);

/* Decompresses @chunk into @out, which holds chunk->header.size bytes. */
bool vt_reader_load(struct vt_reader *reader, const struct vt_chunk *chunk, void *out,
                    GError **error);
