#include "decoder/jvm/routes.h"

#define MAX_LENGTH 512
#define MAX_STEPS 20000
#define MAX_DOUBT 10
#define MAX_ROUTES 64
#define MAX_INLINING 32
#define THROW_DOUBT 2

struct callee {
    struct vt_java_method *method;
    struct callee *next;
};

/* A route that was found. Those with the same choices differ only at branches that left no trace.
 */
struct candidate {
    uint64_t choices;
    unsigned votes;
    GArray *stops;
};

struct search {
    struct vt_router *router;
    const struct vt_journey *journey;
    unsigned most_doubt; /* how many branches and calls a route may pass that left no trace */
    unsigned steps;
    GArray *stops;
    GArray *found;
};

void vt_router_clear(struct vt_router *router)
{
    vt_dict_clear(&router->spots);
    vt_dict_clear(&router->places);
    vt_dict_clear(&router->inlined);
    vt_arena_clear(&router->arena);
}

static const struct vt_spot *spot_at(struct vt_router *router, const struct vt_spot *caller,
                                     struct vt_java_method *method, uint64_t index)
{
    bool made;

    if (index >= vt_java_decode(router->java, method)->count)
        return NULL;
    return vt_intern(&router->spots, &router->arena, &(struct vt_spot){caller, method, index},
                     sizeof(struct vt_spot) / sizeof(uint64_t), sizeof(struct vt_spot), &made);
}

static void note_inlined(struct vt_router *router, const struct vt_java_code *code,
                         const struct vt_spot *caller, struct vt_java_method *method)
{
    struct callee *callee =
        vt_dict_get(&router->inlined, code, caller)
            ?: vt_dict_put(
                   &router->inlined, code, caller,
                   vt_arena_copy(&router->arena, &(struct callee){method}, sizeof(*callee)));

    while (callee->method != method)
        callee = callee->next =
            callee->next
                ?: vt_arena_copy(&router->arena, &(struct callee){method}, sizeof(*callee));
}

static const struct vt_spot *read_spot(struct vt_router *router, const struct vt_java_code *code,
                                       struct vt_cursor frames)
{
    struct vt_java_method *methods[MAX_INLINING];
    const struct vt_spot *spot = NULL;
    int indexes[MAX_INLINING];
    size_t count = 0;

    while (count < MAX_INLINING &&
           (methods[count] = vt_java_next_frame(router->java, &frames, &indexes[count])))
        count++;
    while (count--) {
        if (spot)
            note_inlined(router, code, spot, methods[count]);
        if (indexes[count] < 0)
            return NULL;
        spot = spot_at(router, spot, methods[count], indexes[count]);
    }
    return spot;
}

const struct vt_spot *vt_router_spot(struct vt_router *router, struct vt_java_code *code,
                                     uint64_t address)
{
    const GArray *places = vt_java_places(code);
    const struct vt_spot **spots = vt_dict_get(&router->places, code, 0);

    if (!spots) {
        spots = vt_dict_put(&router->places, code, 0,
                            vt_arena_alloc(&router->arena, (places->len + 1) * sizeof(*spots)));
        for (guint i = 0; i < places->len; i++)
            spots[i] =
                read_spot(router, code, g_array_index(places, struct vt_java_place, i).frames);
    }
    return spots[vt_java_place_at(code, address)];
}

static bool passes(const GArray *stops, const struct vt_spot *spot)
{
    for (guint i = 0; i < stops->len; i++)
        if (g_array_index(stops, struct vt_stop, i).spot == spot)
            return true;
    return false;
}

static void keep_route(struct search *search, uint64_t choices)
{
    struct candidate candidate = {choices};

    if (search->found->len == MAX_ROUTES)
        return;
    for (guint i = 0; i < search->journey->seen->len; i++)
        candidate.votes += passes(search->stops, search->journey->seen->pdata[i]);
    candidate.stops = g_array_copy(search->stops);
    g_array_append_val(search->found, candidate);
}

