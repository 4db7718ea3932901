/*
 * Events that a source places exactly within a piece of trace: the content of a VT_CHUNK_EVENTS.
 *
 * An event is its kind (a byte), the instructions retired since the previous event or the start of
 * the piece, the size of its body, and the body. So it happens just before the instruction that it
 * counts up to. Numbers are unsigned LEB128.
 */
#pragma once

#include <glib.h>

#include "lib/base/cursor.h"

enum vt_event_kind {
    /* Site, weight (the hits that it stands for), mask of unreadable operands; then its bytes. */
    VT_EVENT_SAMPLE = 1,
    /* Nanoseconds since the start of the piece. */
    VT_EVENT_TIME,
    /* Follows the `syscall` instruction. Number, duration in ns, first two arguments, result. */
    VT_EVENT_SYSCALL,
    /* Nanoseconds for which vtrace held the thread up. */
    VT_EVENT_STALL,
};

struct vt_event {
    enum vt_event_kind kind;
    uint64_t instruction; /* counted from the start of the piece */
    struct vt_cursor body;
};

struct vt_event_writer {
    GByteArray *bytes;
    uint64_t instruction;
};

static inline uint8_t *vt_put_varint(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

/* Appends an event whose body is @count numbers and then @data_size bytes. */
void vt_event_put(struct vt_event_writer *writer, enum vt_event_kind kind, uint64_t instruction,
                  const uint64_t *numbers, size_t count, const void *data, size_t data_size);

/* Advances @event, which starts zeroed. At a malformed event it stops with @events overrun. */
static inline bool vt_event_next(struct vt_cursor *events, struct vt_event *event)
{
    if (!vt_cursor_left(events))
        return false;
    event->kind = (enum vt_event_kind)vt_cursor_uint(events, 1);
    event->instruction += vt_cursor_varint(events);
    event->body = vt_cursor_slice(events, vt_cursor_varint(events));
    return !events->overrun;
}
