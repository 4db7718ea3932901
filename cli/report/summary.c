#include "cli/report/summary.h"

#include "cli/reading/route.h"
#include "cli/report/paths.h"
#include "cli/report/view.h"
#include "decoder/views/place.h"
#include "lib/base/units.h"

#define SHOWN_FUNCTIONS 10
#define SHOWN_PATHS 5
#define SHOWN_VALUES 20
#define WAITING_DOMINATES 0.5

static const struct vt_column columns[] = {
    {"command", "command"},
    {"source", "source"},
    {"instructions", "instructions", VT_COLUMN_COUNT},
    {"threads", "threads", VT_COLUMN_NUMBER},
    {"gaps", "gaps", VT_COLUMN_NUMBER},
    {"value_samples", "values", VT_COLUMN_NUMBER},
    {"values_joined", "joined", VT_COLUMN_NUMBER},
    {"seconds", "seconds", VT_COLUMN_NUMBER},
    {"time_ns"},
    {"wait_ns"},
    {"stall_ns"},
    {"overhead_percent"},
    {0},
};

static const struct vt_column function_columns[] = {
    {"self_share", "self", VT_COLUMN_SHARE},
    {"total_share", "total", VT_COLUMN_SHARE},
    {"calls", "calls", VT_COLUMN_COUNT},
    {"self", "instructions", VT_COLUMN_COUNT},
    {"module", "module"},
    {"function", "function", VT_COLUMN_NAME},
    {0},
};

void vt_row_set_summary(json_object *row, const struct vt_reading *reading,
                        struct vt_path_values *values)
{
    const struct vt_model *first = reading->inputs[0].model;
    struct vt_value_totals totals = vt_path_values_totals(values);
    uint64_t threads = 0, gaps = 0, stall_ns = 0, longest_ns = 0;

    for (const struct vt_input *input = reading->inputs;
         input < reading->inputs + reading->input_count; input++) {
        threads += input->flow->threads->len;
        gaps += input->flow->gaps->len;
        stall_ns += input->flow->stall_ns;
        longest_ns = MAX(longest_ns, vt_model_elapsed(input->model, input->model->end.time_ns));
    }
    vt_row_set_text(row, "command", vt_model_property(first, "command") ?: reading->inputs[0].path);
    vt_row_set_text(row, "source", vt_source_name(first->start.source));
    vt_row_set_count(row, "recordings", reading->input_count);
    vt_row_set_count(row, "instructions", reading->cost.instructions);
    vt_row_set_count(row, "threads", threads);
    vt_row_set_count(row, "gaps", gaps);
    vt_row_set_count(row, "value_samples", totals.samples);
    vt_row_set_count(row, "values_joined", totals.joined);
    vt_row_set_real(row, "seconds", (double)longest_ns / 1e9);
    vt_row_set_count(row, "time_ns", reading->cost.ns);
    vt_row_set_count(row, "wait_ns", reading->cost.wait_ns);
    vt_row_set_count(row, "stall_ns", stall_ns);
    if (vt_reading_overhead_percent(reading) > 0)
        vt_row_set_real(row, "overhead_percent", vt_reading_overhead_percent(reading));
}

static void note_waiting(const struct vt_reading *reading, struct vt_table *table)
{
    double share = (double)reading->cost.wait_ns / (double)MAX(reading->cost.ns, 1);
    const struct vt_merged_function *worst = NULL;

    for (guint i = 0; i < reading->functions->list->len; i++) {
        const struct vt_merged_function *function = reading->functions->list->pdata[i];

        if (!worst || function->self.wait_ns > worst->self.wait_ns)
            worst = function;
    }
    if (worst && share > WAITING_DOMINATES)
        vt_table_note(
            table,
            "waiting dominates: the threads spent %.0f%% of their time in the kernel or blocked, "
            "most of all in %s. See `vtrace report waits`, and rank with --cost wall",
            100 * share, vt_merged_name(worst));
}

/* " in parse (parse.c:41)", or what is known of that. */
static char *fault_place(const struct vt_model *model, const struct vt_thread *thread)
{
    const struct vt_space *space =
        vt_model_space(model, vt_thread_space(thread, thread->exit.time_ns));
    uint64_t address = thread->exit.fault_address;
    struct vt_mapping mapping;

    if (!vt_space_find(space, address, thread->exit.time_ns, &mapping) || !mapping.file->image)
        return address ? g_strdup_printf(" at 0x%" G_GINT64_MODIFIER "x", address) : g_strdup("");

    struct vt_image *image = mapping.file->image;
    uint64_t offset = address - mapping.bias;
    const struct vt_function *function = vt_image_function_at(image, offset).function;
    const char *name = function ? vt_image_function_name(image, function) : mapping.file->name;
    struct vt_line line;

    if (vt_file_line(mapping.file, offset, &line))
        return g_strdup_printf(" in %s (%s:%u)", name, vt_file_name(line.file), line.line);
    return g_strdup_printf(" in %s (0x%" G_GINT64_MODIFIER "x)", name,
                           vt_file_link_address(mapping.file, offset));
}

