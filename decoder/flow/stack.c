#include "decoder/flow/stack.h"

#include "decoder/flow/frames.h"
#include "decoder/flow/guess.h"

#define MAX_PARKED 256

static struct vt_tree *tree_of(const struct vt_runner *runner)
{
    return &runner->engine->tree;
}

static bool is_entry(const struct vt_block *block)
{
    return block->offset == block->routine->entry;
}

static void set_site(struct vt_runner *runner, const struct vt_node *node, uint32_t site)
{
    vt_stack_reserve(runner, 0);
    runner->stack.sites[node->sites - 1] = site;
}

static void push(struct vt_runner *runner, const struct vt_block *to, enum vt_link link,
                 uint32_t site)
{
    struct vt_node *node =
        vt_tree_child(tree_of(runner), runner->stack.top, to->routine, link, false);
    bool called = is_entry(to) || link != VT_LINK_CALL;

    set_site(runner, node, site);
    vt_frames_push(runner, node, called ? VT_ENTER_CALL : VT_ENTER_FOUND);
    node->context.calls += called ? runner->units : 0;
}

static void apply(struct vt_runner *runner, const struct vt_move *move,
                  const struct vt_change *change)
{
    if (move->kind == VT_MOVE_CALL)
        set_site(runner, change->next, move->site);
    vt_frames_change(runner, move, change);
    change->next->context.calls += change->call ? runner->units : 0;
}

static bool resumes_at(const struct vt_runner *runner, uint32_t id, const struct vt_block *to)
{
    if (!id)
        return false;

    const struct vt_return_site *site = vt_index_get(&runner->engine->atlas->site_index, id);

    if (!site->file->image)
        return !to->file->image && site->offset == to->offset;
    return site->routine == to->routine &&
           (site->offset == to->offset ||
            vt_image_landing_pad(site->file->image, site->offset) == to->offset);
}

/* The innermost frame of @stack whose call returns to @to, or has it as its landing pad. */
static struct vt_node *find_caller(const struct vt_runner *runner, const struct vt_stack *stack,
                                   const struct vt_block *to)
{
    for (const struct vt_node *node = stack->top->bottom; node->context.depth > 1;
         node = vt_parent(node)->bottom)
        if ((!to->file->image || node->context.parent->routine == to->routine) &&
            resumes_at(runner, stack->sites[node->sites - 1], to))
            return vt_parent(node);
    return NULL;
}

static bool has_called_setjmp(const struct vt_node *node)
{
    for (const struct vt_context *child = node->context.first_child; child;
         child = child->next_sibling)
        if (strstr(vt_routine_name(child->routine), "setjmp"))
            return true;
    return false;
}

/* The frame of @to's routine that a jump into its body means: under recursion, by setjmp. */
static struct vt_node *find_routine(const struct vt_runner *runner, const struct vt_stack *stack,
                                    const struct vt_block *to)
{
    struct vt_node *innermost = NULL;
    struct vt_node *saver = NULL;
    unsigned frames = 0;
    unsigned savers = 0;

    for (struct vt_node *node = stack->top; node && savers < 2; node = vt_parent(node)) {
        if (node->context.routine != to->routine)
            continue;
        if (!frames++) {
            innermost = node;
            continue;
        }
        if (frames == 2 && has_called_setjmp(innermost)) {
            saver = innermost;
            savers++;
        }
        if (has_called_setjmp(node) && !savers++)
            saver = node;
    }
    runner->engine->flow.inferred_frames += frames > 1 && savers != 1;
    return saver ?: innermost;
}

typedef struct vt_node *finder(const struct vt_runner *, const struct vt_stack *,
                               const struct vt_block *);

static void drop_oldest(struct vt_runner *runner)
{
    g_autofree struct vt_stack *oldest = g_queue_pop_head(&runner->parked);

    vt_frames_abandon(runner, oldest);
}

/* Takes over @other, and keeps the stack that it replaces. */
static void switch_to(struct vt_runner *runner, struct vt_stack *other)
{
    vt_frames_switch(runner, other);
    if (other->top == tree_of(runner)->root) {
        vt_stack_clear(other);
        g_free(other);
        return;
    }
    g_queue_push_tail(&runner->parked, other);
    if (runner->parked.length > MAX_PARKED)
        drop_oldest(runner);
}

/* Pops to the frame that @find gives, on this stack or on one that is switched out. */
static bool land_by(struct vt_runner *runner, const struct vt_block *to, finder *find)
{
    struct vt_node *frame = find(runner, &runner->stack, to);
    bool switched = false;

    for (GList *link = runner->parked.head; link && !frame; link = switched ? NULL : link->next) {
        struct vt_stack *parked = link->data;

        frame = find(runner, parked, to);
        if (frame) {
            switched = true;
            g_queue_delete_link(&runner->parked, link);
            switch_to(runner, parked);
        }
    }
    if (!frame)
        return false;
    vt_frames_pop_to(runner, frame,
                     switched && frame == vt_parent(runner->stack.top->bottom) ? VT_LEAVE_RETURN
                                                                               : VT_LEAVE_UNWOUND);
    /* Generated code may have been named anew since it made the call. */
    if (frame->context.routine != to->routine) {
        vt_frames_pop_to(runner, vt_parent(frame), VT_LEAVE_CUT);
        vt_frames_push(runner,
                       vt_tree_child(tree_of(runner), runner->stack.top, to->routine,
                                     frame->context.link, false),
                       VT_ENTER_FOUND);
    }
    return true;
}

