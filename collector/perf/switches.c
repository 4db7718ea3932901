#include "collector/perf/switches.h"

static const struct perf_event_header *record_at(const struct vt_held_switches *held, size_t offset)
{
    return (const void *)(held->records->data + offset);
}

/* One switch out is passed on, so that older trace belongs to no thread rather than a wrong one. */
static void trim(struct vt_held_switches *held, struct vt_feed *feed)
{
    size_t offset = 0;
    bool closed = false;

    for (; held->records->len - offset > held->limit; offset += record_at(held, offset)->size) {
        if (!closed && record_at(held, offset)->misc & PERF_RECORD_MISC_SWITCH_OUT) {
            vt_feed_record(feed, record_at(held, offset));
            closed = true;
        }
    }
    g_byte_array_remove_range(held->records, 0, offset);
}

void vt_switches_add(struct vt_held_switches *held, struct vt_feed *feed,
                     const struct perf_event_header *record)
{
    const size_t slack = 1 << 20;

    if (!held->limit) {
        vt_feed_record(feed, record);
        return;
    }
    g_byte_array_append(held->records, (const guint8 *)record, record->size);
    if (held->records->len > held->limit + slack)
        trim(held, feed);
}

void vt_switches_release(struct vt_held_switches *held, struct vt_feed *feed)
{
    trim(held, feed);
    for (size_t offset = 0; offset < held->records->len; offset += record_at(held, offset)->size)
        vt_feed_record(feed, record_at(held, offset));
    g_byte_array_set_size(held->records, 0);
}
