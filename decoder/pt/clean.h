/*
 * Hardware trace without its timing and padding, and with long TNTs cut into short ones.
 *
 * The same control flow then gives the same bytes, which is what the memoised walk recognises.
 * Time is kept beside them.
 */
#pragma once

#include "decoder/pt/pt.h"

/* The time when the packets before @offset are done. */
struct vt_pt_stamp {
    size_t offset;
    uint64_t time_ns;
};

/* Where a PSB lies, in the clean bytes and in the original. */
struct vt_pt_sync {
    size_t offset;
    size_t raw_offset;
};

/* Starts zeroed, and can be reused. */
struct vt_pt_clean {
    uint8_t *bytes; /* followed by VT_TRACE_PADDING zeros */
    size_t size;
    size_t capacity;
    GArray *stamps;
    GArray *syncs;
};

void vt_pt_clean(struct vt_pt_clean *clean, const struct vt_stream *stream, const uint8_t *trace,
                 size_t size);
void vt_pt_clean_clear(struct vt_pt_clean *clean);
