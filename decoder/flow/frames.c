#include "decoder/flow/frames.h"

#include "decoder/flow/cells.h"

/* Grows an array from @old elements of @size to @count, which start zeroed. */
static void *extend(void *array, size_t old, size_t count, size_t size)
{
    array = g_realloc_n(array, count, size);
    memset((char *)array + old * size, 0, (count - old) * size);
    return array;
}

void vt_stack_reserve(struct vt_runner *runner, size_t more)
{
    struct vt_stack *stack = &runner->stack;
    size_t needed = runner->engine->tree.most_sites + more + VT_CELL_SITES + 2 * VT_RUT_LEVELS;

    if (needed <= stack->capacity)
        return;
    needed += needed / 2;
    stack->sites = extend(stack->sites, stack->capacity, needed, sizeof(*stack->sites));
    if (runner->engine->keeps_frames)
        stack->paces = extend(stack->paces, stack->capacity, needed, sizeof(*stack->paces));
    stack->capacity = needed;
}

void vt_stack_clear(struct vt_stack *stack)
{
    for (size_t i = 0; stack->paces && i < stack->capacity; i++)
        g_free(stack->paces[i].counters.items);
    g_free(stack->sites);
    g_free(stack->paces);
    g_free(stack->frames);
    g_free(stack->tracked);
    *stack = (struct vt_stack){stack->top};
}

unsigned vt_frames_watchers(struct vt_engine *engine, const struct vt_routine *routine)
{
    struct vt_routine_info *info = vt_info(routine);

    if (!info->asked) {
        info->asked = true;
        for (VT_EACH_PROFILE(engine, profile, watch))
            info->watchers |= profile->watch(profile, routine) << profile->slot;
    }
    return info->watchers;
}

static bool visible(const struct vt_runner *runner, const struct vt_node *node)
{
    const struct vt_engine *engine = runner->engine;

    return runner->open && node->beneath &&
           (!engine->options.call.tid ||
            (engine->call_depth && node->context.depth >= engine->call_depth));
}

void vt_frames_weigh(struct vt_runner *runner)
{
    runner->units = visible(runner, runner->stack.top) ? runner->weight_units : 0;
    runner->ticks = runner->clock.rate * runner->units >> VT_UNIT_BITS;
}

static void set_top(struct vt_runner *runner, struct vt_node *node)
{
    runner->stack.top = node;
    runner->strand.context = &node->context;
    runner->strand.frame = NULL;
    if (runner->engine->follows_stack)
        vt_frames_weigh(runner);
}

void vt_frames_date(struct vt_runner *runner)
{
    const struct vt_stack *stack = &runner->stack;
    const struct vt_clock *clock = &runner->clock;

    for (uint32_t level = stack->paces ? stack->top->sites : 0; level; level--) {
        struct vt_pace *pace = vt_pace_at(stack, level);
        uint64_t ticks = (pace->entry.instruction - clock->instruction) * clock->rate;

        if (pace->entry.dated)
            break;
        pace->entry.dated = true;
        pace->start_ns = clock->now_ns + (ticks >> VT_TICK_BITS);
        pace->start = (struct vt_cost){pace->entry.instruction,
                                       clock->lump_ns + ((clock->ticks + ticks) >> VT_TICK_BITS),
                                       runner->strand.cost.wait_ns};
    }
}

/* The top frame's entry among those that are tracked, or NULL. */
static struct vt_tracked *tracked_top(const struct vt_stack *stack)
{
    struct vt_tracked *last =
        stack->tracked_count ? &stack->tracked[stack->tracked_count - 1] : NULL;

    return last && last->depth == stack->top->context.depth ? last : NULL;
}

static struct vt_tracked *enlist(struct vt_stack *stack)
{
    stack->tracked[stack->tracked_count] =
        (struct vt_tracked){stack->top->context.depth, stack->floor};
    stack->floor = stack->top->sites;
    return &stack->tracked[stack->tracked_count++];
}

static struct vt_tracked *track_top(struct vt_runner *runner)
{
    struct vt_stack *stack = &runner->stack;
    const struct vt_pace *pace = vt_top_pace(runner);
    size_t depth = stack->top->context.depth;

