/* One recording in progress: what the user asked for, and what every source shares. */
#pragma once

#include <sys/types.h>

#include "lib/image/store.h"
#include "lib/probe/spec.h"

struct vt_record_options {
    double budget_percent; /* 0 for a full trace */
    uint64_t last_size;    /* the flight recorder's, or 0 */
    char **filters;        /* modules and functions, or NULL */
    struct vt_specs *values; /* or NULL */
    uint32_t value_period;   /* 0 to adapt */
    bool default_values;
};

struct vt_session {
    const struct vt_record_options *options;
    pid_t pid;
    bool launched;
    struct vt_writer *writer;
    struct vt_store *store;
};

/* Tells the user something that does not stop the recording. Any thread may call these two. */
void vt_session_notice(struct vt_session *session, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Ends the recording early. Takes over @error, which says why. */
void vt_session_abort(struct vt_session *session, GError *error);
