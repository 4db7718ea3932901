#include "collector/soft/clock.h"

#include "lib/base/units.h"

/* A pair that took longer than this was interrupted. */
#define PAIR_MAX_TICKS 2000
#define PAIR_TRIES 8
#define BASELINE_NS (200 * VT_MS)

static struct vt_clock_pair take_pair(void)
{
    struct vt_clock_pair pair;
    uint64_t ticks = UINT64_MAX;

    for (int i = 0; i < PAIR_TRIES && ticks > PAIR_MAX_TICKS; i++) {
        uint64_t before = __builtin_ia32_rdtsc();

        pair.time_ns = vt_now_ns();
        ticks = __builtin_ia32_rdtsc() - before;
        pair.tsc = before + ticks / 2;
    }
    return pair;
}

void vt_clock_init(struct vt_clock *clock)
{
    *clock = (struct vt_clock){.earlier = take_pair()};
    clock->later = clock->earlier;
}

void vt_clock_update(struct vt_clock *clock)
{
    struct vt_clock_pair now = take_pair();

    clock->ns_per_tick = (double)(now.time_ns - clock->earlier.time_ns) /
                         (double)MAX(now.tsc - clock->earlier.tsc, 1);
    /* Moving the baseline follows the kernel when it slews its clock. */
    if (clock->later.time_ns - clock->earlier.time_ns > BASELINE_NS &&
        now.time_ns - clock->later.time_ns > VT_MS)
        clock->earlier = clock->later;
    clock->later = now;
}
