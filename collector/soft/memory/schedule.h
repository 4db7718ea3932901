/*
 * When windows open and close. Lengths are in segments of log, so the share of a thread's time that
 * windows take depends little on its program. The runtime counts them down.
 */
#pragma once

#include "collector/soft/space.h"

/* With @full, a window never closes. */
void vt_schedule_init(struct vt_cache *cache, bool full);

/*
 * A stopped thread is about to enter the cache. If logging an operand @faulted, it goes on outside
 * a window, where the instruction itself will fault.
 */
void vt_schedule_enter(const struct vt_cache *cache, const struct vt_slot *slot, bool faulted);

/* Some thread has had one more window. It needs no lock. */
void vt_schedule_count_window(const struct vt_cache *cache);
