#include "decoder/memory/locality.h"

#include "decoder/memory/reuse.h"
#include "decoder/values/distinct.h"

/* Each has caches of its own, as on a core of its own. */
struct thread {
    bool started;
    struct vt_caches caches[VT_MAX_HIERARCHIES];
    struct vt_reuse reuse;
    uint64_t recent[VT_SPATIAL_ACCESSES];
    unsigned oldest;
};

struct analysis {
    struct vt_localities localities;
    struct vt_locality_options options;
    struct thread *threads; /* by stream */
    size_t thread_count;
    struct thread *thread;
    struct vt_dict chosen; /* by routine: NOT_CHOSEN or CHOSEN */
    uint32_t random;
    struct vt_arena arena;
};

enum {
    NOT_CHOSEN = 1,
    CHOSEN
};

static inline unsigned bucket_of(uint64_t distance, unsigned buckets)
{
    return MIN(distance ? 64U - __builtin_clzll(distance) : 0, buckets - 1);
}

static inline uint64_t nearest_recent(struct thread *thread, uint64_t address)
{
    uint64_t nearest = UINT64_MAX;

    for (unsigned i = 0; i < VT_SPATIAL_ACCESSES; i++) {
        uint64_t distance = MIN(address - thread->recent[i], thread->recent[i] - address);

        nearest = MIN(nearest, distance);
    }
    thread->recent[thread->oldest++ % VT_SPATIAL_ACCESSES] = address;
    return nearest;
}

static struct vt_locality *of_object(struct analysis *analysis, const struct vt_access *access)
{
    struct vt_localities *localities = &analysis->localities;
    const struct vt_routine *routine = access->insn->routine;
    void *chosen =
        vt_dict_get(&analysis->chosen, routine, 0)
            ?: vt_dict_put(&analysis->chosen, routine, 0,
                           GINT_TO_POINTER(NOT_CHOSEN + analysis->options.by_object(
                                                            analysis->options.data, routine)));

    if (GPOINTER_TO_INT(chosen) != CHOSEN)
        return NULL;

    const struct vt_object *object =
        vt_objects_find(localities->objects, &localities->accesses, access->address);

    if (object->number >= localities->by_object->len)
        g_ptr_array_set_size(localities->by_object, (int)object->number + 1);

    struct vt_locality **slot =
        (struct vt_locality **)&localities->by_object->pdata[object->number];

    if (!*slot) {
        *slot = vt_arena_alloc(&analysis->arena, sizeof(**slot));
        vt_vote(&(*slot)->objects, (uintptr_t)object, 1);
    }
    return *slot;
}

static inline struct vt_locality *locality_of(struct analysis *analysis,
                                              const struct vt_access *access)
{
    struct vt_locality_site *site = (struct vt_locality_site *)access->insn;

    if (G_UNLIKELY(analysis->localities.accesses.weight <= 0))
        return NULL;
    if (G_LIKELY(site->locality))
        return site->locality;
    if (analysis->options.by_object)
        return of_object(analysis, access);
    return site->locality = vt_arena_alloc(&analysis->arena, sizeof(*site->locality));
}

static G_GNUC_NO_INLINE void describe(struct analysis *analysis, struct vt_locality *locality,
                                      uint64_t address, uint64_t previous, double weight)
{
    struct vt_localities *localities = &analysis->localities;

    if (previous)
        vt_vote(&locality->strides, address - previous, weight);
    vt_vote(&locality->objects,
            (uintptr_t)vt_objects_find(localities->objects, &localities->accesses, address),
            weight);
}

