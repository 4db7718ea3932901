/* `vtrace report why`. */
#include "decoder/values/why.h"

#include "cli/report/view.h"
#include "cli/values/itinerary.h"
#include "cli/values/profile.h"
#include "cli/values/why_text.h"
#include "lib/base/units.h"
#include "lib/probe/offers.h"

/* Without --function, a function is costly from this share up. */
#define MIN_SHARE 0.01
#define MAX_FUNCTIONS 500
#define FEW_SAMPLES 50
#define MIN_CALLS 12
/* Calls that cost this much more on average than the sampled ones include a kind that was missed.
 */
#define MISSED_COST 1.25
#define MAX_SUGGESTIONS 6

struct report {
    struct vt_reading *reading;
    struct vt_table *table;
    struct vt_join *join;
    json_object *functions;
};

/* Following every call takes time, so without --function only --slowest does, for the user's code.
 */
static bool focus(const struct vt_routine *routine, void *data)
{
    const struct vt_reading *reading = data;

    if (reading->options.function)
        return vt_reading_selects(reading, routine);
    return reading->options.slowest_percent > 0 && routine->function && !routine->function->stub &&
           vt_image_has_dwarf(routine->file->image) &&
           !vt_image_has_packaged_dwarf(routine->file->image);
}

static bool was_sampled(const struct report *report, const char *scope, const char *value)
{
    const GPtrArray *all = report->join->set->series;

    for (guint i = 0; i < all->len; i++) {
        const struct vt_field *field = ((const struct vt_series *)all->pdata[i])->field;

        if (!strcmp(field->scope, scope) && g_str_has_prefix(value, field->name) &&
            !strcmp(value + strlen(field->name), vt_field_is_text(field) ? "/str" : ""))
            return true;
    }
    return false;
}

static void suggest(json_object *list, const char *scope, const char *value)
{
    g_autofree char *spec = g_strjoin(":", scope, value, NULL);

    if (json_object_array_length(list) < MAX_SUGGESTIONS)
        vt_list_add_text(list, spec);
}

/* What lies behind the function's pointers, strings first; and its own arguments, if too rare. */
static void add_suggestions(const struct report *report, json_object *list,
                            const struct vt_routine *routine, bool few)
{
    const char *name = vt_routine_name(routine);
    g_autofree char *scope =
        g_strndup(name, strstr(name, ".part.") ? strlen(name) : vt_name_without_clone(name));

    if (!routine->function)
        return;

    g_autoptr(GArray) offers = vt_function_offers(routine->file->image, routine->function);

    for (int strings = 1; strings >= 0; strings--) {
        for (guint i = 0; i < offers->len; i++) {
            const struct vt_offer *offer = &g_array_index(offers, struct vt_offer, i);

            if (g_str_has_suffix(offer->value, "/str") == strings && offer->simple &&
                !g_str_has_prefix(offer->value, "return") &&
                (few || !was_sampled(report, scope, offer->value)))
                suggest(list, scope, offer->value);
        }
    }
    if (!vt_image_has_dwarf(routine->file->image) && !was_sampled(report, scope, "arg1"))
        suggest(list, scope, "arg1,arg2,arg3");
}

static char *verdict_of(const struct vt_explanation *explanation, bool missed)
{
    if (explanation->findings->len)
        return NULL;
    if (!explanation->tried)
        return g_strdup("no values were sampled in it");
    if (missed)
        return g_strdup("its costliest calls are rare, and too few of them have values");
    if (explanation->uniform && explanation->sampled >= MIN_CALLS)
        return g_strdup("its calls all cost about the same");
    if (explanation->sampled < FEW_SAMPLES)
        return g_strdup_printf("too few calls have values to tell: %u", explanation->sampled);
    return g_strdup_printf("nothing sampled predicts its cost (%s, in %u calls)",
                           explanation->tried, explanation->sampled);
}

static void set_contrast(json_object *entry, const struct vt_explanation *explanation)
{
    json_object *slowest = vt_row_add_object(entry, "slowest");
    json_object *list = vt_row_add_list(slowest, "callees");
    g_autofree char *fork = vt_itinerary_fork(explanation->slow_calls, explanation->other_calls);

    vt_row_set_real(slowest, "share_of_calls", explanation->slow_share);
    vt_row_set_count(slowest, "least_cost", vt_whole(explanation->slow_cost));
    vt_row_set_text(slowest, "diverge_after", fork);
    vt_row_set_itinerary(slowest, explanation->slow_calls);
    for (guint i = 0; i < explanation->divergences->len; i++) {
        const struct vt_divergence *divergence =
            &g_array_index(explanation->divergences, struct vt_divergence, i);
        json_object *item = vt_list_add_object(list);

        vt_row_set_text(item, "function", vt_routine_name(divergence->routine));
        vt_row_set_count(item, "in_slowest", vt_whole(divergence->in_slow));
        vt_row_set_count(item, "in_others", vt_whole(divergence->in_others));
    }
}

