#include "decoder/import/perf_aux.h"

#define MAX_PADDING 7
/* The converter holds on to what it is given until the next end, so large parts go in steps. */
#define STEP (1 << 20)

struct mark {
    uint64_t offset;
    uint64_t size;
    uint64_t flags;
    struct vt_perf_origin origin;
};

struct ring {
    struct vt_perf_buffer *buffer;
    GQueue marks;
    uint64_t format;  /* the latest mark's flags that tell frames from raw trace */
    GByteArray *held; /* or NULL */
    uint64_t held_offset;
    uint64_t position; /* all before this has been handed over */
};

struct vt_perf_aux {
    struct vt_perf_converter *converter;
    bool snapshots;
    bool per_thread;   /* as the latest blob tells */
    GQueue marks;      /* not yet sorted by ring */
    GHashTable *rings; /* by buffer */
};

static void ring_free(void *data)
{
    struct ring *ring = data;

    g_queue_clear_full(&ring->marks, g_free);
    g_free(ring);
}

struct vt_perf_aux *vt_perf_aux_new(struct vt_perf_converter *converter, bool snapshots)
{
    struct vt_perf_aux *aux = g_new0(struct vt_perf_aux, 1);

    aux->converter = converter;
    aux->snapshots = snapshots;
    aux->rings = g_hash_table_new_full(NULL, NULL, NULL, ring_free);
    return aux;
}

static struct ring *ring_of(struct vt_perf_aux *aux, int32_t cpu, uint32_t tid)
{
    struct vt_perf_buffer *buffer = vt_perf_buffer(aux->converter, aux->per_thread ? -1 : cpu, tid);
    struct ring *ring = g_hash_table_lookup(aux->rings, buffer);

    if (!ring) {
        ring = g_new0(struct ring, 1);
        ring->buffer = buffer;
        g_hash_table_insert(aux->rings, buffer, ring);
    }
    return ring;
}

void vt_perf_aux_add_mark(struct vt_perf_aux *aux, struct vt_cursor body,
                          const struct vt_perf_origin *origin)
{
    struct mark *mark = g_new(struct mark, 1);

    vt_cursor_read(&body, mark, offsetof(struct mark, origin));
    mark->origin = *origin;
    g_queue_push_tail(&aux->marks, mark);
}

static void sort_marks(struct vt_perf_aux *aux)
{
    for (struct mark *mark; (mark = g_queue_pop_head(&aux->marks));) {
        struct ring *ring = ring_of(aux, mark->origin.cpu, mark->origin.tid);

        ring->format = mark->flags & PERF_AUX_FLAG_PMU_FORMAT_TYPE_MASK;
        g_queue_push_tail(&ring->marks, mark);
    }
}

/* Hands over the held bytes before ring offset @end, and then the @flags of their record. */
static void hand_over(struct ring *ring, uint64_t end, uint64_t time, uint64_t flags)
{
    uint64_t step_flags = flags;

    while (ring->position < end) {
        size_t size = MIN(end - ring->position, STEP);

        vt_perf_buffer_add(ring->buffer, ring->held->data + (ring->position - ring->held_offset),
                           size, step_flags);
        ring->position += size;
        step_flags = ring->format;
        if (ring->position < end)
            vt_perf_buffer_end(ring->buffer, time, step_flags);
    }
    vt_perf_buffer_end(ring->buffer, time, flags);
}

static bool is_padding(const struct ring *ring, uint64_t start)
{
    static const uint8_t zeros[MAX_PADDING];
    uint64_t index = start - ring->held_offset;

    return start >= ring->position && index <= ring->held->len &&
           ring->held->len - index <= MAX_PADDING &&
           !memcmp(ring->held->data + index, zeros, ring->held->len - index);
}

/* Hands over the held blob. The next one starts at @next, or that is UINT64_MAX. */
static void release(struct ring *ring, uint64_t next)
{
    uint64_t end = is_padding(ring, next) ? next : ring->held_offset + ring->held->len;
    struct mark *mark;
    bool marked = false;

    while ((mark = g_queue_peek_head(&ring->marks)) && mark->offset <= end &&
           mark->size <= end - mark->offset) {
        hand_over(ring, mark->offset + mark->size, mark->origin.time, mark->flags);
        g_free(g_queue_pop_head(&ring->marks));
        marked = true;
    }
    if (ring->position < end && !(marked && next == UINT64_MAX && is_padding(ring, ring->position)))
        hand_over(ring, end, 0, ring->format);
    if (next != UINT64_MAX ? next != end : mark && mark->size)
        vt_perf_buffer_lose(ring->buffer, mark ? mark->origin.time : 0,
                            "perf did not save this part of the trace");
    g_clear_pointer(&ring->held, g_byte_array_unref);
}

void vt_perf_aux_add_blob(struct vt_perf_aux *aux, const struct vt_perf_blob *blob,
                          GByteArray *bytes)
{
    aux->per_thread = blob->cpu < 0;
    sort_marks(aux);

    struct ring *ring = ring_of(aux, blob->cpu, blob->tid);
    uint64_t offset = MIN(blob->offset, INT64_MAX);

    if (aux->snapshots) {
        const struct mark *latest = g_queue_peek_tail(&ring->marks);
        /* Only a copy of the whole ring has a size that is a power of two, but by chance. */
        size_t seam = bytes->len & (bytes->len - 1) ? 0 : -offset & (bytes->len - 1);

        vt_perf_buffer_snapshot(ring->buffer, bytes->data, bytes->len, seam,
                                latest ? latest->origin.time : 0, ring->format);
        g_queue_clear_full(&ring->marks, g_free);
        g_byte_array_unref(bytes);
        return;
    }
    if (ring->held)
        release(ring, offset);
    ring->held = bytes;
    ring->held_offset = ring->position = offset;
}

void vt_perf_aux_close(struct vt_perf_aux *aux)
{
    GHashTableIter each;
    struct ring *ring;

    sort_marks(aux);
    g_hash_table_iter_init(&each, aux->rings);
    while (g_hash_table_iter_next(&each, NULL, (void **)&ring)) {
        if (ring->held)
            release(ring, UINT64_MAX);
        /* A record with no bytes still tells of a loss. */
        for (GList *link = ring->marks.head; link && !aux->snapshots; link = link->next) {
            const struct mark *mark = link->data;

            vt_perf_buffer_end(ring->buffer, mark->origin.time, mark->flags);
        }
    }
    g_hash_table_unref(aux->rings);
    g_free(aux);
}