    if (depth > stack->frame_capacity) {
        stack->frames =
            extend(stack->frames, stack->frame_capacity, 2 * depth, sizeof(*stack->frames));
        stack->tracked = g_renew(struct vt_tracked, stack->tracked, 2 * depth);
        stack->frame_capacity = 2 * depth;
    }
    vt_frames_date(runner);

    struct vt_frame *frame = &stack->frames[depth - 1];

    frame->context = &stack->top->context;
    frame->id = (struct vt_call_id){runner->strand.tid, pace->entry.instruction};
    frame->start = pace->start;
    frame->start_ns = pace->start_ns;
    frame->whole = !pace->entry.found;
    return enlist(stack);
}

static void untrack(struct vt_stack *stack)
{
    stack->floor = stack->tracked[--stack->tracked_count].floor_below;
}

/* Shows profiles a tracked frame as the top, and returns a bit for each that watches it. */
static unsigned focus(struct vt_runner *runner, const struct vt_tracked *tracked)
{
    struct vt_frame *frame = &runner->stack.frames[tracked->depth - 1];
    unsigned mask = tracked->told;

    runner->strand.context = frame->context;
    runner->strand.frame = frame;
    for (unsigned slot = 0; slot < VT_MAX_PROFILES; slot++)
        mask |= (frame->data[slot] != NULL) << slot;
    return mask;
}

void vt_frames_show(struct vt_runner *runner)
{
    runner->strand.frame = NULL;
    if (runner->engine->keeps_frames && runner->stack.top->context.depth)
        focus(runner, tracked_top(&runner->stack) ?: track_top(runner));
}

void vt_strand_show_frame(struct vt_strand *strand)
{
    vt_frames_show((struct vt_runner *)strand);
}

void vt_frames_hide(struct vt_runner *runner)
{
    const struct vt_tracked *tracked = tracked_top(&runner->stack);

    if (tracked && !focus(runner, tracked) && !vt_info(runner->strand.context->routine)->watchers)
        untrack(&runner->stack);
}

static void tell_enter(struct vt_runner *runner, struct vt_tracked *tracked, enum vt_enter how)
{
    focus(runner, tracked);
    if (!visible(runner, vt_node(runner->strand.context)))
        return;
    tracked->told = vt_info(runner->strand.context->routine)->watchers;
    for (VT_EACH_PROFILE(runner->engine, profile, enter))
        if (tracked->told >> profile->slot & 1)
            profile->enter(profile, &runner->strand, how);
}

void vt_frames_note_least(struct vt_engine *engine)
{
    engine->least_instructions = UINT64_MAX;
    for (VT_EACH_PROFILE(engine, profile, leave))
        if (profile->least_instructions)
            engine->least_instructions =
                MIN(engine->least_instructions, profile->least_instructions);
}

static bool is_long_for(const struct vt_runner *runner, const struct vt_profile *profile)
{
    const struct vt_strand *strand = &runner->strand;

    return profile->least_instructions && visible(runner, vt_node(strand->context)) &&
           (strand->cost.instructions - strand->frame->start.instructions >=
                profile->least_instructions ||
            strand->cost.wait_ns != strand->frame->start.wait_ns);
}

/* A frame that has turned out long is tracked from now until it leaves. */
static struct vt_tracked *track_if_long(struct vt_runner *runner)
{
    struct vt_tracked *tracked = tracked_top(&runner->stack);

    if (!tracked && runner->engine->least_instructions != UINT64_MAX &&
        vt_pace_is_long(runner, vt_top_pace(runner), runner->strand.cost.instructions))
        tracked = track_top(runner);
    return tracked;
}

static void tell_leave(struct vt_runner *runner, struct vt_tracked *tracked, enum vt_leave how)
{
    unsigned mask = focus(runner, tracked);

    for (VT_EACH_PROFILE(runner->engine, profile, leave))
        if (mask >> profile->slot & 1 ||
            (how != VT_LEAVE_SUSPENDED && is_long_for(runner, profile)))
            profile->leave(profile, &runner->strand, how);
    vt_frames_note_least(runner->engine);
    if (how != VT_LEAVE_SUSPENDED) {
        tracked->told = 0;
        memset(runner->strand.frame->data, 0, sizeof(runner->strand.frame->data));
    }
}

