/*
 * A thread's time. Between two timestamps it is spread evenly over the instructions, after what is
 * known to have passed with none: system calls, stalls, and time off the processor.
 */
#pragma once

#include "decoder/flow/engine.h"

enum vt_lump {
    VT_LUMP_RUNNING,
    VT_LUMP_BLOCKED,
    VT_LUMP_STALLED,
};

/* It is @now_ns, at no cost to anything, and each instruction from here takes @rate ticks. */
void vt_clock_set(struct vt_runner *runner, uint64_t now_ns, uint64_t rate);

/* @time_ns pass in the top frame. @event, unless it is NULL, tells profiles of it. */
void vt_clock_pass(struct vt_runner *runner, uint64_t time_ns, enum vt_lump kind,
                   struct vt_flow_event *event);

/*
 * Opens or closes the runner's filter as the time demands, and returns how many instructions may
 * run before it has to be asked again.
 */
uint64_t vt_clock_check(struct vt_runner *runner);

/* Tells profiles of @event, unless a filter hides it. */
void vt_runner_tell(struct vt_runner *runner, struct vt_flow_event *event);
