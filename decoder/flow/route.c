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

/* The visit that holds @offset or else, for a case of a switch, the nearest indirect jump; or -1.
 */
static int search_for(struct search *search, uint64_t offset)
{
    uint64_t nearest = UINT64_MAX;
    int jump = -1;

    visit(search, search->goal->routine->entry, -1);
    for (int i = 0; i < (int)search->visits->len; i++) {
        const struct vt_block *block = g_array_index(search->visits, struct visit, i).block;

        if (vt_block_holds(block, offset))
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

void vt_route_add_head(struct vt_scout *scout, const struct vt_block *block, uint64_t offset,
                       GPtrArray *blocks)
{
    bool exact;
    unsigned count = vt_block_count_before(block, offset - block->offset, &exact);

    if (count)
        g_ptr_array_add(blocks, (void *)vt_scout_head(scout, block, count));
}

/* One walk from the start of a gap. Walks share their beginnings. */
struct walk {
    const struct vt_block *block;
    int from;        /* the walk that this one extends, or -1 */
    int call;        /* the walk whose call is the newest that is open, or -1 */
    uint32_t depth;  /* of the stack from before the gap */
    uint32_t length; /* in instructions, without @block */
};

#define MAX_WALKS 4096

static void extend(struct vt_scout *scout, GArray *walks, struct walk next,
                   const struct vt_file *file, uint64_t offset)
{
    next.length += next.block->instructions;
    next.block = vt_scout_block(scout, file, offset, vt_block_info(next.block)->isa);
    g_array_append_val(walks, next);
}

/* Appends each way on from walk @index. False if the code does not tell them all. */
static bool branch_out(struct vt_scout *scout, GArray *walks, int index, const uint32_t *sites)
{
    struct walk next = g_array_index(walks, struct walk, index);
    const struct vt_block *block = next.block;

    next.from = index;
    if (block->kind == VT_INSN_INDIRECT_CALL || block->kind == VT_INSN_INDIRECT_JUMP)
        return false;
    if (block->kind == VT_INSN_RETURN) {
        const struct walk *caller =
            next.call >= 0 ? &g_array_index(walks, struct walk, next.call) : NULL;
        uint32_t id = caller           ? vt_block_info(caller->block)->site
                      : next.depth > 1 ? sites[--next.depth]
                                       : 0;
        const struct vt_return_site *site = id ? vt_index_get(&scout->atlas->site_index, id) : NULL;

        next.call = caller ? caller->call : -1;
        if (site)
            extend(scout, walks, next, site->file, site->offset);
        return site;
    }
    if (vt_block_info(block)->calls)
        next.call = index;
    if (block->kind == VT_INSN_BRANCH || block->kind == VT_INSN_JUMP || block->kind == VT_INSN_CALL)
        extend(scout, walks, next, block->file, block->target);
    if (block->kind != VT_INSN_JUMP && block->kind != VT_INSN_CALL && block->kind != VT_INSN_TRAP)
        extend(scout, walks, next, block->file, block->offset + block->size);
    return true;
}

bool vt_route_only_way(struct vt_scout *scout, const struct vt_block *from, const uint32_t *sites,
                       uint32_t depth, const struct vt_block *to, uint64_t most, GPtrArray *blocks)
{
    g_autoptr(GArray) walks = g_array_new(FALSE, FALSE, sizeof(struct walk));
    int found = -1;

    g_array_append_vals(walks, &(struct walk){from, -1, -1, depth}, 1);
    for (int i = 0; i < (int)walks->len; i++) {
        const struct walk *walk = &g_array_index(walks, struct walk, i);

        if (walk->length > most)
            continue;
        if (!walk->block || walks->len > MAX_WALKS)
            return false;
        if (walk->block->file == to->file && vt_block_holds(walk->block, to->offset)) {
            if (found >= 0)
                return false;
            found = i;
        } else if (!branch_out(scout, walks, i, sites)) {
            return false;
        }
    }
    if (found < 0)
        return false;
    for (int i = g_array_index(walks, struct walk, found).from; i >= 0;
         i = g_array_index(walks, struct walk, i).from)
        g_ptr_array_insert(blocks, 0, (void *)g_array_index(walks, struct walk, i).block);
    vt_route_add_head(scout, g_array_index(walks, struct walk, found).block, to->offset, blocks);
    return true;
}
