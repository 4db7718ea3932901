#include <math.h>
#include <string.h>

#include "cli/command.h"
#include "cli/diff/changes.h"
#include "cli/diff/text.h"

#define TEXT_ROWS 15
/* Without --function, a smaller part of the whole cannot fail the gate by itself. */
#define LEAST_GATED_SHARE 0.01
/* A value that is the same this often is worth a word if it changes, even at no cost. */
#define STEADY_SHARE 0.9

static const char usage[] =
    "Usage: vtrace diff OLD NEW [--fail-above PERCENT] [OPTIONS]\n\n"
    "Shows what changed in functions, paths, values and system calls, between two builds or two\n"
    "inputs. OLD may be a saved `vtrace report functions --json`.\n";

static const char examples[] =
    "  vtrace diff before.data after.data\n"
    "  vtrace diff baseline.json vtrace.data --function parse --fail-above 2\n"
    "  vtrace diff --old a1.data --old a2.data --new b1.data --new b2.data --cost wall\n";

static const struct vt_column columns[] = {
    {"function"},  {"old"},     {"new"},     {"change"},   {"status"},   {"old_min"},
    {"old_max"},   {"new_min"}, {"new_max"}, {"old_self"}, {"new_self"}, {"old_calls"},
    {"new_calls"}, {"paths"},   {"values"},  {0},
};

struct diff {
    struct vt_reading_options options;
    GPtrArray *paths[2];
    double limit_percent; /* negative without a gate */
    bool json;
    bool csv;
    struct vt_changes *changes;
};

static uint64_t median(const struct diff *diff, const struct vt_figure *figure, enum vt_side side)
{
    return vt_figure_spread(diff->changes, figure, side).median;
}

static uint64_t distance(const struct diff *diff, const struct vt_figure *figure)
{
    uint64_t old = median(diff, figure, VT_OLD), new = median(diff, figure, VT_NEW);

    return MAX(old, new) - MIN(old, new);
}

static bool regressed(const struct diff *diff, const struct vt_figure *total)
{
    double old = (double)median(diff, total, VT_OLD), new = (double)median(diff, total, VT_NEW);
    bool matters = diff->options.function ||
                   new >= LEAST_GATED_SHARE *(double)median(diff, &diff->changes->whole, VT_NEW);

    return diff->limit_percent >= 0 && total->seen[VT_OLD] && matters &&
           new > old *(1 + diff->limit_percent / 100);
}

static void set_figure(json_object *row, const struct diff *diff, const char *field,
                       const struct vt_figure *figure, bool gated)
{
    struct vt_spread old = vt_figure_spread(diff->changes, figure, VT_OLD),
                     new = vt_figure_spread(diff->changes, figure, VT_NEW);
    const char *status = new.median > old.median ? "grew" : "shrank";

    if (!figure->seen[VT_OLD] || !figure->seen[VT_NEW])
        status = figure->seen[VT_NEW] ? "added" : "removed";
    else if (gated && regressed(diff, figure))
        status = "regressed";
    else if (old.least <= new.most &&new.least <= old.most)
        status = old.median == new.median ? "same" : "noise";
    vt_row_set_text(row, field, figure->label);
    vt_row_set_count(row, "old", old.median);
    vt_row_set_count(row, "new", new.median);
    vt_row_set_real(row, "change",
                    old.median == new.median ? 0
                                             : 100 * ((double)new.median / (double)old.median - 1));
    vt_row_set_text(row, "status", status);
    vt_row_set_count(row, "old_min", old.least);
    vt_row_set_count(row, "old_max", old.most);
    vt_row_set_count(row, "new_min", new.least);
    vt_row_set_count(row, "new_max", new.most);
}

/* What grew comes before what shrank by as much. */
static int compare_figures(const void *left, const void *right, void *diff)
{
    const struct vt_figure *a = left, *b = right;

    return vt_descending(distance(diff, a), distance(diff, b)) ?: vt_descending(median(diff, a, VT_NEW), median(diff, b, VT_NEW)) ?: strcmp(a->label, b->label);
}

static void add_changed(json_object *list, const struct diff *diff, const char *field,
                        GHashTable *figures)
{
    g_autoptr(GList) all =
        g_list_sort_with_data(g_hash_table_get_values(figures), compare_figures, (void *)diff);
    g_autoptr(GHashTable) uses = g_hash_table_new(g_str_hash, g_str_equal);

    for (const GList *link = all; link && distance(diff, link->data); link = link->next) {
        struct vt_figure figure = *(const struct vt_figure *)link->data;
        unsigned use = GPOINTER_TO_UINT(g_hash_table_lookup(uses, figure.label)) + 1;
        /* Paths may differ in what their labels leave out. */
        g_autofree char *numbered = g_strdup_printf("%s (variant %u)", figure.label, use);

        g_hash_table_insert(uses, figure.label, GUINT_TO_POINTER(use));
        figure.label = use > 1 ? numbered : figure.label;
        set_figure(vt_list_add_object(list), diff, field, &figure, false);
    }
}