/* A callee that left no instruction of its own, if the invocation can mean only one. */
static struct vt_java_method *only_callee(struct vt_router *router, const struct vt_spot *spot)
{
    uint8_t opcode = vt_spot_bytecode(spot)->opcode;
    struct vt_java_callee callee;
    struct vt_java_method *method = vt_java_callee(spot->method, (int)spot->index, &callee)
                                        ? vt_dict_get(&router->java->by_hash, callee.method_hash, 0)
                                        : NULL;

    if (opcode != VT_BC_INVOKESTATIC && opcode != VT_BC_INVOKESPECIAL)
        return method && !method->namesake ? method : NULL;
    while (method && method->class->hash != callee.class_hash)
        method = method->namesake;
    return method;
}

static void visit(struct search *search, const struct vt_spot *spot, unsigned doubt,
                  uint64_t choices);

static void go_to(struct search *search, const struct vt_spot *within, uint64_t index,
                  unsigned doubt, uint64_t choices)
{
    visit(search, spot_at(search->router, within->caller, within->method, index), doubt, choices);
}

static void go_to_handlers(struct search *search, const struct vt_spot *thrower, unsigned doubt,
                           uint64_t choices)
{
    for (; thrower; thrower = thrower->caller)
        for (uint32_t i = 0; i < thrower->method->count; i++)
            if (thrower->method->bytecodes[i].catches)
                go_to(search, thrower, i, doubt, vt_hash(choices, (uintptr_t)thrower + i));
}

static void go_into_callee(struct search *search, const struct vt_spot *spot, unsigned doubt,
                           uint64_t choices)
{
    struct vt_router *router = search->router;
    const struct callee *callee = vt_dict_get(&router->inlined, search->journey->code, spot);
    struct vt_java_method *only = callee ? NULL : only_callee(router, spot);
    const struct vt_spot *first = only ? spot_at(router, spot, only, 0) : NULL;

    if (first) {
        visit(search, first, doubt + 1, choices);
    } else if (!callee) {
        g_array_append_vals(search->stops, &(struct vt_stop){spot, .opaque = true}, 1);
        go_to(search, spot, spot->index + 1, doubt + 1, choices);
        g_array_set_size(search->stops, search->stops->len - 1);
    }
    for (; callee; callee = callee->next)
        visit(search, spot_at(router, spot, callee->method, 0), doubt,
              vt_hash(choices, (uintptr_t)callee->method));
}

/* The journey's own start has left its trace, so what it chooses is no matter of doubt. */
static void go_on(struct search *search, const struct vt_spot *spot, unsigned doubt,
                  uint64_t choices, bool is_start)
{
    const struct vt_bytecode *bytecode = vt_spot_bytecode(spot);

    doubt += vt_spot_chooses(spot) && !is_start;
    if (bytecode->kind == VT_INSN_RETURN && spot->caller)
        go_to(search, spot->caller, spot->caller->index + 1, doubt, choices);
    else if (bytecode->kind == VT_INSN_RETURN && !search->journey->to)
        keep_route(search, choices);
    else if (bytecode->kind == VT_INSN_TRAP)
        go_to_handlers(search, spot, doubt + THROW_DOUBT, choices);
    else if (bytecode->kind == VT_INSN_INDIRECT_CALL && !is_start)
        go_into_callee(search, spot, doubt, choices);
    else if (bytecode->kind <= VT_INSN_BRANCH || bytecode->kind == VT_INSN_INDIRECT_CALL)
        go_to(search, spot, spot->index + 1, doubt, choices);
    for (unsigned i = 0; i < bytecode->target_count; i++) {
        bool repeated = false;

        for (unsigned j = 0; j < i && !repeated; j++)
            repeated = bytecode->targets[j] == bytecode->targets[i];
        if (!repeated)
            go_to(search, spot, bytecode->targets[i], doubt,
                  is_start ? vt_hash(choices, bytecode->targets[i]) : choices);
    }
}

