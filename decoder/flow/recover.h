/*
 * Filling gaps. If only one way through the code joins the two ends of a short gap, that is taken.
 * With the option to recover, others are filled from an earlier stretch of trace that is alike on
 * both sides. Either is a guess: it is listed as inferred, and counted apart from everything else.
 */
#pragma once

#include "decoder/flow/replay.h"

struct vt_history *vt_history_new(void);
void vt_history_free(struct vt_history *history);

/* @block ran; or, if it is NULL, what follows does not continue what came before. Returns its
 * index. */
uint64_t vt_history_add(struct vt_history *history, const struct vt_block *block);

/* The replay's thread, which has lost trace, is back at @to. Call it before its stack is found. */
void vt_fill_gap(struct vt_replay *replay, const struct vt_block *to);