static guint add_rows(struct report *report, const struct vt_merged_function *function,
                      const struct vt_explanation *explanation)
{
    const struct vt_divergence *callee =
        (const struct vt_divergence *)explanation->divergences->data;
    guint added = 0;

    for (guint i = 0; i < explanation->findings->len; i++) {
        const struct vt_finding *finding =
            &g_array_index(explanation->findings, struct vt_finding, i);
        json_object *row = vt_table_add(report->table);

        if (!row)
            continue;
        added++;
        vt_row_set_text(row, "function", vt_merged_name(function));
        vt_row_set_text(row, "module", function->routine->file->name);
        vt_row_set_text(row, "condition", finding->condition);
        vt_row_set_real(row, "share_of_calls", finding->share_of_calls);
        vt_row_set_real(row, "share_of_cost", finding->share_of_cost);
        vt_row_set_real(row, "precision", finding->precision);
        vt_row_set_real(row, "recall", finding->recall);
        vt_row_set_text(row, "growth", finding->growth);
        vt_row_set_text(row, "callee",
                        !i && explanation->divergences->len ? vt_routine_name(callee->routine)
                                                            : NULL);
        vt_row_set_itinerary(row, finding->calls);
    }
    return added;
}

static void explain(struct report *report, const struct vt_merged_function *function)
{
    struct vt_reading *reading = report->reading;
    struct vt_census census = {0};
    g_autoptr(GPtrArray) calls = vt_join_calls_of(report->join, reading, function, &census);
    g_autoptr(vt_explanation) explanation =
        vt_explain(calls, &census, vt_merged_name(function), reading->options.slowest_percent);
    bool missed = explanation->mean_cost > 0 &&
                  (double)vt_reading_rank(reading, function->total) >
                      MISSED_COST * explanation->mean_cost * (double)function->calls;
    g_autofree char *verdict = verdict_of(explanation, missed);
    json_object *entry = vt_list_add_object(report->functions);
    json_object *suggestions = vt_row_add_list(entry, "try");

    vt_row_set_text(entry, "function", vt_merged_name(function));
    vt_row_set_count(entry, "calls", function->calls);
    vt_row_set_count(entry, "sampled", explanation->sampled);
    vt_row_set_real(entry, "share", vt_reading_share(reading, function->total));
    vt_row_set_count(entry, "rows", add_rows(report, function, explanation));
    vt_row_set_text(entry, "verdict", verdict);
    if (verdict && (missed || !explanation->uniform || explanation->sampled < MIN_CALLS))
        add_suggestions(report, suggestions, function->routine,
                        missed || explanation->sampled < FEW_SAMPLES);
    if (explanation->slow_calls)
        set_contrast(entry, explanation);
}

static bool is_worth_explaining(const struct vt_reading *reading,
                                const struct vt_merged_function *function)
{
    const struct vt_function *symbol = function->routine->function;

    return reading->options.function || (function->calls >= MIN_CALLS && !(symbol && symbol->stub));
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    static const char *const costs[] = {"instructions", "wall", "wait"};
    struct vt_join_options options = {.calls = true,
                                      .focus = focus,
                                      .dissect = reading->options.slowest_percent > 0,
                                      .data = reading};
    g_autoptr(vt_join) join = vt_reading_join(reading, options);

    if (!vt_reading_run(reading, error))
        return false;
    vt_join_finish(join);

    struct report report = {reading, table, join, vt_row_add_list(table->document, "functions")};
    g_autoptr(GPtrArray) functions =
        vt_costliest_functions(reading, reading->options.function ? 0 : MIN_SHARE);

    vt_row_set_text(table->document, "cost", costs[reading->options.ranking]);
    for (guint i = 0; i < MIN(functions->len, MAX_FUNCTIONS); i++) {
        if (is_worth_explaining(reading, functions->pdata[i]))
            explain(&report, functions->pdata[i]);
    }
    if (!json_object_array_length(report.functions))
        vt_table_note(table, "no costly function was called often enough to compare its calls");
    if (reading->options.ranking != VT_BY_INSTRUCTIONS)
        vt_reading_qualify_times(reading, table);
    return true;
}

static const struct vt_column columns[] = {
    {"function", "function"},
    {"module"},
    {"condition", "when"},
    {"share_of_calls", "calls", VT_COLUMN_SHARE},
    {"share_of_cost", "cost", VT_COLUMN_SHARE},
    {"precision", "precision", VT_COLUMN_SHARE},
    {"recall", "recall", VT_COLUMN_SHARE},
    {"growth", "growth"},
    {"callee", "callee"},
    {"lines"},
    {"route", "path"},
    {0},
};

const struct vt_view vt_why_view = {
    .name = "why",
    .summary = "the conditions on values that predict a function's path and cost",
    .columns = columns,
    .text_rows = 24,
    .build = build,
    .print = vt_why_print,
};
