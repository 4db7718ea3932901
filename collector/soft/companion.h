/*
 * The thread of vtrace's that serves one traced thread: it encodes its log and translates for it.
 *
 * Its death is how the runtime learns that vtrace is gone: it holds the robust futex in the area.
 */
#pragma once

#include "collector/soft/encoder.h"
#include "collector/soft/space.h"

/* Called on the companion's thread when @tid needs ptrace. Takes over @error, which may be NULL. */
typedef void vt_hand_over_fn(void *data, pid_t tid, GError *error);

struct vt_companion {
    pid_t tid;
    struct vt_space *space;
    struct vt_slot *slot;
    vt_hand_over_fn *hand_over;
    void *data;
    GThread *thread;
    GCond started;

    GMutex lock; /* for the rest. Take it before the space's. */
    struct vt_encoder encoder;
    uint32_t drained;
    uint32_t seen; /* the last question */
    bool running;
};

struct vt_companion *vt_companion_new(pid_t tid, struct vt_space *space, struct vt_slot *slot,
                                      struct vt_output *output, uint32_t stream,
                                      vt_hand_over_fn *hand_over, void *data, GError **error);

/* Ends the stream at the last word, if it is not stopped, and gives the slot back. */
void vt_companion_free(struct vt_companion *companion);

/* Encodes all that has been logged. The lock is held. */
void vt_companion_drain(struct vt_companion *companion);

/* The same for a stopped thread, whose log and question then start afresh. */
void vt_companion_reset(struct vt_companion *companion);
