/*
 * What a step does to frames and their paths.
 *
 * A call that starts and ends within the step, and that no profile watches, needs no frame: its
 * paths are known in advance, and are counted once at the end. The plan holds the rest.
 */
#pragma once

#include "decoder/flow/engine.h"

/*
 * Whether @step has a plan. It gets one when it is met again: the first time it goes block by
 * block, so that graphs get their edges in the order in which they ran.
 */
bool vt_plan_ready(struct vt_engine *engine, const struct vt_step *step);

/* Takes a step that is regular from the top of the stack, after @instructions of the thread's. */
void vt_plan_take(struct vt_runner *runner, struct vt_plan *plan, uint64_t instructions);

/* Counts the paths and loops of the calls within steps. */
void vt_plans_settle(struct vt_engine *engine);

/* Forgets the contexts that plans remember. */
void vt_plans_forget(struct vt_engine *engine);
