/* The sources that one recording runs: one of control flow, and perhaps probes for values beside
 * it. */
#pragma once

#include "collector/source.h"

#define VT_MAX_SOURCES 3

/* The sources of control flow that this build has, best first. Ends with NULL. */
extern const struct vt_source_ops *const vt_flow_sources[];

struct vt_sources {
    unsigned count;
    enum vt_source kind; /* of control flow */
    struct {
        const struct vt_source_ops *ops;
        void *state;
    } running[VT_MAX_SOURCES];
};

/* Starts what the options ask for, or else the best that works, and says which that was. */
bool vt_sources_start(struct vt_sources *sources, struct vt_session *session, GError **error);

uint64_t vt_sources_cost_ns(const struct vt_sources *sources);
void vt_sources_flush(const struct vt_sources *sources);
void vt_sources_stop(struct vt_sources *sources);
