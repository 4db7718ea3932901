#include "decoder/flow/plan.h"

#include "decoder/flow/frames.h"

/* The top frame runs @leg, and then the stack makes @move. Either may be NULL. */
struct item {
    struct vt_leg *leg;
    const struct vt_move *move;
    struct vt_node *from; /* the last context that it was taken in, and what changed */
    struct vt_node *kept;
    struct vt_node *next;
    unsigned position;
};

struct vt_plan {
    uint64_t units;
    struct vt_leg **inner; /* the whole of each frame that it leaves out */
    uint16_t inner_count;
    uint16_t count;
    struct item items[];
};

struct planner {
    struct vt_engine *engine;
    const struct vt_step *step;
    const struct vt_move *moves[VT_STEP_MAX_BLOCKS]; /* after each block, or NULL */
    uint8_t
        returns[VT_STEP_MAX_BLOCKS]; /* for a call that needs no frame, the block that ends it */
    struct item items[VT_STEP_MAX_BLOCKS];
    struct vt_leg *inner[VT_STEP_MAX_BLOCKS];
    unsigned count;
    unsigned inner_count;
};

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
        if (move->kind != VT_MOVE_RETURN &&
            (vt_frames_watchers(planner->engine, move->to) ||
             (move->kind != VT_MOVE_CALL && !(move->flags & VT_MOVE_TO_ENTRY))))
            depth = 0;
        move++;
    }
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
            planner->inner[planner->inner_count++] = leg;
        else if (!inner && (leg || move))
            planner->items[planner->count++] =
                (struct item){leg, move, .position = move ? move->position : 0};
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

    size_t size = planner.count * sizeof(struct item);
    struct vt_plan *plan = vt_arena_alloc(&engine->arena, sizeof(*plan) + size);

    memcpy(plan->items, planner.items, size);
    plan->count = planner.count;
    plan->inner_count = planner.inner_count;
    plan->inner =
        vt_arena_copy(&engine->arena, planner.inner, planner.inner_count * sizeof(*plan->inner));
    return plan;
}

bool vt_plan_ready(struct vt_engine *engine, const struct vt_step *step)
{
    struct vt_step_state *state = &engine->steps[step->id];

    if (!state->plan && (state->met || !engine->keeps_paths))
        state->plan = make_plan(engine, step);
    state->met = true;
    return state->plan;
}

void vt_plan_take(struct vt_runner *runner, struct vt_plan *plan, uint64_t instructions)
{
    struct vt_engine *engine = runner->engine;

    plan->units += runner->units;
    for (struct item *item = plan->items; item < plan->items + plan->count; item++) {
        if (item->leg) {
            const struct vt_trail *trail = vt_top_pace(runner)->trail;

            vt_frames_turn(runner, item->leg->last_trail == trail
                                       ? item->leg->last_turn
                                       : vt_paths_follow(&engine->paths, trail, item->leg));
        }
        if (!item->move)
            break;
        if (item->from != runner->stack.top) {
            struct vt_change change;

            vt_tree_apply(&engine->tree, runner->stack.top, item->move, &change);
            item->from = runner->stack.top;
            item->kept = change.kept;
            item->next = change.next;
        }
        vt_runner_seek(runner, instructions + item->position);
        vt_frames_pop_to(runner, item->kept, VT_LEAVE_RETURN);
        if (item->next != item->kept)
            vt_frames_push(runner, item->next, VT_ENTER_CALL);
    }
}

void vt_plans_settle(struct vt_engine *engine)
{
    struct vt_paths *paths = &engine->paths;
    struct vt_counters counters = {0};

    for (size_t id = 0; id < engine->step_capacity; id++) {
        const struct vt_plan *plan = engine->steps[id].plan;

        for (unsigned i = 0; plan && plan->units && i < plan->inner_count; i++) {
            struct vt_turn *turn =
                vt_paths_follow(paths, paths->empty[VT_PATH_FROM_ENTRY], plan->inner[i]);

            turn->hits += plan->units;
            vt_paths_end(paths, turn->next, VT_PATH_TO_RETURN)->count += plan->units;
            if (engine->keeps_loops) {
                vt_loops_count(paths, &counters, turn, plan->units);
                vt_loops_close(paths, &counters);
            }
        }
    }
    g_free(counters.items);
}

void vt_plans_forget(struct vt_engine *engine)
{
    for (size_t id = 0; id < engine->step_capacity; id++) {
        struct vt_plan *plan = engine->steps[id].plan;

        for (unsigned i = 0; plan && i < plan->count; i++)
            plan->items[i].from = NULL;
    }
}
