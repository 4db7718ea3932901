/*
 * BPF stamps hits by CLOCK_MONOTONIC, which NTP steers, while hardware trace follows the CPU's
 * counter. The two are aligned when tracing starts, and this tells how far they have parted since.
 */
#pragma once

#include "lib/perf/converter.h"

struct vt_drift {
    struct vt_perf_clock clock; /* with a mult of 0, there is never any drift */
    int64_t first_lead_ns;
    int64_t ns; /* added to a monotonic time, gives the trace's */
};

void vt_drift_start(struct vt_drift *drift);
void vt_drift_measure(struct vt_drift *drift);
