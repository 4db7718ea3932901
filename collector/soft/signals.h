/* Passes signals on to threads, so that a handler sees just what it would untraced. */
#pragma once

#include "collector/soft/tracer.h"

/* @thread is parked, and had stopped at @stopped_at. */
void vt_signal_deliver(struct vt_thread *thread, int signal, uint64_t stopped_at);

/* Unblocks any signal that was put off, in a thread that has stopped. */
void vt_signal_take_back(struct vt_thread *thread);

/*
 * Whether @signal is only an alignment fault, which vtrace's own code causes in a thread that has
 * turned the check on, as HotSpot does to tell a 486 from a 386. The check is then turned off.
 */
bool vt_signal_absorb(struct vt_thread *thread, int signal);
