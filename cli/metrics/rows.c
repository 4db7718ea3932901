#include "cli/metrics/rows.h"

#include <inttypes.h>
#include <math.h>

static void set_number(json_object *row, const char *field, double number)
{
    if (number == floor(number) && fabs(number) < 0x1p63)
        vt_row_set(row, field, json_object_new_int64((int64_t)number));
    else
        vt_row_set_real(row, field, number);
}

static void set_series(json_object *row, const struct vt_time_series *from, double seconds)
{
    json_object *list = vt_row_add_list(row, "series");
    g_autofree struct vt_time_series *series = from ? g_memdup2(from, sizeof(*from)) : NULL;

    /* So that all of them have the same buckets. */
    if (series)
        vt_time_series_add(series, llround(seconds * 1e9), llround(seconds * 1e9), 0);
    for (unsigned i = 0; series && i < series->length; i++)
        json_object_array_add(list, json_object_new_double(series->buckets[i]));
    vt_row_set(row, "bucket_ns", series ? json_object_new_uint64(1ULL << series->shift) : NULL);
}

static void set_histogram(json_object *row, const struct vt_power_histogram *histogram)
{
    json_object *list = vt_row_add_list(row, "histogram");

    set_number(row, "count", round(histogram->spread.count));
    set_number(row, "min", histogram->spread.min);
    set_number(row, "max", histogram->spread.max);
    for (unsigned i = 0; i < VT_POWER_BUCKETS; i++) {
        json_object *item = histogram->buckets[i] > 0 ? vt_list_add_object(list) : NULL;

        if (!item)
            continue;
        set_number(item, "from", vt_power_bucket_start(i));
        set_number(item, "count", round(histogram->buckets[i]));
    }
}

static void add_row(const struct vt_metric_row *from, double seconds, bool with_series,
                    struct vt_table *table)
{
    json_object *row = vt_table_add(table);

    table->exact &= from->exact;
    if (!row)
        return;
    vt_row_set_text(row, "metric", from->metric->name);
    vt_row_set_text(row, "focus", from->focus);
    vt_row_set_text(row, "function", from->function);
    set_number(row, "value",
               from->estimated && !from->metric->per_ns ? round(from->value) : from->value);
    vt_row_set_text(row, "units", from->metric->units ?: "");
    vt_row_set_real(row, "per_second", from->value / seconds);
    vt_row_set_count(row, "threads", from->threads);
    vt_row_set(row, "estimated", json_object_new_boolean(from->estimated));
    if (with_series)
        set_series(row, from->series, seconds);
    if (from->histogram)
        set_histogram(row, from->histogram);
}

static void note_doubts(const struct vt_metric *metric, const struct vt_metric_doubts *doubts,
                        struct vt_table *table)
{
    if (doubts->sampled)
        vt_table_note(table, "%s is an estimate (~), as its probes were sampled to hold the budget",
                      metric->name);
    if (doubts->interrupted)
        vt_table_note(table, "%s missed what happened while the metrics were reloaded",
                      metric->name);
    if (doubts->unreadable)
        vt_table_note(table, "%s skipped %" PRIu64 " statements whose values could not be read",
                      metric->name, doubts->unreadable);
    if (doubts->divisions)
        vt_table_note(table, "%s skipped %" PRIu64 " statements that divided by zero", metric->name,
                      doubts->divisions);
    if (doubts->unended && !doubts->sampled)
        vt_table_note(table, "%s did not see the end of %" PRIu64 " calls", metric->name,
                      doubts->unended);
}

void vt_metrics_add_rows(const struct vt_evaluator *evaluator, double seconds, bool with_series,
                         struct vt_table *table)
{
    const GPtrArray *metrics = vt_evaluator_program(evaluator)->metrics;
    g_autoptr(GArray) rows = vt_evaluator_rows(evaluator);

    for (guint i = 0; i < rows->len; i++)
        add_row(&g_array_index(rows, struct vt_metric_row, i), seconds, with_series, table);
    for (guint i = 0; i < metrics->len; i++)
        note_doubts(metrics->pdata[i], vt_evaluator_doubts(evaluator, metrics->pdata[i]), table);
}

void vt_metrics_add_cost(const struct vt_metric_feed *feed, double seconds, bool with_series,
                         struct vt_table *table)
{
    static const struct vt_metric cost = {VT_COST_METRIC, "s", .per_ns = 1e-9};

    add_row(&(struct vt_metric_row){&cost, "all", .value = (double)feed->cost.cost_ns * cost.per_ns,
                                    .series = feed->cost_series, .estimated = true, .exact = true},
            seconds, with_series, table);
    table->exact &= !feed->lost && !feed->gaps;
    if (feed->lost)
        vt_table_note(table, "%" PRIu64 " hits were lost, as they came too fast: give a --budget",
                      feed->lost);
    if (feed->gaps)
        vt_table_note(table, "some code ran unseen, so figures may be too low");
}
