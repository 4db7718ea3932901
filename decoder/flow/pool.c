#include "decoder/flow/pool.h"

#include <inttypes.h>

#include "decoder/etm/etm.h"
#include "decoder/pt/pt.h"
#include "decoder/space.h"
#include "lib/recording/memory.h"

G_STATIC_ASSERT(VT_TRACE_PADDING >= VT_OPERANDS_PADDING);

/* One thread rebuilds the stacks, and cannot keep up with more than this. */
#define MAX_JOBS 6
#define EXIT_PIECES 3
/* Nothing more is decoded while so much is waiting. Code that seldom repeats takes many steps. */
#define MAX_READY_BYTES (36U << 20)
#define MAX_SPARE_STEPS (3U << 19)

struct worker {
    struct vt_pool *pool;
    GThread *thread;
    struct vt_scout scout;
    GHashTable *states; /* by decoder */
    GByteArray *traces[VT_BATCH_PIECES];
    size_t last_steps; /* in its last piece */
};

struct vt_pool {
    const struct vt_model *model;
    const GPtrArray *pieces;
    const struct vt_flow_options *options;
    enum vt_listing listing;
    unsigned jobs;
    struct worker workers[MAX_JOBS]; /* the first is the thread that takes */

    GMutex lock;
    GCond changed;
    /* The pieces from @started to before @past are yet to be started. */
    guint started;
    guint past;
    guint taken;
    size_t ready_bytes; /* of those before @past */
    bool closing;
    struct vt_course **ready; /* by piece number */
    GSList *spare;
};

const struct vt_packet_decoder *vt_pool_decoder(const struct vt_stream *stream, bool reference)
{
    switch (stream->record.source) {
    case VT_SOURCE_SOFT:
    case VT_SOURCE_INTEL_PT:
#if VT_HAVE_LIBIPT
        return reference ? &vt_pt_reference_decoder : &vt_pt_decoder;
#else
        return reference ? NULL : &vt_pt_decoder;
#endif
    case VT_SOURCE_CORESIGHT:
        return reference ? &vt_etm_reference_decoder : &vt_etm_decoder;
    default:
        return NULL;
    }
}

static void load(const struct vt_pool *pool, const struct vt_chunk *chunk, GByteArray *out,
                 struct vt_track *track)
{
    g_autoptr(GError) error = NULL;
    size_t size = chunk->header.size;

    memset(g_byte_array_set_size(out, size + VT_TRACE_PADDING)->data + size, 0, VT_TRACE_PADDING);
    g_byte_array_set_size(out, size);
    if (!vt_reader_load(pool->model->reader, chunk, out->data, &error)) {
        g_byte_array_set_size(out, 0);
        vt_track_gap(track, "%s", error->message);
    }
}

static bool has_mark(const struct vt_course *course, enum vt_mark_kind kind)
{
    for (guint i = 0; i < course->marks->len; i++)
        if (g_array_index(course->marks, struct vt_mark, i).kind == kind)
            return true;
    return false;
}

static void finish(struct vt_track *track)
{
    const struct vt_course *course = track->course;
    const struct vt_chunk_header *header = &course->piece->trace->header;

    if (course->piece->stream->record.source == VT_SOURCE_SOFT && header->count &&
        header->count != course->instructions && !has_mark(course, VT_MARK_GAP) &&
        !has_mark(course, VT_MARK_MISSING))
        vt_track_gap(track, "a piece of %" PRIu64 " instructions decodes to %" PRIu64,
                     header->count, course->instructions);
    if (!has_mark(course, VT_MARK_TIME) && header->end_ns)
        vt_track_time(track, header->end_ns);
    vt_track_close(track);
}

/* A listing needs no addresses in a piece that ends before its window. */
static bool is_listed(const struct vt_pool *pool, const struct vt_piece *piece)
{
    uint64_t end_ns = piece->trace->header.end_ns;

    if (pool->listing & VT_LIST_WINDOWS && piece->operands)
        return !(pool->listing & VT_LIST_PREVIEWS) ||
               !vt_space_is_fixed(vt_model_space(pool->model, piece->stream->record.space));
    return pool->listing & VT_LIST_ALL &&
           (!pool->options->from_ns || piece->stream->record.source != VT_SOURCE_SOFT ||
            end_ns - pool->model->start.time_ns >= pool->options->from_ns);
}

