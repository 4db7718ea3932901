/*
 * Capture plans as machine code, for probes that take every hit and read only general registers.
 *
 * The runtime lets such a probe take runs of samples by itself, with no timestamp, while its hits
 * are too frequent for one to be worth its cost.
 */
#pragma once

#include "collector/soft/stubs.h"

bool vt_quick_can_run(const struct vt_plan *plan);

/* Writes the way to the code for the probe @word, which comes with the next vt_quick_finish(). */
void vt_quick_jump(struct vt_cache *cache, uint32_t word);

/* Nothing may fall into this. */
void vt_quick_finish(struct vt_cache *cache);
