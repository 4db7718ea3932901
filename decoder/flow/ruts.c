#include "decoder/flow/ruts.h"

#define MAX_RUTS (1U << 18)
/* Now and then, so that the commonest holds the place for longest. */
#define MISSES_PER_CHANGE 16
/* A step gets more ruts once it has had so many misses for each, in under so many runs for each. */
#define MISSES_PER_RUT 64
#define RUNS_PER_MISS 32
#define GROWTH 4

struct vt_ruts *vt_ruts_new(void)
{
    struct vt_ruts *ruts = g_new(struct vt_ruts, 1);

    *ruts = (struct vt_ruts){vt_zeroed_reserve(MAX_RUTS * sizeof(struct vt_rut)), 1};
    return ruts;
}

void vt_ruts_free(struct vt_ruts *ruts, size_t step_capacity)
{
    vt_zeroed_free(ruts->all, MAX_RUTS * sizeof(struct vt_rut));
    vt_zeroed_free(ruts->ranges, step_capacity * sizeof(*ruts->ranges));
    g_free(ruts);
}

/* Works out the outcome of @rut from the trails that it finds, and hands in its count. */
static void work_out(struct vt_engine *engine, struct vt_rut *rut)
{
    struct vt_plan *plan = engine->plans[rut->step];
    uint32_t trails[VT_RUT_LEVELS + VT_STEP_MAX_BLOCKS + 1];
    uint16_t starts[G_N_ELEMENTS(trails)];
    int level = rut->reach - 1;

    memset(trails, 0, sizeof(rut->left));
    memset(starts, 0, sizeof(rut->starts) + sizeof(*starts));
    for (int i = 0; i <= level; i++)
        trails[level - i] = rut->found[i];
    for (const struct vt_item *item = plan->items; item < plan->items + plan->count; item++) {
        if (item->leg) {
            const struct vt_recent_turn *recent =
                vt_paths_follow(&engine->paths, trails[level], item->leg);

            recent->turn->hits[item->ends] += rut->units;
            trails[level] = recent->next;
        }
        trails[level + item->started] = VT_TRAIL_FRESH;
        starts[level + item->started] = item->position;
        level += item->climb;
    }
    plan->units += rut->units;
    rut->units = 0;
    rut->first_started = !starts[0];
    memcpy(rut->left, trails, sizeof(rut->left));
    memcpy(rut->starts, starts + rut->first_started, sizeof(rut->starts));
}

static void hand_in(struct vt_engine *engine, struct vt_rut *first, size_t count)
{
    for (struct vt_rut *rut = first; rut < first + count; rut++)
        if (rut->units)
            work_out(engine, rut);
}

static void make(struct vt_runner *runner, const struct vt_node *top, struct vt_rut *rut,
                 uint32_t step)
{
    const struct vt_plan *plan = runner->engine->plans[step];

    hand_in(runner->engine, rut, 1);
    *rut = (struct vt_rut){.step = step,
                           .reach = plan->reach,
                           .ended = plan->ended,
                           .instructions = plan->instructions};
    for (unsigned i = 0; i < plan->reach; i++)
        rut->found[i] = vt_pace_at(&runner->stack, top->sites - i)->trail;
    work_out(runner->engine, rut);
}

/* Gives @step its first rut, or new and more ones if those that it has miss often. */
static bool grow(struct vt_engine *engine, uint32_t step)
{
    struct vt_ruts *ruts = engine->ruts;
    struct vt_plan *plan = engine->plans[step];
    uint32_t range = ruts->ranges[step], count = (range & UINT8_MAX) + 1;
    uint32_t more = range ? GROWTH * count : 1;

    if (range && plan->misses < MISSES_PER_RUT * count)
        return false;
    hand_in(engine, &ruts->all[range >> 8], count);

    uint32_t runs = (uint32_t)vt_count_of(plan->units) - plan->runs_before;
    bool grows = (!range || runs / RUNS_PER_MISS < plan->misses) && more <= UINT8_MAX + 1 &&
                 ruts->count + more <= MAX_RUTS;

    plan->runs_before += runs;
    plan->misses = 0;
    if (grows) {
        ruts->ranges[step] = ruts->count << 8 | (more - 1);
        ruts->count += more;
    }
    return grows;
}

void vt_rut_miss(struct vt_runner *runner, struct vt_node *top, struct vt_rut *rut, uint32_t step,
                 uint64_t instructions)
{
    struct vt_engine *engine = runner->engine;
    struct vt_plan *plan = engine->plans[step];

    if (plan->shallow && top->sites >= plan->reach) {
        bool due = ++plan->misses % MISSES_PER_CHANGE == 0;

        if (!(due && grow(engine, step)) && rut != engine->ruts->all && (due || !rut->step))
            make(runner, top, rut, step);
    }
    vt_plan_take(runner, top, plan, instructions);
}

void vt_ruts_settle(struct vt_engine *engine)
{
    hand_in(engine, engine->ruts->all, engine->ruts->count);
}
