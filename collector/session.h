/*
 * One recording in progress, and what all its sources share.
 *
 * It runs in a supervisor process, apart from the `vtrace record` that the user sees: killing that
 * one only ends the recording in good order.
 */
#pragma once

#include "collector/options.h"
#include "lib/image/store.h"

struct vt_session {
    const struct vt_record_options *options;
    pid_t pid;
    bool launched;          /* the target has yet to make its exec */
    const char *executable; /* what it will run */
    struct vt_writer *writer;
    struct vt_store *store;
    struct vt_markers *markers;
    struct vt_places *metrics; /* or NULL. It changes only while no source runs */
    struct vt_filter *filter;  /* NULL without `--filter` */

    struct vt_jvm *jvm; /* NULL unless the target is a JVM with the agent */

    /* Set by a source that has to stay with the target after the recording is closed. */
    void (*linger)(void *data);
    void *linger_data;
};

/* Tells the user something that does not stop the recording. Any thread may call these. */
void vt_session_notice(struct vt_session *session, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Ends the recording early. Takes over @error, which says why. */
void vt_session_abort(struct vt_session *session, GError *error);

/* Ends it as planned. @reason is a constant. */
void vt_session_end(struct vt_session *session, const char *reason);

/* Counts `--duration` from now, for a source that needed time to get going. Session thread only. */
void vt_session_restart_duration(struct vt_session *session);

/* Has the flight recorder, if there is one, save what led up to @time_ns. @reason is a constant. */
void vt_session_save(struct vt_session *session, uint64_t time_ns, const char *reason);

bool vt_signal_is_crash(int signal);
