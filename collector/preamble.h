/* What a session does once, as tracing starts. */
#pragma once

#include "collector/session.h"

/* Refuses a `--value` that matches nothing in a running target, before that is touched. */
bool vt_preamble_check_values(struct vt_session *session, GError **error);

/* Writes the start record, and what was recorded where. */
void vt_preamble_write(struct vt_session *session, enum vt_source source, uint64_t start_ns);
