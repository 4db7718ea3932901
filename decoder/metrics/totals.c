#include "decoder/metrics/totals.h"

#include <math.h>

#define FIRST_SHIFT 20 /* about a millisecond */

struct vt_time_series *vt_time_series_new(void)
{
    struct vt_time_series *series = g_new0(struct vt_time_series, 1);

    series->shift = FIRST_SHIFT;
    return series;
}

static void fold(struct vt_time_series *series)
{
    for (unsigned i = 0; i < VT_SERIES_BUCKETS; i++)
        series->buckets[i] =
            2 * i < VT_SERIES_BUCKETS ? series->buckets[2 * i] + series->buckets[2 * i + 1] : 0;
    series->length = (series->length + 1) / 2;
    series->shift++;
}

void vt_time_series_add(struct vt_time_series *series, uint64_t from_ns, uint64_t until_ns,
                        double amount)
{
    while (until_ns >> series->shift >= VT_SERIES_BUCKETS)
        fold(series);

    uint64_t last = until_ns >> series->shift;

    for (uint64_t i = from_ns >> series->shift; i < last; i++) {
        uint64_t end_ns = (i + 1) << series->shift;
        double part = amount * (double)(end_ns - from_ns) / (double)(until_ns - from_ns);

        series->buckets[i] += part;
        amount -= part;
        from_ns = end_ns;
    }
    series->buckets[last] += amount;
    series->length = MAX(series->length, last + 1);
}

void vt_spread_add(struct vt_spread *spread, double value, double weight)
{
    spread->min = spread->count ? MIN(spread->min, value) : value;
    spread->max = spread->count ? MAX(spread->max, value) : value;
    spread->count += weight;
    spread->sum += value * weight;
}

void vt_power_histogram_add(struct vt_power_histogram *histogram, double value, double weight)
{
    vt_spread_add(&histogram->spread, value, weight);
    histogram->buckets[value >= 1 ? MIN(ilogb(value), VT_POWER_BUCKETS - 3) + 2 : value >= 0] +=
        weight;
}

double vt_power_bucket_start(unsigned index)
{
    return index >= 2 ? ldexp(1, (int)index - 2) : index ? 0 : -INFINITY;
}