void vt_frames_lap(struct vt_runner *runner, const struct vt_lap *laps, uint32_t count)
{
    struct vt_engine *engine = runner->engine;
    const struct vt_tracked *tracked = tracked_top(&runner->stack);

    if (!runner->units)
        return;
    for (const struct vt_lap *lap = laps; lap < laps + count; lap++) {
        unsigned mask = tracked ? focus(runner, tracked) : 0;

        lap->path->count += lap->repeats * runner->units;
        for (VT_EACH_PROFILE(engine, profile, path))
            if (mask >> profile->slot & 1)
                profile->path(profile, &runner->strand, lap->path, lap->repeats);
        if (engine->keeps_loops && lap->path->loop) {
            struct vt_tour tour = vt_tour_of(lap);

            vt_loops_count(&engine->paths, &vt_top_pace(runner)->counters, &tour, 1, runner->units);
        }
    }
    if (tracked)
        vt_frames_hide(runner);
}

/* The top frame runs no more of its own code. */
static void end_path(struct vt_runner *runner, enum vt_path_end end)
{
    struct vt_engine *engine = runner->engine;
    struct vt_pace *pace = vt_top_pace(runner);
    struct vt_lap lap = {vt_paths_end(&engine->paths, pace->trail, end), 1};

    if (lap.path)
        vt_frames_lap(runner, &lap, 1);
    if (pace->counters.count)
        vt_loops_close(&engine->paths, &pace->counters);
    pace->trail = VT_TRAIL_FRESH;
}

static void note_chosen_call(struct vt_runner *runner, const struct vt_node *node)
{
    struct vt_engine *engine = runner->engine;

    if (runner->strand.tid == engine->options.call.tid && !engine->call_found &&
        runner->strand.cost.instructions == engine->options.call.instruction) {
        engine->call_found = true;
        engine->call_depth = node->context.depth;
        /* Cells that leave this frame must no longer be taken. */
        vt_cells_flush(engine);
    }
}

void vt_frames_push(struct vt_runner *runner, struct vt_node *node, enum vt_enter how)
{
    struct vt_engine *engine = runner->engine;

    if (!engine->keeps_frames) {
        set_top(runner, node);
        return;
    }
    if (node->sites >= runner->stack.capacity)
        vt_stack_reserve(runner, 0);
    if (node->context.link == VT_LINK_TAIL && engine->keeps_paths)
        end_path(runner, VT_PATH_TO_RETURN);
    if (node->context.link == VT_LINK_TAIL)
        track_if_long(runner);
    if (engine->options.call.tid && how == VT_ENTER_CALL)
        note_chosen_call(runner, node);
    set_top(runner, node);
    vt_pace_start(vt_top_pace(runner), runner->strand.cost.instructions);
    vt_top_pace(runner)->entry.found = how != VT_ENTER_CALL;
    if (vt_frames_watchers(engine, node->context.routine))
        tell_enter(runner, track_top(runner), how);
}

static void end_frame(struct vt_runner *runner, enum vt_leave how)
{
    struct vt_engine *engine = runner->engine;

    if (engine->keeps_paths)
        end_path(runner, how == VT_LEAVE_RETURN ? VT_PATH_TO_RETURN : VT_PATH_CUT);

    struct vt_tracked *tracked = track_if_long(runner);

    if (tracked) {
        tell_leave(runner, tracked, how);
        untrack(&runner->stack);
    }
    if (runner->stack.top->context.depth == engine->call_depth) {
        engine->call_depth = 0;
        engine->stopped = true;
    }
}

void vt_frames_pop_to(struct vt_runner *runner, struct vt_node *kept, enum vt_leave how)
{
    if (!runner->engine->keeps_frames)
        set_top(runner, kept);
    while (runner->stack.top != kept) {
        end_frame(runner, how);
        set_top(runner, vt_parent(runner->stack.top));
    }
}

void vt_frames_change(struct vt_runner *runner, const struct vt_move *move,
                      const struct vt_change *change)
{
    vt_frames_pop_to(runner, change->kept, VT_LEAVE_RETURN);
    if (change->next != change->kept) {
        vt_frames_push(runner, change->next, VT_ENTER_CALL);
    } else if (move->kind == VT_MOVE_JUMP && runner->engine->keeps_frames) {
        /* Back into a frame that made a tail call. A plan cannot tell this from another such call.
         */
        if (runner->engine->keeps_paths)
            end_path(runner, VT_PATH_TO_RETURN);
        vt_pace_start(vt_top_pace(runner), runner->strand.cost.instructions);
    }
}

