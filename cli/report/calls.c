#include "decoder/views/calls.h"
#include "cli/report/view.h"
#include "decoder/views/histogram.h"

#define SHOWN_FUNCTIONS 8

static const struct vt_column columns[] = {
    {"instructions", "instructions", VT_COLUMN_COUNT},
    {"wall_ns", "wall", VT_COLUMN_TIME},
    {"wait_ns", "waiting", VT_COLUMN_TIME},
    {"start_ns", "at", VT_COLUMN_TIME},
    {"id", "--call"},
    {"function", "function", VT_COLUMN_NAME},
    {"values", "values"},
    {"tid"},
    {0},
};

struct distribution {
    const struct vt_merged_function *function;
    struct vt_histogram instructions;
    struct vt_histogram wall;
    struct vt_histogram wait;
    uint64_t incomplete;
    uint64_t rank;
};

struct kept_call {
    const struct vt_merged_function *function;
    struct vt_call_id id;
    uint64_t start_ns;
    struct vt_cost cost;
    GArray *values;
};

struct census {
    struct vt_reading *reading;
    GHashTable *by_routine;    /* struct distribution, for each selected routine */
    GHashTable *distributions; /* the same, by function */
    GArray *kept;
    size_t most;    /* or 0 */
    uint64_t least; /* that a call must cost to be kept */
};

struct follower {
    struct vt_call_follower base;
    struct census *census;
    const struct vt_model *model;
};

static void free_distribution(void *data)
{
    struct distribution *distribution = data;

    vt_histogram_clear(&distribution->instructions);
    vt_histogram_clear(&distribution->wall);
    vt_histogram_clear(&distribution->wait);
    g_free(distribution);
}

static void clear_call(void *call)
{
    g_clear_pointer(&((struct kept_call *)call)->values, g_array_unref);
}

static bool wants(struct vt_call_follower *base, const struct vt_routine *routine)
{
    struct census *census = ((struct follower *)base)->census;

    if (!vt_reading_selects(census->reading, routine))
        return false;

    const struct vt_merged_function *function = vt_reading_function(census->reading, routine);

    if (!g_hash_table_contains(census->distributions, function))
        g_hash_table_insert(
            census->distributions, (void *)function,
            g_memdup2(&(struct distribution){function}, sizeof(struct distribution)));
    g_hash_table_insert(census->by_routine, (void *)routine,
                        g_hash_table_lookup(census->distributions, function));
    return true;
}

static int compare_calls(const void *left, const void *right, void *reading)
{
    const struct kept_call *a = left, *b = right;

    return vt_descending(vt_reading_rank(reading, a->cost), vt_reading_rank(reading, b->cost));
}

static void keep_call(struct census *census, struct kept_call call)
{
    g_array_append_val(census->kept, call);
    if (!census->most || census->kept->len / 2 < census->most)
        return;
    g_array_sort_with_data(census->kept, compare_calls, census->reading);
    g_array_set_size(census->kept, census->most);
    census->least =
        1 + vt_reading_rank(census->reading,
                            g_array_index(census->kept, struct kept_call, census->most - 1).cost);
}

static void on_call(struct vt_call_follower *base, const struct vt_call *call)
{
    const struct follower *follower = (struct follower *)base;
    struct census *census = follower->census;
    const struct vt_frame *frame = call->strand->frame;
    struct distribution *distribution =
        g_hash_table_lookup(census->by_routine, frame->context->routine);

    if (!distribution || call->how == VT_LEAVE_SUSPENDED)
        return;
    if (!frame->whole || call->how == VT_LEAVE_CUT) {
        distribution->incomplete++;
        return;
    }

    uint64_t rank = vt_reading_rank(census->reading, call->cost);

    vt_histogram_add(&distribution->instructions, call->cost.instructions);
    vt_histogram_add(&distribution->wall, call->cost.ns);
    vt_histogram_add(&distribution->wait, call->cost.wait_ns);
    distribution->rank += rank;
    if (rank >= census->least)
        keep_call(census,
                  (struct kept_call){distribution->function, frame->id,
                                     vt_model_elapsed(follower->model, frame->start_ns), call->cost,
                                     call->values ? g_array_ref(call->values) : NULL});
}

static void set_percentiles(json_object *object, const struct vt_histogram *histogram)
{
    vt_row_set_count(object, "p50", vt_histogram_percentile(histogram, 50));
    vt_row_set_count(object, "p90", vt_histogram_percentile(histogram, 90));
    vt_row_set_count(object, "p99", vt_histogram_percentile(histogram, 99));
    vt_row_set_count(object, "max", histogram->max);
}

static int compare_distributions(const void *left, const void *right)
{
    const struct distribution *a = left, *b = right;

    return vt_descending(a->rank, b->rank) ?: vt_descending(b->function->index, a->function->index);
}

/* Returns the number of complete calls. */
static uint64_t add_distributions(const struct census *census, struct vt_table *table)
{
    g_autoptr(GList) all =
        g_list_sort(g_hash_table_get_values(census->distributions), compare_distributions);
    json_object *list = vt_row_add_list(table->document, "distributions");
    uint64_t complete = 0;

    for (const GList *link = all; link; link = link->next) {
        const struct distribution *distribution = link->data;
        json_object *item = vt_list_add_object(list);

        complete += distribution->wall.total;
        vt_row_set_text(item, "function", vt_merged_name(distribution->function));
        vt_row_set_count(item, "calls", distribution->wall.total);
        vt_row_set_count(item, "incomplete", distribution->incomplete);
        set_percentiles(vt_row_add_object(item, "instructions"), &distribution->instructions);
        if (!census->reading->cost.ns)
            continue;
        set_percentiles(vt_row_add_object(item, "wall_ns"), &distribution->wall);
        set_percentiles(vt_row_add_object(item, "wait_ns"), &distribution->wait);
    }
    return complete;
}

