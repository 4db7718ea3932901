/*
 * The join: a sample belongs to the path on which it was taken, and to that call's whole cost.
 *
 * One join serves any number of flows. What it holds points into them, so use it before they go.
 */
#pragma once

#include "decoder/values/calls.h"
#include "decoder/views/functions.h"

struct vt_join_options {
    bool contexts; /* also profile each series by calling context */
    bool calls;    /* keep a sample of the calls that have values */
    /* If set, take a census of the routines that it picks, and of those with a --value. */
    bool (*focus)(const struct vt_routine *routine, void *data);
    bool dissect; /* and keep a sample of all their calls, with their callees */
    void *data;
    enum vt_ranking ranking; /* what a call's cost is */
};

struct vt_join {
    struct vt_join_options options;
    struct vt_series_set *set;
    GHashTable *calls; /* from a routine to its struct vt_call_set */
    unsigned crowded;  /* how many of those have had many calls */
    uint64_t samples;
    uint64_t joined;
    uint64_t lost;
    GPtrArray *followers;
};

struct vt_join *vt_join_new(const struct vt_join_options *options);
void vt_join_free(struct vt_join *join);
VT_DEFINE_AUTO(vt_join, vt_join_free)

/* Before @flow runs. @filters are those that it was made with. */
void vt_join_follow(struct vt_join *join, struct vt_flow *flow,
                    const struct vt_flow_options *filters);

/* Once the flows have run: counts the samples that had no place in them. May be called again. */
void vt_join_finish(struct vt_join *join);
