/*
 * The thread of vtrace's that serves one traced thread: it encodes its log and translates for it.
 *
 * Its death is how the runtime learns that vtrace is gone: it holds the robust futex in the area.
 */
#pragma once

#include "collector/soft/anchor.h"
#include "collector/soft/phase.h"

/* What all companions share. They call its hooks from their own threads. */
struct vt_host {
    struct vt_session *session;
    struct vt_output *output;
    /* @tid needs ptrace. Takes over @error, which may be NULL. */
    void (*hand_over)(void *data, pid_t tid, GError *error);
    /* `--start-at` has been reached. */
    void (*started)(void *data);
    void *data;
};

struct vt_companion {
    const struct vt_host *host;
    pid_t tid;
    struct vt_space *space;
    struct vt_slot *slot;
    GThread *thread;
    GCond started;
    uint32_t vain_spins;

    GMutex lock; /* for the rest. Take it before the space's. */
    struct vt_encoder encoder;
    uint32_t drained;
    uint32_t seen; /* the last question */
    bool running;
    struct vt_phase phase;
    bool silent; /* it runs the silent translation */
    bool drowsy; /* it has long been muted, with no system call */

    /* The span that is being traced, until its record is written. */
    struct vt_anchor *anchor;
    uint64_t span_position;
};

struct vt_companion *vt_companion_new(const struct vt_host *host, pid_t tid, struct vt_space *space,
                                      struct vt_slot *slot, uint32_t stream, GError **error);

/* Ends the stream at the last word, if it is not stopped, and gives the slot back. */
void vt_companion_free(struct vt_companion *companion);

/* Encodes all that has been logged. The lock is held. */
void vt_companion_drain(struct vt_companion *companion);

/* The same for a stopped thread, whose log and question then start afresh. */
void vt_companion_reset(struct vt_companion *companion);

bool vt_companion_in_window(const struct vt_companion *companion);

/* Which one the thread runs: 0, or 1 for the second. */
bool vt_companion_translation(const struct vt_companion *companion);

/* For a stopped thread. The lock is held. */
void vt_companion_set_silent(struct vt_companion *companion, bool silent);

/* Whether the stopped thread had better run natively. Takes the lock. */
bool vt_companion_wants_doze(struct vt_companion *companion);

/* What is encoded next does not continue what came before. The thread, with @regs, is not running.
 */
void vt_companion_begin_span(struct vt_companion *companion, const struct user_regs_struct *regs);

/* Writes the record for that span, if it is still owed. The lock is held for both. */
void vt_companion_write_span(struct vt_companion *companion, enum vt_quality quality,
                             double weight);
