/* A distribution in bounded memory: exact up to 4,096, and to 12 significant bits from there. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* It starts zeroed. */
struct vt_histogram {
    GHashTable *counts;
    uint64_t total;
    uint64_t max;
};

void vt_histogram_add(struct vt_histogram *histogram, uint64_t value);
void vt_histogram_clear(struct vt_histogram *histogram);

/* The least value that @percent of all are at or below. */
uint64_t vt_histogram_percentile(const struct vt_histogram *histogram, unsigned percent);
