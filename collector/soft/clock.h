/* Converts the runtime's TSC readings to CLOCK_MONOTONIC, along the line through two recent pairs.
 */
#pragma once

#include <stdint.h>

struct vt_clock_pair {
    uint64_t tsc;
    uint64_t time_ns;
};

struct vt_clock {
    struct vt_clock_pair earlier, later;
    double ns_per_tick;
};

void vt_clock_init(struct vt_clock *clock);

/* Call before converting readings that were taken since the last call. */
void vt_clock_update(struct vt_clock *clock);

static inline uint64_t vt_clock_ns(const struct vt_clock *clock, uint64_t tsc)
{
    int64_t ticks_ago = (int64_t)(clock->later.tsc - tsc);
    double ns_ago = ticks_ago > 0 ? (double)ticks_ago * clock->ns_per_tick : 0;

    return ns_ago < (double)clock->later.time_ns ? clock->later.time_ns - (uint64_t)ns_ago : 0;
}
