/*
 * CoreSight's formatter frames, in which a shared sink interleaves the bytes of several sources.
 *
 * A frame is 16 bytes. Each even byte is data or a change of trace ID, each odd byte is data, and
 * the last byte holds one more bit for each even one.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#define VT_FRAME_SIZE 16
#define VT_TRACE_IDS 128

struct vt_deframer {
    /* Where the bytes of source @id go, or NULL to drop them. */
    GByteArray *(*output)(uint8_t id, void *data);
    /* The kernel has overwritten trace at this point with its barrier. */
    void (*barrier)(void *data);
    void *data;

    uint8_t id;
    uint8_t held; /* bytes of a frame that is not yet whole */
    uint8_t frame[VT_FRAME_SIZE];
};

void vt_deframe(struct vt_deframer *deframer, const uint8_t *bytes, size_t size);

/* What comes next starts at a frame, and does not continue what came before. */
void vt_deframer_reset(struct vt_deframer *deframer);