static const struct vt_packet_decoder *decoder_of(const struct vt_pool *pool, guint index)
{
    return vt_pool_decoder(((const struct vt_piece *)pool->pieces->pdata[index])->stream,
                           pool->options->reference);
}

static void decode(struct worker *worker, guint first, struct vt_course **courses, unsigned count)
{
    const struct vt_pool *pool = worker->pool;
    const struct vt_packet_decoder *decoder = decoder_of(pool, first);
    struct vt_track tracks[VT_BATCH_PIECES];
    struct vt_decode_job jobs[VT_BATCH_PIECES];
    void *state;

    if (!g_hash_table_lookup_extended(worker->states, decoder, NULL, &state)) {
        state = decoder->create();
        g_hash_table_insert(worker->states, (void *)decoder, state);
    }
    for (unsigned i = 0; i < count; i++) {
        const struct vt_piece *piece = pool->pieces->pdata[first + i];

        courses[i]->listing = is_listed(pool, piece);
        vt_track_open(&tracks[i], pool->model, &worker->scout, courses[i], piece);
        if (piece->events)
            load(pool, piece->events, courses[i]->events, &tracks[i]);
        if (piece->operands && pool->listing & VT_LIST_WINDOWS) {
            load(pool, piece->operands, worker->traces[i], &tracks[i]);
            vt_operands_expand(worker->traces[i], courses[i]->operands);
        }
        load(pool, piece->trace, worker->traces[i], &tracks[i]);
        /* Each time that a course grows, all cores are interrupted. */
        vt_course_reserve(courses[i], MIN(worker->last_steps, worker->traces[i]->len));
        jobs[i] = (struct vt_decode_job){piece, worker->traces[i]->data, worker->traces[i]->len,
                                         &tracks[i]};
        if (!decoder->decode_batch)
            decoder->decode(state, piece, jobs[i].trace, jobs[i].size, &tracks[i]);
    }
    if (decoder->decode_batch)
        decoder->decode_batch(state, jobs, count);
    for (unsigned i = 0; i < count; i++)
        finish(&tracks[i]);
    worker->last_steps = courses[count - 1]->step_count;
}

static size_t weight_of(const struct vt_course *course)
{
    return course->step_capacity * sizeof(*course->steps) +
           course->marks->len * sizeof(struct vt_mark) + course->events->len +
           course->operands->len;
}

/* How many pieces from @first on to decode at once. */
static unsigned batch_size(const struct vt_pool *pool, guint first)
{
    guint left = pool->past - first;
    unsigned most = pool->listing || pool->options->reference ? 1 : VT_BATCH_PIECES;
    unsigned count = 0;

    /* Batches shrink towards the end, so that all jobs finish together. */
    if (pool->jobs > 1 && first == pool->started)
        most = MIN(most, left / pool->jobs + 1);
    most = MIN(most, left);
    while (count < most && (!count || (decoder_of(pool, first)->decode_batch &&
                                       decoder_of(pool, first + count) == decoder_of(pool, first))))
        count++;
    return count;
}

/* With the lock held, which it lets go of meanwhile. */
static void work(struct worker *worker, guint first, unsigned count)
{
    struct vt_pool *pool = worker->pool;
    struct vt_course *courses[VT_BATCH_PIECES];

    for (unsigned i = 0; i < count; i++) {
        courses[i] = pool->spare ? pool->spare->data : vt_course_new();
        pool->spare = g_slist_delete_link(pool->spare, pool->spare);
    }
    g_mutex_unlock(&pool->lock);
    decode(worker, first, courses, count);
    g_mutex_lock(&pool->lock);
    for (unsigned i = 0; i < count; i++) {
        pool->ready[first + i] = courses[i];
        pool->ready_bytes += first < pool->past ? weight_of(courses[i]) : 0;
    }
    g_cond_broadcast(&pool->changed);
}

/* With the lock held. Decodes the next batch, or waits for a change if there is none to start. */
static void work_or_wait(struct worker *worker)
{
    struct vt_pool *pool = worker->pool;
    guint first = pool->started;
    unsigned count =
        pool->ready_bytes > MAX_READY_BYTES && first > pool->taken ? 0 : batch_size(pool, first);

    pool->started += count;
    if (count)
        work(worker, first, count);
    else
        g_cond_wait(&pool->changed, &pool->lock);
}

