/*
 * When windows open and close. Lengths are in segments of log, so the share of a thread's time that
 * windows take depends little on its program. The runtime counts them down.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "collector/options.h"

struct vt_cache;
struct vt_slot;

/* Where one thread's windows lie among those of all. It starts zeroed. */
struct vt_turns {
    uint64_t last;
    double others; /* how many come between two of its own, of late */
};

struct vt_schedule {
    struct vt_shared *shared;
    unsigned most_threads; /* that are traced at once: a burst takes one */
    unsigned cpus;
    double own_share; /* of the recent windows, that one thread had */
    uint64_t windows;
    GMutex lock;
    bool begun; /* for the supervisor alone: some thread has had its first */
};

/* Under --memory=full, a window never closes. */
void vt_schedule_init(struct vt_cache *cache, const struct vt_record_options *options);

/*
 * A stopped thread is about to enter the cache. If logging an operand @faulted, it goes on outside
 * a window, where the instruction itself will fault.
 */
void vt_schedule_enter(const struct vt_cache *cache, const struct vt_slot *slot, bool faulted);

/*
 * A thread opens a window. That holds up all who wait for the thread, so the gaps grow with the
 * number of threads that run at once.
 */
void vt_schedule_count_window(struct vt_schedule *schedule, struct vt_turns *own);
