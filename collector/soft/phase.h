/*
 * Which part of a thread's run is recorded, as its markers decide.
 *
 * Outside the phase the encoder is muted. The thread still runs in the cache, where it meets its
 * markers, unless it dozes (doze.h). The companion's lock is held for all of these.
 */
#pragma once

#include "collector/soft/encoder.h"

struct vt_companion;

struct vt_phase {
    bool during; /* in a call of the `--during` function */
    uint64_t trigger_start_ns;
    uint64_t repeat_address; /* a marker that the thread will pass again, as it was stopped there */
};

bool vt_phase_is_wanted(const struct vt_companion *companion);

/* Mutes or unmutes a stopped encoder to suit. Returns whether that begins a span. */
bool vt_phase_update(struct vt_companion *companion);

/* The encoder's hooks, whose data is the companion. */
void vt_phase_entered(void *data, const struct vt_word *probe, unsigned nested, uint64_t time_ns);
void vt_phase_returned(void *data, enum vt_watch_kind kind, uint64_t address, uint64_t time_ns);
