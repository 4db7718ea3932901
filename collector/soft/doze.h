/*
 * Lets a thread that is outside the recorded phase compute at native speed.
 *
 * It runs its own code until its next system call, its next signal, or a marker. Markers get
 * execute breakpoints from perf, which change no code and go away with their descriptors. A hit
 * sends the thread SIGSTOP, which it cannot block and which vtrace then withholds.
 */
#pragma once

#include <signal.h>

#include "collector/soft/space.h"

/* The processor's debug registers. */
#define VT_BREAKPOINTS 4

struct vt_doze {
    unsigned count;
    int fds[VT_BREAKPOINTS];
    uint64_t addresses[VT_BREAKPOINTS];
};

/* False, with no error, if no marker is loaded yet. */
bool vt_doze_begin(struct vt_doze *doze, struct vt_space *space, pid_t tid, GError **error);

/* Whether this processor's breakpoints slow all the code in their cache line, as AMD's do. */
bool vt_doze_can_slow(void);

/* Whether one of them slows the code at @address. */
bool vt_doze_slows(const struct vt_doze *doze, uint64_t address);

/* Removes the breakpoints from a stopped thread. Returns whether one was hit. */
bool vt_doze_end(struct vt_doze *doze);

/* Whether @info is of the signal that a hit sends. */
bool vt_doze_sent(const siginfo_t *info);
