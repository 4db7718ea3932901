/*
 * One ring and the events that write to it: a CPU's, which has a pair for each thread that was
 * there at the start and which their descendants inherit, or one thread's.
 *
 * Draining a lane accounts for every byte: what it cannot deliver becomes a loss with a cause. One
 * thread at a time uses a lane.
 */
#pragma once

#include "collector/perf/feed.h"
#include "collector/perf/ring.h"
#include "collector/perf/switches.h"

/* What the lanes of one recording share. */
struct vt_lane_plan {
    const struct vt_trace_unit *unit;
    struct vt_ring_shape shape;
    bool per_cpu;
    bool start_on_exec;
    const char *filter; /* in the kernel's syntax, or NULL */
    int epoll;          /* gets each trace event, with its descriptor as the data */
};

struct vt_lane {
    struct vt_ring_owner owner;
    struct vt_ring *ring;
    struct vt_ring_shape shape;
    GArray *trace_fds;
    GArray *sideband_fds;
    struct vt_held_switches switches;

    bool on;
    bool running;          /* a traced thread is on the CPU, as of the last drain */
    uint64_t switched_at;  /* perf time: when that last changed */
    uint64_t paused_until; /* perf time: a thread that came on before then was missed */
    uint64_t format;       /* the PERF_AUX_FLAG_PMU_FORMAT_TYPE_MASK of its records */
    uint64_t full_at;      /* an offset at which the ring had no room left, or 0 */
    uint64_t restart_ns;   /* when to enable events that the kernel has disabled, or 0 */
    bool restart_twice;
};

/* What draining found, added up over lanes. */
struct vt_lane_news {
    uint64_t trace_bytes;
    unsigned refusals; /* times that the unit would not start */
    bool executed;     /* some process has done an exec */
    GArray *births;    /* struct vt_birth, for a thread's lane, which nothing inherits */
};

struct vt_birth {
    pid_t pid;
    pid_t tid;
    uint64_t time;
};

/* A lane with no events yet. */
struct vt_lane *vt_lane_new(struct vt_ring_owner owner);
void vt_lane_free(struct vt_lane *lane);

/* Adds the events of thread @tid, off. The first maps the ring. Fails with a VT_EVENT_ERROR. */
bool vt_lane_add(struct vt_lane *lane, const struct vt_lane_plan *plan, pid_t tid, GError **error);

void vt_lane_switch(struct vt_lane *lane, bool on);

/* Moves records to @feed, and trace too unless the ring overwrites. Restarts a ring that filled. */
void vt_lane_drain(struct vt_lane *lane, struct vt_feed *feed, struct vt_lane_news *news);

/* Copies an overwriting ring, which must be off, to @feed. */
void vt_lane_snapshot(struct vt_lane *lane, struct vt_feed *feed, uint64_t time,
                      struct vt_lane_news *news);

/* Marks the start and the end of a time between bursts. Drain the lane first. */
void vt_lane_rest(struct vt_lane *lane, struct vt_feed *feed, bool resting);

/* Notes that the lane was off between two perf times: a loss, if a thread ran meanwhile. */
void vt_lane_note_pause(struct vt_lane *lane, struct vt_feed *feed, uint64_t from, uint64_t until);
