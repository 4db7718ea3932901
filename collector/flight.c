#include "collector/flight.h"

#include "lib/base/lock.h"

/* Held beyond the size that was asked for, since a moment is reported a little after it has passed.
 */
#define SURPLUS (4 << 20)

struct vt_flight {
    struct vt_writer *writer;
    uint64_t size;
    GHashTable *next_positions; /* by stream: the piece after the last that was saved */

    GMutex lock;
    GQueue chunks; /* GBytes, oldest first */
    uint64_t held_size;
    bool holding;
};

static const struct vt_chunk_header *header_of(GBytes *chunk)
{
    return g_bytes_get_data(chunk, NULL);
}

static bool is_trace(GBytes *chunk)
{
    return header_of(chunk)->kind == VT_CHUNK_TRACE;
}

/* The last piece of each stream stays, with its events, however large they are. */
static void discard_oldest(GQueue *chunks, uint64_t size, uint64_t limit)
{
    g_autoptr(GHashTable) last_positions = g_hash_table_new(NULL, NULL);

    for (const GList *item = chunks->head; item; item = item->next)
        if (is_trace(item->data))
            g_hash_table_insert(last_positions, GUINT_TO_POINTER(header_of(item->data)->id),
                                (void *)(header_of(item->data)->position + 1));
    for (GList *item = chunks->head, *next; item && size > limit; item = next) {
        const struct vt_chunk_header *header = header_of(item->data);

        next = item->next;
        if (header->position + 1 ==
            (uint64_t)g_hash_table_lookup(last_positions, GUINT_TO_POINTER(header->id)))
            continue;
        size -= g_bytes_get_size(item->data);
        g_bytes_unref(item->data);
        g_queue_delete_link(chunks, item);
    }
}

static void keep(const void *chunk, size_t size, void *data)
{
    struct vt_flight *flight = data;
    VT_LOCKED(&flight->lock);

    g_queue_push_tail(&flight->chunks, g_bytes_new(chunk, size));
    flight->held_size += size;
    while (!flight->holding && flight->held_size > flight->size + SURPLUS) {
        g_autoptr(GBytes) oldest = g_queue_pop_head(&flight->chunks);

        flight->held_size -= g_bytes_get_size(oldest);
    }
}

struct vt_flight *vt_flight_new(struct vt_writer *writer, uint64_t size)
{
    struct vt_flight *flight = g_new(struct vt_flight, 1);

    *flight = (struct vt_flight){writer, size, g_hash_table_new(NULL, NULL)};
    vt_writer_divert(writer, keep, flight);
    return flight;
}

void vt_flight_free(struct vt_flight *flight)
{
    vt_writer_divert(flight->writer, NULL, NULL);
    g_queue_clear_full(&flight->chunks, (GDestroyNotify)g_bytes_unref);
    g_hash_table_unref(flight->next_positions);
    g_free(flight);
}

void vt_flight_hold(struct vt_flight *flight)
{
    VT_LOCKED(&flight->lock);

    flight->holding = true;
}

static GQueue take_before(struct vt_flight *flight, uint64_t time_ns)
{
    VT_LOCKED(&flight->lock);
    GQueue taken = G_QUEUE_INIT;
    uint64_t size = 0;

    for (guint count = flight->chunks.length; count; count--) {
        GBytes *chunk = g_queue_pop_head(&flight->chunks);
        bool before = header_of(chunk)->start_ns < time_ns;

        size += before ? g_bytes_get_size(chunk) : 0;
        g_queue_push_tail(before ? &taken : &flight->chunks, chunk);
    }
    flight->held_size -= size;
    flight->holding = false;
    discard_oldest(&taken, size, flight->size);
    return taken;
}

static int by_position(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    uint64_t first = header_of((GBytes *)a)->position, second = header_of((GBytes *)b)->position;

    return (first > second) - (first < second);
}

/* Trace that was let go on purpose is no gap: what follows it begins a span. */
static void mark_span(struct vt_flight *flight, const struct vt_chunk_header *piece)
{
    void *stream = GUINT_TO_POINTER(piece->id);
    struct vt_span_record span = {piece->position, 1, piece->id, VT_QUALITY_EXACT};

    if (piece->position != (uint64_t)g_hash_table_lookup(flight->next_positions, stream))
        vt_writer_record(flight->writer, VT_RECORD_SPAN, &span, sizeof(span), NULL, 0);
    g_hash_table_insert(flight->next_positions, stream, (void *)(piece->position + 1));
}

void vt_flight_save(struct vt_flight *flight, uint64_t time_ns)
{
    GQueue chunks = take_before(flight, time_ns);

    g_queue_sort(&chunks, by_position, NULL);
    while (chunks.length) {
        g_autoptr(GBytes) chunk = g_queue_pop_head(&chunks);

        if (is_trace(chunk))
            mark_span(flight, header_of(chunk));
        vt_writer_stored_chunk(flight->writer, header_of(chunk));
    }
}
