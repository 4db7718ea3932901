#include "cli/html/html.h"

#include <string.h>

#include "cli/base/file.h"
#include "cli/html/detail.h"
#include "cli/memory/common.h"
#include "cli/metrics/rows.h"
#include "cli/report/summary.h"
#include "decoder/views/tree.h"
#include "decoder/views/waits.h"

/* These keep the page small and quick, however long the trace and large the program. */
#define MOST_FUNCTIONS 5000
#define MOST_DETAILS 400
#define MOST_DETAIL_BYTES 3000000
#define MOST_BYTES 8000000
#define LONGEST_NAME 300
#define MOST_STACKS 30000
#define MOST_CALLS 40000
#define MOST_WAITS 5000
#define MOST_THREADS 64
#define MOST_ROWS 200

extern const char vt_page_html[], vt_page_style[], vt_page_script[];

struct page {
    struct vt_reading *reading;
    const struct vt_view *view;
    json_object *data;
    json_object *functions;
    size_t *indexes; /* by function: one more than its index in @functions, or 0 */
};

/* Labels are cut at their ends, and "libsqlite3.so.0+0xfc9b0" would lose what tells it apart. */
static char *label_of(const struct vt_merged_function *function)
{
    const char *name = vt_merged_name(function), *module = function->routine->file->name;

    if (g_str_has_prefix(name, module) && name[strlen(module)] == '+')
        return g_strdup_printf("%s in %s", name + strlen(module) + 1, module);
    return vt_short_name(name);
}

static size_t index_of(struct page *page, const struct vt_merged_function *function)
{
    if (!page->indexes[function->index]) {
        json_object *row = vt_list_add_object(page->functions);
        g_autofree char *label = label_of(function);
        const char *name = vt_merged_name(function);

        vt_row_set_text(row, "function", strlen(name) > LONGEST_NAME ? label : name);
        vt_row_set_text(row, "label", label);
        vt_row_set_text(row, "module", function->routine->file->name);
        vt_row_set_count(row, "calls", function->calls);
        vt_row_set_count(row, "self", function->self.instructions);
        vt_row_set_count(row, "total", function->total.instructions);
        vt_row_set_real(row, "self_share", vt_reading_share(page->reading, function->self));
        vt_row_set_real(row, "total_share", vt_reading_share(page->reading, function->total));
        page->indexes[function->index] = json_object_array_length(page->functions);
    }
    return page->indexes[function->index] - 1;
}

static void add_numbers(json_object *list, const uint64_t numbers[4])
{
    for (size_t i = 0; i < 4; i++)
        vt_list_add_count(list, numbers[i]);
}

static void add_stack(const struct vt_tree_node *stack, size_t depth, void *data)
{
    struct page *page = data;
    const struct vt_tree_node *node = &stack[depth];

    if (vt_row_length(page->data, "tree") < 4 * 2 * MOST_STACKS)
        add_numbers(json_object_object_get(page->data, "tree"),
                    (uint64_t[]){index_of(page, node->function), depth,
                                 vt_reading_rank(page->reading, node->total), node->calls});
}

static int compare_totals(const void *left, const void *right, void *reading)
{
    const struct vt_merged_function *a = *(void *const *)left, *b = *(void *const *)right;

    return vt_descending(vt_reading_rank(reading, a->total), vt_reading_rank(reading, b->total));
}

static GHashTable *group_paths(const struct vt_merged_paths *paths)
{
    GHashTable *groups = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);

    for (guint i = 0; i < paths->list->len; i++) {
        struct vt_merged_path *path = &g_array_index(paths->list, struct vt_merged_path, i);

        if (!g_hash_table_contains(groups, path->function))
            g_hash_table_insert(groups, (void *)path->function, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(groups, path->function), path);
    }
    return groups;
}

static void add_functions(struct page *page)
{
    g_autoptr(GPtrArray) functions = vt_reading_functions(page->reading);

    page->functions = vt_row_add_list(page->data, "functions");
    vt_row_set_count(json_object_object_get(page->data, "summary"), "functions", functions->len);
    for (guint i = 0; i < MIN(functions->len, MOST_FUNCTIONS); i++)
        index_of(page, functions->pdata[i]);
}

/* Those that cost most themselves, which head the lists, alternate with those of the flame graph.
 */
