/*
 * Time spent in system calls or off the CPU, by stack.
 *
 * The waker of a futex is the other thread whose wake on that address was the last to start within
 * the wait. Threads are decoded in turns, so waits and wakes are held back and matched in batches.
 */
#pragma once

#include "decoder/flow/profile.h"

/* Beside the system calls' numbers and VT_SYSCALL_UNKNOWN. */
#define VT_WAIT_OFF_CPU (UINT64_MAX - 1)

struct vt_wait_place {
    uint64_t syscall;
    const struct vt_context *context;
};

struct vt_wait {
    struct vt_wait_place place;
    uint32_t waker_tid; /* 0 if none is known */
    const struct vt_context *waker;
    uint64_t count;
    uint64_t total_ns;
    uint64_t max_ns;
    /* Where the waker was itself blocked for longest meanwhile, and its blocked time in all. */
    struct vt_wait_place waker_blocked;
    uint64_t waker_longest_ns;
    uint64_t waker_blocked_ns;
};

struct vt_waits;

/* Adds itself to @flow, which must outlive it. */
struct vt_waits *vt_waits_new(struct vt_flow *flow);
void vt_waits_free(struct vt_waits *waits);
VT_DEFINE_AUTO(vt_waits, vt_waits_free)

/* Once the flow has run: appends each `struct vt_wait` to @list. */
void vt_waits_collect(struct vt_waits *waits, GArray *list);

/* What a flow's event waited in, or false if it is no wait. */
bool vt_wait_of_event(const struct vt_flow_event *event, uint64_t *syscall);

/* "futex", "(pre-empted)". Only the soft source, on x86-64, gives numbers. Free it with g_free().
 */
char *vt_wait_name(uint64_t syscall);