static void on_access(struct vt_accesses *accesses, const struct vt_access *access)
{
    struct analysis *analysis = (struct analysis *)accesses;
    struct vt_locality_site *site = (struct vt_locality_site *)access->insn;
    struct vt_locality *locality = locality_of(analysis, access);
    struct thread *thread = analysis->thread;
    uint64_t address = access->address, line = address >> VT_REUSE_LINE_BITS;
    bool writes = access->flags & VT_ACCESS_WRITES;
    double weight = accesses->weight;

    for (size_t i = 0; i < analysis->options.hierarchy_count; i++)
        for (unsigned level = vt_caches_access(&thread->caches[i], address, access->size);
             locality && level--;)
            locality->misses[i][level] += weight;

    uint64_t distance = vt_reuse_distance(&thread->reuse, line);
    uint64_t nearest = nearest_recent(thread, address);
    uint64_t previous = site->last_addresses[writes];

    site->last_addresses[writes] = address;
    if (!locality)
        return;
    locality->accesses += weight;
    locality->writes += writes ? weight : 0;
    locality->reuse[bucket_of(distance, VT_REUSE_BUCKETS)] += weight;
    locality->spatial[bucket_of(nearest, VT_SPATIAL_BUCKETS)] += weight;
    vt_distinct_add(locality->lines, VT_WORKING_SET_BITS, vt_mix(line));

    unsigned stands_for = vt_sampler_next(&site->sampler, &analysis->random);

    if (G_UNLIKELY(stands_for))
        describe(analysis, locality, address, previous, weight * stands_for);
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

static void on_turn(struct vt_accesses *accesses, bool continues)
{
    struct analysis *analysis = (struct analysis *)accesses;
    const struct vt_stream *stream = accesses->strand->stream;
    struct thread *thread = analysis->thread = &analysis->threads[stream->index];

    if (!continues)
        vt_reuse_restart(&thread->reuse);
    if (thread->started)
        return;
    for (size_t i = 0; i < analysis->thread_count; i++)
        if (analysis->threads[i].started &&
            has_ended(accesses->model->streams->pdata[i], accesses->piece->trace->header.start_ns))
            stop_thread(&analysis->threads[i]);
    for (size_t i = 0; i < analysis->options.hierarchy_count; i++)
        vt_caches_init(&thread->caches[i], &analysis->options.hierarchies[i]);
    thread->started = true;
}

static void on_event(struct vt_accesses *accesses, const struct vt_flow_event *event)
{
    vt_objects_note(((struct vt_localities *)accesses)->objects, accesses, event);
}

static void add_all(double *into, const double *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        into[i] += from[i];
}

void vt_locality_merge(struct vt_locality *into, const struct vt_locality *from)
{
    into->accesses += from->accesses;
    into->writes += from->writes;
    for (size_t i = 0; i < VT_MAX_HIERARCHIES; i++)
        add_all(into->misses[i], from->misses[i], VT_CACHE_LEVELS);
    add_all(into->reuse, from->reuse, VT_REUSE_BUCKETS);
    add_all(into->spatial, from->spatial, VT_SPATIAL_BUCKETS);
    vt_votes_merge(&into->strides, &from->strides, from->accesses);
    vt_votes_merge(&into->objects, &from->objects, from->accesses);
    vt_distinct_merge(into->lines, from->lines, VT_WORKING_SET_BITS);
}

uint64_t vt_locality_working_set(const struct vt_locality *locality)
{
    return vt_distinct_count(locality->lines, VT_WORKING_SET_BITS) << VT_REUSE_LINE_BITS;
}

uint64_t vt_localities_forgotten(const struct vt_localities *localities)
{
    const struct analysis *analysis = (const struct analysis *)localities;
    uint64_t times = 0;

    for (size_t i = 0; i < analysis->thread_count; i++)
        times += analysis->threads[i].reuse.forgotten;
    return times;
}

struct vt_localities *vt_localities_new(struct vt_flow *flow, struct vt_locality_options options)
{
    struct analysis *analysis = g_new(struct analysis, 1);

    *analysis = (struct analysis){
        .localities = {{.insn_size = sizeof(struct vt_locality_site),
                        .access = on_access,
                        .turn = on_turn,
                        .event = on_event},
                       vt_objects_new(flow->model),
                       g_ptr_array_new()},
        .options = options,
        .threads = g_new0(struct thread, flow->model->streams->len),
        .thread_count = flow->model->streams->len,
        .random = 1,
    };
    vt_accesses_follow(&analysis->localities.accesses, flow);
    return &analysis->localities;
}

void vt_localities_free(struct vt_localities *localities)
{
    struct analysis *analysis = (struct analysis *)localities;

    for (size_t i = 0; i < analysis->thread_count; i++)
        stop_thread(&analysis->threads[i]);
    g_free(analysis->threads);
    vt_dict_clear(&analysis->chosen);
    vt_arena_clear(&analysis->arena);
    g_ptr_array_unref(localities->by_object);
    vt_objects_free(localities->objects);
    vt_accesses_clear(&localities->accesses);
    g_free(analysis);
}
