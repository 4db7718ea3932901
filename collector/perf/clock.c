#include "collector/perf/clock.h"

#include <sys/prctl.h>

#include "collector/perf/event.h"
#include "collector/perf/ring.h"
#include "lib/base/io.h"
#include "lib/base/units.h"

#define ATTEMPTS 8

/*
 * No call reads perf's clock, and asking for another one with use_clockid would cost the counter's
 * conversion. So have the kernel date a record, between two readings of the recording's clock.
 */
static int64_t measure_offset(struct vt_ring *ring)
{
    uint64_t narrowest_ns = UINT64_MAX;
    int64_t offset_ns = 0;
    char name[16] = "";

    prctl(PR_GET_NAME, name);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t before_ns = vt_now_ns();

        prctl(PR_SET_NAME, name);

        uint64_t width_ns = vt_now_ns() - before_ns;

        for (const struct perf_event_header *record; (record = vt_ring_next(ring));)
            if (record->type == PERF_RECORD_COMM && width_ns < narrowest_ns) {
                narrowest_ns = width_ns;
                offset_ns = before_ns + width_ns / 2 - vt_event_record_time(record);
            }
    }
    return offset_ns;
}

bool vt_perf_measure_clock(struct vt_perf_clock *clock, GError **error)
{
    struct perf_event_attr attr = vt_event_sideband_attr();
    vt_autofd int fd = vt_event_open(&attr, "perf events", 0, -1, error);
    g_autoptr(vt_ring) ring =
        fd < 0 ? NULL : vt_ring_map(fd, &(struct vt_ring_shape){.data_size = getpagesize()}, error);

    if (!ring)
        return false;

    const struct perf_event_mmap_page *page = vt_ring_page(ring);

    *clock = (struct vt_perf_clock){
        .zero = page->time_zero,
        .mult = page->cap_user_time_zero ? page->time_mult : 0,
        .shift = page->time_shift,
        .offset_ns = measure_offset(ring),
    };
    return true;
}

uint64_t vt_perf_now(const struct vt_perf_clock *clock)
{
    return vt_now_ns() - clock->offset_ns;
}
