#include "decoder/views/tree.h"
#include "cli/report/view.h"

/* Deeper rows start again from the left, and say how deep they are. */
#define MAX_INDENT 32

static const struct vt_column columns[] = {
    {"total_share", "total", VT_COLUMN_SHARE},
    {"self_share", "self", VT_COLUMN_SHARE},
    {"calls", "calls", VT_COLUMN_COUNT},
    {"total", "instructions", VT_COLUMN_COUNT},
    {"total_ns", "time", VT_COLUMN_TIME},
    {"self"},
    {"self_ns"},
    {"self_wait_ns"},
    {"total_wait_ns"},
    {"stack", "stack"},
    {0},
};

struct builder {
    struct vt_reading *reading;
    struct vt_table *table;
    json_object *names; /* by function; rows share them */
    uint64_t least;
    size_t ties; /* how many more rows may cost exactly @least */
};

static json_object *name_of(struct builder *builder, const struct vt_merged_function *function)
{
    if (!json_object_array_get_idx(builder->names, function->index))
        json_object_array_put_idx(builder->names, function->index,
                                  vt_json_text(vt_merged_name(function)));
    return json_object_get(json_object_array_get_idx(builder->names, function->index));
}

static void count_tie(const struct vt_tree_node *stack, size_t depth, void *data)
{
    struct builder *builder = data;

    builder->ties -= vt_reading_rank(builder->reading, stack[depth].total) > builder->least;
}

static void add_node(const struct vt_tree_node *stack, size_t depth, void *data)
{
    struct builder *builder = data;
    const struct vt_tree_node *node = &stack[depth];

    if (!vt_reading_selects(builder->reading, node->function->routine))
        return;
    if (vt_reading_rank(builder->reading, node->total) == builder->least) {
        if (!builder->ties)
            return;
        builder->ties--;
    }

    json_object *row = vt_table_add(builder->table);

    if (!row)
        return;

    json_object *names = json_object_new_array_ext((int)MIN(depth + 1, 2 * VT_STACK_ENDS));

    for (size_t i = 0; i <= depth; i = vt_stack_next(i, depth))
        json_object_array_add(names, name_of(builder, stack[i].function));
    vt_row_set(row, "stack", names);
    vt_row_set_count(row, "calls", node->calls);
    vt_row_set_self_and_total(row, builder->reading, node->self, node->total);
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    g_autoptr(json_object) names = json_object_new_array();
    struct builder builder = {reading, table, names, 1, SIZE_MAX};
    enum vt_ranking ranking = reading->options.ranking;

    vt_reading_need(reading, VT_NEED_CONTEXTS);
    if (!vt_reading_run(reading, error))
        return false;
    if (table->limit && !reading->options.function && !reading->options.module) {
        builder.least = vt_tree_threshold(reading->functions, ranking, table->limit);
        builder.ties = table->limit;
        vt_tree_walk(reading->functions, ranking, builder.least, count_tie, &builder);
    }
    vt_tree_walk(reading->functions, ranking, builder.least, add_node, &builder);
    if (builder.least > 1)
        vt_table_note(
            table,
            "these are the %zu costliest stacks: --top N shows more, and --under FUNC one part",
            table->limit);
    vt_reading_qualify_times(reading, table);
    return true;
}

/* A row shows the names that the row above does not, so a filtered tree keeps its callers. */
static char *indent_stack(const json_object *row, const json_object *above)
{
    size_t length = vt_row_length(row, "stack"), shared = 0;
    GString *text = g_string_new(NULL);

    while (above && shared + 1 < length &&
           vt_row_item(row, "stack", shared) == vt_row_item(above, "stack", shared))
        shared++;
    g_string_append_printf(text, "%*s", (int)(shared % MAX_INDENT) * 2, "");
    if (shared >= MAX_INDENT)
        g_string_append_printf(text, "[%zu] ", shared);
    for (size_t i = shared; i < length; i++) {
        g_autofree char *name = vt_short_name(json_object_get_string(vt_row_item(row, "stack", i)));

        g_string_append_printf(text, "%s%s", i > shared ? " → " : "", name);
    }
    return g_string_free(text, FALSE);
}

static void print(const struct vt_table *table, struct vt_out *out)
{
    for (size_t i = vt_table_length(table); i--;) {
        g_autofree char *text =
            indent_stack(vt_table_row(table, i), i ? vt_table_row(table, i - 1) : NULL);

        vt_row_set_text(vt_table_row(table, i), "stack", text);
    }
    vt_table_print_rows(table, NULL, out);
}

const struct vt_view vt_tree_view = {
    "tree",         "Who called whom, with the cost of each stack", columns, 50, build, print,
    .streams = true};