static void set_call(json_object *row, const struct kept_call *call, bool timed)
{
    g_autofree char *id = vt_call_id_format(call->id);

    vt_row_set_text(row, "id", id);
    vt_row_set_text(row, "function", vt_merged_name(call->function));
    vt_row_set_count(row, "tid", call->id.tid);
    vt_row_set(row, "start_ns", timed ? json_object_new_uint64(call->start_ns) : NULL);
    vt_row_set(row, "wall_ns", timed ? json_object_new_uint64(call->cost.ns) : NULL);
    vt_row_set(row, "wait_ns", timed ? json_object_new_uint64(call->cost.wait_ns) : NULL);
    vt_row_set_count(row, "instructions", call->cost.instructions);

    json_object *values = vt_row_add_list(row, "values");

    for (guint i = 0; call->values && i < call->values->len; i++) {
        const struct vt_named_value *value = &g_array_index(call->values, struct vt_named_value, i);
        json_object *item = vt_list_add_object(values);

        vt_row_set_text(item, "name", value->name);
        vt_row_set_text(item, "value", value->text);
    }
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    if (!reading->options.function)
        return vt_fail(error, VT_ERROR_USAGE,
                       "report calls needs --function FUNC: `vtrace report functions` lists them");

    g_autoptr(GHashTable) by_routine = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) distributions =
        g_hash_table_new_full(NULL, NULL, NULL, free_distribution);
    g_autoptr(GArray) kept = g_array_new(FALSE, FALSE, sizeof(struct kept_call));
    g_autofree struct follower *followers = g_new(struct follower, reading->input_count);
    struct census census = {reading, by_routine, distributions, kept, table->limit};

    g_array_set_clear_func(kept, clear_call);
    for (size_t i = 0; i < reading->input_count; i++) {
        followers[i] = (struct follower){
            {.wants = wants, .ended = on_call}, &census, reading->inputs[i].model};
        vt_call_follower_start(&followers[i].base, reading->inputs[i].flow, true);
    }

    bool decoded = vt_reading_run(reading, error);

    for (size_t i = 0; i < reading->input_count; i++)
        vt_call_follower_clear(&followers[i].base);
    if (!decoded)
        return false;
    table->omitted = add_distributions(&census, table) - kept->len;
    g_array_sort_with_data(kept, compare_calls, reading);
    for (guint i = 0; i < kept->len; i++) {
        json_object *row = vt_table_add(table);

        if (row)
            set_call(row, &g_array_index(kept, struct kept_call, i), reading->cost.ns);
    }
    vt_reading_qualify_times(reading, table);
    return true;
}

static void print_percentiles(const struct vt_table *table, const json_object *distribution,
                              const char *field, const char *label, struct vt_out *out)
{
    static const char *const points[] = {"p50", "p90", "p99", "max"};
    const json_object *percentiles = json_object_object_get(distribution, field);

    if (!vt_row_count(percentiles, "max"))
        return;
    vt_print(out, VT_STYLE_PLAIN, "  %-14s", label);
    for (size_t i = 0; i < G_N_ELEMENTS(points); i++) {
        g_autofree char *text =
            vt_table_format(table, percentiles, points[i],
                            g_str_has_suffix(field, "_ns") ? VT_COLUMN_TIME : VT_COLUMN_COUNT);

        vt_print(out, VT_STYLE_DIM, "  %s", points[i]);
        vt_print(out, VT_STYLE_PLAIN, i + 1 < G_N_ELEMENTS(points) ? " %-13s" : " %s\n", text);
    }
}

static void print_distribution(const struct vt_table *table, const json_object *distribution,
                               struct vt_out *out)
{
    g_autofree char *calls = vt_table_format(table, distribution, "calls", VT_COLUMN_COUNT);
    g_autofree char *incomplete =
        vt_table_format(table, distribution, "incomplete", VT_COLUMN_COUNT);

    vt_print(out, VT_STYLE_BOLD, "%s", vt_row_text(distribution, "function"));
    vt_print(out, VT_STYLE_PLAIN, "   %s %s", calls,
             vt_row_count(distribution, "calls") == 1 ? "call" : "calls");
    if (vt_row_count(distribution, "incomplete"))
        vt_print(out, VT_STYLE_WARNING, ", and %s incomplete: the trace lacks their start or end",
                 incomplete);
    vt_print(out, VT_STYLE_PLAIN, "\n");
    print_percentiles(table, distribution, "instructions", "instructions", out);
    print_percentiles(table, distribution, "wall_ns", "wall time", out);
    print_percentiles(table, distribution, "wait_ns", "waiting", out);
    vt_print(out, VT_STYLE_PLAIN, "\n");
}

static void print(const struct vt_table *table, struct vt_out *out)
{
    /* Each of these calls was seen whole, even if others were not. */
    struct vt_table shown = *table;

    shown.estimated = false;
    for (size_t i = 0; i < MIN(vt_row_length(table->document, "distributions"), SHOWN_FUNCTIONS);
         i++)
        print_distribution(&shown, vt_row_item(table->document, "distributions", i), out);
    vt_table_print_rows(&shown, NULL, out);
}

static void condense(json_object *row)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t i = 0; i < vt_row_length(row, "values"); i++) {
        const json_object *value = vt_row_item(row, "values", i);

        g_string_append_printf(text, "%s%s = %s", i ? ", " : "", vt_row_text(value, "name"),
                               vt_row_text(value, "value"));
    }
    vt_row_set_text(row, "values", text->str);
}

const struct vt_view vt_calls_view = {
    "calls",         "The latency of --function, and its costliest calls with their values",
    columns,         10,
    build,           print,
    .streams = true, .condense = condense};
