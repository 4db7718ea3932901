/*
 * Rewrites a course so that the interpreter's blocks lie in the slots of the bytecodes that they
 * ran. Each keeps its instructions, so counts, times and events are as they were.
 */
#pragma once

#include "decoder/flow/course.h"

struct vt_projector *vt_projector_new(const struct vt_model *model, struct vt_scout *scout);
void vt_projector_free(struct vt_projector *projector);

/* Each stream's courses come in order. */
void vt_projector_run(struct vt_projector *projector, struct vt_course *course);
