#include "lib/code/graph.h"

/*
 * This many indirect jumps to one place mean a threaded interpreter. Any of its handlers may follow
 * any other, so each dispatch to a known handler ends a path.
 */
#define THREADED_JUMPS 4

/* Vertices and edges are known by their index. Index 0 is none. */
struct edge {
    uint32_t from;
    uint32_t to;
    uint32_t next_out;
    uint32_t next_in : 31;
    uint32_t back : 1;
};

struct vertex {
    uint64_t offset;
    uint32_t first_out;
    uint32_t first_in;
    uint32_t search; /* the last one that visited it */
    uint8_t kind;
    uint8_t indirect_in;
};

struct vt_graph {
    GArray *vertices;
    GArray *edges;
    GHashTable *by_offset;
    GArray *visited; /* by the last search */
    uint32_t search;
    bool threaded;
};

struct vt_graph *vt_graph_new(void)
{
    struct vt_graph *graph = g_new0(struct vt_graph, 1);

    graph->vertices = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct vertex)), 1);
    graph->edges = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct edge)), 1);
    graph->by_offset = g_hash_table_new(NULL, NULL);
    graph->visited = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    return graph;
}

void vt_graph_free(struct vt_graph *graph)
{
    g_array_unref(graph->vertices);
    g_array_unref(graph->edges);
    g_hash_table_unref(graph->by_offset);
    g_array_unref(graph->visited);
    g_free(graph);
}

static struct vertex *vertex(const struct vt_graph *graph, uint32_t index)
{
    return &g_array_index(graph->vertices, struct vertex, index);
}

static struct edge *edge(const struct vt_graph *graph, uint32_t index)
{
    return &g_array_index(graph->edges, struct edge, index);
}

static uint32_t find(const struct vt_graph *graph, uint64_t offset)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(graph->by_offset, GSIZE_TO_POINTER(offset)));
}

bool vt_graph_has(const struct vt_graph *graph, uint64_t offset)
{
    return find(graph, offset);
}

static uint32_t intern(struct vt_graph *graph, uint64_t offset)
{
    uint32_t index = find(graph, offset);

    if (!index) {
        index = graph->vertices->len;
        g_array_append_vals(graph->vertices, &(struct vertex){offset}, 1);
        g_hash_table_insert(graph->by_offset, GSIZE_TO_POINTER(offset), GUINT_TO_POINTER(index));
    }
    return index;
}

static void begin_search(struct vt_graph *graph)
{
    graph->search++;
    g_array_set_size(graph->visited, 0);
}

static void visit(struct vt_graph *graph, uint32_t index)
{
    if (vertex(graph, index)->search != graph->search) {
        vertex(graph, index)->search = graph->search;
        g_array_append_val(graph->visited, index);
    }
}

static bool reaches(struct vt_graph *graph, uint32_t start, uint32_t goal)
{
    begin_search(graph);
    visit(graph, goal);
    for (guint i = 0; i < graph->visited->len; i++) {
        uint32_t at = g_array_index(graph->visited, uint32_t, i);

        if (at == start)
            return true;
        for (uint32_t e = vertex(graph, at)->first_in; e; e = edge(graph, e)->next_in)
            if (!edge(graph, e)->back)
                visit(graph, edge(graph, e)->from);
    }
    return false;
}

bool vt_graph_add(struct vt_graph *graph, uint64_t from, enum vt_insn_kind kind, uint64_t to)
{
    struct edge added = {intern(graph, from), intern(graph, to)};
    struct vertex *source = vertex(graph, added.from);
    struct vertex *target = vertex(graph, added.to);
    bool indirect = kind == VT_INSN_INDIRECT_JUMP;

    for (uint32_t e = source->first_out; e; e = edge(graph, e)->next_out)
        if (edge(graph, e)->to == added.to)
            return edge(graph, e)->back;
    if (indirect && ++target->indirect_in == THREADED_JUMPS)
        graph->threaded = true;
    if (source == target || target->first_out)
        added.back = (indirect && graph->threaded) || reaches(graph, added.to, added.from);
    source->kind = kind;
    added.next_out = source->first_out;
    added.next_in = target->first_in;
    source->first_out = target->first_in = graph->edges->len;
    g_array_append_val(graph->edges, added);
    return added.back;
}

/* Whether the first choice from @header on can lead outside what the last search visited. */
static bool leaves_at_once(const struct vt_graph *graph, uint32_t header)
{
    const struct edge *out = edge(graph, vertex(graph, header)->first_out);

    while (out->to && !out->next_out && !out->back)
        out = edge(graph, vertex(graph, out->to)->first_out);
    for (; out->to; out = edge(graph, out->next_out))
        if (vertex(graph, out->to)->search != graph->search)
            return true;
    return false;
}

bool vt_graph_loop(struct vt_graph *graph, uint64_t header, GArray *body)
{
    uint32_t head = find(graph, header);
    bool closed_by_branch = false;

    begin_search(graph);
    visit(graph, head);
    for (guint i = 0; i < graph->visited->len; i++) {
        uint32_t at = g_array_index(graph->visited, uint32_t, i);

        g_array_append_val(body, vertex(graph, at)->offset);
        for (uint32_t e = vertex(graph, at)->first_in; e; e = edge(graph, e)->next_in) {
            const struct edge *in = edge(graph, e);

            if (at != head || in->back)
                visit(graph, in->from);
            if (at == head && in->back && vertex(graph, in->from)->kind == VT_INSN_BRANCH)
                closed_by_branch = true;
        }
    }
    return !closed_by_branch && leaves_at_once(graph, head);
}
