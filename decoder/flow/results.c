#include "decoder/flow/results.h"

#include "decoder/flow/cells.h"
#include "decoder/flow/ruts.h"
#include "decoder/space.h"
#include "lib/base/units.h"

/* A trace that calls missing code has a gap for every call. */
#define MAX_GAPS 100000

void vt_engine_add_gap(struct vt_engine *engine, const struct vt_gap *gap)
{
    uint32_t tid = engine->options.tid;

    if ((tid && gap->tid && gap->tid != tid) || (gap->stream && gap->time_ns >= engine->until_ns))
        return;
    if (engine->flow.gaps->len < MAX_GAPS)
        g_array_append_vals(engine->flow.gaps, gap, 1);
    else
        engine->gaps_left_out++;
}

struct vt_edge *vt_engine_edge(struct vt_engine *engine, const struct vt_block *from,
                               const struct vt_block *to)
{
    return vt_dict_get(&engine->edges, from, to)
               ?: vt_dict_put(&engine->edges, from, to,
                              vt_arena_copy(&engine->cold_arena, &(struct vt_edge){from, to},
                                            sizeof(struct vt_edge)));
}

/* The same stack in @tree. */
static struct vt_node *replant(struct vt_tree *tree, struct vt_node *old)
{
    g_autofree struct vt_node **chain = vt_node_chain(old);
    struct vt_node *node = tree->root;

    for (uint32_t i = 0; i < old->context.depth; i++)
        node = vt_tree_child(tree, node, chain[i]->context.routine, chain[i]->context.link,
                             chain[i]->passing);
    return node;
}

static void replant_stack(struct vt_tree *tree, struct vt_stack *stack)
{
    stack->top = replant(tree, stack->top);
    for (const struct vt_node *node = stack->top; node->context.depth; node = vt_parent(node))
        if (node->context.depth <= stack->frame_capacity)
            stack->frames[node->context.depth - 1].context = &node->context;
}

void vt_results_prune(struct vt_engine *engine)
{
    vt_cells_flush(engine);

    vt_tree_settle(&engine->tree);

    struct vt_tree old = engine->tree;

    vt_dict_clear(&old.children);
    vt_tree_init(&engine->tree, old.routines, old.under);
    for (guint i = 0; i < engine->runners->len; i++) {
        struct vt_runner *runner = engine->runners->pdata[i];

        replant_stack(&engine->tree, &runner->stack);
        runner->strand.context = &runner->stack.top->context;
        if (runner->lost)
            runner->lost = replant(&engine->tree, runner->lost);
        for (const GList *link = runner->parked.head; link; link = link->next)
            replant_stack(&engine->tree, link->data);
    }
    vt_tree_clear(&old);
}

static int compare_blocks(const struct vt_block *a, const struct vt_block *b)
{
    if (!a || !b)
        return VT_COMPARE(a != NULL, b != NULL);
    return VT_COMPARE(a->routine->index, b->routine->index) ?: VT_COMPARE(a->offset, b->offset)
               ?: VT_COMPARE(a->size, b->size) ?: VT_COMPARE(a->file->index, b->file->index);
}

static int compare_edges(const void *a, const void *b)
{
    const struct vt_edge *first = a;
    const struct vt_edge *second = b;

    return compare_blocks(first->from, second->from) ?: compare_blocks(first->to, second->to);
}

static void settle_edges(struct vt_engine *engine)
{
    for (size_t id = 0; id < engine->step_capacity; id++) {
        const struct vt_step_count *state = &engine->steps[id];
        const struct vt_step *step = state->units ? vt_engine_step(engine, id) : NULL;

        for (unsigned i = 0; step && i < step->block_count; i++) {
            struct vt_edge *edge = vt_engine_edge(engine, step->blocks[i], step->blocks[i + 1]);

            edge->count += state->units;
            edge->ns += state->ticks * step->blocks[i]->instructions;
        }
    }
    for (size_t i = 0; i < engine->edges.size; i++) {
        const struct vt_edge *raw = engine->edges.slots[i].value;

        if (!raw || !vt_count_of(raw->count))
            continue;

        struct vt_cost cost = vt_cost_of((struct vt_cost){raw->count, raw->ns, raw->wait_ns});
        struct vt_edge edge = {raw->from, raw->to, cost.instructions, cost.ns, cost.wait_ns};

        g_array_append_val(engine->flow.edges, edge);
    }
    g_array_sort(engine->flow.edges, compare_edges);
}

static void settle_threads(struct vt_engine *engine)
{
    struct vt_flow *flow = &engine->flow;

    for (guint i = 0; i < engine->runners->len; i++) {
        struct vt_thread_cost totals = ((struct vt_runner *)engine->runners->pdata[i])->totals;

        totals.cost = vt_cost_of(totals.cost);
        if (!totals.cost.instructions && !totals.cost.ns)
            continue;
        g_array_append_val(flow->threads, totals);
        vt_cost_add(&flow->cost, totals.cost);
        flow->stall_ns += totals.stall_ns;
    }
}

static void settle_gaps(struct vt_engine *engine)
{
    struct vt_flow *flow = &engine->flow;
    const struct vt_model *model = flow->model;

    for (guint i = 0; i < model->gaps->len; i++)
        vt_engine_add_gap(engine, &g_array_index(model->gaps, struct vt_gap, i));
    g_array_sort(flow->gaps, vt_compare_keys);
    if (engine->gaps_left_out) {
        g_autofree char *count = vt_format_count(engine->gaps_left_out);
        g_autofree char *cause = g_strdup_printf("%s more gaps are not listed", count);

        g_array_append_vals(
            flow->gaps,
            &(struct vt_gap){model->end.time_ns, .cause = vt_atlas_cause(engine->atlas, cause)}, 1);
    }
    /* Under a budget, even the lack of any trace is an estimate. */
    flow->estimated |= model->end.overhead_ppm && model->start.source != VT_SOURCE_NONE;
    flow->exact = !flow->estimated && !flow->gaps->len && !(model->end.flags & VT_END_EARLY);
}

void vt_results_settle(struct vt_engine *engine)
{
    struct vt_flow *flow = &engine->flow;

    vt_cells_flush(engine);
    vt_tree_settle(&engine->tree);
    flow->root = &engine->tree.root->context;
    settle_threads(engine);
    settle_gaps(engine);
    if (engine->keeps_edges)
        settle_edges(engine);
    if (engine->keeps_paths) {
        if (engine->ruts)
            vt_ruts_settle(engine);
        vt_plans_settle(engine);
        vt_paths_settle(&engine->paths);
    }
    /* What is left is for reading, and the memory goes to whoever does that. */
    vt_cells_free(engine);
    vt_arena_clear(&engine->arena);
    vt_dict_clear(&engine->tree.children);
    vt_dict_clear(&engine->atlas->steps);
    if (engine->keeps_loops)
        vt_loops_settle(&engine->paths, flow->edges);
}

void vt_range_instructions(struct vt_flow *flow, const struct vt_range *range, GArray *offsets)
{
    struct vt_engine *engine = (struct vt_engine *)flow;

    for (uint64_t offset = range->start; offset < range->end;) {
        const struct vt_block *block =
            vt_scout_block(&engine->scout, range->file, offset, range->isa);

        if (!block)
            return;
        for (unsigned i = 0; i < block->instructions && offset < range->end;
             offset += block->sizes[i++])
            g_array_append_val(offsets, offset);
    }
}
