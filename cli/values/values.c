/* `vtrace report values`. */
#include <fnmatch.h>

#include "cli/memory/loads.h"
#include "cli/report/view.h"
#include "cli/values/profile.h"
#include "lib/image/names.h"

#define TOP_VALUES 32
#define TOP_CONTEXTS 5
#define TOP_IN_CONTEXT 5

/* What is worth pointing out: with enough samples, in a function that matters. */
#define MIN_SAMPLES 20
#define NEARLY_CONSTANT 0.95
#define MOSTLY_REPEATED 0.5
#define MIN_SHARE 0.02
#define MIN_REPEATED_INSTRUCTIONS 200
#define MAX_REMARKS 5

struct ranked {
    const struct vt_series *series;
    struct vt_cost cost; /* of the costliest function that it was sampled in */
    uint64_t rank;
};

static bool is_selected(const struct vt_reading_options *options, const struct vt_series *series)
{
    if (!series->all->samples ||
        (options->module && fnmatch(options->module, series->file->name, 0)))
        return false;
    for (guint i = 0; options->function && i < series->routines->len; i++) {
        if (vt_routine_matches(series->routines->pdata[i], options->function))
            return true;
    }
    return !options->function || vt_name_matches(series->field->scope, options->function);
}

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;

    return vt_descending(a->series->site->requested, b->series->site->requested)
               ?: vt_descending(a->rank, b->rank)
               ?: strcmp(a->series->field->scope, b->series->field->scope)
               ?: vt_descending(a->series->site->kind != VT_SITE_RETURN, b->series->site->kind != VT_SITE_RETURN)
               ?: vt_descending(b->series->index, a->series->index);
}

static GArray *rank_series(struct vt_reading *reading, const struct vt_join *join)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct ranked));

    for (guint i = 0; i < join->set->series->len; i++) {
        struct ranked ranked = {join->set->series->pdata[i]};

        if (!is_selected(&reading->options, ranked.series))
            continue;
        for (guint j = 0; j < ranked.series->routines->len; j++) {
            const struct vt_merged_function *function =
                vt_reading_function(reading, ranked.series->routines->pdata[j]);

            if (vt_reading_rank(reading, function->self) >= ranked.rank) {
                ranked.rank = vt_reading_rank(reading, function->self);
                ranked.cost = function->total;
            }
        }
        g_array_append_val(list, ranked);
    }
    g_array_sort(list, compare_ranked);
    return list;
}

static int compare_contexts(const void *left, const void *right, void *distributions)
{
    const struct vt_distribution *a = g_hash_table_lookup(distributions, left);
    const struct vt_distribution *b = g_hash_table_lookup(distributions, right);

    if (a->weight != b->weight)
        return a->weight < b->weight ? 1 : -1;
    for (const struct vt_context *x = left, *y = right; x != y; x = x->parent, y = y->parent) {
        if (!x->routine || !y->routine || x->routine != y->routine)
            return vt_descending(y->routine ? y->routine->index : 0,
                                 x->routine ? x->routine->index : 0);
    }
    return 0;
}

static void add_stack(json_object *list, const struct vt_context *context)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (; context->routine; context = context->parent)
        g_ptr_array_add(names, (void *)vt_routine_name(context->routine));
    for (guint i = names->len; i--;)
        vt_list_add_text(list, names->pdata[i]);
}

static void set_contexts(json_object *row, const struct vt_series *series)
{
    json_object *list = vt_row_add_list(row, "contexts");

    if (!series->by_context)
        return;

    g_autoptr(GList) contexts = g_list_sort_with_data(g_hash_table_get_keys(series->by_context),
                                                      compare_contexts, series->by_context);

    for (GList *link = contexts; link && json_object_array_length(list) < TOP_CONTEXTS;
         link = link->next) {
        const struct vt_distribution *distribution =
            g_hash_table_lookup(series->by_context, link->data);
        json_object *item = vt_list_add_object(list);

        add_stack(vt_row_add_list(item, "stack"), link->data);
        vt_row_set_real(item, "share", distribution->weight / series->all->weight);
        vt_row_set_profile(item, series->field, distribution, TOP_IN_CONTEXT);
        vt_row_set_histogram(item, distribution);
    }
}

static void fill_row(json_object *row, const struct vt_series *series)
{
    vt_row_set_text(row, "function", series->field->scope);
    vt_row_set_text(row, "module", series->file->name);
    vt_row_set_text(row, "name", series->field->name);
    vt_row_set_profile(row, series->field, series->all, TOP_VALUES);
    vt_row_set_commonest(row);
    vt_row_set_text(row, "unavailable", series->unavailable);
    vt_row_set_histogram(row, series->all);
    set_contexts(row, series);
}

