#include "cli/diff/changes.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "cli/diff/saved.h"
#include "cli/reading/route.h"
#include "cli/report/paths.h"
#include "decoder/views/place.h"
#include "decoder/views/tree.h"
#include "decoder/views/waits.h"
#include "lib/base/text.h"

/* One recording that is being read. */
struct loader {
    struct vt_changes *changes;
    enum vt_side side;
    size_t index;
    struct vt_reading *reading;
    struct vt_function_change **by_function; /* NULL for those that are not selected */
};

static void start_figure(const struct vt_changes *changes, struct vt_figure *figure,
                         const char *label)
{
    *figure = (struct vt_figure){g_strdup(label),
                                 {g_new0(uint64_t, changes->recordings[VT_OLD]),
                                  g_new0(uint64_t, changes->recordings[VT_NEW])}};
}

static void clear_figure(struct vt_figure *figure)
{
    g_free(figure->label);
    g_free(figure->samples[VT_OLD]);
    g_free(figure->samples[VT_NEW]);
}

static void free_figure(void *figure)
{
    clear_figure(figure);
    g_free(figure);
}

static GHashTable *new_figures(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_figure);
}

static void free_function(void *data)
{
    struct vt_function_change *function = data;

    clear_figure(&function->total);
    clear_figure(&function->self);
    clear_figure(&function->calls);
    g_hash_table_destroy(function->paths);
    json_object_put(function->values[VT_OLD]);
    json_object_put(function->values[VT_NEW]);
    g_free(function);
}

static void add_sample(const struct loader *loader, struct vt_figure *figure, uint64_t amount)
{
    figure->samples[loader->side][loader->index] += amount;
    figure->seen[loader->side] = true;
}

static struct vt_figure *figure_in(const struct loader *loader, GHashTable *figures,
                                   const char *key, const char *label)
{
    struct vt_figure *figure = g_hash_table_lookup(figures, key);

    if (!figure) {
        figure = g_new(struct vt_figure, 1);
        start_figure(loader->changes, figure, label);
        g_hash_table_insert(figures, g_strdup(key), figure);
    }
    return figure;
}

static struct vt_function_change *function_named(struct vt_changes *changes, const char *raw_name,
                                                 bool create)
{
    g_autofree char *name = vt_text_printable(raw_name);

    name[vt_name_without_clone(name)] = '\0';

    struct vt_function_change *function = g_hash_table_lookup(changes->functions, name);

    if (function || !create)
        return function;
    function = g_new0(struct vt_function_change, 1);
    start_figure(changes, &function->total, name);
    start_figure(changes, &function->self, NULL);
    start_figure(changes, &function->calls, NULL);
    function->paths = new_figures();
    g_hash_table_insert(changes->functions, function->total.label, function);
    return function;
}

/*
 * A saved report has no stacks to tell whether one clone ran within another. A `.part` is as a rule
 * called by its function, so the larger of their totals counts; and the other side must do the
 * same.
 */
static void add_costs(const struct loader *loader, struct vt_function_change *function,
                      const char *name, struct vt_saved_function costs)
{
    bool is_part = strstr(name + vt_name_without_clone(name), ".part.");
    add_sample(loader, &loader->changes->whole, costs.self);
    add_sample(loader, &function->self, costs.self);
    add_sample(loader, &function->calls, is_part ? 0 : costs.calls);
    add_sample(loader, &function->total,
               loader->changes->has_saved_report && !is_part ? costs.total : 0);
    if (loader->changes->has_saved_report && is_part)
        function->part_total += costs.total;
}

static void add_outermost(const struct vt_tree_node *stack, size_t depth, void *data)
{
    const struct loader *loader = data;
    struct vt_function_change *function = loader->by_function[stack[depth].function->index];

    if (!function || (function->outermost < depth &&
                      loader->by_function[stack[function->outermost].function->index] == function))
        return;
    function->outermost = depth;
    add_sample(loader, &function->total, vt_reading_rank(loader->reading, stack[depth].total));
}

