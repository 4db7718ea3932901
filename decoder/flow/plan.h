/*
 * What a step does to frames and their paths.
 *
 * A call that starts and ends within the step, and that no profile watches, needs no frame: its
 * paths are known in advance, and are counted once at the end. The plan holds the rest.
 */
#pragma once

#include "decoder/flow/engine.h"
#include "lib/base/inline.h"

/* The top frame runs @leg, if the flow keeps paths, and then the stack may make a move. */
struct vt_item {
    /* The turn that it mostly takes, with the hits that the turn itself does not have yet. */
    uint32_t usual;
    uint32_t next;
    struct vt_turn *turn;
    uint64_t hits;

    const struct vt_leg *leg;
    uint16_t position;
    int8_t climb; /* levels: 1 for a call and -1 for a return */
    int8_t
        started; /* the level, from the one before, whose pace starts; if none does, a free one */
    bool ends;   /* its frame's path */
    bool tours;  /* @turn has some */
    uint16_t surprises;
};

struct vt_plan {
    uint64_t units;
    const struct vt_plan_rest *rest;
    uint8_t count;
    uint8_t reach;    /* how many frames from before the step it has a leg in */
    uint8_t ended;    /* how many of those end */
    bool watched : 1; /* it has to go frame by frame */
    bool shallow : 1; /* it does not, and a rut has room for its frames */
    uint16_t instructions;
    uint16_t misses;      /* of its ruts, */
    uint32_t runs_before; /* since it had run about so often */
    struct vt_item items[];
};

/* Whether @step has a plan, which it may get only when it is met again. */
bool vt_plan_ready(struct vt_engine *engine, const struct vt_step *step);

/* Makes @turn, from @trail, the usual one of @item. */
void vt_item_adopt(struct vt_item *item, uint32_t trail, struct vt_turn *turn);

/* Runs the leg of @item on @pace, and returns the turn if it has tours. */
static inline const struct vt_turn *vt_item_run(struct vt_item *item, struct vt_paths *paths,
                                                struct vt_pace *pace, uint64_t units)
{
    uint32_t trail = pace->trail;

    if (G_LIKELY(trail == item->usual)) {
        item->hits += units;
        pace->trail = item->next;
        return item->tours ? item->turn : NULL;
    }

    const struct vt_recent_turn *recent = vt_paths_follow(paths, trail, item->leg);

    recent->turn->hits[item->ends] += units;
    pace->trail = recent->next;
    /* Now and then, so that the commonest holds the place for longest. */
    if (G_UNLIKELY(item->surprises++ % 64 == 0))
        vt_item_adopt(item, trail, recent->turn);
    return recent->turn;
}

/* The same as vt_plan_take(), frame by frame. */
void vt_plan_take_tracked(struct vt_runner *runner, struct vt_node *top, struct vt_plan *plan,
                          uint64_t instructions);

/* Whether a plan that has @reach and @ended, and lasts until @instructions, ends or adds to a frame
 * that profiles hear of. */
static inline bool vt_plan_needs_frames(const struct vt_runner *runner, const struct vt_node *top,
                                        unsigned reach, unsigned ended, uint64_t instructions)
{
    return top->sites - reach < runner->stack.floor ||
           (runner->engine->least_instructions != UINT64_MAX && ended &&
            vt_pace_is_long(runner, vt_pace_at(&runner->stack, top->sites + 1 - ended),
                            instructions));
}

/* Takes a step that is regular from @top, after @instructions of the thread's. */
VT_ALWAYS_INLINE void vt_plan_take(struct vt_runner *runner, struct vt_node *top,
                                   struct vt_plan *plan, uint64_t instructions)
{
    struct vt_paths *paths = &runner->engine->paths;
    struct vt_pace *pace = vt_pace_at(&runner->stack, top->sites);
    struct vt_item *item = plan->items;
    uint64_t units = runner->units;
    bool loops = runner->engine->keeps_loops && units;

    plan->units += units;
    if (plan->watched || vt_plan_needs_frames(runner, top, plan->reach, plan->ended,
                                              instructions + plan->instructions)) {
        vt_plan_take_tracked(runner, top, plan, instructions);
        return;
    }
    for (unsigned count = plan->count; count--; item++) {
        if (item->leg) {
            const struct vt_turn *turn = vt_item_run(item, paths, pace, units);

            if (loops && turn)
                vt_loops_count(paths, &pace->counters, turn->tours, turn->tour_count, units);
            if (pace->counters.count && item->ends)
                vt_loops_close(paths, &pace->counters);
        }
        vt_pace_start(pace + item->started, instructions + item->position);
        pace += item->climb;
    }
}

/* Counts the paths and loops of the calls within steps. */
void vt_plans_settle(struct vt_engine *engine);
