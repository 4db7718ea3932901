/*
 * Functions that steer a recording: `--start-at`, `--stop-at`, `--during` and `--trigger`.
 *
 * A source puts a probe on each, and reports the calls here. Any thread may call these.
 */
#pragma once

#include "collector/session.h"

struct vt_marker {
    uint64_t file_offset; /* of the function's entry */
    unsigned roles;       /* a bit for each enum vt_role */
};

struct vt_markers;

struct vt_markers *vt_markers_new(struct vt_session *session);

/* Fails if the recording was to start at a function that was never reached. */
bool vt_markers_finish(struct vt_markers *markers, GError **error);

bool vt_markers_are_given(const struct vt_record_options *options);

/* The struct vt_marker in @image, one for each function. */
GArray *vt_markers_find(struct vt_markers *markers, struct vt_image *image);

/* Whether nothing holds the trace back but, perhaps, `--during`. */
bool vt_markers_have_started(struct vt_markers *markers);
bool vt_markers_have_stopped(struct vt_markers *markers);

/* A function with @roles was entered. Returns the roles that took effect. */
unsigned vt_markers_enter(struct vt_markers *markers, unsigned roles, uint64_t time_ns);

/* A call of the trigger has ended. Returns whether it was slow enough to save for. */
bool vt_markers_trigger_returned(struct vt_markers *markers, uint64_t start_ns, uint64_t end_ns);

#define VT_ROLE(name) (1U << VT_ROLE_##name)
