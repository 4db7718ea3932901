/*
 * Holds the sources to an overhead budget, by how long it waits between bursts.
 *
 * A burst costs what the sources measure, plus the supervisor's own CPU time to the extent that the
 * machine has no core to spare. The wait that follows pays for it, and is randomised so that bursts
 * cannot fall into step with the program.
 */
#pragma once

#include "collector/sources.h"

struct vt_budget;

struct vt_budget *vt_budget_new(const struct vt_sources *sources, double percent);

/* Ends any burst. Returns the overhead that was observed, in percent. */
double vt_budget_free(struct vt_budget *budget);
