#include "decoder/views/tree.h"

/* One of the contexts that make up a node that is still to be visited. */
struct pending {
    const struct vt_context *context;
    const struct vt_merged_function *function;
    uint64_t rank; /* of the whole node */
    size_t depth;
};

struct walk {
    struct vt_functions *functions;
    enum vt_ranking ranking;
    uint64_t least;
    GArray *pending; /* a stack, since recursion in the target can be of any depth */
};

static int compare_pending(const void *left, const void *right)
{
    const struct pending *a = left, *b = right;

    return vt_descending(b->rank, a->rank) ?: vt_descending(a->function->index, b->function->index);
}

static void push_children(struct walk *walk, const struct vt_context *parent, size_t depth)
{
    for (const struct vt_context *child = parent->first_child; child; child = child->next_sibling) {
        if (!vt_cost_by(child->total, walk->ranking))
            continue;

        struct pending next = {child, vt_functions_get(walk->functions, child->routine), 0, depth};

        g_array_append_val(walk->pending, next);
    }
}

/* Groups the siblings from @first on by function, and puts the costliest group on top. */
static void order_siblings(struct walk *walk, guint first)
{
    struct pending *siblings = (struct pending *)walk->pending->data + first;
    size_t count = walk->pending->len - first;

    if (!count)
        return;
    qsort(siblings, count, sizeof(*siblings), compare_pending);
    for (size_t start = 0, end = 0; start < count;) {
        uint64_t rank = 0;

        for (; end < count && siblings[end].function == siblings[start].function; end++)
            rank += vt_cost_by(siblings[end].context->total, walk->ranking);
        while (start < end)
            siblings[start++].rank = rank;
    }
    qsort(siblings, count, sizeof(*siblings), compare_pending);
}

/* Replaces the group on top by its children, and returns its node. */
static struct vt_tree_node expand(struct walk *walk, struct pending top)
{
    struct vt_tree_node node = {top.function};
    guint end = walk->pending->len, start = end;

    for (; start; start--) {
        struct pending member = g_array_index(walk->pending, struct pending, start - 1);

        if (member.function != top.function || member.depth != top.depth)
            break;
        node.calls += member.context->calls;
        vt_cost_accumulate(&node.self, member.context->self);
        vt_cost_accumulate(&node.total, member.context->total);
        push_children(walk, member.context, top.depth + 1);
    }
    g_array_remove_range(walk->pending, start, end - start);
    order_siblings(walk, start);
    return node;
}

/* A visitor may raise @walk->least. */
static void run_walk(struct walk *walk, vt_tree_visit_fn *visit, void *data)
{
    g_autoptr(GArray) pending = g_array_new(FALSE, FALSE, sizeof(struct pending));
    g_autoptr(GArray) stack = g_array_new(FALSE, FALSE, sizeof(struct vt_tree_node));

    walk->pending = pending;
    for (guint i = 0; i < walk->functions->flows->len; i++)
        push_children(walk, ((const struct vt_flow *)walk->functions->flows->pdata[i])->root, 0);
    order_siblings(walk, 0);
    while (pending->len) {
        struct pending top = g_array_index(pending, struct pending, pending->len - 1);

        if (top.rank < walk->least) {
            g_array_set_size(pending, pending->len - 1);
            continue;
        }
        g_array_set_size(stack, top.depth + 1);
        g_array_index(stack, struct vt_tree_node, top.depth) = expand(walk, top);
        visit((struct vt_tree_node *)stack->data, top.depth, data);
    }
    walk->pending = NULL;
}

void vt_tree_walk(struct vt_functions *functions, enum vt_ranking ranking, uint64_t least,
                  vt_tree_visit_fn *visit, void *data)
{
    run_walk(&(struct walk){functions, ranking, least}, visit, data);
}

struct search {
    struct walk walk;
    GArray *totals;
    size_t count;
};

static int compare_totals(const void *a, const void *b)
{
    return vt_descending(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void keep_costliest(struct search *search)
{
    g_array_sort(search->totals, compare_totals);
    g_array_set_size(search->totals, search->count);
    search->walk.least = g_array_index(search->totals, uint64_t, search->count - 1);
}

static void note_total(const struct vt_tree_node *stack, size_t depth, void *data)
{
    struct search *search = data;
    uint64_t total = vt_cost_by(stack[depth].total, search->walk.ranking);

    g_array_append_val(search->totals, total);
    if (search->totals->len / 2 >= search->count)
        keep_costliest(search);
}

uint64_t vt_tree_threshold(struct vt_functions *functions, enum vt_ranking ranking, size_t count)
{
    g_autoptr(GArray) totals = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct search search = {{functions, ranking, 1}, totals, count};

    run_walk(&search.walk, note_total, &search);
    if (totals->len >= count)
        keep_costliest(&search);
    return search.walk.least;
}