/* A return showed that the stack was guessed wrong after a gap. Guesses again. */
static void correct_guess(struct vt_runner *runner, const struct vt_block *to)
{
    struct vt_node *top = runner->stack.top;
    const struct vt_return_site *site = &(struct vt_return_site){to->file, to->routine, to->offset};
    struct vt_node *node = vt_guess_context(runner, top, top->bottom->context.routine, &site, 1);

    node = node ? vt_parent(node->bottom) : vt_guess_context(runner, top, to->routine, NULL, 0);
    if (!node)
        node = vt_tree_child(tree_of(runner), vt_parent(top->bottom), to->routine, VT_LINK_CALL,
                             false);
    runner->engine->flow.inferred_frames++;
    vt_frames_pop_to(runner, vt_shared_part(node, top), VT_LEAVE_CUT);
    vt_frames_find(runner, node);
}

/* Control comes to @to from nowhere that explains it. */
static void land(struct vt_runner *runner, const struct vt_block *to)
{
    if (land_by(runner, to, find_caller) || (!is_entry(to) && land_by(runner, to, find_routine)))
        return;

    struct vt_stack *fresh = g_new0(struct vt_stack, 1);

    fresh->top = tree_of(runner)->root;
    switch_to(runner, fresh);
    push(runner, to, VT_LINK_CALL, 0);
}

static void pop_chain(struct vt_runner *runner)
{
    vt_frames_pop_to(runner, vt_parent(runner->stack.top->bottom), VT_LEAVE_RETURN);
}

static bool runs(const struct vt_runner *runner, const struct vt_block *block)
{
    return runner->stack.top->context.routine == block->routine;
}

static void take(struct vt_runner *runner, const struct vt_move *move, const struct vt_block *to);

static void improvise_return(struct vt_runner *runner, const struct vt_move *move,
                             const struct vt_block *to)
{
    const struct vt_node *top = runner->stack.top;
    const struct vt_context *bottom = &top->bottom->context;

    if (bottom->link == VT_LINK_SIGNAL || bottom->depth == 1) {
        pop_chain(runner);
        if (runs(runner, to))
            return;
        if (bottom->link == VT_LINK_SIGNAL && move->kind == VT_MOVE_RETURN)
            push(runner, to, VT_LINK_RESTORER, 0);
        else
            land(runner, to);
    } else if (top->passing && bottom->parent->routine == bottom->routine) {
        /* A retpoline overwrote the address that it had just pushed. */
        struct vt_move jump = {move->to, .kind = VT_MOVE_JUMP,
                               .flags = move->flags | VT_MOVE_INDIRECT};

        pop_chain(runner);
        take(runner, &jump, to);
    } else if (!runner->guessed || is_entry(to)) {
        land(runner, to);
    } else if (!land_by(runner, to, find_caller)) {
        correct_guess(runner, to);
    }
}

static void take(struct vt_runner *runner, const struct vt_move *move, const struct vt_block *to)
{
    const struct vt_context *bottom = &runner->stack.top->bottom->context;
    struct vt_change change;

    if (vt_tree_apply(tree_of(runner), runner->stack.top, move, &change)) {
        apply(runner, move, &change);
    } else if (move->kind == VT_MOVE_CALL) {
        runner->engine->flow.inferred_frames++;
        vt_frames_pop_to(runner, tree_of(runner)->root, VT_LEAVE_CUT);
        push(runner, to, VT_LINK_CALL, 0);
    } else if (move->kind == VT_MOVE_JUMP) {
        land(runner, to);
    } else if (move->kind == VT_MOVE_FAR && bottom->parent->routine == to->routine &&
               (bottom->link == VT_LINK_SIGNAL || !is_entry(to))) {
        pop_chain(runner);
    } else if (move->kind == VT_MOVE_FAR && is_entry(to)) {
        push(runner, to, VT_LINK_CALL, move->site);
    } else {
        improvise_return(runner, move, to);
    }
}

void vt_stack_move(struct vt_runner *runner, const struct vt_block *from, const struct vt_block *to)
{
    struct vt_move move;

    if (vt_move_between(from, to, &move))
        take(runner, &move, to);
}

void vt_stack_interrupt(struct vt_runner *runner, const struct vt_block *handler)
{
    if (runner->stack.top->context.depth >= VT_MAX_DEPTH)
        vt_frames_pop_to(runner, tree_of(runner)->root, VT_LEAVE_CUT);
    push(runner, handler, VT_LINK_SIGNAL, 0);
}