/*
 * A program's exit is code that runs once, which is slow to decode. At the end, the other jobs
 * would have nothing to do meanwhile.
 */
static void work_on_exit(struct worker *worker)
{
    struct vt_pool *pool = worker->pool;
    guint first = pool->past - EXIT_PIECES;

    if (pool->past - pool->started <= EXIT_PIECES || batch_size(pool, first) != EXIT_PIECES)
        return;
    pool->past = first;
    work(worker, first, EXIT_PIECES);
}

static void destroy_state(void *decoder, void *state, G_GNUC_UNUSED void *data)
{
    ((const struct vt_packet_decoder *)decoder)->destroy(state);
}

static void retire(struct worker *worker)
{
    g_hash_table_foreach(worker->states, destroy_state, NULL);
    g_hash_table_unref(worker->states);
    for (unsigned i = 0; i < VT_BATCH_PIECES; i++)
        g_byte_array_unref(worker->traces[i]);
    vt_scout_clear(&worker->scout);
}

static void *serve(void *data)
{
    struct worker *worker = data;
    struct vt_pool *pool = worker->pool;

    g_mutex_lock(&pool->lock);
    if (worker == &pool->workers[1])
        work_on_exit(worker);
    while (!pool->closing && pool->started < pool->past)
        work_or_wait(worker);

    GSList *spare = g_steal_pointer(&pool->spare);

    g_mutex_unlock(&pool->lock);
    g_slist_free_full(spare, (GDestroyNotify)vt_course_free);
    retire(worker);
    return NULL;
}

struct vt_pool *vt_pool_new(const struct vt_model *model, struct vt_atlas *atlas,
                            const GPtrArray *pieces, const struct vt_flow_options *options,
                            enum vt_listing listing)
{
    struct vt_pool *pool = g_new(struct vt_pool, 1);
    unsigned jobs = MIN(options->jobs ?: g_get_num_processors(), MAX_JOBS);

    *pool = (struct vt_pool){model, pieces, options, listing, MAX(MIN(jobs, pieces->len), 1)};
    pool->past = pieces->len;
    pool->ready = g_new0(struct vt_course *, pieces->len);
    g_mutex_init(&pool->lock);
    g_cond_init(&pool->changed);
    for (unsigned i = 0; i < pool->jobs; i++) {
        struct worker *worker = &pool->workers[i];

        *worker = (struct worker){pool, NULL, {atlas}, g_hash_table_new(NULL, NULL)};
        for (unsigned j = 0; j < VT_BATCH_PIECES; j++)
            worker->traces[j] = g_byte_array_new();
        if (i)
            worker->thread = g_thread_new("decode", serve, worker);
    }
    return pool;
}

void vt_pool_free(struct vt_pool *pool)
{
    g_mutex_lock(&pool->lock);
    pool->closing = true;
    g_cond_broadcast(&pool->changed);
    g_mutex_unlock(&pool->lock);
    retire(&pool->workers[0]);
    for (unsigned i = 1; i < pool->jobs; i++)
        g_thread_join(pool->workers[i].thread);
    for (guint i = pool->taken; i < pool->pieces->len; i++)
        g_clear_pointer(&pool->ready[i], vt_course_free);
    g_free(pool->ready);
    g_slist_free_full(pool->spare, (GDestroyNotify)vt_course_free);
    g_cond_clear(&pool->changed);
    g_mutex_clear(&pool->lock);
    g_free(pool);
}

struct vt_course *vt_pool_take(struct vt_pool *pool)
{
    struct vt_course **slot = &pool->ready[pool->taken];

    g_mutex_lock(&pool->lock);
    while (!*slot)
        work_or_wait(&pool->workers[0]);

    struct vt_course *course = g_steal_pointer(slot);

    pool->ready_bytes -= pool->taken++ < pool->past ? weight_of(course) : 0;
    g_cond_broadcast(&pool->changed);
    g_mutex_unlock(&pool->lock);
    return course;
}

void vt_pool_give_back(struct vt_pool *pool, struct vt_course *course)
{
    if (course->step_capacity > MAX_SPARE_STEPS && !course->listing) {
        vt_course_free(course);
        return;
    }
    g_mutex_lock(&pool->lock);
    pool->spare = g_slist_prepend(pool->spare, course);
    g_mutex_unlock(&pool->lock);
}