static void add_details(struct page *page, struct vt_path_values *values)
{
    struct vt_reading *reading = page->reading;
    g_autoptr(GPtrArray) by_self = vt_reading_functions(reading);
    g_autoptr(GPtrArray) by_total = vt_reading_functions(reading);
    g_autoptr(vt_merged_paths) paths = vt_paths_rank(reading);
    g_autoptr(GHashTable) groups = group_paths(paths);
    g_autoptr(vt_sources) sources = vt_sources_new(reading);
    g_autoptr(vt_disassembler) disassembler = vt_disassembler_new(reading);
    struct vt_detail_maker maker = {reading, values, reading->counts, sources, disassembler};
    size_t bytes = strlen(vt_row_json(page->data));
    size_t most = MIN(bytes + MOST_DETAIL_BYTES, MAX(MOST_BYTES, bytes + MOST_DETAIL_BYTES / 10));

    g_ptr_array_sort_with_data(by_total, compare_totals, reading);
    for (guint i = 0; i < 2 * MIN(by_self->len, MOST_DETAILS) && bytes < most; i++) {
        const struct vt_merged_function *function = (i % 2 ? by_total : by_self)->pdata[i / 2];
        const GPtrArray *own = g_hash_table_lookup(groups, function);

        if (!own)
            continue;

        json_object *detail = vt_detail_make(&maker, function, own);

        bytes += strlen(vt_row_json(detail));
        vt_row_set(json_object_array_get_idx(page->functions, index_of(page, function)), "detail",
                   detail);
        g_hash_table_remove(groups, function);
    }
}

static void add_thread(struct page *page, json_object *row, const struct vt_flow *flow,
                       const struct vt_thread_cost *thread, struct vt_slices slices)
{
    json_object *calls = vt_row_add_list(row, "slices"), *waits = vt_row_add_list(row, "waits"),
                *gaps = vt_row_add_list(row, "gaps");

    vt_row_set_count(row, "tid", thread->tid);
    vt_row_set_text(row, "name", thread->name);
    vt_row_set_count(row, "instructions", thread->cost.instructions);
    for (const struct vt_slice *slice = slices.list; slice < slices.list + slices.count; slice++) {
        if (slice->tid == thread->tid && slice->routine) {
            add_numbers(calls, (uint64_t[]){index_of(page, vt_reading_function(page->reading,
                                                                               slice->routine)),
                                            slice->depth, slice->start, slice->duration});
        } else if (slice->tid == thread->tid) {
            g_autofree char *name = vt_wait_name(slice->syscall);
            json_object *wait = vt_list_add_object(waits);

            vt_row_set_count(wait, "start", slice->start);
            vt_row_set_count(wait, "duration", slice->duration);
            vt_row_set_text(wait, "name", name);
        }
    }
    for (guint i = 0; slices.timed && i < MIN(flow->gaps->len, MOST_ROWS); i++) {
        const struct vt_gap *gap = &g_array_index(flow->gaps, struct vt_gap, i);
        json_object *item = gap->tid == thread->tid ? vt_list_add_object(gaps) : NULL;

        if (!item)
            continue;
        vt_row_set_count(item, "start", vt_model_elapsed(flow->model, gap->time_ns));
        vt_row_set_text(item, "cause", gap->cause);
    }
}

static int compare_threads(const void *a, const void *b)
{
    return vt_descending(((const struct vt_thread_cost *)a)->cost.instructions,
                         ((const struct vt_thread_cost *)b)->cost.instructions);
}

static void add_timeline(struct page *page, const GPtrArray *timelines)
{
    json_object *timeline = vt_row_add_object(page->data, "timeline");
    json_object *rows = vt_row_add_list(timeline, "threads");

    for (guint i = 0; i < timelines->len; i++) {
        const struct vt_flow *flow = page->reading->inputs[i].flow;
        struct vt_slices slices = vt_timeline_finish(timelines->pdata[i]);
        g_autoptr(GArray) threads = g_array_copy(flow->threads);

        g_array_sort(threads, compare_threads);
        vt_row_set(timeline, "timed", json_object_new_boolean(slices.timed));
        vt_row_set_count(timeline, "shortest",
                         MAX(slices.shortest, vt_row_count(timeline, "shortest")));
        for (guint j = 0; j < MIN(threads->len, MAX(MOST_THREADS / timelines->len, 1)); j++)
            add_thread(page, vt_list_add_object(rows), flow,
                       &g_array_index(threads, struct vt_thread_cost, j), slices);
    }
}

static void add_notes(struct page *page, struct vt_path_values *values)
{
    static const char *const costs[] = {"instructions", "wall", "wait"};
    const struct vt_reading *reading = page->reading;
    g_autoptr(vt_table) notes = vt_table_new("", NULL, 0);

    vt_reading_qualify(reading, notes);
    vt_summary_note(reading, values, notes);
    vt_row_set(page->data, "notes",
               json_object_get(json_object_object_get(notes->document, "notes")));
    vt_row_set(page->data, "exact", json_object_new_boolean(notes->exact));
    vt_row_set(page->data, "estimated", json_object_new_boolean(notes->estimated));
    vt_row_set_text(page->data, "cost", costs[reading->options.ranking]);

    g_autofree char *times = vt_reading_time_note(reading, true);

    vt_row_set_text(page->data, "time_note", times);
}