static char *describe_value(const json_object *value)
{
    const char *least = vt_row_text(value, "min"), *most = vt_row_text(value, "max");

    if (!strcmp(least, most))
        return g_strdup(least);
    if (vt_row_real(value, "invariance") < 0.5)
        return g_strdup_printf("%s … %s", least, most);
    return g_strdup_printf("mostly %s", vt_row_text(vt_row_item(value, "top", 0), "value"));
}

/* The ends of a range that is only sampled differ a little from run to run. */
static bool range_moved(const json_object *old, const json_object *new)
{
    double old_min = vt_row_real(old, "min"), old_max = vt_row_real(old, "max");
    double moved =
        MAX(fabs(vt_row_real(new, "min") - old_min), fabs(vt_row_real(new, "max") - old_max));

    return moved > (old_max - old_min) / 4;
}

/* Addresses differ in every run, and are left out. */
static void add_value(json_object *list, const json_object *old, const json_object *new,
                      bool cost_changed)
{
    g_autofree char *was = describe_value(old), *is = describe_value(new);
    bool steady =
        MIN(vt_row_real(old, "invariance"), vt_row_real(new, "invariance")) >= STEADY_SHARE &&
        MIN(vt_row_count(old, "samples"), vt_row_count(new, "samples")) >= 10;

    if (!strcmp(was, is) || g_str_has_prefix(vt_row_text(new, "max"), "0x") ||
        !(cost_changed || steady))
        return;
    if (MAX(vt_row_real(old, "invariance"), vt_row_real(new, "invariance")) < 0.5 &&
        !range_moved(old, new))
        return;

    json_object *item = vt_list_add_object(list);

    vt_row_set_text(item, "name", vt_row_text(new, "name"));
    vt_row_set_text(item, "old", was);
    vt_row_set_text(item, "new", is);
}

static json_object *changed_values(const struct diff *diff,
                                   const struct vt_function_change *function)
{
    json_object *list = json_object_new_array();
    const json_object *old = function->values[VT_OLD], *new = function->values[VT_NEW];

    for (size_t i = 0; i < vt_row_length(old, "values"); i++)
        for (size_t j = 0; j < vt_row_length(new, "values"); j++)
            if (!strcmp(vt_row_text(vt_row_item(old, "values", i), "name"),
                        vt_row_text(vt_row_item(new, "values", j), "name")))
                add_value(list, vt_row_item(old, "values", i), vt_row_item(new, "values", j),
                          distance(diff, &function->total));
    return list;
}

/* The function whose own code changed comes before the callers that only pass the change on. */
static int compare_functions(const void *left, const void *right, void *diff)
{
    const struct vt_function_change *a = left, *b = right;

    return vt_descending(regressed(diff, &a->total), regressed(diff, &b->total)) ?: vt_descending(distance(diff, &a->self) + distance(diff, &a->total), distance(diff, &b->self) + distance(diff, &b->total)) ?: vt_descending(median(diff, &b->total, VT_NEW), median(diff, &a->total, VT_NEW)) ?: strcmp(a->total.label, b->total.label);
}

static void add_function(struct vt_table *table, const struct diff *diff,
                         const struct vt_function_change *function)
{
    g_autoptr(json_object) values = changed_values(diff, function);
    bool changed = distance(diff, &function->total) || distance(diff, &function->self) ||
                   json_object_array_length(values);
    json_object *row = changed || diff->json || diff->csv ? vt_table_add(table) : NULL;

    if (!row)
        return;
    set_figure(row, diff, "function", &function->total, true);
    vt_row_set_count(row, "old_self", median(diff, &function->self, VT_OLD));
    vt_row_set_count(row, "new_self", median(diff, &function->self, VT_NEW));
    vt_row_set_count(row, "old_calls", median(diff, &function->calls, VT_OLD));
    vt_row_set_count(row, "new_calls", median(diff, &function->calls, VT_NEW));
    add_changed(vt_row_add_list(row, "paths"), diff, "route", function->paths);
    vt_row_set(row, "values", json_object_get(values));
}

static bool print(const struct diff *diff, struct vt_table *table, GError **error)
{
    struct vt_out out = vt_out_open(!diff->json && !diff->csv);

    if (diff->json) {
        vt_table_print_json(table, &out);
    } else if (diff->csv) {
        vt_table_print_csv(table, &out);
        vt_table_say_notes(table);
    } else {
        vt_diff_print(
            table, diff->options.ranking == VT_BY_INSTRUCTIONS ? VT_COLUMN_COUNT : VT_COLUMN_TIME,
            &out);
    }
    return vt_out_close(&out, error);
}

