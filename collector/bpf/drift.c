#include "collector/bpf/drift.h"

#include "collector/perf/clock.h"
#include "lib/base/units.h"

#define ATTEMPTS 4

static uint64_t read_counter(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t count;

    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(count));
    return count;
#endif
}

/* From the tightest of a few readings, as any one may be interrupted. */
static int64_t counter_lead_ns(const struct vt_perf_clock *clock)
{
    uint64_t narrowest_ns = UINT64_MAX;
    int64_t lead_ns = 0;

    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t before_ns = vt_now_ns();
        uint64_t counter_ns = (unsigned __int128)read_counter() * clock->mult >> clock->shift;
        uint64_t width_ns = vt_now_ns() - before_ns;

        if (width_ns < narrowest_ns) {
            narrowest_ns = width_ns;
            lead_ns = (int64_t)(counter_ns - before_ns);
        }
    }
    return lead_ns;
}

void vt_drift_start(struct vt_drift *drift)
{
    if (vt_perf_measure_clock(&drift->clock, NULL) && drift->clock.mult)
        drift->first_lead_ns = counter_lead_ns(&drift->clock);
}

void vt_drift_measure(struct vt_drift *drift)
{
    if (drift->clock.mult)
        drift->ns = counter_lead_ns(&drift->clock) - drift->first_lead_ns;
}
