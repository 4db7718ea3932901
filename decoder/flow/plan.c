#include "decoder/flow/plan.h"

#include "decoder/flow/frames.h"

/* What the hot loop does not need of a plan. */
struct vt_plan_rest {
    const struct vt_move **moves; /* of each item, or NULL */
    unsigned inner_count;
    struct vt_turn *inner[]; /* the whole of each frame that it leaves out */
};

/* In the place of a plan that is yet to be made. */
#define MET ((struct vt_plan *)1)

struct planner {
    struct vt_engine *engine;
    const struct vt_step *step;
    const struct vt_move *moves[VT_STEP_MAX_BLOCKS]; /* after each block, or NULL */
    uint8_t
        returns[VT_STEP_MAX_BLOCKS]; /* for a call that needs no frame, the block that ends it */
    struct vt_item items[VT_STEP_MAX_BLOCKS];
    const struct vt_move *item_moves[VT_STEP_MAX_BLOCKS];
    struct vt_turn *inner[VT_STEP_MAX_BLOCKS];
    unsigned count;
    unsigned inner_count;
};

static bool needs_frame(struct vt_engine *engine, const struct vt_move *move)
{
    return move->kind != VT_MOVE_RETURN && vt_frames_watchers(engine, move->to);
}

static void find_inner_calls(struct planner *planner)
{
    const struct vt_step *step = planner->step;
    const struct vt_move *move = step->moves;
    uint8_t calls[VT_STEP_MAX_BLOCKS];
    unsigned depth = 0;
    unsigned position = 0;

    for (unsigned i = 0; i < step->block_count; i++) {
        position += step->blocks[i]->instructions;
        planner->returns[i] = 0;
        planner->moves[i] = NULL;
        if (move == step->moves + step->move_count || move->position != position)
            continue;
        planner->moves[i] = move;
        if (move->kind == VT_MOVE_CALL)
            calls[depth++] = i;
        else if (move->kind == VT_MOVE_RETURN && depth)
            planner->returns[calls[--depth]] = i;
        if (needs_frame(planner->engine, move))
            depth = 0;
        move++;
    }
}

static void add_item(struct planner *planner, const struct vt_leg *leg, const struct vt_move *move)
{
    struct vt_item item = {.leg = leg, .position = move ? move->position : 0, .started = 1};

    if (move) {
        item.climb = (move->kind == VT_MOVE_CALL) - (move->kind == VT_MOVE_RETURN);
        item.ends = move->kind != VT_MOVE_CALL;
        item.started = !item.ends;
    }
    planner->item_moves[planner->count] = move;
    planner->items[planner->count++] = item;
}

/* Plans blocks @first to @last, which are an @inner call or else the whole step. */
static void gather(struct planner *planner, unsigned first, unsigned last, bool inner)
{
    struct vt_engine *engine = planner->engine;
    const struct vt_block *blocks[VT_STEP_MAX_BLOCKS];
    unsigned count = 0;

    for (unsigned i = first; i <= last; i++) {
        const struct vt_move *move = planner->moves[i];

        blocks[count++] = planner->step->blocks[i];
        if (planner->returns[i]) {
            gather(planner, i + 1, planner->returns[i], true);
            i = planner->returns[i];
            move = NULL;
        }
        if (!move && i < last)
            continue;

        struct vt_leg *leg =
            engine->keeps_paths ? vt_paths_leg(&engine->paths, blocks, count) : NULL;

        if (inner && leg)
            planner->inner[planner->inner_count++] =
                vt_paths_turn(&engine->paths, VT_TRAIL_FRESH, leg);
        else if (!inner && (leg || move))
            add_item(planner, leg, move);
        count = 0;
    }
}

static struct vt_plan *make_plan(struct vt_engine *engine, const struct vt_step *step)
{
    struct planner planner;

    planner.engine = engine;
    planner.step = step;
    planner.count = planner.inner_count = 0;
    find_inner_calls(&planner);
    gather(&planner, 0, step->block_count - 1, false);

    struct vt_plan *plan =
        vt_arena_alloc(&engine->arena, sizeof(*plan) + planner.count * sizeof(*plan->items));
    struct vt_plan_rest *rest = vt_arena_alloc(
        &engine->cold_arena, sizeof(*rest) + planner.inner_count * sizeof(*rest->inner));
    int level = 0;

