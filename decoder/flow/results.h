/* From the raw counts of a flow to what flow.h promises. */
#pragma once

#include "decoder/flow/engine.h"

/* Adds the tree's counts to the routines', and starts a new tree of only the stacks in use. */
void vt_results_prune(struct vt_engine *engine);

/* Call once, when every runner has ended. */
void vt_results_settle(struct vt_engine *engine);
