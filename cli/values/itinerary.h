/* A call's route as people read it: its paths in order, with loops folded. */
#pragma once

#include "cli/table/row.h"

/*
 * Sets `lines` and `route`, as in "table.c:41 → 47 → 52 (loop, median 212 trips) → 58", for the
 * `struct vt_observed_call *` in @calls, which take one route and are in order of cost.
 */
void vt_row_set_itinerary(json_object *row, const GPtrArray *calls);

/* "table.c:41": the last line that two such sets of calls run before they part, or NULL. */
char *vt_itinerary_fork(const GPtrArray *calls, const GPtrArray *others);

/* A long @route cut down to its start, where it parts from @other, and its end. */
char *vt_itinerary_abridge(const char *route, const char *other);
