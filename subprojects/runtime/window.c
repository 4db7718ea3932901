/*
 * Opens and closes the windows of `record --memory`, by moving the thread between the two
 * translations as a segment of its log ends.
 */
#include "runtime.h"

/* Gaps start short, so that a short run has windows too, and vary so as not to alias with loops. */
static uint32_t next_gap(struct vt_area *area)
{
    uint32_t gap = area->gap_segments, longest = vt_shared(area)->gap_segments;

    area->gap_segments = 2 * gap < longest ? 2 * gap : longest;
    return gap - gap / 4 + vt_random_below(area, gap / 2 + 1);
}

bool vt_window_switch(struct vt_area *area, uint32_t word)
{
    const struct vt_shared *shared = vt_shared(area);
    bool opens = !area->second;

    /* If this is abandoned, the next segment's end tries again. */
    area->target = shared->points[word].address;

    struct vt_log_window *record = vt_log_begin(area, VT_LOG_WINDOW, sizeof(*record));

    if (!record)
        return false;
    *record = (struct vt_log_window){word, opens};
    vt_log_commit(area, record + 1);
    vt_forget_returns(area, (uint64_t)shared->code + shared->watched_return);
    __atomic_store_n(&area->second, opens, __ATOMIC_RELEASE);
    if (!shared->window_segments)
        area->segments_left = 0;
    else
        area->segments_left = 1 + (opens ? shared->window_segments : next_gap(area));
    return true;
}
