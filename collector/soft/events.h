/* Finishes a piece's events: what the encoder leaves for later, to keep it off the target's path.
 */
#pragma once

#include "collector/soft/output.h"

struct vt_finisher;

struct vt_finisher *vt_finisher_new(struct vt_session *session);
void vt_finisher_free(struct vt_finisher *finisher);

/* Turns snapshots into samples, and drops the spare samples of calls that were not costly. */
void vt_finisher_run(struct vt_finisher *finisher, struct vt_piece *piece);
