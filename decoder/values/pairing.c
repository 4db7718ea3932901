#include "decoder/values/pairing.h"

#define SLACK VT_HIT_CLOCK_SLACK_NS

/* One thread at one site. */
struct lane {
    GQueue hits;
    struct vt_hit *paired;
    bool anchored;
    uint64_t ordinal; /* of the next trap, if anchored */
    bool trapped;     /* since the last cut, and then no later than @last_trap_ns */
    uint64_t last_trap_ns;
};

struct thread {
    struct vt_pairing *pairing;
    uint32_t tid;
    GQueue chunks;
    uint64_t loaded_ns; /* the time of the last hit that has been loaded */
    GHashTable *lanes;  /* by site */
};

struct vt_pairing {
    struct vt_reader *reader;
    GHashTable *threads; /* by tid */
    GPtrArray *order;    /* the same, in the order of the file */
    vt_unpaired_fn *unpaired;
    void *data;
};

static void lane_free(void *data)
{
    struct lane *lane = data;

    g_queue_clear_full(&lane->hits, g_free);
    g_free(lane->paired);
    g_free(lane);
}

static void thread_free(void *data)
{
    struct thread *thread = data;

    g_queue_clear(&thread->chunks);
    g_hash_table_unref(thread->lanes);
    g_free(thread);
}

struct vt_pairing *vt_pairing_new(const struct vt_model *model, vt_unpaired_fn *unpaired,
                                  void *data)
{
    struct vt_pairing *pairing = g_new(struct vt_pairing, 1);
    size_t count;
    const struct vt_chunk *chunks = vt_reader_chunks(model->reader, &count);

    *pairing = (struct vt_pairing){model->reader, g_hash_table_new(NULL, NULL),
                                   g_ptr_array_new_with_free_func(thread_free), unpaired, data};
    for (size_t i = 0; i < count; i++) {
        if (chunks[i].header.kind != VT_CHUNK_HITS)
            continue;

        void *key = GUINT_TO_POINTER(chunks[i].header.id);
        struct thread *thread = g_hash_table_lookup(pairing->threads, key);

        if (!thread) {
            thread = g_new(struct thread, 1);
            *thread = (struct thread){pairing, chunks[i].header.id,
                                      .lanes = g_hash_table_new_full(NULL, NULL, NULL, lane_free)};
            g_hash_table_insert(pairing->threads, key, thread);
            g_ptr_array_add(pairing->order, thread);
        }
        g_queue_push_tail(&thread->chunks, (void *)&chunks[i]);
    }
    return pairing;
}

void vt_pairing_free(struct vt_pairing *pairing)
{
    g_hash_table_unref(pairing->threads);
    g_ptr_array_unref(pairing->order);
    g_free(pairing);
}

static struct lane *lane_of(struct thread *thread, uint32_t site)
{
    struct lane *lane = g_hash_table_lookup(thread->lanes, GUINT_TO_POINTER(site));

    if (!lane) {
        lane = g_new0(struct lane, 1);
        g_hash_table_insert(thread->lanes, GUINT_TO_POINTER(site), lane);
    }
    return lane;
}

static void give_up_on_first(struct thread *thread, struct lane *lane)
{
    g_autofree struct vt_hit *hit = g_queue_pop_head(&lane->hits);

    if (!(hit->flags & VT_HIT_ANCHOR))
        thread->pairing->unpaired(thread->tid, hit, thread->pairing->data);
}

static void give_up_before(struct thread *thread, struct lane *lane, uint64_t time_ns)
{
    for (struct vt_hit *hit; (hit = g_queue_peek_head(&lane->hits)) &&
                             (time_ns == UINT64_MAX || hit->time_ns + SLACK < time_ns);) {
        /* Its trap should have come by now, so the count is off. */
        lane->anchored &= hit->ordinal < lane->ordinal;
        give_up_on_first(thread, lane);
    }
}

static void give_up_in_all_lanes(struct thread *thread, uint64_t time_ns)
{
    GHashTableIter iterator;
    void *lane;

    for (g_hash_table_iter_init(&iterator, thread->lanes);
         g_hash_table_iter_next(&iterator, NULL, &lane);)
        give_up_before(thread, lane, time_ns);
}

