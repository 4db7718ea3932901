#include "decoder/memory/simulator.h"

#include <math.h>

#include "decoder/memory/reuse.h"
#include "decoder/values/distinct.h"

#define BATCH_REFERENCES 16384
#define BATCHES 32
#define PART_REFERENCES 256

/* Each has caches of its own, as on a core of its own. */
struct thread {
    bool started;
    struct vt_caches caches[VT_MAX_HIERARCHIES];
    struct vt_reuse reuse;
    double recent[VT_SPATIAL_ACCESSES]; /* its last addresses */
};

struct turn {
    const struct vt_piece *piece;
    double weight;
    bool continues;
};

struct batch {
    struct turn turn;
    size_t count;
    struct vt_reference references[BATCH_REFERENCES + PART_REFERENCES];
};

/* What only the simulating thread touches. */
struct machine {
    const struct vt_model *model;
    const struct vt_hierarchy *hierarchies;
    size_t hierarchy_count;
    GAsyncQueue *spare;
    /* For a part of a batch. Addresses are doubles, which any processor's vectors can compare. */
    double addresses[VT_SPATIAL_ACCESSES + PART_REFERENCES];
    int32_t nearest[PART_REFERENCES];
    uint8_t reuse_buckets[PART_REFERENCES];
    struct thread threads[]; /* by stream */
};

struct whole {
    struct vt_simulator filling;
    struct batch *batch;
    GAsyncQueue *spare;
    GThreadPool *runner; /* NULL if the caller's thread does it all */
    struct machine *machine;
};

static inline unsigned bucket_of(uint64_t distance, unsigned buckets)
{
    return 63 ^ __builtin_clzll(2 * MIN(distance, 1ULL << (buckets - 2)) + 1);
}

static inline double nearer(double a, double b)
{
    return a < b ? a : b;
}

static inline struct vt_locality *locality_of(const struct vt_reference *reference)
{
    return (struct vt_locality *)(uintptr_t)reference->locality;
}

/*
 * Each measure has a loop of its own, and the counting another. In one loop, each load would wait
 * for the stores before it, whose addresses come late.
 */
struct part {
    struct thread *thread;
    const struct vt_reference *references;
    size_t count;
    double weight;
};

static void measure_space(struct machine *machine, struct part part)
{
    double *addresses = machine->addresses;

    memcpy(addresses, part.thread->recent, sizeof(part.thread->recent));
    for (size_t i = 0; i < part.count; i++)
        addresses[VT_SPATIAL_ACCESSES + i] =
            (double)(int64_t)(part.references[i].address << 11 >> 11);
    memcpy(part.thread->recent, addresses + part.count, sizeof(part.thread->recent));
    for (size_t i = 0; i < PART_REFERENCES; i++) {
        double nearest = INT32_MAX;

#pragma GCC unroll 8
        for (size_t j = 0; j < VT_SPATIAL_ACCESSES; j++)
            nearest = nearer(
                fabs(machine->addresses[i + j] - machine->addresses[i + VT_SPATIAL_ACCESSES]),
                nearest);
        machine->nearest[i] = (int32_t)nearest;
    }
}

static void measure_reuse(struct machine *machine, struct part part)
{
    for (size_t i = 0; i < part.count; i++) {
        uint64_t line = part.references[i].address >> VT_REUSE_LINE_BITS;

        /* They are in another core's cache. */
        __builtin_prefetch(&part.references[i + PART_REFERENCES]);
        machine->reuse_buckets[i] =
            bucket_of(vt_reuse_distance(&part.thread->reuse, line), VT_REUSE_BUCKETS);
    }
}

static void count_references(const struct machine *machine, struct part part)
{
    for (size_t i = 0; i < part.count; i++) {
        struct vt_reference reference = part.references[i];
        struct vt_locality *locality = locality_of(&reference);

        if (!locality)
            continue;
        locality->accesses += part.weight;
        locality->writes += part.weight * reference.writes;
        locality->spatial[bucket_of(machine->nearest[i], VT_SPATIAL_BUCKETS)] += part.weight;
        locality->reuse[machine->reuse_buckets[i]] += part.weight;
        if (reference.new_line)
            vt_distinct_add(locality->lines, VT_WORKING_SET_BITS,
                            vt_mix(reference.address >> VT_REUSE_LINE_BITS));
    }
}

static void count_misses(size_t hierarchy, struct part part)
{
    const struct vt_caches *caches = &part.thread->caches[hierarchy];
    const struct vt_cache_level first = caches->levels[0];

    for (size_t i = 0; i < part.count; i++) {
        struct vt_reference reference = part.references[i];

        if (G_LIKELY(vt_cache_is_newest(&first, reference.address, reference.size)))
            continue;

        struct vt_locality *locality = locality_of(&reference);

        for (unsigned level = vt_caches_access(caches, reference.address, reference.size);
             locality && level--;)
            locality->misses[hierarchy][level] += part.weight;
    }
}