    for (unsigned i = 0; i < planner.count; level += planner.items[i++].climb) {
        const struct vt_move *move = planner.item_moves[i];

        plan->items[i] = planner.items[i];
        plan->reach = MAX(plan->reach, 1 - level);
        plan->ended = MAX(plan->ended, plan->items[i].ends ? 1 - level : 0);
        plan->watched |= move && needs_frame(engine, move);
    }
    plan->shallow = !plan->watched && plan->reach + MAX(level, 0) <= VT_RUT_LEVELS;
    plan->count = planner.count;
    plan->instructions = step->instructions;
    plan->rest = rest;
    rest->moves = vt_arena_copy(&engine->cold_arena, planner.item_moves,
                                planner.count * sizeof(*rest->moves));
    rest->inner_count = planner.inner_count;
    memcpy(rest->inner, planner.inner, planner.inner_count * sizeof(*rest->inner));
    return plan;
}

/* Whether @step enters a routine that it has been in already. */
static bool revisits(const struct vt_step *step)
{
    for (const struct vt_move *move = step->moves; move < step->moves + step->move_count; move++) {
        if (move->kind == VT_MOVE_RETURN)
            continue;
        if (move->to == step->blocks[0]->routine)
            return true;
        for (const struct vt_move *earlier = step->moves; earlier < move; earlier++)
            if (earlier->to == move->to)
                return true;
    }
    return false;
}

bool vt_plan_ready(struct vt_engine *engine, const struct vt_step *step)
{
    struct vt_plan **plan = &engine->plans[step->id];

    /* A graph must get its edges in the order in which they ran, and a plan takes legs out of
     * order. */
    if (!*plan && engine->keeps_paths && revisits(step)) {
        *plan = MET;
        return false;
    }
    if (!*plan || *plan == MET)
        *plan = make_plan(engine, step);
    return true;
}

static void hand_in_hits(struct vt_item *item)
{
    if (item->turn)
        item->turn->hits[item->ends] += item->hits;
    item->hits = 0;
}

void vt_item_adopt(struct vt_item *item, uint32_t trail, struct vt_turn *turn)
{
    hand_in_hits(item);
    item->usual = trail;
    item->next = turn->next;
    item->turn = turn;
    item->tours = turn->tour_count;
}

void vt_plan_take_tracked(struct vt_runner *runner, struct vt_node *top, struct vt_plan *plan,
                          uint64_t instructions)
{
    struct vt_engine *engine = runner->engine;
    struct vt_change change;

    runner->stack.top = top;
    for (unsigned i = 0; i < plan->count; i++) {
        struct vt_item *item = &plan->items[i];
        const struct vt_move *move = plan->rest->moves[i];
        struct vt_pace *pace = vt_top_pace(runner);

        if (item->leg) {
            const struct vt_turn *turn =
                vt_paths_follow(&engine->paths, pace->trail, item->leg)->turn;
            pace->trail = turn->next;
            if (turn->lap_count)
                vt_frames_lap(runner, turn->laps, turn->lap_count);
        }
        if (!move || !vt_tree_apply(&engine->tree, runner->stack.top, move, &change))
            break;
        vt_runner_seek(runner, instructions + item->position);
        vt_frames_change(runner, move, &change);
    }
}

void vt_plans_settle(struct vt_engine *engine)
{
    struct vt_counters counters = {0};

    for (size_t id = 0; id < engine->step_capacity; id++) {
        struct vt_plan *plan = engine->plans[id];

        for (unsigned i = 0; plan > MET && i < plan->count; i++)
            hand_in_hits(&plan->items[i]);
        for (unsigned i = 0; plan > MET && plan->units && i < plan->rest->inner_count; i++) {
            struct vt_turn *turn = plan->rest->inner[i];

            turn->hits[1] += plan->units;
            if (engine->keeps_loops) {
                vt_loops_count(&engine->paths, &counters, turn->tours, turn->tour_count,
                               plan->units);
                vt_loops_close(&engine->paths, &counters);
            }
        }
    }
    g_free(counters.items);
}