static char *path_key(const struct vt_path *path, const GArray *steps)
{
    GString *key = g_string_new(NULL);
    uint32_t first = vt_file_outer_frame(path->routine->file, path->routine->entry).first_line;

    g_string_printf(key, "%d %d", path->start, path->end);
    for (guint i = 0; i < steps->len; i++)
        g_string_append_printf(key, " %x", g_array_index(steps, struct vt_step, i).line - first);
    for (uint32_t i = 0; !steps->len && i < path->range_count; i++)
        g_string_append_printf(key, " %" PRIx64 "-%" PRIx64,
                               path->ranges[i].start - path->routine->entry,
                               path->ranges[i].end - path->routine->entry);
    return g_string_free(key, FALSE);
}

static void add_paths(const struct loader *loader)
{
    g_autoptr(vt_merged_paths) paths = vt_paths_rank(loader->reading);

    for (guint i = 0; i < paths->list->len; i++) {
        const struct vt_merged_path *path = &g_array_index(paths->list, struct vt_merged_path, i);
        struct vt_function_change *function = loader->by_function[path->function->index];

        if (!function)
            continue;

        g_autoptr(GArray) steps = vt_path_steps(path->copies[0]);
        g_autofree char *key = path_key(path->copies[0], steps);
        g_autofree char *route = vt_route_with_end(path->copies[0], steps);

        add_sample(loader, figure_in(loader, function->paths, key, route),
                   vt_reading_rank(loader->reading, path->cost));
    }
}

static void add_syscalls(const struct loader *loader, struct vt_waits *profile)
{
    g_autoptr(GArray) waits = g_array_new(FALSE, FALSE, sizeof(struct vt_wait));

    vt_waits_collect(profile, waits);
    for (guint i = 0; i < waits->len; i++) {
        const struct vt_wait *wait = &g_array_index(waits, struct vt_wait, i);
        g_autofree char *name = vt_wait_name(wait->place.syscall);

        if (wait->place.syscall != VT_WAIT_OFF_CPU)
            add_sample(loader, figure_in(loader, loader->changes->syscalls, name, name),
                       wait->count);
    }
}

static void check_fact(struct vt_changes *changes, const char *what, const char *value)
{
    const char *known = g_hash_table_lookup(changes->facts, what);

    if (value && !known)
        g_hash_table_insert(changes->facts, g_strdup(what), g_strdup(value));
    else if (value && strcmp(known, value))
        vt_table_note(changes->table,
                      "%s differs between the recordings, which may change the counts: %s, and %s",
                      what, value, known);
}

static void check_facts(struct vt_changes *changes, const struct vt_model *model)
{
    check_fact(changes, "the CPU", vt_model_property(model, "cpu"));
    for (guint i = 0; i < model->files->len; i++) {
        const struct vt_file *file = model->files->pdata[i];
        g_autofree char *what = g_strconcat("the build of ", file->name, NULL);
        g_autofree char *build = vt_file_build_id(file);

        if (vt_file_is_library(file) && *build)
            check_fact(changes, what, build);
    }
}

static void add_functions(struct loader *loader, struct vt_path_values *values)
{
    g_autoptr(GPtrArray) functions = vt_reading_functions(loader->reading);

    for (guint i = 0; i < functions->len; i++) {
        const struct vt_merged_function *merged = functions->pdata[i];
        struct vt_function_change *function =
            function_named(loader->changes, vt_merged_name(merged), true);

        loader->by_function[merged->index] = function;
        add_costs(loader, function, vt_merged_name(merged),
                  (struct vt_saved_function){merged->calls,
                                             vt_reading_rank(loader->reading, merged->self),
                                             vt_reading_rank(loader->reading, merged->total)});
        if (!function->values[loader->side]) {
            function->values[loader->side] = json_object_new_object();
            vt_function_values_set(values, merged, function->values[loader->side]);
        }
    }
}

static bool load_recording(struct loader *loader, struct vt_reading_options options,
                           const char *path, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new();

    g_ptr_array_add(paths, (char *)path);
    options.paths = paths;

    g_autoptr(vt_reading) reading = vt_reading_open(&options, error);

    if (!reading)
        return false;

    g_autoptr(vt_path_values) values = vt_path_values_new(reading);
    g_autoptr(vt_waits) waits = vt_waits_new(reading->inputs->flow);

    vt_paths_need(reading);
    if (!vt_reading_run(reading, error))
        return false;

    g_autofree struct vt_function_change **by_function =
        g_new0(struct vt_function_change *, reading->functions->list->len);

    loader->reading = reading;
    loader->by_function = by_function;
    add_functions(loader, values);
    if (!loader->changes->has_saved_report) {
        vt_tree_walk(reading->functions, options.ranking, 1, add_outermost, loader);
        add_paths(loader);
        add_syscalls(loader, waits);
    }
    check_facts(loader->changes, reading->inputs->model);
    vt_reading_qualify(reading, loader->changes->table);
    return true;
}

