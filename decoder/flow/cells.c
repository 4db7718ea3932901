#include "decoder/flow/cells.h"

#include "decoder/flow/frames.h"
#include "decoder/flow/ruts.h"

#define SHARED_BITS 16
/* The cache lines that most plans fit in. */
#define PLAN_LINES 3

/* One cache line. */
struct cell {
    struct vt_node *from; /* NULL if it is free */
    struct vt_node *next;
    uint64_t units;
    uint64_t ticks;
    uint32_t step;
    uint16_t instructions;
    bool still;          /* its step has no moves, so other contexts need no cell */
    uint32_t first_site; /* where on the stack @sites go */
    uint32_t heat;       /* its recent hits */
    uint32_t sites[VT_CELL_SITES];
};

/*
 * Each step has a cell of its own, for the context that takes it most: finding that one does not
 * wait for the step before. Its other contexts share a cache of pairs of cells.
 */
struct vt_cells {
    struct cell *own;
    struct cell *shared;
};

#define SHARED_SIZE (sizeof(struct cell) << SHARED_BITS)

void vt_cells_init(struct vt_engine *engine)
{
    engine->cells = g_new0(struct vt_cells, 1);
    engine->cells->shared = vt_zeroed_new(SHARED_SIZE);
    if (engine->keeps_frames && !engine->keeps_loops)
        engine->ruts = vt_ruts_new();
}

void vt_cells_free(struct vt_engine *engine)
{
    size_t capacity = engine->step_capacity;

    if (!engine->cells)
        return;

    if (engine->ruts)
        vt_ruts_free(g_steal_pointer(&engine->ruts), capacity);
    vt_zeroed_free(engine->steps, capacity * sizeof(*engine->steps));
    vt_zeroed_free(engine->plans, capacity * sizeof(*engine->plans));
    vt_zeroed_free(engine->cells->own, capacity * sizeof(struct cell));
    vt_zeroed_free(engine->cells->shared, SHARED_SIZE);
    g_free(g_steal_pointer(&engine->cells));
}

void vt_cells_reserve(struct vt_engine *engine)
{
    size_t old = engine->step_capacity;
    size_t count = vt_atlas_step_count(engine->atlas) + 1;
    if (count <= old)
        return;
    count = engine->step_capacity = count + count / 4 + 1024;
    engine->cells->own = vt_zeroed_grow(engine->cells->own, old, count, sizeof(struct cell));
    if (engine->keeps_edges)
        engine->steps = vt_zeroed_grow(engine->steps, old, count, sizeof(*engine->steps));
    if (engine->keeps_frames)
        engine->plans = vt_zeroed_grow(engine->plans, old, count, sizeof(*engine->plans));
    if (engine->ruts)
        engine->ruts->ranges = vt_zeroed_grow(engine->ruts->ranges, old, count, sizeof(uint32_t));
}

static void charge(struct vt_node *node, uint64_t instructions, uint64_t units, uint64_t ticks)
{
    node->context.self.instructions += instructions * units;
    node->context.self.ns += instructions * ticks;
}

static void count_step(struct vt_engine *engine, uint32_t id, uint64_t units, uint64_t ticks)
{
    if (engine->keeps_edges) {
        engine->steps[id].units += units;
        engine->steps[id].ticks += ticks;
    }
}

/* @changes are those of the step's moves, from @from. */
static void share(struct vt_engine *engine, const struct vt_step *step, struct vt_node *from,
                  const struct vt_change *changes, uint64_t units, uint64_t ticks)
{
    unsigned done = 0;

    for (unsigned i = 0; i < step->move_count; i++) {
        charge(from, step->moves[i].position - done, units, ticks);
        done = step->moves[i].position;
        from = changes[i].next;
        from->context.calls += changes[i].call ? units : 0;
    }
    charge(from, step->instructions - done, units, ticks);
    count_step(engine, step->id, units, ticks);
}

static bool resolve(struct vt_engine *engine, const struct vt_step *step, struct vt_node *top,
                    struct vt_change *changes)
{
    for (unsigned i = 0; i < step->move_count; top = changes[i++].next)
        if (!vt_tree_apply(&engine->tree, top, &step->moves[i], &changes[i]))
            return false;
    return true;
}

