/*
 * Tracing in bursts: the first stage of sampling, which picks the thread.
 *
 * A burst takes one thread that is running, and detaches from it afterwards, so a blocked thread is
 * never woken and between bursts nothing is slowed. The cache stays mapped, and warm. A burst
 * stands for all the CPU time that the target has used since the one before.
 */
#pragma once

#include "collector/soft/tracer.h"

struct vt_bursts;

struct vt_bursts *vt_bursts_new(struct vt_tracer *tracer);
void vt_bursts_begin(struct vt_bursts *bursts);
void vt_bursts_end(struct vt_bursts *bursts);
uint64_t vt_bursts_cost_ns(const struct vt_bursts *bursts);

/* Takes a thread of each process that has a cache, so that stopping the tracer removes them. */
void vt_bursts_stop(struct vt_bursts *bursts);
void vt_bursts_free(struct vt_bursts *bursts);
