/*
 * A profile of one value, in bounded memory.
 *
 * Up to its limit of distinct values everything is exact. Past that the rarest are forgotten, as in
 * lossy counting: the counts of the commonest become lower bounds, and the number of distinct
 * values a HyperLogLog estimate. The range, the histogram and the totals stay exact.
 */
#pragma once

#include "decoder/values/distinct.h"
#include "lib/base/auto.h"
#include "lib/probe/field.h"

struct vt_tally {
    struct vt_value value;
    uint64_t count;
    double weight;
    double credit; /* the most weight that it may have had before it was last forgotten */
};

/* The numbers whose magnitude has the same top bit, and the same sign. */
struct vt_bucket {
    double low;
    double high;
    double weight;
};

struct vt_sketch;

struct vt_distribution {
    const struct vt_field *field;
    uint64_t samples;
    double weight;
    bool has_range; /* some value was known */
    struct vt_value min;
    struct vt_value max;

    uint32_t limit;
    uint32_t used;
    uint32_t capacity;
    struct vt_tally *tallies;
    struct vt_sketch *sketch; /* once something has been forgotten */
};

/* @field must outlive it. */
struct vt_distribution *vt_distribution_new(const struct vt_field *field, uint32_t limit);
void vt_distribution_free(struct vt_distribution *distribution);
VT_DEFINE_AUTO(vt_distribution, vt_distribution_free)

/* Copies the text of @value. */
void vt_distribution_add(struct vt_distribution *distribution, struct vt_value value,
                         double weight);
void vt_distribution_merge(struct vt_distribution *into, const struct vt_distribution *from);

uint64_t vt_distribution_distinct(const struct vt_distribution *distribution);

/* Up to @count `const struct vt_tally *`, heaviest first. */
GPtrArray *vt_distribution_top(const struct vt_distribution *distribution, guint count);

/* The struct vt_bucket that are not empty, ascending. Strings count by their length. */
GArray *vt_distribution_histogram(const struct vt_distribution *distribution);
