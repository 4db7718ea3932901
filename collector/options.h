/* What the user asked `vtrace record` for. Zero means that an option was not given. */
#pragma once

#include <sys/types.h>

#include "lib/metrics/places.h"
#include "lib/probe/spec.h"

enum vt_role {
    VT_ROLE_START,
    VT_ROLE_STOP,
    VT_ROLE_DURING,
    VT_ROLE_TRIGGER,
    VT_ROLES
};

enum vt_memory_capture {
    VT_MEMORY_OFF,
    VT_MEMORY_WINDOWS,
    VT_MEMORY_FULL,
};

/* What `vtrace watch` has in place of a file. These run in the supervisor's process. */
struct vt_watcher {
    struct vt_tap tap;
    uint64_t interval_ns;
    /* All so far has gone to the tap. Returns false to end the session. */
    bool (*tick)(void *data, bool last);
    /* On SIGHUP: the metrics to change to, or NULL. They are then bound, and @settle is told how.
     */
    struct vt_places *(*load)(void *data);
    void (*settle)(void *data, struct vt_places *places, const GError *error);
};

struct vt_record_options {
    char **command; /* or NULL, to attach to @pid */
    pid_t pid;
    const char *output;
    uint64_t max_size;

    bool any_source;
    enum vt_source source;
    double budget_percent; /* 0 for a full trace */
    char **filters;        /* modules and functions */
    uint64_t delay_ns;
    uint64_t duration_ns;

    const char *markers[VT_ROLES]; /* functions */
    uint64_t start_call;           /* which call of that one starts the trace */

    uint64_t last_size; /* the flight recorder's */
    uint64_t slower_than_ns;
    uint64_t snapshots;

    struct vt_specs *values;
    uint32_t value_period; /* 0 to adapt */
    bool default_values;
    uint64_t keep_slowest;
    enum vt_memory_capture memory;
    struct vt_places *metrics; /* at the start: see vt_session.metrics */
    const struct vt_watcher *watcher;

    /* Both may be called from any thread, and from the supervisor's process. */
    void (*say)(const char *message);
    void (*progress)(const struct vt_writer_totals *totals); /* NULL totals: none for now */
};

/* Whether the user has asked for probes, which may read the target's memory. */
static inline bool vt_options_have_probes(const struct vt_record_options *options)
{
    return options->values || options->metrics;
}
