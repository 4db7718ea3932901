/* Follows single calls, and hands each over as it ends, with the values that were sampled in it. */
#pragma once

#include "decoder/values/sample.h"

struct vt_named_value {
    const char *name; /* interned */
    char *text;
    enum vt_site_kind kind;
};

/* A new array of `struct vt_named_value`, which frees their texts. */
GArray *vt_named_values_new(void);
void vt_named_values_add(GArray *values, const struct vt_sample *sample);

struct vt_call {
    const struct vt_strand *strand; /* whose frame it is */
    enum vt_leave how;
    struct vt_cost cost;
    /* When it was last entered or resumed, in time and in the thread's instructions. */
    uint64_t since_ns;
    uint64_t since_instruction;
    GArray *values;  /* or NULL; take a reference to keep it */
    uint64_t weight; /* the calls that its values stand for */
};

/* Embed it first in a structure, and set the callbacks. All but @ended may be NULL. */
struct vt_call_follower {
    struct vt_profile profile;
    struct vt_samples *samples;
    /* Calls of the routines that it wants come to @ended, and so do all that have values. */
    uint64_t least_instructions; /* and, unless this is 0, all that are this long or were blocked */
    bool (*wants)(struct vt_call_follower *follower, const struct vt_routine *routine);
    void (*ended)(struct vt_call_follower *follower, const struct vt_call *call);
    void (*event)(struct vt_call_follower *follower, const struct vt_strand *strand,
                  const struct vt_flow_event *event);
};

/* Adds @follower to @flow. It takes no values unless @with_values. */
void vt_call_follower_start(struct vt_call_follower *follower, struct vt_flow *flow,
                            bool with_values);
void vt_call_follower_clear(struct vt_call_follower *follower);