/* @worst is the first row's function, whose own code changed most among those that regressed. */
static int judge(const struct diff *diff, const struct vt_table *table,
                 const struct vt_function_change *worst, GError **error)
{
    bool by_function = regressed(diff, &worst->total);
    const json_object *row =
        by_function ? vt_table_row(table, 0) : json_object_object_get(table->document, "whole");
    const json_object *path = NULL;

    if (diff->limit_percent >= 0 && !table->exact)
        return !vt_fail(error, VT_ERROR_FAILED,
                        "--fail-above needs exact counts, and a side is not exact: record both "
                        "with --full --strict");
    if (!by_function && !regressed(diff, &diff->changes->whole))
        return VT_EXIT_OK;
    for (size_t i = vt_row_length(row, "paths"); i--;)
        if (vt_row_count(vt_row_item(row, "paths", i), "new") >
            vt_row_count(vt_row_item(row, "paths", i), "old"))
            path = vt_row_item(row, "paths", i);
    vt_say("regression: %s grew by %.1f%%, past the limit of %g%%%s%s",
           vt_row_text(row, "function"), vt_row_real(row, "change"), diff->limit_percent,
           path ? ", most of all on the path " : "", vt_row_text(path, "route"));
    return VT_EXIT_REGRESSION;
}

static int compare(struct diff *diff, GError **error)
{
    size_t top = diff->options.top ?: (diff->json || diff->csv ? 0 : TEXT_ROWS);
    g_autoptr(vt_table) table = vt_table_new("diff", columns, top == SIZE_MAX ? 0 : top);
    g_autoptr(vt_changes) changes = diff->changes =
        vt_changes_load(&diff->options, diff->paths, table, error);

    if (!changes)
        return VT_EXIT_FAILED;

    g_autoptr(GList) functions =
        g_list_sort_with_data(g_hash_table_get_values(changes->functions), compare_functions, diff);
    bool matched = false;

    for (const GList *link = functions; link; link = link->next) {
        const struct vt_function_change *function = link->data;

        matched |= function->total.seen[VT_OLD] && function->total.seen[VT_NEW];
        add_function(table, diff, function);
    }
    if (!matched)
        return !vt_fail(error, VT_ERROR_FAILED,
                        "no function is on both sides, so there is nothing to compare: check the "
                        "inputs and any --function");
    set_figure(vt_row_add_object(table->document, "whole"), diff, "function", &changes->whole,
               true);
    add_changed(vt_row_add_list(table->document, "syscalls"), diff, "syscall", changes->syscalls);
    if (changes->has_saved_report)
        vt_table_note(table, "a saved report holds only functions: compare recordings for paths, "
                             "values and system calls");
    return print(diff, table, error) ? judge(diff, table, functions->data, error) : VT_EXIT_FAILED;
}

static int run(int argc, char **argv, GError **error)
{
    g_auto(vt_reading_options) options = {0};
    g_autoptr(GPtrArray) old = g_ptr_array_new();
    g_autoptr(GPtrArray) new = g_ptr_array_new();
    struct diff diff = {.paths = {old, new}, .limit_percent = -1};
    const struct vt_option own[] = {
        {"fail-above", 0, "PERCENT", vt_option_percent, &diff.limit_percent,
         "Exit 3 if the whole, or the total of a function, grew by more. Without --function, only "
         "functions with 1% of the whole count. Exit 1 if a side is not exact"},
        {"old", 0, "PATH", vt_option_texts, old,
         "Another recording of the old side: their median counts"},
        {"new", 0, "PATH", vt_option_texts, new, "The same for the new side"},
        {"json", 0, NULL, vt_option_flag, &diff.json, "Print JSON, with every function"},
        {"csv", 0, NULL, vt_option_flag, &diff.csv, "Print CSV, likewise"},
        {0},
    };
    char **operands =
        vt_reading_parse(&options, (struct vt_usage){usage, examples, own}, argc, argv, error);

    if (!operands)
        return VT_EXIT_FAILED;
    if (g_strv_length(operands) == 2) {
        g_ptr_array_insert(old, 0, operands[0]);
        g_ptr_array_insert(new, 0, operands[1]);
    }
    if (!old->len || !new->len || options.paths->len || (*operands && g_strv_length(operands) != 2))
        return !vt_fail(
            error, VT_ERROR_USAGE,
            "write `vtrace diff OLD NEW`, and name any further recordings with --old and --new");
    diff.options = options;
    return compare(&diff, error);
}

const struct vt_command vt_diff_command = {"diff",
                                           "Compare two recordings, and fail on a regression", run};