static void evict(struct vt_engine *engine, struct cell *cell)
{
    struct vt_change changes[VT_STEP_MAX_BLOCKS];

    if (cell->units) {
        const struct vt_step *step = vt_engine_step(engine, cell->step);

        if (resolve(engine, step, cell->from, changes))
            share(engine, step, cell->from, changes, cell->units, cell->ticks);
    }
    if (cell->from)
        *cell = (struct cell){0};
}

void vt_cells_flush(struct vt_engine *engine)
{
    struct vt_cells *cells = engine->cells;

    for (size_t i = 0; i < engine->step_capacity; i++)
        evict(engine, &cells->own[i]);
    for (size_t i = 0; i < 1U << SHARED_BITS; i++)
        evict(engine, &cells->shared[i]);
}

static inline struct cell *shared_pair(const struct vt_cells *cells, const struct vt_node *from,
                                       uint32_t step)
{
    uint64_t hash = (uintptr_t)from * 0x9e3779b97f4a7c15 + step * 0xd6e8feb86659fd93;

    return &cells->shared[hash >> (64 - SHARED_BITS) & ~1ULL];
}

/* Whether what counts is the same all through the step. */
static bool within_filter(const struct vt_engine *engine, const struct vt_node *from,
                          const struct vt_change *change)
{
    return change->kept->beneath == from->beneath && change->next->beneath == from->beneath &&
           change->kept->context.depth >= engine->call_depth;
}

/* Makes @cell for @step from the top of the stack. False if the step has to go block by block. */
static bool describe(struct vt_runner *runner, const struct vt_step *step,
                     struct vt_change *changes, struct cell *cell)
{
    struct vt_engine *engine = runner->engine;
    struct vt_node *from = runner->stack.top;
    uint32_t first = UINT32_MAX;

    if (!resolve(engine, step, from, changes))
        return false;
    for (unsigned i = 0; engine->follows_stack && i < step->move_count; i++)
        if (!within_filter(engine, from, &changes[i]))
            return false;
    vt_stack_reserve(runner, 0);
    for (unsigned i = 0; i < step->move_count; i++) {
        if (step->moves[i].kind == VT_MOVE_CALL) {
            runner->stack.sites[changes[i].next->sites - 1] = step->moves[i].site;
            first = MIN(first, changes[i].next->sites - 1);
        }
    }
    *cell = (struct cell){from, step->move_count ? changes[step->move_count - 1].next : from,
                          .step = step->id, .instructions = step->instructions,
                          .still = !step->move_count};
    cell->first_site = MIN(first, cell->next->sites);
    memcpy(cell->sites, runner->stack.sites + cell->first_site, sizeof(cell->sites));
    return true;
}

static void keep(struct vt_engine *engine, const struct cell *made)
{
    struct cell *cell = &engine->cells->own[made->step];

    if (cell->from) {
        struct cell *pair = shared_pair(engine->cells, made->from, made->step);

        /* A cell that was hot once must not hold its place for ever. */
        cell = pair[0].from && (!pair[1].from || pair[1].heat < pair[0].heat) ? pair + 1 : pair;
        pair[cell == pair].heat /= 2;
        evict(engine, cell);
    }
    *cell = *made;
}

/* Takes a step that has no cell. */
static bool take_new(struct vt_runner *runner, uint32_t id, uint64_t instructions)
{
    struct vt_engine *engine = runner->engine;
    const struct vt_step *step = vt_engine_step(engine, id);
    struct vt_change changes[VT_STEP_MAX_BLOCKS];
    uint64_t start = runner->strand.cost.instructions;
    struct cell made;

    if (step->instructions > instructions ||
        (step->move_count && step->instructions >= engine->least_instructions) ||
        (engine->keeps_frames && !vt_plan_ready(engine, step)) ||
        !describe(runner, step, changes, &made))
        return false;
    share(engine, step, made.from, changes, runner->units, runner->ticks);
    if (made.next->sites - made.first_site <= VT_CELL_SITES)
        keep(engine, &made);
    if (engine->keeps_frames)
        vt_plan_take(runner, made.from, engine->plans[id], start);
    runner->stack.top = made.next;
    runner->strand.cost.instructions = start + step->instructions;
    return true;
}

/* Swaps a shared @cell with its step's own, which it has overtaken. */
static struct cell *promote(struct vt_engine *engine, struct cell *cell)
{
    struct cell *own = &engine->cells->own[cell->step];
    struct cell demoted = *own;

    *own = *cell;
    *cell = (struct cell){0};
    keep(engine, &demoted);
    return own;
}

