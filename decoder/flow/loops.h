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

struct vt_counter *vt_counters_add(struct vt_counters *counters, const struct vt_loop *loop);

/* Notes that the count of @counter is final. */
void vt_loops_record(struct vt_paths *paths, const struct vt_counter *counter);

static inline void vt_loops_count(struct vt_paths *paths, struct vt_counters *counters,
                                  const struct vt_tour *tours, uint32_t count, uint64_t units)
{
    for (const struct vt_tour *tour = tours; tour < tours + count; tour++) {
        uint32_t index = counters->count;

        while (index && counters->items[index - 1].loop != tour->loop)
            index--;

        struct vt_counter *counter =
            index ? &counters->items[index - 1] : vt_counters_add(counters, tour->loop);

        if (tour->enters && counter->back_edges) {
            vt_loops_record(paths, counter);
            counter->back_edges = 0;
        }
        counter->back_edges += tour->back_edges;
        counter->units = units;
    }
}

void vt_loops_close(struct vt_paths *paths, struct vt_counters *counters);

/* After the paths are settled: leaves in @paths->loops those that ran, with their results. */
void vt_loops_settle(struct vt_paths *paths, const GArray *edges);

/* Frees what settling gave it. */
void vt_loop_clear(struct vt_loop *loop);