/* One decoding gives all but the tables. */
static bool add_profile(struct page *page, GError **error)
{
    struct vt_reading *reading = page->reading;
    g_autoptr(vt_path_values) values = vt_path_values_new(reading);
    g_autoptr(GPtrArray) timelines = vt_reading_timelines(
        reading, (struct vt_timeline_options){MOST_CALLS / reading->input_count, 0,
                                              MOST_WAITS / reading->input_count});

    vt_reading_need(reading, VT_NEED_CONTEXTS | VT_NEED_PATHS);
    if (!vt_reading_count(reading, error))
        return false;

    g_autofree size_t *indexes = g_new0(size_t, reading->functions->list->len);

    page->indexes = indexes;
    vt_row_set_summary(vt_row_add_object(page->data, "summary"), reading, values);
    add_notes(page, values);
    add_functions(page);
    vt_row_add_list(page->data, "tree");
    vt_tree_walk(reading->functions, reading->options.ranking,
                 vt_tree_threshold(reading->functions, reading->options.ranking, MOST_STACKS),
                 add_stack, page);
    add_timeline(page, timelines);
    add_details(page, values);
    page->indexes = NULL;
    return true;
}

static bool add_table(struct page *page, const struct vt_view *view, GError **error)
{
    static const char *const kinds[] = {"text", "number", "count", "time", "share", "text"};
    size_t top = page->reading->options.top;
    g_autoptr(vt_table) table = vt_view_build(
        view, page->reading, view == page->view && top ? top % SIZE_MAX : MOST_ROWS, error);

    if (!table || (!vt_table_length(table) && view != page->view))
        return table;

    json_object *item = vt_list_add_object(json_object_object_get(page->data, "tables"));
    json_object *columns = vt_row_add_list(item, "columns");

    vt_view_condense(view, table);
    vt_row_set_text(item, "view", view->name);
    vt_row_set(item, "rows", json_object_get(table->rows));
    vt_row_set_count(item, "omitted", table->omitted);
    vt_row_set(item, "notes", json_object_get(json_object_object_get(table->document, "notes")));
    for (const struct vt_column *column = view->columns; column->field; column++) {
        json_object *entry = column->heading ? vt_list_add_object(columns) : NULL;

        if (!entry)
            continue;
        vt_row_set_text(entry, "field", column->field);
        vt_row_set_text(entry, "heading", column->heading);
        vt_row_set_text(entry, "kind", kinds[column->kind]);
    }
    return true;
}

/* Each of these needs a decoding of its own, so it is made only if it has something to say. */
static bool add_tables(struct page *page, GError **error)
{
    const json_object *summary = json_object_object_get(page->data, "summary");
    const struct vt_view *view = page->view;
    bool built_in = view == &vt_summary_view || view == &vt_functions_view ||
                    view == &vt_paths_view || view == &vt_tree_view;
    bool waited = vt_row_count(summary, "wait_ns") > vt_row_count(summary, "time_ns") / 20;
    bool operands = vt_reading_has_operands(page->reading);
    const struct vt_view *passes[] = {
        built_in || view == &vt_threads_view || view == &vt_gaps_view ? NULL : view,
        waited && view != &vt_waits_view ? &vt_waits_view : NULL,
        vt_row_count(summary, "values_joined") && view != &vt_why_view ? &vt_why_view : NULL,
        operands && view != &vt_waste_view ? &vt_waste_view : NULL,
        operands && view != &vt_memory_view ? &vt_memory_view : NULL,
        vt_reading_has_metrics(page->reading) && view != &vt_metrics_view ? &vt_metrics_view : NULL,
    };

    vt_row_add_list(page->data, "tables");
    vt_row_set_text(page->data, "start",
                    view == &vt_tree_view    ? "flame"
                    : view == &vt_paths_view ? "functions"
                                             : view->name);
    if (!add_table(page, &vt_threads_view, error) || !add_table(page, &vt_gaps_view, error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(passes); i++) {
        if (!passes[i])
            continue;
        vt_reading_rewind(page->reading);
        if (!add_table(page, passes[i], error))
            return false;
    }
    return true;
}

/* Writes the template from @rest up to @mark, and returns what follows the mark. */
static const char *write_up_to(FILE *file, const char *rest, const char *mark)
{
    const char *at = strstr(rest, mark);

    fwrite(rest, 1, at - rest, file);
    return at + strlen(mark);
}

static bool write_page(FILE *file, void *data, GError **error)
{
    struct page *page = data;

    if (!add_profile(page, error) || !add_tables(page, error))
        return false;

    const char *rest = write_up_to(file, vt_page_html, "@STYLE@");

    fputs(vt_page_style, file);
    rest = write_up_to(file, rest, "@PROFILE@");
    /* With no "<" in it, nothing in the data can end its element. */
    for (const char *json = vt_row_json(page->data); *json; json++) {
        if (*json == '<')
            fputs("\\u003c", file);
        else
            fputc_unlocked(*json, file);
    }
    rest = write_up_to(file, rest, "@SCRIPT@");
    fputs(vt_page_script, file);
    fputs(rest, file);
    return true;
}

bool vt_html_write(struct vt_reading *reading, const struct vt_view *view, const char *path,
                   GError **error)
{
    g_autoptr(json_object) data = json_object_new_object();

    return vt_write_file(path, write_page, &(struct page){reading, view, data}, error);
}