/* The samples of a damaged chunk are simply missing, as if they had not been taken. */
static void load_chunk(struct thread *thread)
{
    const struct vt_chunk *chunk = g_queue_pop_head(&thread->chunks);
    g_autofree uint8_t *bytes = g_malloc(chunk->header.size);
    struct vt_cursor hits = vt_cursor(bytes, chunk->header.size);

    if (!vt_reader_load(thread->pairing->reader, chunk, bytes, NULL))
        return;
    for (struct vt_hit hit; vt_cursor_read(&hits, &hit, sizeof(hit));) {
        const uint8_t *sample = vt_cursor_take(&hits, hit.size);

        if (!sample)
            break;
        g_queue_push_tail(&lane_of(thread, hit.site)->hits,
                          g_memdup2(sample - sizeof(hit), sizeof(hit) + hit.size));
        thread->loaded_ns = hit.time_ns;
    }
}

/* The trace has no trap from @from_ns to @until_ns, and the next one is at hand. */
static void anchor(struct lane *lane, uint64_t from_ns, uint64_t until_ns)
{
    for (GList *link = lane->hits.head; link && from_ns <= until_ns; link = link->next) {
        const struct vt_hit *hit = link->data;

        if (hit->time_ns < from_ns + SLACK)
            continue;
        if (MAX(from_ns, hit->quiet_ns + SLACK) <= MIN(until_ns, hit->time_ns - SLACK)) {
            lane->anchored = true;
            lane->ordinal = hit->ordinal;
        }
        return;
    }
}

const struct vt_hit *vt_pairing_trap(struct vt_pairing *pairing, const struct vt_trap *trap)
{
    struct thread *thread = g_hash_table_lookup(pairing->threads, GUINT_TO_POINTER(trap->tid));

    if (!thread)
        return NULL;

    struct lane *lane = lane_of(thread, trap->site);
    uint64_t latest_ns = MIN(trap->latest_ns, UINT64_MAX - SLACK) + SLACK;
    struct vt_hit *hit;

    while (thread->chunks.length && thread->loaded_ns <= latest_ns) {
        load_chunk(thread);
        give_up_in_all_lanes(thread, trap->earliest_ns);
    }
    give_up_before(thread, lane, trap->earliest_ns);
    anchor(lane, lane->trapped ? lane->last_trap_ns : trap->since_ns, trap->earliest_ns);
    lane->trapped = true;
    lane->last_trap_ns = trap->latest_ns;
    if (!lane->anchored)
        return NULL;

    uint64_t ordinal = lane->ordinal++;

    while ((hit = g_queue_peek_head(&lane->hits)) && hit->ordinal < ordinal)
        give_up_on_first(thread, lane);
    if (!hit || hit->ordinal != ordinal)
        return NULL;
    lane->anchored = hit->time_ns <= latest_ns;
    if (!lane->anchored)
        return NULL;
    g_free(lane->paired);
    lane->paired = g_queue_pop_head(&lane->hits);
    return hit->flags & VT_HIT_ANCHOR ? NULL : hit;
}

void vt_pairing_cut(struct vt_pairing *pairing, uint32_t tid)
{
    struct thread *thread = g_hash_table_lookup(pairing->threads, GUINT_TO_POINTER(tid));
    GHashTableIter iterator;
    struct lane *lane;

    if (!thread)
        return;
    for (g_hash_table_iter_init(&iterator, thread->lanes);
         g_hash_table_iter_next(&iterator, NULL, (void **)&lane);)
        lane->anchored = lane->trapped = false;
}

void vt_pairing_finish(struct vt_pairing *pairing)
{
    for (guint i = 0; i < pairing->order->len; i++) {
        struct thread *thread = pairing->order->pdata[i];

        give_up_in_all_lanes(thread, UINT64_MAX);
        while (thread->chunks.length) {
            load_chunk(thread);
            give_up_in_all_lanes(thread, UINT64_MAX);
        }
    }
}
