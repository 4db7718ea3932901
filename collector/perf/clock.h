/* The three clocks of a hardware trace: the trace's own, perf's, and the recording's. */
#pragma once

#include "lib/perf/converter.h"

/* Its mult is 0 if the kernel offers no conversion from the CPU's counter. */
bool vt_perf_measure_clock(struct vt_perf_clock *clock, GError **error);

/* The present, in perf time. */
uint64_t vt_perf_now(const struct vt_perf_clock *clock);
