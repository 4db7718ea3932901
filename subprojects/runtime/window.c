/*
 * Opens and closes the windows of `record --memory`, by moving the thread between the two
 * translations as a segment of its log ends.
 */
#include "runtime.h"

/* Outside shortcuts. In them it varies too much, so they count instructions themselves. */
#define INSTRUCTIONS_PER_SEGMENT 150000
#define FIRST_LONG_WINDOW 128
#define LONG_WINDOW_STEP 32

/* Gaps start short, so that a short run has windows too, and vary so as not to alias with loops. */
static uint32_t next_gap(struct vt_area *area)
{
    uint32_t gap = area->gap_instructions, longest = vt_shared(area)->gap_instructions;

    area->gap_instructions = gap + gap / 8 < longest ? gap + gap / 8 : longest;
    return gap - gap / 4 + vt_random_below(area, gap / 2 + 1);
}

/* A few are long, to show how loads and stores fare whose partners lie far away. */
static uint32_t next_length(struct vt_area *area)
{
    uint32_t number = ++area->windows;

    while (number % LONG_WINDOW_STEP == 0 && number > FIRST_LONG_WINDOW)
        number /= LONG_WINDOW_STEP;
    return number == FIRST_LONG_WINDOW ? vt_shared(area)->long_window_segments
                                       : vt_shared(area)->window_segments;
}

bool vt_window_is_due(const struct vt_area *area)
{
    return area->segments_left == 1 ||
           (area->segments_left && !area->second && area->gap_left < VT_GAP_OVER);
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
    __atomic_store_n(&area->second, opens, __ATOMIC_RELEASE);
    if (opens) {
        area->segments_left = shared->window_segments ? 1 + next_length(area) : 0;
    } else {
        uint32_t gap = next_gap(area);

        area->gap_left = VT_GAP_OVER + gap;
        area->segments_left = 2 + gap / INSTRUCTIONS_PER_SEGMENT;
    }
    return true;
}