static void stop_thread(struct thread *thread)
{
    for (size_t i = 0; i < VT_MAX_HIERARCHIES; i++)
        vt_caches_clear(&thread->caches[i]);
    vt_reuse_clear(&thread->reuse);
    thread->started = false;
}

static bool has_ended(const struct vt_stream *stream, uint64_t now_ns)
{
    const GArray *pieces = stream->pieces;

    return g_array_index(pieces, struct vt_piece, pieces->len - 1).trace->header.end_ns < now_ns;
}

static struct thread *thread_of(struct machine *machine, const struct vt_piece *piece)
{
    const GPtrArray *streams = machine->model->streams;
    struct thread *thread = &machine->threads[piece->stream->index];

    if (thread->started)
        return thread;
    for (size_t i = 0; i < streams->len; i++)
        if (machine->threads[i].started &&
            has_ended(streams->pdata[i], piece->trace->header.start_ns))
            stop_thread(&machine->threads[i]);
    for (size_t i = 0; i < machine->hierarchy_count; i++)
        vt_caches_init(&thread->caches[i], &machine->hierarchies[i]);
    thread->started = true;
    return thread;
}

static void simulate(void *data, void *context)
{
    struct batch *batch = data;
    struct machine *machine = context;
    struct thread *thread = thread_of(machine, batch->turn.piece);

    if (!batch->turn.continues)
        vt_reuse_restart(&thread->reuse);
    for (size_t done = 0; done < batch->count; done += PART_REFERENCES) {
        struct part part = {thread, batch->references + done,
                            MIN(batch->count - done, PART_REFERENCES), batch->turn.weight};

        measure_space(machine, part);
        measure_reuse(machine, part);
        count_references(machine, part);
        for (size_t i = 0; i < machine->hierarchy_count; i++)
            count_misses(i, part);
    }
    g_async_queue_push_front(machine->spare, batch);
}

static void begin_batch(struct whole *whole, struct turn turn)
{
    struct batch *batch = whole->batch = g_async_queue_pop(whole->spare);

    batch->turn = turn;
    whole->filling = (struct vt_simulator){batch->references, batch->references + BATCH_REFERENCES};
}

static void end_batch(struct whole *whole)
{
    struct batch *batch = g_steal_pointer(&whole->batch);

    if (!batch)
        return;
    batch->count = whole->filling.next - batch->references;
    if (whole->runner)
        g_thread_pool_push(whole->runner, batch, NULL);
    else
        simulate(batch, whole->machine);
}

void vt_simulator_turn(struct vt_simulator *simulator, const struct vt_piece *piece, double weight,
                       bool continues)
{
    end_batch((struct whole *)simulator);
    begin_batch((struct whole *)simulator, (struct turn){piece, weight, continues});
}

void vt_simulator_pass(struct vt_simulator *simulator)
{
    struct turn turn = ((struct whole *)simulator)->batch->turn;

    vt_simulator_turn(simulator, turn.piece, turn.weight, true);
}

struct vt_simulator *vt_simulator_new(const struct vt_model *model,
                                      const struct vt_locality_options *options)
{
    struct whole *whole = g_new0(struct whole, 1);
    struct machine *machine =
        g_malloc0(sizeof(*machine) + model->streams->len * sizeof(*machine->threads));

    whole->spare = g_async_queue_new_full(g_free);
    whole->machine = machine;
    *machine =
        (struct machine){model, options->hierarchies, options->hierarchy_count, whole->spare};
    for (unsigned i = 0; i < BATCHES; i++)
        g_async_queue_push(whole->spare, g_new(struct batch, 1));
    if (options->jobs != 1)
        whole->runner = g_thread_pool_new(simulate, machine, 1, TRUE, NULL);
    return &whole->filling;
}

uint64_t vt_simulator_finish(struct vt_simulator *simulator)
{
    struct whole *whole = (struct whole *)simulator;
    const struct machine *machine = whole->machine;
    uint64_t forgotten = 0;

    end_batch(whole);
    if (whole->runner)
        g_thread_pool_free(g_steal_pointer(&whole->runner), FALSE, TRUE);
    for (size_t i = 0; i < machine->model->streams->len; i++)
        forgotten += machine->threads[i].reuse.forgotten;
    return forgotten;
}

void vt_simulator_free(struct vt_simulator *simulator)
{
    struct whole *whole = (struct whole *)simulator;
    struct machine *machine = whole->machine;

    vt_simulator_finish(simulator);
    for (size_t i = 0; i < machine->model->streams->len; i++)
        stop_thread(&machine->threads[i]);
    g_free(machine);
    g_async_queue_unref(whole->spare);
    g_free(whole);
}