void vt_frames_find(struct vt_runner *runner, struct vt_node *node)
{
    g_autofree struct vt_node **chain = vt_node_chain(node);

    for (uint32_t i = runner->stack.top->context.depth; i < node->context.depth; i++)
        vt_frames_push(runner, chain[i], VT_ENTER_FOUND);
}

/* Tracks every frame that has a pace, for the profiles that hear of long ones. */
static void track_all(struct vt_runner *runner)
{
    struct vt_stack *stack = &runner->stack;
    struct vt_node *top = stack->top;
    g_autofree struct vt_node **chain = vt_node_chain(top);
    g_autofree struct vt_tracked *old =
        g_memdup2(stack->tracked, stack->tracked_count * sizeof(*old));
    uint32_t old_count = stack->tracked_count;

    vt_frames_date(runner);
    stack->tracked_count = stack->floor = 0;
    for (uint32_t i = 0, next_old = 0; i < top->context.depth; i++) {
        stack->top = chain[i];
        if (next_old < old_count && old[next_old].depth == i + 1)
            enlist(stack)->told = old[next_old++].told;
        else
            track_top(runner);
    }
}

static void tell_all_leave(struct vt_runner *runner, enum vt_leave how)
{
    if (how == VT_LEAVE_CUT && runner->engine->least_instructions != UINT64_MAX)
        track_all(runner);
    for (uint32_t i = runner->stack.tracked_count; i--;)
        tell_leave(runner, &runner->stack.tracked[i], how);
    set_top(runner, runner->stack.top);
}

static void tell_all_enter(struct vt_runner *runner, enum vt_enter how)
{
    for (uint32_t i = 0; i < runner->stack.tracked_count; i++)
        tell_enter(runner, &runner->stack.tracked[i],
                   runner->stack.tracked[i].told ? how : VT_ENTER_FOUND);
    set_top(runner, runner->stack.top);
}

/* The time that a stack spent switched out is no part of its calls. */
static void skip_absence(struct vt_runner *runner)
{
    struct vt_stack *stack = &runner->stack;
    const struct vt_cost *now = &runner->strand.cost;
    struct vt_cost absent = {now->instructions - stack->parked_at.instructions,
                             now->ns - stack->parked_at.ns,
                             now->wait_ns - stack->parked_at.wait_ns};

    for (uint32_t level = 1; stack->paces && level <= stack->top->sites; level++)
        vt_cost_add(&vt_pace_at(stack, level)->start, absent);
    for (uint32_t i = 0; i < stack->tracked_count; i++)
        vt_cost_add(&stack->frames[stack->tracked[i].depth - 1].start, absent);
}

static void exchange(struct vt_runner *runner, struct vt_stack *other)
{
    struct vt_engine *engine = runner->engine;
    struct vt_stack old = runner->stack;

    vt_frames_date(runner);
    old.parked_at = runner->strand.cost;
    old.call_depth = engine->call_depth;
    runner->stack = *other;
    *other = old;
    engine->call_depth = runner->stack.call_depth;
    vt_stack_reserve(runner, 0);
    set_top(runner, runner->stack.top);
    skip_absence(runner);
    if (engine->call_depth)
        vt_cells_flush(engine);
}

void vt_frames_switch(struct vt_runner *runner, struct vt_stack *other)
{
    tell_all_leave(runner, VT_LEAVE_SUSPENDED);
    exchange(runner, other);
    tell_all_enter(runner, VT_ENTER_RESUMED);
}

void vt_frames_abandon(struct vt_runner *runner, struct vt_stack *parked)
{
    exchange(runner, parked);
    tell_all_enter(runner, VT_ENTER_RESUMED);
    vt_frames_pop_to(runner, runner->engine->tree.root, VT_LEAVE_CUT);
    exchange(runner, parked);
    vt_stack_clear(parked);
}

void vt_frames_open(struct vt_runner *runner, bool open)
{
    if (open == runner->open)
        return;
    if (!open)
        tell_all_leave(runner, VT_LEAVE_CUT);
    runner->open = open;
    vt_frames_weigh(runner);
    if (open)
        tell_all_enter(runner, VT_ENTER_FOUND);
}
