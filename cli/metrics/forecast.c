#include "cli/metrics/forecast.h"

#include <math.h>

#include "lib/base/units.h"

/* The cost is a rough figure, and must not seem to leave the target no time at all. */
#define MIN_NATIVE_SHARE 0.02

static const struct vt_column columns[] = {
    {"slowdown", "slowdown", VT_COLUMN_SHARE},
    {"hits_per_second", "hits/s", VT_COLUMN_COUNT},
    {"hit_ns", "a hit", VT_COLUMN_TIME},
    {"point", "point"},
    {"function", "function", VT_COLUMN_NAME},
    {"offset"},
    {0},
};

static double cost_ns(const struct vt_metric_probe *probe)
{
    return probe->hits * probe->site->cost_ns;
}

static int compare_probes(const void *left, const void *right)
{
    double a = cost_ns(*(void *const *)left), b = cost_ns(*(void *const *)right);

    return (a < b) - (a > b);
}

struct vt_table *vt_forecast(const struct vt_metric_feed *feed, uint64_t look_ns, bool translated)
{
    static const char *const points[] = {"", "entry", "return", "inside"};
    struct vt_table *table = vt_table_new("probes", columns, 0);
    g_autoptr(GPtrArray) probes = g_ptr_array_new();
    double native_ns =
        MAX((double)look_ns - (double)feed->cost.cost_ns, MIN_NATIVE_SHARE * (double)look_ns);
    double total_ns = 0;

    table->exact = false;
    g_ptr_array_extend(probes, (GPtrArray *)vt_evaluator_probes(feed->evaluator), NULL, NULL);
    g_ptr_array_sort(probes, compare_probes);
    for (guint i = 0; i < probes->len; i++) {
        const struct vt_metric_probe *probe = probes->pdata[i];
        json_object *row = vt_table_add(table);

        total_ns += cost_ns(probe);
        vt_row_set_text(row, "function", probe->site->name);
        vt_row_set_text(row, "point", points[probe->site->kind % G_N_ELEMENTS(points)]);
        vt_row_set_address(row, "offset", probe->site->file_offset);
        vt_row_set_count(row, "hits_per_second", llround(probe->hits / native_ns * VT_SECOND));
        vt_row_set_count(row, "hit_ns", probe->site->cost_ns);
        vt_row_set_real(row, "slowdown", cost_ns(probe) / native_ns);
    }
    total_ns = translated ? (double)feed->cost.cost_ns : total_ns;
    vt_row_set_real(table->document, "slowdown", total_ns / native_ns);
    vt_table_note(table,
                  "with no --budget, these %u probes%s would add about %.3g%% to the target's time",
                  probes->len, translated ? " and the translation that they need" : "",
                  100 * total_ns / native_ns);
    return table;
}
