#include "decoder/memory/locality.h"

#include "decoder/memory/items.h"
#include "decoder/memory/reuse.h"
#include "decoder/memory/simulator.h"
#include "decoder/values/distinct.h"

struct analysis {
    struct vt_localities localities;
    struct vt_locality_options options;
    struct vt_simulator *simulator;
    struct vt_dict chosen; /* by routine: NOT_CHOSEN or CHOSEN */
    uint32_t random;
    struct vt_arena arena;
};

enum {
    NOT_CHOSEN = 1,
    CHOSEN
};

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

/* Returns the address of the site's access before. The simulator must have room. */
VT_ALWAYS_INLINE uint64_t take(struct analysis *analysis, struct vt_locality *locality,
                               const struct vt_access *access)
{
    struct vt_locality_site *site = (struct vt_locality_site *)access->insn;
    bool writes = access->flags & VT_ACCESS_WRITES;
    uint64_t address = access->address, previous = site->last_addresses[writes];

    if (locality)
        site->last_addresses[writes] = address;
    *analysis->simulator->next++ = (struct vt_reference){
        address, (uintptr_t)locality, access->size, writes,
        !site->locality | !previous | ((previous ^ address) >> VT_REUSE_LINE_BITS != 0)};
    return previous;
}

static void on_access(struct vt_accesses *accesses, const struct vt_access *access)
{
    struct analysis *analysis = (struct analysis *)accesses;
    struct vt_locality_site *site = (struct vt_locality_site *)access->insn;
    struct vt_locality *locality = locality_of(analysis, access);
    unsigned stands_for = locality ? vt_sampler_next(&site->sampler, &analysis->random) : 0;

    if (!vt_simulator_has_room(analysis->simulator))
        vt_simulator_pass(analysis->simulator);

    uint64_t previous = take(analysis, locality, access);

    if (stands_for)
        describe(analysis, locality, access->address, previous, accesses->weight * stands_for);
}

VT_ALWAYS_INLINE bool on_quick_access(struct vt_accesses *accesses, const struct vt_access *access)
{
    struct analysis *analysis = (struct analysis *)accesses;
    struct vt_locality_site *site = (struct vt_locality_site *)access->insn;

    if (G_UNLIKELY(!site->locality || !accesses->units || !vt_sampler_can_pass(&site->sampler) ||
                   !vt_simulator_has_room(analysis->simulator)))
        return false;
    vt_sampler_pass(&site->sampler);
    take(analysis, site->locality, access);
    return true;
}

static void scan(struct vt_accesses *accesses, const vt_item_ref *ref, const vt_item_ref *end)
{
    vt_items_scan(accesses, ref, end, on_quick_access, NULL);
}

static void on_turn(struct vt_accesses *accesses, bool continues)
{
    vt_simulator_turn(((struct analysis *)accesses)->simulator, accesses->piece, accesses->weight,
                      continues);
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

void vt_localities_settle(struct vt_localities *localities)
{
    localities->forgotten = vt_simulator_finish(((struct analysis *)localities)->simulator);
}

struct vt_localities *vt_localities_new(struct vt_flow *flow, struct vt_locality_options options)
{
    struct analysis *analysis = g_new(struct analysis, 1);

    *analysis = (struct analysis){
        .localities = {{.insn_size = sizeof(struct vt_locality_site),
                        .access = on_access,
                        .turn = on_turn,
                        .event = on_event,
                        .scan = scan},
                       vt_objects_new(flow->model),
                       g_ptr_array_new()},
        .options = options,
        .simulator = vt_simulator_new(flow->model, &options),
        .random = 1,
    };
    vt_accesses_follow(&analysis->localities.accesses, flow);
    return &analysis->localities;
}

void vt_localities_free(struct vt_localities *localities)
{
    struct analysis *analysis = (struct analysis *)localities;

    vt_simulator_free(analysis->simulator);
    vt_dict_clear(&analysis->chosen);
    vt_arena_clear(&analysis->arena);
    g_ptr_array_unref(localities->by_object);
    vt_objects_free(localities->objects);
    vt_accesses_clear(&localities->accesses);
    g_free(analysis);
}
