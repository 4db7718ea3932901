/*
 * The trace in a perf.data: its bytes, paired with the kernel's AUX records.
 *
 * perf copies each ring out in blobs. The AUX records that date and flag a blob's parts may come
 * before or after it, so each ring's latest blob is held until the next one, or the end.
 */
#pragma once

#include "decoder/import/import.h"
#include "lib/base/cursor.h"

struct vt_perf_aux;

/* With @snapshots, each blob is a copy of a whole ring. */
struct vt_perf_aux *vt_perf_aux_new(struct vt_perf_converter *converter, bool snapshots);

/* Hands over what is still held, and frees @aux. */
void vt_perf_aux_close(struct vt_perf_aux *aux);

/* The body of an AUX record. */
void vt_perf_aux_add_mark(struct vt_perf_aux *aux, struct vt_cursor body,
                          const struct vt_perf_origin *origin);

/* What an AUXTRACE record holds. */
struct vt_perf_blob {
    uint64_t size;
    uint64_t offset; /* in all that its ring has held */
    uint64_t reference;
    uint32_t index;
    uint32_t tid;
    int32_t cpu;
    uint32_t reserved;
};

/* Takes over @bytes. */
void vt_perf_aux_add_blob(struct vt_perf_aux *aux, const struct vt_perf_blob *blob,
                          GByteArray *bytes);
