/*
 * A source of control flow or of values, as a session drives it.
 *
 * The session calls these from its own thread, which runs the default GMainContext. A source may
 * add descriptors and timers to that context, and may start threads.
 */
#pragma once

#include "collector/session.h"

struct vt_source_ops {
    enum vt_source source;

    /* Whether this machine and user can do it. The error names the cause and the fix. */
    bool (*check)(GError **error);

    /*
     * Starts on session->pid, and returns the source's state. A launched target is waiting just
     * before its exec, and tracing begins after that exec. With a budget, tracing begins off.
     */
    void *(*start)(struct vt_session *session, GError **error);

    /* Under a budget: begins a burst that stands for @weight times its length, and ends it. */
    void (*begin_burst)(void *source, double weight);
    void (*end_burst)(void *source);

    /* The time that tracing has cost the target so far, over all its threads. */
    uint64_t (*cost_ns)(void *source);

    /* Hands all the trace that it holds to the writer, as the flight recorder is about to save. */
    void (*flush)(void *source);

    /* Leaves the target as it was found, writes what remains, and frees @source. */
    void (*stop)(void *source);
};
