#include "cli/reading/reading.h"

#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

#include "cli/base/progress.h"
#include "decoder/import/open.h"
#include "lib/base/units.h"

#define DEFAULT_INPUT "vtrace.data"

static void say_notice(const char *text, G_GNUC_UNUSED void *data)
{
    vt_say("%s", text);
}

static struct vt_model *open_model(const char *path, const char *symfs, GError **error)
{
    if (!g_str_equal(path, "-") && access(path, F_OK) && errno == ENOENT) {
        vt_fail(
            error, VT_ERROR_FAILED,
            "there is no %s: make a recording with `vtrace record -- COMMAND`, or name one with -i",
            path);
        return NULL;
    }

    struct vt_reader *reader =
        vt_import_open(path, &(struct vt_import_options){symfs, say_notice}, error);

    return reader ? vt_model_new(reader, error) : NULL;
}

static void show_progress(uint64_t done, uint64_t total, void *data)
{
    struct vt_reading *reading = data;

    if (reading->progress)
        vt_progress_set(reading->progress, done, total);
}

static void start_flows(struct vt_reading *reading)
{
    struct vt_flow_options options = reading->options.flow;

    options.progress = show_progress;
    options.progress_data = reading;
    for (size_t i = 0; i < reading->input_count; i++)
        reading->inputs[i].flow = vt_flow_new(reading->inputs[i].model, &options);
    reading->functions = vt_functions_new();
    reading->cost = (struct vt_cost){0};
    reading->exact = true;
    reading->has_run = reading->estimated = false;
}

static void free_flows(struct vt_reading *reading)
{
    g_clear_pointer(&reading->counts, vt_counts_free);
    g_clear_pointer(&reading->functions, vt_functions_free);
    for (size_t i = 0; i < reading->input_count; i++)
        g_clear_pointer(&reading->inputs[i].flow, vt_flow_free);
}

/* A thread or a call is in one input of several, and the others would only report its absence. */
static void drop_inputs_without(struct vt_reading *reading, uint32_t tid)
{
    size_t kept = 0;

    for (size_t i = 0; i < reading->input_count; i++) {
        bool last_chance = !kept && i + 1 == reading->input_count;

        if (last_chance || vt_model_thread(reading->inputs[i].model, tid))
            reading->inputs[kept++] = reading->inputs[i];
        else
            vt_model_free(reading->inputs[i].model);
    }
    reading->input_count = kept;
}

static bool check_time(const struct vt_reading *reading, GError **error)
{
    uint64_t longest_ns = 0;

    for (size_t i = 0; i < reading->input_count; i++)
        longest_ns = MAX(longest_ns, vt_model_elapsed(reading->inputs[i].model,
                                                      reading->inputs[i].model->end.time_ns));

    g_autofree char *length = vt_format_time(longest_ns);

    return reading->options.flow.from_ns <= longest_ns ||
           vt_fail(error, VT_ERROR_FAILED, "--time starts after the recording, which lasts %s",
                   length);
}

struct vt_reading *vt_reading_open(const struct vt_reading_options *options, GError **error)
{
    g_autoptr(vt_reading) reading = g_new0(struct vt_reading, 1);
    size_t count = MAX(options->paths->len, 1);
    uint32_t tid = options->flow.call.tid ?: options->flow.tid;

    reading->options = *options;
    reading->inputs = g_new0(struct vt_input, count);
    for (size_t i = 0; i < count; i++) {
        const char *path = options->paths->len ? options->paths->pdata[i] : DEFAULT_INPUT;
        struct vt_model *model = open_model(path, options->symfs, error);

        if (!model)
            return NULL;
        reading->inputs[reading->input_count++] = (struct vt_input){path, model};
    }
    if (tid)
        drop_inputs_without(reading, tid);
    if (!check_time(reading, error))
        return NULL;
    start_flows(reading);
    return g_steal_pointer(&reading);
}

void vt_reading_free(struct vt_reading *reading)
{
    free_flows(reading);
    for (size_t i = 0; i < reading->input_count; i++)
        vt_model_free(reading->inputs[i].model);
    g_free(reading->inputs);
    g_free(reading);
}

void vt_reading_need(struct vt_reading *reading, unsigned needs)
{
    for (size_t i = 0; !reading->has_run && i < reading->input_count; i++)
        vt_flow_need(reading->inputs[i].flow, needs);
}

void vt_reading_rewind(struct vt_reading *reading)
{
    free_flows(reading);
    start_flows(reading);
}

