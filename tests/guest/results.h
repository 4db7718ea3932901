/* What the cases in `init` left behind. The guest boots once, before the first test. */
#pragma once

#include "tests/support/rows.h"

/* Goes to the folder of one case, and returns how its command ended. */
struct vt_run vt_guest_case(const char *name);

/* The same, but fails the test unless the status is 0. */
struct vt_run vt_guest_case_ok(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The calls of @function in a `functions` report: 0 if it has no such row. */
int64_t vt_guest_calls(json_object *report, const char *function);

/* Fails unless @report has exactly so many whole calls of walk() and of hop(). */
void vt_assert_known_profile(json_object *report, int64_t walks, int64_t hops);