/* What a step does beside changing the context. */
enum work {
    NO_FRAMES,
    BY_PLANS,
    BY_RUTS,
};

VT_ALWAYS_INLINE void prefetch_frames(const struct vt_engine *engine, const struct vt_ruts *ruts,
                                      const uint32_t *at, enum work work)
{
    const uint32_t *soon = at + VT_COURSE_SLACK / 2;

    if (work == BY_RUTS) {
        __builtin_prefetch(&ruts->ranges[at[VT_COURSE_SLACK]]);
        __builtin_prefetch(vt_rut_for(ruts, soon[-1], *soon), 1);
    } else if (work == BY_PLANS) {
        __builtin_prefetch(&engine->plans[at[VT_COURSE_SLACK]]);
        for (size_t line = 0; line < PLAN_LINES; line++)
            __builtin_prefetch((char *)engine->plans[*soon] + 64 * line, 1);
    }
}

VT_ALWAYS_INLINE void take_frames(struct vt_runner *runner, const struct vt_ruts *ruts,
                                  struct vt_node *top, uint32_t before, uint32_t id,
                                  uint64_t instructions, enum work work)
{
    struct vt_rut *rut = work == BY_RUTS ? vt_rut_for(ruts, before, id) : NULL;

    if (work == BY_PLANS)
        vt_plan_take(runner, top, runner->engine->plans[id], instructions);
    else if (work == BY_RUTS && !vt_rut_take(runner, top, rut, instructions))
        vt_rut_miss(runner, top, rut, id, instructions);
}

/* Takes the steps that have cells. */
VT_ALWAYS_INLINE const uint32_t *take_known(struct vt_runner *runner, const uint32_t *at,
                                            const uint32_t *end, uint64_t goal, enum work work)
{
    struct vt_engine *engine = runner->engine;
    struct cell *own = engine->cells->own;
    struct vt_node *top = runner->stack.top;
    uint32_t *sites = runner->stack.sites;
    uint64_t left = goal - runner->strand.cost.instructions;
    uint64_t units = runner->units;
    uint64_t ticks = runner->ticks;
    const struct vt_ruts ruts = work == BY_RUTS ? *engine->ruts : (struct vt_ruts){0};

    for (uint32_t before = 0; at < end; before = *at++) {
        struct cell *cell = &own[*at];

        __builtin_prefetch(&own[at[VT_COURSE_SLACK]], 1);
        if (work != NO_FRAMES && at + VT_COURSE_SLACK < end)
            prefetch_frames(engine, &ruts, at, work);
        if (cell->from != top && cell->still) {
            if (cell->instructions > left)
                break;
            charge(top, cell->instructions, units, ticks);
            count_step(engine, *at, units, ticks);
            take_frames(runner, &ruts, top, before, *at, goal - left, work);
            left -= cell->instructions;
            continue;
        }
        if (cell->from != top) {
            uint32_t rival = cell->heat;

            cell = shared_pair(engine->cells, top, *at);
            cell += cell->from != top || cell->step != *at;
            if (cell->from != top || cell->step != *at)
                break;
            if (G_UNLIKELY(cell->heat / 2 > rival + 16))
                cell = promote(engine, cell);
        }
        if (cell->instructions > left)
            break;
        cell->units += units;
        cell->ticks += ticks;
        cell->heat++;
        memcpy(sites + cell->first_site, cell->sites, sizeof(cell->sites));
        take_frames(runner, &ruts, top, before, *at, goal - left, work);
        left -= cell->instructions;
        top = cell->next;
    }
    runner->stack.top = top;
    runner->strand.cost.instructions = goal - left;
    return at;
}

const uint32_t *vt_cells_run(struct vt_runner *runner, const uint32_t *steps, const uint32_t *end,
                             uint64_t instructions)
{
    uint64_t start = runner->strand.cost.instructions;
    uint64_t goal = start + instructions;

    vt_stack_reserve(runner, 0);
    for (;; steps++) {
        steps = runner->engine->ruts           ? take_known(runner, steps, end, goal, BY_RUTS)
                : runner->engine->keeps_frames ? take_known(runner, steps, end, goal, BY_PLANS)
                                               : take_known(runner, steps, end, goal, NO_FRAMES);
        if (steps == end || !take_new(runner, *steps, goal - runner->strand.cost.instructions))
            break;
    }
    runner->strand.context = &runner->stack.top->context;
    vt_runner_count(runner, start, runner->strand.cost.instructions - start);
    return steps;
}