/* A pointer that stays the same is just one object, and says nothing of its contents. */
static bool is_nearly_constant(const json_object *row, const struct vt_series *series)
{
    const char *commonest = vt_row_text(vt_row_item(row, "top", 0), "value");

    return series->site->kind != VT_SITE_RETURN && series->all->samples >= MIN_SAMPLES &&
           vt_row_real(row, "invariance") >= NEARLY_CONSTANT && *commonest != '<' &&
           (series->field->type != VT_FIELD_POINTER || !strcmp(commonest, "NULL"));
}

static void remark_on_repeats(struct vt_reading *reading, const struct vt_join *join,
                              struct vt_table *table)
{
    g_autoptr(GPtrArray) functions = vt_costliest_functions(reading, MIN_SHARE);
    json_object *list = vt_row_add_list(table->document, "repeats");

    for (guint i = 0; i < functions->len && json_object_array_length(list) < MAX_REMARKS; i++) {
        const struct vt_merged_function *function = functions->pdata[i];

        if (function->total.instructions < MIN_REPEATED_INSTRUCTIONS * function->calls)
            continue;

        g_autoptr(GPtrArray) calls = vt_join_calls_of(join, reading, function, NULL);
        double share = calls->len >= MIN_SAMPLES ? vt_calls_repeated_share(calls) : 0;

        if (share < MOSTLY_REPEATED)
            continue;

        json_object *item = vt_list_add_object(list);

        vt_row_set_text(item, "function", vt_merged_name(function));
        vt_row_set_real(item, "share_of_cost", share);
        vt_table_note(table,
                      "%s: %.0f%% of its cost is in calls that repeat an earlier call's sampled "
                      "arguments; if it depends on nothing else, cache its result",
                      vt_merged_name(function), 100 * share);
    }
}

static void add_rows(struct vt_reading *reading, GArray *list, struct vt_table *table)
{
    unsigned remarks = 0;

    for (guint i = 0; i < list->len; i++) {
        const struct ranked *ranked = &g_array_index(list, struct ranked, i);
        const struct vt_series *series = ranked->series;
        json_object *row = vt_table_add(table);

        if (!row)
            continue;
        fill_row(row, series);

        bool constant = is_nearly_constant(row, series);

        vt_row_set(row, "nearly_constant", json_object_new_boolean(constant));
        if (constant &&
            (series->site->requested || vt_reading_share(reading, ranked->cost) >= MIN_SHARE) &&
            remarks++ < MAX_REMARKS)
            vt_table_note(table, "%s: %s is nearly constant: %s in %.1f%% of calls",
                          series->field->scope, series->field->name,
                          vt_row_text(vt_row_item(row, "top", 0), "value"),
                          100 * vt_row_real(row, "invariance"));
        if (series->unavailable && series->site->requested)
            vt_table_note(table, "%s: %s is unavailable where it is %s", series->field->scope,
                          series->field->name, series->unavailable);
    }
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    g_autoptr(vt_join) join =
        vt_reading_join(reading, (struct vt_join_options){.contexts = true, .calls = true});
    g_autoptr(GPtrArray) loads = vt_reading_loads(reading);
    g_autoptr(GError) failure = NULL;

    /* An inlined function, or any under `--source none`, has values but never ran as a routine. */
    if (!vt_reading_run(reading, &failure) && !reading->has_run) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    vt_join_finish(join);

    g_autoptr(GArray) list = rank_series(reading, join);

    if (failure && !list->len) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    add_rows(reading, list, table);

    size_t hot_loads = vt_loads_add_rows(loads, reading, table);

    remark_on_repeats(reading, join, table);
    if (join->lost)
        vt_table_note(table,
                      "%" G_GUINT64_FORMAT " samples were lost, as they came faster than "
                      "they could be written: use a longer --value-period",
                      join->lost);
    if (!join->samples && !hot_loads)
        vt_table_note(table, "no values were sampled: build with -g or install debug symbols, or "
                             "name one, as in `vtrace record --value FUNCTION:arg1`");
    return true;
}

static const struct vt_column columns[] = {
    {"function", "function"},
    {"module"},
    {"name", "value"},
    {"samples", "samples", VT_COLUMN_NUMBER},
    {"distinct", "distinct", VT_COLUMN_NUMBER},
    {"invariance", "invariance", VT_COLUMN_SHARE},
    {"min", "min"},
    {"max", "max"},
    {"commonest", "commonest"},
    {"top"},
    {"unavailable"},
    {"nearly_constant"},
    {"histogram"},
    {"contexts"},
    {"loads"},
    {0},
};

const struct vt_view vt_values_view = {
    .name = "values",
    .summary = "sampled arguments and results: their range and commonest values",
    .columns = columns,
    .text_rows = 40,
    .build = build,
};
