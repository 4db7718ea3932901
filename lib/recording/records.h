/* Sequences of records, as in a VT_CHUNK_RECORDS. */
#pragma once

#include <glib.h>

#include "lib/base/cursor.h"
#include "lib/recording/format.h"

struct vt_record {
    unsigned kind;
    struct vt_cursor fixed;
    struct vt_cursor tail;
};

void vt_record_put(GByteArray *out, unsigned kind, const void *fixed, size_t fixed_size,
                   const void *tail, size_t tail_size);

/* At a malformed record it stops with @records overrun. */
bool vt_record_next(struct vt_cursor *records, struct vt_record *record);

/* Copies the fixed part to @out, cut or zero-filled to @size. */
void vt_record_fixed(const struct vt_record *record, void *out, size_t size);

/* The tail, up to its first NUL. Free it with g_free(). */
char *vt_record_text(const struct vt_record *record);

/* "soft", "intel-pt"... */
const char *vt_source_name(enum vt_source source);

/* What the crc field of @header must be. */
uint32_t vt_chunk_crc(const struct vt_chunk_header *header);