static void note_crash(const struct vt_model *model, struct vt_table *table)
{
    const struct vt_thread *killed = NULL;

    for (guint i = 0; i < model->threads->len; i++) {
        const struct vt_thread *thread = model->threads->pdata[i];

        if (thread->exit.signal &&
            (!killed || (thread->exit.fault_address && !killed->exit.fault_address)))
            killed = thread;
    }
    if (!killed)
        return;

    g_autofree char *place = fault_place(model, killed);

    vt_table_note(table,
                  "thread %u (%s) was killed by signal %u (%s)%s: `vtrace script calls --thread "
                  "%u | tail -40` shows its last calls",
                  killed->tid, killed->name, killed->exit.signal,
                  g_strsignal((int)killed->exit.signal), place, killed->tid);
}

void vt_summary_note(const struct vt_reading *reading, struct vt_path_values *values,
                     struct vt_table *table)
{
    uint64_t lost = vt_path_values_totals(values).lost;

    note_waiting(reading, table);
    for (size_t i = 0; i < reading->input_count; i++)
        note_crash(reading->inputs[i].model, table);
    if (lost)
        vt_table_note(table,
                      "%" G_GUINT64_FORMAT
                      " value samples were lost to a full buffer: raise --value-period",
                      lost);
}

/* With no control flow there are no paths to show them on. */
static bool add_bare_values(struct vt_reading *reading, struct vt_table *table, size_t top,
                            GError **error)
{
    vt_reading_rewind(reading);

    g_autoptr(vt_table) values = vt_view_build(&vt_values_view, reading, top, error);

    if (values)
        vt_row_set(table->document, "values", json_object_get(values->rows));
    return values;
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    g_autoptr(vt_path_values) values = vt_path_values_new(reading);
    size_t top = reading->options.top == SIZE_MAX ? G_MAXINT : reading->options.top;
    g_autoptr(vt_table) functions = vt_table_new("", NULL, top ?: SHOWN_FUNCTIONS);
    g_autoptr(vt_table) paths = vt_table_new("", NULL, top ?: SHOWN_PATHS);

    vt_paths_need(reading);
    if (!vt_functions_view.build(reading, functions, error))
        return false;
    vt_paths_add_rows(reading, values, paths);
    vt_row_set_summary(vt_table_add(table), reading, values);
    vt_row_set(table->document, "functions", json_object_get(functions->rows));
    vt_row_set(table->document, "paths", json_object_get(paths->rows));
    vt_summary_note(reading, values, table);
    if (reading->cost.instructions || !vt_path_values_totals(values).samples)
        return true;
    return add_bare_values(reading, table, top ?: SHOWN_VALUES, error);
}

static void print_count(const json_object *row, const char *field, const char *noun,
                        struct vt_out *out)
{
    uint64_t count = vt_row_count(row, field);
    g_autofree char *text = count ? vt_format_count(count) : g_strdup("no");

    vt_print(out, VT_STYLE_PLAIN, ", %s %s%s", text, noun, count == 1 ? "" : "s");
}

static void print_totals(const struct vt_table *table, const json_object *row, struct vt_out *out)
{
    g_autofree char *instructions = vt_format_rounded(vt_row_count(row, "instructions"));
    g_autofree char *time = vt_format_time(vt_whole(vt_row_real(row, "seconds") * 1e9));
    g_autofree char *joined = vt_format_count(vt_row_count(row, "values_joined"));

    vt_print(out, VT_STYLE_BOLD, "%s\n", vt_row_text(row, "command"));
    vt_print(out, VT_STYLE_PLAIN, "%s%s instructions", table->estimated ? "~" : "", instructions);
    if (vt_row_real(row, "seconds") > 0)
        vt_print(out, VT_STYLE_PLAIN, " in %s", time);
    if (vt_row_count(row, "recordings") > 1)
        print_count(row, "recordings", "recording", out);
    print_count(row, "threads", "thread", out);
    print_count(row, "value_samples", "value", out);
    if (vt_row_count(row, "values_joined") < vt_row_count(row, "value_samples"))
        vt_print(out, VT_STYLE_PLAIN, " (%s joined to paths)", joined);
    print_count(row, "gaps", "gap", out);
    vt_print(out, VT_STYLE_DIM, "  (source: %s)\n", vt_row_text(row, "source"));
}

/* The rows in @field of the summary, as a table of their own; or false if there are none. */
static bool start_part(const struct vt_table *table, const char *field, const char *title,
                       struct vt_table *part, struct vt_out *out)
{
    part->rows = json_object_object_get(table->document, field);
    part->estimated = table->estimated;
    if (!vt_row_length(table->document, field))
        return false;
    vt_print(out, VT_STYLE_PLAIN, "\n");
    vt_print(out, VT_STYLE_BOLD, "%s\n", title);
    return true;
}

static void print(const struct vt_table *table, struct vt_out *out)
{
    struct vt_table functions = {.columns = function_columns},
                    paths = {.columns = vt_paths_view.columns},
                    values = {.columns = vt_values_view.columns};

    print_totals(table, vt_table_row(table, 0), out);
    if (start_part(table, "functions", "Costliest functions", &functions, out))
        vt_table_print_rows(&functions, NULL, out);
    if (start_part(table, "paths", "Hottest paths", &paths, out))
        vt_view_print(&vt_paths_view, &paths, out);
    if (start_part(table, "values", "Sampled values", &values, out))
        vt_view_print(&vt_values_view, &values, out);
}

const struct vt_view vt_summary_view = {
    "summary", "Totals, the costliest functions and the hottest paths (the default)",
    columns,   0,
    build,     print};