static bool load_report(const struct loader *loader, const struct vt_reading_options *options,
                        const char *path, const json_object *report, GError **error)
{
    if (!vt_saved_check(report, path, options->ranking, error))
        return false;
    for (size_t i = 0; i < vt_row_length(report, "rows"); i++) {
        const json_object *row = vt_row_item(report, "rows", i);
        const char *name = vt_row_text(row, "function");
        bool named = !options->function || !fnmatch(options->function, name, 0);

        if (options->module && fnmatch(options->module, vt_row_text(row, "module"), 0))
            continue;

        /* The other side has been read, and knew the function's aliases. */
        struct vt_function_change *function = function_named(loader->changes, name, named);

        if (function)
            add_costs(loader, function, name, vt_saved_costs(row, options->ranking));
    }
    if (!json_object_get_boolean(json_object_object_get(report, "exact"))) {
        loader->changes->table->exact = false;
        vt_table_note(loader->changes->table, "%s was saved from a recording that is not exact",
                      path);
    }
    return true;
}

static void settle_parts(const struct loader *loader)
{
    GHashTableIter iterator;
    void *value;

    g_hash_table_iter_init(&iterator, loader->changes->functions);
    while (g_hash_table_iter_next(&iterator, NULL, &value)) {
        struct vt_function_change *function = value;
        uint64_t *total = &function->total.samples[loader->side][loader->index];

        *total = MAX(*total, function->part_total);
        function->part_total = 0;
    }
}

struct vt_changes *vt_changes_load(const struct vt_reading_options *options,
                                   GPtrArray *const paths[2], struct vt_table *table,
                                   GError **error)
{
    g_autoptr(vt_changes) changes = g_new(struct vt_changes, 1);
    g_autoptr(json_object) reports = json_object_new_array();

    *changes = (struct vt_changes){
        .recordings = {paths[VT_OLD]->len, paths[VT_NEW]->len},
        .functions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_function),
        .syscalls = new_figures(),
        .facts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .table = table,
    };
    start_figure(changes, &changes->whole,
                 options->function || options->module ? "the selection, without callees"
                                                      : "the whole");
    for (int side = VT_NEW; side >= VT_OLD; side--) {
        for (guint i = 0; i < paths[side]->len; i++) {
            json_object *report;

            if (!vt_saved_read(paths[side]->pdata[i], &report, error))
                return NULL;
            json_object_array_add(reports, report);
            changes->has_saved_report |= report != NULL;
        }
    }
    for (int side = VT_NEW, next = 0; side >= VT_OLD; side--) {
        for (guint i = 0; i < paths[side]->len; i++) {
            const json_object *report = json_object_array_get_idx(reports, next++);
            struct loader loader = {changes, side, i};

            if (!(report ? load_report(&loader, options, paths[side]->pdata[i], report, error)
                         : load_recording(&loader, *options, paths[side]->pdata[i], error)))
                return NULL;
            settle_parts(&loader);
        }
    }
    return g_steal_pointer(&changes);
}

void vt_changes_free(struct vt_changes *changes)
{
    clear_figure(&changes->whole);
    g_hash_table_destroy(changes->functions);
    g_hash_table_destroy(changes->syscalls);
    g_hash_table_destroy(changes->facts);
    g_free(changes);
}

static int compare_samples(const void *a, const void *b)
{
    return vt_descending(*(const uint64_t *)b, *(const uint64_t *)a);
}

struct vt_spread vt_figure_spread(const struct vt_changes *changes, const struct vt_figure *figure,
                                  enum vt_side side)
{
    size_t count = changes->recordings[side];
    uint64_t *samples = figure->samples[side];

    qsort(samples, count, sizeof(*samples), compare_samples);
    return (struct vt_spread){samples[0], (samples[(count - 1) / 2] + samples[count / 2]) / 2,
                              samples[count - 1]};
}
