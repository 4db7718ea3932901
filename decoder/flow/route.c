#include "decoder/flow/route.h"

struct visit {
    const struct vt_block *block;
    int from; /* the index of the visit before it, or -1 */
};

struct search {
    struct vt_scout *scout;
    const struct vt_block *goal;
    GArray *visits;
    GHashTable *seen;
};

static void visit(struct search *search, uint64_t offset, int from)
{
    const struct vt_block *goal = search->goal;
    struct visit made = {
        vt_scout_block(search->scout, goal->file, offset, vt_block_info(goal)->isa), from};

    if (made.block && made.block->routine == goal->routine &&
        g_hash_table_add(search->seen, (void *)made.block))
        g_array_append_val(search->visits, made);
}

static bool holds(const struct vt_block *block, uint64_t offset)
{
    bool exact = false;

    if (offset - block->offset < block->size)
        vt_block_count_before(block, offset - block->offset, &exact);
    return exact;
}

/* The visit that holds @offset or else, for a case of a switch, the nearest indirect jump; or -1.
 */
static int search_for(struct search *search, uint64_t offset)
{
    uint64_t nearest = UINT64_MAX;
    int jump = -1;

    visit(search, search->goal->routine->entry, -1);
    for (int i = 0; i < (int)search->visits->len; i++) {
        const struct vt_block *block = g_array_index(search->visits, struct visit, i).block;

        if (holds(block, offset))
            return i;
        if (block->kind == VT_INSN_BRANCH || block->kind == VT_INSN_JUMP)
            visit(search, block->target, i);
        if (block->kind == VT_INSN_INDIRECT_JUMP && offset - block->offset < nearest) {
            nearest = offset - block->offset;
            jump = i;
        }
        if (block->kind != VT_INSN_JUMP && block->kind != VT_INSN_INDIRECT_JUMP &&
            block->kind != VT_INSN_RETURN && block->kind != VT_INSN_TRAP)
            visit(search, block->offset + block->size, i);
    }
    return jump;
}

void vt_route_from_entry(struct vt_scout *scout, const struct vt_block *block, uint64_t offset)
{
    struct vt_graph *graph = vt_info(block->routine)->graph;

    if (!block->routine->function || vt_graph_has(graph, offset))
        return;

    g_autoptr(GArray) visits = g_array_new(FALSE, FALSE, sizeof(struct visit));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GSList) way = NULL;

    for (int i = search_for(&(struct search){scout, block, visits, seen}, offset); i >= 0;
         i = g_array_index(visits, struct visit, i).from)
        way = g_slist_prepend(way, (void *)g_array_index(visits, struct visit, i).block);
    for (const GSList *link = way; link; link = link->next) {
        const struct vt_block *from = link->data;
        uint64_t at = from->offset;

        for (unsigned i = 0; i + 1 < from->instructions && at != offset; at += from->sizes[i++])
            vt_graph_add(graph, at, VT_INSN_PLAIN, at + from->sizes[i]);
        if (at != offset)
            vt_graph_add(graph, at, from->kind,
                         link->next ? ((const struct vt_block *)link->next->data)->offset : offset);
    }
}