/* Whether the branch at @spot can leave a loop. */
static bool tests_loop(const struct vt_spot *spot)
{
    const struct vt_bytecode *all = spot->method->bytecodes, *test = vt_spot_bytecode(spot);

    if (test->kind != VT_INSN_BRANCH)
        return false;
    for (uint32_t i = spot->index; i < MAX(*test->targets, spot->index + 1); i++)
        if (all[i].target_count == 1 && *all[i].targets <= spot->index)
            return true;
    return false;
}

static void visit(struct search *search, const struct vt_spot *spot, unsigned doubt,
                  uint64_t choices)
{
    if (!spot || doubt > search->most_doubt || search->stops->len >= MAX_LENGTH ||
        ++search->steps > MAX_STEPS || passes(search->stops, spot))
        return;

    guint length = search->stops->len;

    g_array_append_vals(search->stops, &(struct vt_stop){spot, true}, 1);
    if (spot == search->journey->to) {
        keep_route(search, choices);
    } else {
        /* A loop whose test left no trace was unrolled, and may have made any number of trips. */
        if (tests_loop(spot))
            g_array_append_vals(search->stops, &(struct vt_stop){spot, .opaque = true}, 1);
        go_on(search, spot, doubt, choices, false);
    }
    g_array_set_size(search->stops, length);
}

static void start(struct search *search)
{
    const struct vt_journey *journey = search->journey;

    if (!journey->from)
        visit(search, spot_at(search->router, NULL, journey->code->method, 0), 0, 0);
    else if (journey->threw)
        go_to_handlers(search, journey->from, 0, 0);
    else
        go_on(search, journey->from, 0, 0, true);
}

static struct vt_route *new_route(struct vt_router *router, const struct vt_stop *stops,
                                  size_t count)
{
    struct vt_route *route =
        vt_arena_alloc(&router->arena, sizeof(*route) + count * sizeof(*stops));

    route->count = count;
    memcpy(route->stops, stops, count * sizeof(*stops));
    return route;
}

/* The best route, of which only that is certain which its equals share. */
static const struct vt_route *choose(struct search *search)
{
    const struct candidate *all = (const struct candidate *)search->found->data, *best = all;
    guint count = search->found->len;

    for (guint i = 1; i < count; i++)
        best = all[i].votes > best->votes ? &all[i] : best;

    struct vt_route *route =
        new_route(search->router, (const struct vt_stop *)best->stops->data, best->stops->len);

    route->found = true;
    for (guint i = 0; i < count; i++) {
        bool is_equal = false;

        for (guint j = 0; j < count; j++)
            is_equal |= all[j].votes == best->votes && all[j].choices == all[i].choices;
        for (size_t j = 0; is_equal && j < route->count; j++)
            route->stops[j].certain &= passes(all[i].stops, route->stops[j].spot);
    }
    /* After a branch that left no trace, only an instruction of its own vouches for an arm. */
    for (size_t i = 0, arm = 0; i + 1 < route->count; i++) {
        const struct vt_spot *spot = route->stops[i].spot;

        if (g_ptr_array_find((GPtrArray *)search->journey->seen, spot, NULL))
            arm = 0;
        route->stops[i].certain &= !arm;
        arm |= vt_spot_chooses(spot);
    }
    return route;
}

static void clear_candidate(void *candidate)
{
    g_array_unref(((struct candidate *)candidate)->stops);
}

const struct vt_route *vt_router_find(struct vt_router *router, const struct vt_journey *journey)
{
    g_autoptr(GArray) stops = g_array_new(FALSE, FALSE, sizeof(struct vt_stop));
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    struct search search = {router, journey, .stops = stops, .found = found};
    const struct vt_spot *near = journey->from ?: journey->to;

    g_array_set_clear_func(found, clear_candidate);
    for (; !found->len && search.most_doubt <= MAX_DOUBT; search.most_doubt++)
        start(&search);
    if (found->len)
        return choose(&search);
    return new_route(router, (struct vt_stop[]){{near, .opaque = true}, {journey->to, true}},
                     !!near + !!journey->to);
}
