#include "decoder/views/counts.h"

struct entry {
    GPtrArray *edges;     /* struct vt_edge */
    GArray *insns;        /* NULL until it is asked for */
    GArray *destinations; /* of all its instructions */
};

struct vt_counts {
    struct vt_functions *functions;
    struct entry *entries; /* by function */
    size_t count;
};

struct vt_counts *vt_counts_new(struct vt_functions *functions)
{
    struct vt_counts *counts = g_new(struct vt_counts, 1);

    *counts = (struct vt_counts){functions, g_new0(struct entry, functions->list->len),
                                 functions->list->len};
    for (guint i = 0; i < functions->flows->len; i++) {
        const struct vt_flow *flow = functions->flows->pdata[i];

        for (guint j = 0; j < flow->edges->len; j++) {
            struct vt_edge *edge = &g_array_index(flow->edges, struct vt_edge, j);
            uint32_t index = vt_functions_get(functions, edge->from->routine)->index;

            if (!edge->count || index >= counts->count)
                continue;
            if (!counts->entries[index].edges)
                counts->entries[index].edges = g_ptr_array_new();
            g_ptr_array_add(counts->entries[index].edges, edge);
        }
    }
    return counts;
}

void vt_counts_free(struct vt_counts *counts)
{
    for (struct entry *entry = counts->entries; entry < counts->entries + counts->count; entry++) {
        g_clear_pointer(&entry->edges, g_ptr_array_unref);
        g_clear_pointer(&entry->insns, g_array_unref);
        g_clear_pointer(&entry->destinations, g_array_unref);
    }
    g_free(counts->entries);
    g_free(counts);
}

/* Overlapping blocks end at the same instruction, so this brings all that they share together. */
static int compare_edges(const void *left, const void *right)
{
    const struct vt_edge *a = *(struct vt_edge *const *)left, *b = *(struct vt_edge *const *)right;

    return vt_descending(b->from->offset + b->from->size, a->from->offset + a->from->size);
}

static int compare_insns(const void *left, const void *right)
{
    const struct vt_counted_insn *a = left, *b = right;

    return vt_descending(b->offset, a->offset) ?: a->size - b->size;
}

static int compare_destinations(const void *left, const void *right)
{
    const struct vt_destination *a = left, *b = right;

    return vt_descending(a->count, b->count) ?: vt_descending(b->offset, a->offset);
}

/* Shares the block's working time among its instructions. Its waits are the last one's. */
static void add_insns(GArray *insns, const struct vt_edge *edge)
{
    const struct vt_block *block = edge->from;
    uint64_t offset = block->offset;
    uint64_t each_ns = (edge->ns - MIN(edge->wait_ns, edge->ns)) / block->instructions;
    guint first = insns->len;

    g_array_set_size(insns, first + block->instructions);

    struct vt_counted_insn *insn = &g_array_index(insns, struct vt_counted_insn, first);

    for (unsigned i = 0; i < block->instructions; offset += block->sizes[i++])
        insn[i] = (struct vt_counted_insn){
            block->file, offset, {edge->count, each_ns}, .size = block->sizes[i]};
    insn += block->instructions - 1;
    insn->kind = block->kind;
    insn->target = block->target;
    insn->cost.ns += edge->ns - each_ns * block->instructions;
    insn->cost.wait_ns = edge->wait_ns;
}

static void merge_insns(GArray *insns)
{
    struct vt_counted_insn *all = (struct vt_counted_insn *)insns->data;
    guint kept = 0;

    g_array_sort(insns, compare_insns);
    for (guint i = 0; i < insns->len; i++) {
        if (kept && !compare_insns(&all[kept - 1], &all[i])) {
            vt_cost_accumulate(&all[kept - 1].cost, all[i].cost);
            all[kept - 1].target = MAX(all[kept - 1].target, all[i].target);
            all[kept - 1].kind = MAX(all[kept - 1].kind, all[i].kind);
        } else {
            all[kept++] = all[i];
        }
    }
    g_array_set_size(insns, kept);
}

static void add_branch(struct vt_counts *counts, GArray *destinations, struct vt_counted_insn *insn,
                       const struct vt_edge *edge)
{
    if (edge->from->kind == VT_INSN_BRANCH && !vt_block_jumps(edge->from, edge->to)) {
        insn->not_taken += edge->count;
        return;
    }
    insn->taken += edge->count;
    if (edge->from->kind == VT_INSN_RETURN)
        return;

    struct vt_destination *all = (struct vt_destination *)destinations->data;
    struct vt_destination next = {vt_functions_get(counts->functions, edge->to->routine),
                                  edge->to->offset, edge->count};

    for (guint i = destinations->len - insn->destination_count; i < destinations->len; i++) {
        if (all[i].function == next.function && all[i].offset == next.offset) {
            all[i].count += next.count;
            return;
        }
    }
    g_array_append_val(destinations, next);
    if (!insn->destination_count++)
        insn->destinations = &all[destinations->len - 1];
}

static void count_function(struct vt_counts *counts, struct entry *entry)
{
    entry->insns = g_array_new(FALSE, FALSE, sizeof(struct vt_counted_insn));
    /* It never grows past this, so the instructions can point into it. */
    entry->destinations =
        g_array_sized_new(FALSE, FALSE, sizeof(struct vt_destination), entry->edges->len);
    g_ptr_array_sort(entry->edges, compare_edges);
    for (guint i = 0; i < entry->edges->len; i++)
        add_insns(entry->insns, entry->edges->pdata[i]);
    merge_insns(entry->insns);

    struct vt_counted_insn *insns = (struct vt_counted_insn *)entry->insns->data;
    struct vt_counted_code code = {NULL, insns, entry->insns->len};

    for (guint i = 0; i < entry->edges->len; i++) {
        const struct vt_edge *edge = entry->edges->pdata[i];
        size_t at = vt_counted_code_find(code, vt_block_last(edge->from));

        /* Versions of generated code may differ in the size of the instruction at an address. */
        while (insns[at].offset + insns[at].size != edge->from->offset + edge->from->size)
            at++;
        if (edge->to && edge->from->kind != VT_INSN_PLAIN && edge->from->kind <= VT_INSN_RETURN)
            add_branch(counts, entry->destinations, &insns[at], edge);
    }
    for (size_t i = 0; i < code.count; i++)
        if (insns[i].destination_count > 1)
            qsort((void *)insns[i].destinations, insns[i].destination_count,
                  sizeof(struct vt_destination), compare_destinations);
}

struct vt_counted_code vt_counts_of(struct vt_counts *counts,
                                    const struct vt_merged_function *function)
{
    if (function->index >= counts->count || !counts->entries[function->index].edges)
        return (struct vt_counted_code){function};

    struct entry *entry = &counts->entries[function->index];

    if (!entry->insns)
        count_function(counts, entry);
    return (struct vt_counted_code){function, (struct vt_counted_insn *)entry->insns->data,
                                    entry->insns->len};
}

size_t vt_counted_code_find(struct vt_counted_code code, uint64_t offset)
{
    size_t low = 0, high = code.count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (code.insns[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
