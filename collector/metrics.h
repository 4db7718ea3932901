/* A session's metrics: binding them to the target, and telling what they cost as time goes on. */
#pragma once

#include "collector/sources.h"

/* For the program at @path, which has yet to start, and for the session's running process. */
bool vt_metrics_bind_program(struct vt_places *places, const char *path, GError **error);
bool vt_metrics_bind_process(struct vt_places *places, struct vt_session *session, GError **error);

struct vt_watching;

/* Writes the metrics' text, and from then on their cost, and has any watcher tick. */
struct vt_watching *vt_watching_new(struct vt_session *session, const struct vt_sources *sources);

/* Just before the sources stop. */
void vt_watching_pause(struct vt_watching *watching);

/* Once they have stopped for good. Frees @watching. */
void vt_watching_end(struct vt_watching *watching);
