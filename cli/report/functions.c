/* The views of what every decoding counts: functions, threads and gaps. */
#include "cli/report/view.h"
#include "decoder/jvm/tiers.h"

static const struct vt_column function_columns[] = {
    {"self_share", "self", VT_COLUMN_SHARE},
    {"total_share", "total", VT_COLUMN_SHARE},
    {"calls", "calls", VT_COLUMN_COUNT},
    {"self", "instructions", VT_COLUMN_COUNT},
    {"total", "with callees", VT_COLUMN_COUNT},
    {"inferred", "inferred", VT_COLUMN_COUNT},
    {"self_ns", "time", VT_COLUMN_TIME},
    {"total_ns", "with callees", VT_COLUMN_TIME},
    {"self_wait_ns", NULL, VT_COLUMN_TIME},
    {"total_wait_ns", NULL, VT_COLUMN_TIME},
    {"interpreted", "interpreted", VT_COLUMN_SHARE},
    {"compiled", "compiled", VT_COLUMN_SHARE},
    {"inlined", "inlined", VT_COLUMN_SHARE},
    {"module", "module"},
    {"function", "function", VT_COLUMN_NAME},
    {0},
};

static void set_function(json_object *row, const struct vt_reading *reading,
                         const struct vt_merged_function *function)
{
    vt_row_set_text(row, "function", vt_merged_name(function));
    vt_row_set_text(row, "module", function->routine->file->name);
    vt_row_set_count(row, "calls", function->calls);
    if (function->inferred)
        vt_row_set_count(row, "inferred", function->inferred);
    vt_row_set_self_and_total(row, reading, function->self, function->total);
    if (!function->routine->method)
        return;

    struct vt_tiers tiers = vt_tiers_of(vt_counts_of(reading->counts, function));

    vt_row_set_real(row, "interpreted", tiers.interpreted);
    vt_row_set_real(row, "compiled", tiers.compiled);
    vt_row_set_real(row, "inlined", tiers.inlined);
}

static bool build_functions(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    bool java = false;

    for (size_t i = 0; i < reading->input_count; i++)
        java |= reading->inputs[i].model->java != NULL;
    if (!(java ? vt_reading_count : vt_reading_run)(reading, error))
        return false;

    g_autoptr(GPtrArray) functions = vt_reading_functions(reading);

    for (guint i = 0; i < functions->len; i++) {
        json_object *row = vt_table_add(table);

        if (row)
            set_function(row, reading, functions->pdata[i]);
    }
    vt_reading_qualify_times(reading, table);
    return true;
}

const struct vt_view vt_functions_view = {
    "functions", "Each function's calls, and its cost alone and with its callees", function_columns,
    30, build_functions};

static const struct vt_column thread_columns[] = {
    {"share", "share", VT_COLUMN_SHARE},
    {"instructions", "instructions", VT_COLUMN_COUNT},
    {"time_ns", "time", VT_COLUMN_TIME},
    {"wait_ns", "waiting", VT_COLUMN_TIME},
    {"stall_ns", "held by vtrace", VT_COLUMN_TIME},
    {"pid", "pid", VT_COLUMN_NUMBER},
    {"tid", "tid", VT_COLUMN_NUMBER},
    {"name", "name"},
    {"signal", "killed by"},
    {0},
};

struct thread {
    const struct vt_thread_cost *cost;
    const struct vt_thread *model;
};

static int compare_threads(const void *left, const void *right, void *reading)
{
    const struct thread *a = left, *b = right;

    return vt_descending(vt_reading_rank(reading, a->cost->cost),
                         vt_reading_rank(reading, b->cost->cost));
}

static void set_thread(json_object *row, const struct vt_reading *reading,
                       const struct thread *thread)
{
    uint32_t signal = thread->model ? thread->model->exit.signal : 0;
    g_autofree char *signal_name =
        signal ? g_strdup_printf("signal %u (%s)", signal, g_strsignal((int)signal)) : NULL;

    vt_row_set_count(row, "pid", thread->cost->pid);
    vt_row_set_count(row, "tid", thread->cost->tid);
    vt_row_set_text(row, "name", thread->cost->name);
    vt_row_set_cost(row, reading, thread->cost->cost);
    vt_row_set_count(row, "stall_ns", thread->cost->stall_ns);
    vt_row_set_text(row, "signal", signal_name);
}

static bool build_threads(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(struct thread));

    if (!vt_reading_run(reading, error))
        return false;
    for (size_t i = 0; i < reading->input_count; i++) {
        const struct vt_flow *flow = reading->inputs[i].flow;

        for (guint j = 0; j < flow->threads->len; j++) {
            const struct vt_thread_cost *cost =
                &g_array_index(flow->threads, struct vt_thread_cost, j);

            g_array_append_val(threads,
                               ((struct thread){cost, vt_model_thread(flow->model, cost->tid)}));
        }
    }
    g_array_sort_with_data(threads, compare_threads, reading);
    for (guint i = 0; i < threads->len; i++) {
        json_object *row = vt_table_add(table);

        if (row)
            set_thread(row, reading, &g_array_index(threads, struct thread, i));
    }
    vt_reading_qualify_times(reading, table);
    return true;
}

const struct vt_view vt_threads_view = {"threads", "Each thread's instructions, time and waiting",
                                        thread_columns, 50, build_threads};

static const struct vt_column gap_columns[] = {
    {"time_ns", "at", VT_COLUMN_TIME},
    {"time"},
    {"tid", "tid", VT_COLUMN_NUMBER},
    {"input", "input"},
    {"cause", "cause"},
    {0},
};

static bool build_gaps(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    if (!vt_reading_run(reading, error))
        return false;
    for (const struct vt_input *input = reading->inputs;
         input < reading->inputs + reading->input_count; input++) {
        for (guint i = 0; i < input->flow->gaps->len; i++) {
            const struct vt_gap *gap = &g_array_index(input->flow->gaps, struct vt_gap, i);
            uint64_t time_ns = vt_model_elapsed(input->model, gap->time_ns);
            json_object *row = vt_table_add(table);

            if (!row)
                continue;
            vt_row_set_count(row, "tid", gap->tid);
            vt_row_set_real(row, "time", (double)time_ns / 1e9);
            vt_row_set_count(row, "time_ns", time_ns);
            vt_row_set_text(row, "cause", gap->cause);
            vt_row_set_text(row, "input", reading->input_count > 1 ? input->path : NULL);
        }
    }
    return true;
}

const struct vt_view vt_gaps_view = {"gaps", "Where trace is missing, and why", gap_columns, 50,
                                     build_gaps};
