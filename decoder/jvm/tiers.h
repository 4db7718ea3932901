/* How a Java method's own instructions were run. */
#pragma once

#include "decoder/views/counts.h"

/* Shares, which add up to 1. */
struct vt_tiers {
    double interpreted;
    double compiled;
    double inlined; /* the compiled code of other methods within it */
};

struct vt_tiers vt_tiers_of(struct vt_counted_code code);
