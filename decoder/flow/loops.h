/*
 * Trip counts, from the paths that a frame finishes.
 *
 * A frame counts the back edges of each loop since it last entered it, and the count is final when
 * it enters again or ends. Entries that take no back edge are worked out from the paths at the end.
 */
#pragma once

#include "decoder/flow/paths.h"

struct vt_counter {
    const struct vt_loop *loop;
    uint64_t back_edges;
    uint64_t units;
};

/* Starts zeroed. Free @items with g_free(). */
struct vt_counters {
    struct vt_counter *items;
    uint32_t count;
    uint32_t capacity;
};

void vt_loops_count(struct vt_paths *paths, struct vt_counters *counters, const struct vt_lap *laps,
                    uint32_t count, uint64_t units);
void vt_loops_close(struct vt_paths *paths, struct vt_counters *counters);

/* After the paths are settled: leaves in @paths->loops those that ran, with their results. */
void vt_loops_settle(struct vt_paths *paths, const GArray *edges);