void vt_stack_divert(struct vt_runner *runner, const struct vt_block *to)
{
    const struct vt_context *top = &runner->stack.top->context;

    if (runs(runner, to))
        return;
    /* The last piece ended before it could tell which method was being interpreted. */
    if (top->routine && top->routine->method && vt_info(top->routine)->stub && to->routine->method)
        take(runner, &(struct vt_move){to->routine, .kind = VT_MOVE_JUMP}, to);
    else
        land(runner, to);
}

void vt_stack_resume(struct vt_runner *runner, const struct vt_block *to)
{
    const struct vt_block *last = runner->block ? NULL : runner->last;
    bool filtered = last && last->kind != VT_INSN_SYSCALL && last->kind != VT_INSN_FAR;
    bool returned =
        last && !filtered && runner->stack.top->bottom->context.link == VT_LINK_RESTORER;

    /* A system call in the code that a handler returned to is sigreturn. */
    if (returned || (filtered && !vt_block_info(last)->calls &&
                     (last->kind == VT_INSN_RETURN || !runs(runner, to) || is_entry(to))))
        pop_chain(runner);
    if (filtered && is_entry(to) && runner->stack.top->context.depth < VT_MAX_DEPTH)
        push(runner, to, VT_LINK_CALL, vt_block_info(last)->site);
    else if (returned && runs(runner, to))
        return;
    else if (is_entry(to) || (!filtered && !returned && vt_info(to->routine)->shapeless))
        vt_stack_interrupt(runner, to);
    else
        vt_stack_divert(runner, to);
}

void vt_stack_cut(struct vt_runner *runner)
{
    if (runner->stack.top->context.depth)
        runner->lost = runner->stack.top;
    vt_frames_pop_to(runner, tree_of(runner)->root, VT_LEAVE_CUT);
}

void vt_stack_forget(struct vt_runner *runner)
{
    while (runner->parked.length)
        drop_oldest(runner);
    vt_stack_clear(&runner->stack);
    runner->lost = NULL;
    runner->guessed = false;
}

/* A context for @block with the @count @callers on top of @base, which holds the outermost. */
static struct vt_node *build(struct vt_runner *runner, struct vt_node *base,
                             const struct vt_block *block,
                             const struct vt_return_site *const *callers, size_t count)
{
    while (count--)
        base = vt_tree_child(tree_of(runner), base,
                             count ? callers[count - 1]->routine : block->routine, VT_LINK_CALL,
                             false);
    return base;
}

/* The context of @block, going by the stack before the cut; NULL if it would be too deep. */
static struct vt_node *guess(struct vt_runner *runner, const struct vt_block *block,
                             const struct vt_return_site *const *callers, size_t count,
                             bool within_call)
{
    struct vt_stack lost = {runner->lost, runner->stack.sites};
    struct vt_block outermost =
        count ? (struct vt_block){callers[count - 1]->file, callers[count - 1]->routine,
                                  callers[count - 1]->offset}
              : *block;
    struct vt_node *node = find_caller(runner, &lost, &outermost);

    if (lost.top->context.depth + count >= VT_MAX_DEPTH)
        return NULL;
    if (node && node->context.routine == outermost.routine)
        return build(runner, node, block, callers, count);
    runner->engine->flow.inferred_frames++;
    runner->guessed = true;
    node = NULL;
    if (!within_call || !is_entry(&outermost)) {
        node = vt_guess_context(runner, lost.top, block->routine, callers, count);
        if (node)
            return node;
        node = vt_guess_context(runner, lost.top, outermost.routine, NULL, 0);
    }
    /* If this is wrong, its return will tell. */
    if (!node) {
        node = vt_tree_child(tree_of(runner), lost.top, outermost.routine, VT_LINK_CALL, false);
        set_site(runner, node, 0);
    }
    return build(runner, node, block, callers, count);
}

void vt_stack_find(struct vt_runner *runner, const struct vt_block *block, const GPtrArray *callers,
                   bool complete, bool within_call)
{
    struct vt_tree *tree = tree_of(runner);
    const struct vt_return_site *const *sites =
        (const struct vt_return_site *const *)callers->pdata;
    size_t count = callers->len;
    struct vt_node *node =
        !complete && runner->lost ? guess(runner, block, sites, count, within_call) : NULL;

    if (!node)
        node = build(runner,
                     vt_tree_child(tree, tree->root,
                                   count ? sites[count - 1]->routine : block->routine, VT_LINK_CALL,
                                   false),
                     block, sites, count);
    vt_stack_reserve(runner, 0);
    for (size_t i = 0; i < count; i++)
        runner->stack.sites[node->sites - 1 - i] = sites[i]->id;
    if (!is_entry(block)) {
        vt_frames_find(runner, node);
        return;
    }
    vt_frames_find(runner, vt_parent(node));
    vt_frames_push(runner, node, VT_ENTER_CALL);
    node->context.calls += runner->units;
}
