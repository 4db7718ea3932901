/* Where tracing stops and starts: between pieces, at system calls and interrupts, and at gaps. */
#pragma once

#include "decoder/flow/replay.h"

/* Finds whom the replay's piece continues, and cuts that thread if it does not. */
void vt_resume_piece(struct vt_replay *replay);

/* The replay's piece was the last of its stream. */
void vt_resume_last(struct vt_replay *replay);

void vt_resume_mark(struct vt_replay *replay, const struct vt_mark *mark);
void vt_resume_gap(struct vt_replay *replay, const char *cause);

/* What follows for @runner, if anything, does not continue what came before. @gap may be NULL. */
void vt_runner_cut(struct vt_runner *runner, const struct vt_gap *gap);

/* The same, and nothing of its stacks is any guide. */
void vt_runner_end(struct vt_runner *runner);
