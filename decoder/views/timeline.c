#include "decoder/views/timeline.h"

#include "decoder/views/parts.h"
#include "decoder/views/waits.h"
#include "lib/base/units.h"

/* Past this many instructions, looking at every call takes seconds, and few would be kept. */
#define LONG_TRACE 100000000
#define LEAST_INSTRUCTIONS 1000
#define INSTRUCTIONS_PER_BYTE 10

struct pool {
    GArray *slices;
    size_t most;
    uint64_t shortest;
};

struct vt_timeline {
    struct vt_call_follower follower;
    struct vt_timeline_options options;
    const struct vt_flow *flow;
    const struct vt_model *model;
    uint64_t from_ns;
    bool timed;
    struct pool calls;
    struct pool sampled;
    struct pool waits;
};

static void clear_slice(void *slice)
{
    g_clear_pointer(&((struct vt_slice *)slice)->values, g_array_unref);
}

static struct pool new_pool(size_t most)
{
    struct pool pool = {g_array_new(FALSE, FALSE, sizeof(struct vt_slice)), most};

    g_array_set_clear_func(pool.slices, clear_slice);
    return pool;
}

static int compare_durations(const void *a, const void *b)
{
    return vt_descending(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Raises the minimum duration until no more than the allowance is left. */
static void trim(struct pool *pool)
{
    struct vt_slice *slices = (struct vt_slice *)pool->slices->data;
    guint count = pool->slices->len;

    if (count <= pool->most)
        return;

    g_autofree uint64_t *durations = g_new(uint64_t, count);

    for (guint i = 0; i < count; i++)
        durations[i] = slices[i].duration;
    qsort(durations, count, sizeof(*durations), compare_durations);
    pool->shortest = durations[pool->most] + 1;
    for (guint i = count; i--;)
        if (slices[i].duration < pool->shortest)
            g_array_remove_index_fast(pool->slices, i);
}

static void add_slice(struct pool *pool, const struct vt_slice *slice)
{
    if (slice->values)
        g_array_ref(slice->values);
    g_array_append_vals(pool->slices, slice, 1);
    if (pool->slices->len > 2 * pool->most)
        trim(pool);
}

static bool wants(struct vt_call_follower *follower, const struct vt_routine *routine)
{
    const struct vt_timeline_options *options = &((struct vt_timeline *)follower)->options;

    return options->selects(options->data, routine);
}

static void on_call(struct vt_call_follower *follower, const struct vt_call *call)
{
    struct vt_timeline *timeline = (struct vt_timeline *)follower;
    const struct vt_strand *strand = call->strand;
    uint64_t instructions = strand->cost.instructions - call->since_instruction;
    uint64_t since_ns = MAX(call->since_ns, timeline->from_ns);
    uint64_t duration =
        timeline->timed ? strand->now_ns - MIN(since_ns, strand->now_ns) : instructions;
    /* One that is long enough anyway must not go when the sampled ones are thinned out. */
    bool by_length = duration >= timeline->calls.shortest;
    bool by_values = call->values && duration >= timeline->sampled.shortest;

    if (!by_length && !by_values)
        return;

    const struct vt_context *context = strand->frame->context;
    struct vt_slice slice = {
        .start =
            timeline->timed ? vt_model_elapsed(timeline->model, since_ns) : call->since_instruction,
        .duration = duration,
        .routine = context->routine,
        .instructions = instructions,
        .values = call->values,
        .tid = strand->tid,
        .depth = context->depth - 1,
    };

    if ((call->values || !follower->wants) && !wants(follower, context->routine))
        return;
    if (by_length)
        add_slice(&timeline->calls, &slice);
    if (by_values)
        add_slice(&timeline->sampled, &slice);
}

static void on_event(struct vt_call_follower *follower, const struct vt_strand *strand,
                     const struct vt_flow_event *event)
{
    struct vt_timeline *timeline = (struct vt_timeline *)follower;
    struct vt_slice slice = {vt_model_elapsed(timeline->model, strand->now_ns), event->duration_ns,
                             .tid = strand->tid, .depth = strand->context->depth};

    if (timeline->timed && vt_wait_of_event(event, &slice.syscall) &&
        slice.duration >= MAX(timeline->waits.shortest, 1))
        add_slice(&timeline->waits, &slice);
}

/* The calls to pass over unseen are those under this many instructions; 0 looks at every one. */
static uint64_t least_instructions(const struct vt_model *model,
                                   const struct vt_timeline_options *options)
{
    g_autoptr(GPtrArray) pieces = vt_pieces_within(model, options->filter);
    uint64_t instructions = 0;

    for (guint i = 0; i < pieces->len; i++) {
        const struct vt_chunk_header *header =
            &((struct vt_piece *)pieces->pdata[i])->trace->header;

        instructions += header->count ?: (uint64_t)header->size * INSTRUCTIONS_PER_BYTE;
    }
    if (options->selects_few || options->filter->under || options->filter->call.tid ||
        instructions < LONG_TRACE || options->most_calls > instructions / LEAST_INSTRUCTIONS)
        return 0;
    return MAX(instructions / MAX(options->most_calls, 1) / 20, LEAST_INSTRUCTIONS);
}

struct vt_timeline *vt_timeline_new(struct vt_flow *flow, const struct vt_timeline_options *options)
{
    struct vt_timeline *timeline = g_new(struct vt_timeline, 1);
    uint64_t least = least_instructions(flow->model, options);

    *timeline = (struct vt_timeline){
        .follower = {.least_instructions = least,
                     .wants = least ? NULL : wants,
                     .ended = on_call,
                     .event = on_event},
        .options = *options,
        .flow = flow,
        .model = flow->model,
        .from_ns = flow->model->start.time_ns + options->filter->from_ns,
        .timed = vt_model_is_timed(flow->model),
        .calls = new_pool(options->most_calls),
        .sampled = new_pool(options->most_sampled),
        .waits = new_pool(options->most_waits),
    };
    vt_call_follower_start(&timeline->follower, flow, options->most_sampled);
    return timeline;
}

void vt_timeline_free(struct vt_timeline *timeline)
{
    vt_call_follower_clear(&timeline->follower);
    g_array_unref(timeline->calls.slices);
    g_array_unref(timeline->sampled.slices);
    g_array_unref(timeline->waits.slices);
    g_free(timeline);
}

static int compare_starts(const void *left, const void *right)
{
    const struct vt_slice *a = left, *b = right;

    return vt_descending(b->tid, a->tid) ?: vt_descending(b->start, a->start) ?: vt_descending(a->duration, b->duration) ?: vt_descending(b->depth, a->depth);
}

/* Copies the slices of @pool that took less than @limit. */
static void copy_slices(GArray *into, struct pool *pool, uint64_t limit)
{
    trim(pool);
    for (guint i = 0; i < pool->slices->len; i++) {
        struct vt_slice *slice = &g_array_index(pool->slices, struct vt_slice, i);

        if (slice->duration < limit) {
            g_array_append_vals(into, slice, 1);
            slice->values = NULL;
        }
    }
}

struct vt_slices vt_timeline_finish(struct vt_timeline *timeline)
{
    GArray *all = timeline->calls.slices;
    struct vt_cost cost = timeline->flow->cost;
    double pace =
        timeline->timed ? (double)(cost.ns - cost.wait_ns) / (double)MAX(cost.instructions, 1) : 1;
    uint64_t unseen = vt_whole(pace * (double)timeline->follower.least_instructions);

    trim(&timeline->calls);
    copy_slices(all, &timeline->sampled, timeline->calls.shortest);
    copy_slices(all, &timeline->waits, UINT64_MAX);
    g_array_sort(all, compare_starts);
    return (struct vt_slices){(struct vt_slice *)all->data, all->len,
                              MAX(timeline->calls.shortest, unseen), timeline->timed};
}