bool vt_reading_selects_file(const struct vt_reading *reading, const struct vt_file *file)
{
    const char *glob = reading->options.module;

    return !glob || !fnmatch(glob, file->name, 0) || g_str_equal(glob, file->name) ||
           (file->image && !fnmatch(glob, vt_image_path(file->image), 0));
}

bool vt_reading_selects(const struct vt_reading *reading, const struct vt_routine *routine)
{
    return vt_reading_selects_file(reading, routine->file) &&
           (!reading->options.function || vt_routine_matches(routine, reading->options.function));
}

static bool check_selection(const struct vt_reading *reading, GError **error)
{
    const struct vt_reading_options *options = &reading->options;
    const GPtrArray *functions = reading->functions->list;
    bool module_ran = false;

    if (!options->function && !options->module)
        return true;
    for (guint i = 0; i < functions->len; i++) {
        const struct vt_merged_function *function = functions->pdata[i];

        if (vt_reading_selects(reading, function->routine))
            return true;
        module_ran |= vt_reading_selects_file(reading, function->routine->file);
    }
    if (options->module && !module_ran)
        return vt_fail(error, VT_ERROR_FAILED,
                       "no module that ran matches '%s': `vtrace report functions` names them",
                       options->module);
    return vt_fail(error, VT_ERROR_FAILED,
                   "no function that ran matches '%s': `vtrace report functions` lists them, and "
                   "`vtrace report inlined` those that were inlined",
                   options->function);
}

bool vt_reading_run(struct vt_reading *reading, GError **error)
{
    if (reading->has_run)
        return true;
    for (size_t i = 0; i < reading->input_count; i++) {
        struct vt_flow *flow = reading->inputs[i].flow;

        reading->progress = reading->quiet ? NULL : vt_progress_new("decoding");

        bool decoded = vt_flow_run(flow, error);

        g_clear_pointer(&reading->progress, vt_progress_free);
        if (!decoded) {
            g_prefix_error(error, "%s: ", reading->inputs[i].path);
            return false;
        }
        vt_functions_add(reading->functions, flow);
        vt_cost_accumulate(&reading->cost, flow->cost);
        reading->exact &= flow->exact;
        reading->estimated |= flow->estimated;
    }
    reading->has_run = true;
    return check_selection(reading, error);
}

bool vt_reading_count(struct vt_reading *reading, GError **error)
{
    vt_reading_need(reading, VT_NEED_EDGES);
    if (!vt_reading_run(reading, error))
        return false;
    reading->counts = reading->counts ?: vt_counts_new(reading->functions);
    return true;
}

static int compare_functions(const void *left, const void *right, void *reading)
{
    const struct vt_merged_function *a = *(void *const *)left, *b = *(void *const *)right;

    return vt_descending(vt_reading_rank(reading, a->self), vt_reading_rank(reading, b->self))
        ?: vt_descending(vt_reading_rank(reading, a->total), vt_reading_rank(reading, b->total))
        ?: vt_descending(a->self.instructions, b->self.instructions);
}

GPtrArray *vt_reading_functions(const struct vt_reading *reading)
{
    GPtrArray *chosen = g_ptr_array_new();

    for (guint i = 0; i < reading->functions->list->len; i++) {
        struct vt_merged_function *function = reading->functions->list->pdata[i];

        if ((function->total.instructions || function->calls || function->inferred) &&
            vt_reading_selects(reading, function->routine))
            g_ptr_array_add(chosen, function);
    }
    g_ptr_array_sort_with_data(chosen, compare_functions, (void *)reading);
    return chosen;
}

uint64_t vt_reading_rank(const struct vt_reading *reading, struct vt_cost cost)
{
    return vt_cost_by(cost, reading->options.ranking);
}

double vt_reading_share(const struct vt_reading *reading, struct vt_cost cost)
{
    return (double)vt_reading_rank(reading, cost) /
           (double)MAX(vt_reading_rank(reading, reading->cost), 1);
}

static bool timeline_selects(const void *reading, const struct vt_routine *routine)
{
    return vt_reading_selects(reading, routine);
}

GPtrArray *vt_reading_timelines(struct vt_reading *reading, struct vt_timeline_options options)
{
    GPtrArray *timelines = g_ptr_array_new_with_free_func((GDestroyNotify)vt_timeline_free);

    options.selects = timeline_selects;
    options.data = reading;
    options.selects_few = reading->options.function;
    options.filter = &reading->options.flow;
    for (size_t i = 0; i < reading->input_count; i++)
        g_ptr_array_add(timelines, vt_timeline_new(reading->inputs[i].flow, &options));
    return timelines;
}
