#include "decoder/flow/frames.h"

#include "decoder/flow/cells.h"

void vt_stack_reserve(struct vt_runner *runner, size_t more)
{
    struct vt_stack *stack = &runner->stack;
    size_t needed = runner->engine->tree.most_sites + more + VT_CELL_SITES + 1;

    if (needed > stack->site_capacity) {
        stack->sites = g_renew(uint32_t, stack->sites, 2 * needed);
        memset(stack->sites + stack->site_capacity, 0,
               (2 * needed - stack->site_capacity) * sizeof(uint32_t));
        stack->site_capacity = 2 * needed;
    }
}

void vt_stack_clear(struct vt_stack *stack)
{
    for (size_t i = 0; i < stack->frame_capacity; i++)
        g_free(stack->paces[i].counters.items);
    g_free(stack->sites);
    g_free(stack->frames);
    g_free(stack->paces);
    *stack = (struct vt_stack){stack->top};
}

static void grow(struct vt_stack *stack)
{
    size_t old = stack->frame_capacity;

    stack->frame_capacity = 2 * old + 16;
    stack->frames = g_renew(struct vt_frame, stack->frames, stack->frame_capacity);
    stack->paces = g_renew(struct vt_pace, stack->paces, stack->frame_capacity);
    memset(stack->paces + old, 0, (stack->frame_capacity - old) * sizeof(*stack->paces));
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

/* Shows @node to profiles as the top. */
static void focus(struct vt_runner *runner, const struct vt_node *node)
{
    uint32_t depth = node->context.depth;

    runner->strand.context = &node->context;
    runner->strand.frame = depth && runner->stack.frames ? &runner->stack.frames[depth - 1] : NULL;
}

static void set_top(struct vt_runner *runner, struct vt_node *node)
{
    runner->stack.top = node;
    focus(runner, node);
    if (runner->engine->follows_stack)
        vt_frames_weigh(runner);
}

/* The profiles that watch the frame in focus. */
static unsigned audience(const struct vt_runner *runner)
{
    const struct vt_frame *frame = runner->strand.frame;
    unsigned mask = runner->stack.paces[frame - runner->stack.frames].told;

    for (unsigned slot = 0; slot < VT_MAX_PROFILES; slot++)
        mask |= (frame->data[slot] != NULL) << slot;
    return mask;
}

static void tell_enter(struct vt_runner *runner, enum vt_enter how)
{
    const struct vt_context *context = runner->strand.context;
    struct vt_pace *pace = &runner->stack.paces[context->depth - 1];
    unsigned watchers = vt_frames_watchers(runner->engine, context->routine);

    if (!watchers || !visible(runner, vt_node(context)))
        return;
    pace->told = watchers;
    for (VT_EACH_PROFILE(runner->engine, profile, enter))
        if (watchers >> profile->slot & 1)
            profile->enter(profile, &runner->strand, how);
}

static void tell_leave(struct vt_runner *runner, enum vt_leave how)
{
    struct vt_frame *frame = runner->strand.frame;
    unsigned mask = audience(runner);

    if (!mask)
        return;
    for (VT_EACH_PROFILE(runner->engine, profile, leave))
        if (mask >> profile->slot & 1)
            profile->leave(profile, &runner->strand, how);
    if (how != VT_LEAVE_SUSPENDED) {
        runner->stack.paces[frame - runner->stack.frames].told = 0;
        memset(frame->data, 0, sizeof(frame->data));
    }
}

static void tell_path(struct vt_runner *runner, const struct vt_path *path, uint64_t repeats)
{
    unsigned mask = audience(runner);

    for (VT_EACH_PROFILE(runner->engine, profile, path))
        if (mask >> profile->slot & 1)
            profile->path(profile, &runner->strand, path, repeats);
}

void vt_frames_turn(struct vt_runner *runner, struct vt_turn *turn)
{
    struct vt_engine *engine = runner->engine;
    struct vt_pace *pace = vt_top_pace(runner);

    pace->trail = turn->next;
    turn->hits += runner->units;
    if (engine->keeps_loops && turn->lap_count && runner->units)
        vt_loops_count(&engine->paths, &pace->counters, turn, runner->units);
    if (engine->tells_paths && audience(runner) && runner->units)
        for (uint32_t i = 0; i < turn->lap_count; i++)
            tell_path(runner, turn->laps[i].path, turn->laps[i].repeats);
}

static void note_chosen_call(struct vt_runner *runner, const struct vt_frame *frame)
{
    struct vt_engine *engine = runner->engine;

    if (frame->id.tid == engine->options.call.tid && !engine->call_found &&
        frame->id.instruction == engine->options.call.instruction) {
        engine->call_found = true;
        engine->call_depth = frame->context->depth;
        /* Cells that leave this frame must no longer be taken. */
        vt_cells_flush(engine);
    }
}

void vt_frames_push(struct vt_runner *runner, struct vt_node *node, enum vt_enter how)
{
    struct vt_engine *engine = runner->engine;
    struct vt_stack *stack = &runner->stack;
    const struct vt_strand *strand = &runner->strand;
    uint32_t index = node->context.depth - 1;

    if (!engine->keeps_frames) {
        set_top(runner, node);
        return;
    }
    if (index == stack->frame_capacity)
        grow(stack);
    stack->frames[index] = (struct vt_frame){
        .context = &node->context,
        .id = {strand->tid, strand->cost.instructions},
        .start = strand->cost,
        .start_ns = strand->now_ns,
        .whole = how == VT_ENTER_CALL,
    };
    stack->paces[index].trail =
        engine->paths.empty[how == VT_ENTER_CALL ? VT_PATH_FROM_ENTRY : VT_PATH_FROM_MIDDLE];
    if (engine->options.call.tid && how == VT_ENTER_CALL)
        note_chosen_call(runner, &stack->frames[index]);
    set_top(runner, node);
    tell_enter(runner, how);
}

static void end_frame(struct vt_runner *runner, enum vt_leave how)
{
    struct vt_engine *engine = runner->engine;
    struct vt_pace *pace = vt_top_pace(runner);

    if (engine->keeps_paths && runner->units) {
        struct vt_path *path = vt_paths_end(
            &engine->paths, pace->trail, how == VT_LEAVE_RETURN ? VT_PATH_TO_RETURN : VT_PATH_CUT);

        if (path)
            path->count += runner->units;
        if (path && engine->tells_paths)
            tell_path(runner, path, 1);
    }
    if (pace->counters.count)
        vt_loops_close(&engine->paths, &pace->counters);
    tell_leave(runner, how);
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

void vt_frames_find(struct vt_runner *runner, struct vt_node *node)
{
    g_autofree struct vt_node **chain = g_new(struct vt_node *, node->context.depth);
    uint32_t depth = node->context.depth;

    for (; node->context.depth; node = vt_parent(node))
        chain[node->context.depth - 1] = node;
    for (uint32_t i = 0; i < depth; i++)
        vt_frames_push(runner, chain[i], VT_ENTER_FOUND);
}

static void tell_all_leave(struct vt_runner *runner, enum vt_leave how)
{
    for (const struct vt_node *node = runner->stack.top; node->context.depth;
         node = vt_parent(node)) {
        focus(runner, node);
        tell_leave(runner, how);
    }
    focus(runner, runner->stack.top);
}

static void tell_all_enter(struct vt_runner *runner, enum vt_enter how)
{
    for (uint32_t i = 0; i < runner->stack.top->context.depth; i++) {
        focus(runner, vt_node(runner->stack.frames[i].context));
        tell_enter(runner,
                   how == VT_ENTER_RESUMED && !runner->stack.paces[i].told ? VT_ENTER_FOUND : how);
    }
}

/* The time that a stack spent switched out is no part of its calls. */
static void skip_absence(struct vt_runner *runner)
{
    struct vt_stack *stack = &runner->stack;
    const struct vt_cost *now = &runner->strand.cost;
    struct vt_cost absent = {now->instructions - stack->parked_at.instructions,
                             now->ns - stack->parked_at.ns,
                             now->wait_ns - stack->parked_at.wait_ns};

    for (uint32_t i = 0; i < stack->top->context.depth; i++)
        vt_cost_add(&stack->frames[i].start, absent);
}

static void exchange(struct vt_runner *runner, struct vt_stack *other)
{
    struct vt_engine *engine = runner->engine;
    struct vt_stack old = runner->stack;

    old.parked_at = runner->strand.cost;
    old.call_depth = engine->call_depth;
    runner->stack = *other;
    *other = old;
    engine->call_depth = runner->stack.call_depth;
    vt_stack_reserve(runner, 0);
    set_top(runner, runner->stack.top);
    if (engine->keeps_frames)
        skip_absence(runner);
    if (engine->call_depth)
        vt_cells_flush(engine);
}

void vt_frames_switch(struct vt_runner *runner, struct vt_stack *other)
{
    if (runner->engine->keeps_frames)
        tell_all_leave(runner, VT_LEAVE_SUSPENDED);
    exchange(runner, other);
    if (runner->engine->keeps_frames)
        tell_all_enter(runner, VT_ENTER_RESUMED);
}

void vt_frames_abandon(struct vt_runner *runner, struct vt_stack *parked)
{
    exchange(runner, parked);
    if (runner->engine->keeps_frames)
        tell_all_enter(runner, VT_ENTER_RESUMED);
    vt_frames_pop_to(runner, runner->engine->tree.root, VT_LEAVE_CUT);
    exchange(runner, parked);
    vt_stack_clear(parked);
}

void vt_frames_open(struct vt_runner *runner, bool open)
{
    if (open == runner->open)
        return;
    if (!open && runner->engine->keeps_frames)
        tell_all_leave(runner, VT_LEAVE_CUT);
    runner->open = open;
    vt_frames_weigh(runner);
    if (open && runner->engine->keeps_frames)
        tell_all_enter(runner, VT_ENTER_FOUND);
}
