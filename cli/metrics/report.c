/* `vtrace report metrics`. */
#include <math.h>

#include "cli/metrics/rows.h"
#include "cli/report/view.h"
#include "decoder/metrics/replay.h"
#include "lib/base/units.h"

#define SPARK_WIDTH 24
#define BAR_WIDTH 30

static const struct vt_column columns[] = {
    {"metric", "metric"},
    {"focus", "focus"},
    {"function", "function", VT_COLUMN_NAME},
    {"value", "value", VT_COLUMN_NUMBER},
    {"units", "units"},
    {"per_second", "per second", VT_COLUMN_NUMBER},
    {"spark", "over time"},
    {"threads"},
    {"estimated"},
    {"series"},
    {"bucket_ns"},
    {"histogram"},
    {"count"},
    {"min"},
    {"max"},
    {0},
};

bool vt_reading_has_metrics(const struct vt_reading *reading)
{
    g_autoptr(vt_metric_program) program = vt_recorded_metrics(reading->inputs->model, NULL);

    return reading->input_count == 1 && (program || reading->options.metrics->len);
}

static double seconds_of(const struct vt_model *model)
{
    return (double)vt_model_elapsed(model, model->end.time_ns) / VT_SECOND;
}

static bool add_replayed(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    const struct vt_input *input = reading->inputs;
    g_autoptr(vt_places) places = vt_places_load(reading->options.metrics, true, error);
    g_autoptr(vt_evaluator) evaluator =
        places ? vt_evaluator_new(vt_places_program(places), input->model->start.time_ns) : NULL;
    g_autoptr(vt_metric_replay) replay =
        places ? vt_metric_replay_new(places, input->flow, evaluator, error) : NULL;

    if (!replay || !vt_reading_run(reading, error))
        return false;
    vt_metrics_add_rows(evaluator, seconds_of(input->model), true, table);
    return true;
}

static bool add_recorded(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    const struct vt_flow_options *filters = &reading->options.flow;
    const struct vt_input *input = reading->inputs;
    g_autoptr(vt_metric_program) program = vt_recorded_metrics(input->model, error);

    if (!program)
        return !*error && vt_fail(error, VT_ERROR_FAILED,
                                  "%s was recorded without metrics: name some with --metrics FILE",
                                  input->path);
    if (filters->tid || filters->under || filters->call.tid || filters->from_ns ||
        filters->until_ns)
        return vt_fail(error, VT_ERROR_USAGE,
                       "recorded metrics cover the whole run: to narrow it, use a constraint, or "
                       "evaluate them on the trace with --metrics FILE");

    g_autoptr(vt_metric_feed) feed = vt_metric_feed_new(program, input->model->start.time_ns);

    vt_metric_feed_model(feed, input->model);
    vt_metrics_add_rows(feed->evaluator, seconds_of(input->model), true, table);
    vt_metrics_add_cost(feed, seconds_of(input->model), true, table);
    return true;
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    if (reading->input_count > 1)
        return vt_fail(error, VT_ERROR_USAGE, "metrics are for one recording at a time");
    return (reading->options.metrics->len ? add_replayed : add_recorded)(reading, table, error);
}

static char *format_number(double number, bool estimated)
{
    g_autofree char *digits = fabs(number) >= 1000 || number == floor(number)
                                  ? vt_format_count((uint64_t)MIN(round(fabs(number)), 0x1p63))
                                  : g_strdup_printf("%.3g", fabs(number));

    return g_strconcat(estimated ? "~" : "", number < 0 ? "-" : "", digits, NULL);
}

static void set_spark(json_object *row)
{
    static const char *const bars[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    size_t length = vt_row_length(row, "series"), step = (length + SPARK_WIDTH - 1) / SPARK_WIDTH;
    double sums[SPARK_WIDTH] = {0}, most = 0;
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t i = 0; i < length; i++) {
        sums[i / step] += fabs(json_object_get_double(vt_row_item(row, "series", i)));
        most = MAX(most, sums[i / step]);
    }
    for (size_t i = 0; most > 0 && isfinite(most) && i * step < length; i++)
        g_string_append(text, bars[(size_t)ceil(8 * (sums[i] / most))]);
    vt_row_set_text(row, "spark", text->str);
}

static void condense(json_object *row)
{
    bool estimated = json_object_get_boolean(json_object_object_get(row, "estimated"));
    g_autofree char *value = format_number(vt_row_real(row, "value"), estimated);
    g_autofree char *rate = format_number(vt_row_real(row, "per_second"), estimated);
    json_object *below = vt_row_add_list(row, "below");

    set_spark(row);
    vt_row_set_text(row, "value", value);
    vt_row_set_text(row, "per_second", rate);
    for (size_t i = 0; i < vt_row_length(row, "histogram"); i++) {
        const json_object *bucket = vt_row_item(row, "histogram", i);
        double count = vt_row_real(bucket, "count");
        g_autofree char *from = format_number(vt_row_real(bucket, "from"), false);
        g_autofree char *times = format_number(count, estimated);
        g_autofree char *bar = g_strnfill(
            lround(BAR_WIDTH * CLAMP(count / MAX(vt_row_real(row, "count"), 1), 0, 1)), '#');
        g_autofree char *line =
            g_strdup_printf("%s %-13s %13s  %s",
                            json_object_object_get(bucket, "from") ? ">=" : "< ", from, times, bar);

        vt_list_add_text(below, line);
    }
}

const struct vt_view vt_metrics_view = {
    "metrics", "The metrics that were recorded, or those of --metrics FILE",
    columns,   60,
    build,     .condense = condense};
