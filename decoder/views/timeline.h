/*
 * Calls and waits in time, in bounded memory: only the longest are kept. A caller is never shorter
 * than its callees, so the calls still nest. Those with sampled values are short as a rule, and
 * have an allowance of their own.
 */
#pragma once

#include "decoder/views/calls.h"
#include "decoder/views/functions.h"

/* Times count from the recording's start: nanoseconds or, with no clock, the thread's instructions.
 */
struct vt_slice {
    uint64_t start;
    uint64_t duration;
    const struct vt_routine *routine; /* NULL for a wait */
    uint64_t syscall;                 /* of a wait: see vt_wait_name() */
    uint64_t instructions;
    GArray *values; /* struct vt_named_value, or NULL */
    uint32_t tid;
    uint32_t depth; /* 0 for an outermost call */
};

struct vt_timeline_options {
    size_t most_calls;
    size_t most_sampled; /* 0 takes no values */
    size_t most_waits;
    /* Whether to keep the calls of a routine. */
    bool (*selects)(const void *data, const struct vt_routine *routine);
    const void *data;
    bool selects_few; /* so that watching each of their calls costs little */
    const struct vt_flow_options *filter;
};

struct vt_timeline;

/* Adds itself to @flow. */
struct vt_timeline *vt_timeline_new(struct vt_flow *flow,
                                    const struct vt_timeline_options *options);
void vt_timeline_free(struct vt_timeline *timeline);

struct vt_slices {
    const struct vt_slice *list; /* by thread, then start, with callers before their callees */
    size_t count;
    uint64_t shortest; /* a call that took less may have been left out; 0 if none was */
    bool timed;
};

/* Once, after the flow has run. The list lives as long as @timeline. */
struct vt_slices vt_timeline_finish(struct vt_timeline *timeline);
