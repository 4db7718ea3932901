/* What one row of a metric has come to, in memory that does not grow with the run. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define VT_SERIES_BUCKETS 1000
/* Below zero; from zero to one; and then each power of two. */
#define VT_POWER_BUCKETS 66

/* When time outruns the buckets, neighbours merge and each is twice as wide. */
struct vt_time_series {
    unsigned shift; /* of the width, in nanoseconds */
    unsigned length;
    double buckets[VT_SERIES_BUCKETS];
};

struct vt_time_series *vt_time_series_new(void);

/* Spreads @amount evenly over a stretch of time, which may be an instant. */
void vt_time_series_add(struct vt_time_series *series, uint64_t from_ns, uint64_t until_ns,
                        double amount);

struct vt_spread {
    double count;
    double sum;
    double min;
    double max;
};

void vt_spread_add(struct vt_spread *spread, double value, double weight);

struct vt_power_histogram {
    struct vt_spread spread;
    double buckets[VT_POWER_BUCKETS];
};

void vt_power_histogram_add(struct vt_power_histogram *histogram, double value, double weight);

/* The least value in bucket @index, which is minus infinity for the first. */
double vt_power_bucket_start(unsigned index);
