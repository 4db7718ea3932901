/*
 * Letting threads go. The first to leave a space waits for the others, and then takes vtrace's
 * memory away. Between bursts that memory stays, and the thread only rests.
 */
#pragma once

#include "collector/soft/tracer.h"

/* Has @thread leave at its next stop. */
void vt_leave_soon(struct vt_thread *thread);

/* From now on the threads of @thread's home run untraced, each with a gap that gives @cause. */
void vt_leave_for_good(struct vt_thread *thread, const char *cause);

/* Lets a parked thread go, which may free it. */
void vt_leave(struct vt_thread *thread);

/* Whether some thread that is to leave has yet to stop. */
bool vt_leave_is_pending(const struct vt_tracer *tracer);

/* Once none has, lets go of those that were waiting. */
void vt_leave_release(struct vt_tracer *tracer);
