/* How the cost of a call grows with one of its values. */
#pragma once

#include "decoder/values/condition.h"

struct vt_growth {
    const char *law; /* "logarithmic", "linear", "n log n", "quadratic", "cubic"... or NULL */
    unsigned feature;
    double fit; /* the share of the variance of log cost that it explains, on held-out examples */
};

/* The law that best fits the `struct vt_example *`, if any fits well. */
struct vt_growth vt_growth_fit(const struct vt_features *features, const GPtrArray *examples);
