/* A value's profile as fields of a row. */
#pragma once

#include "cli/reading/reading.h"
#include "decoder/values/join.h"

/* Sets `samples`, `distinct`, `invariance`, `min`, `max` and up to @top items of `top`. */
void vt_row_set_profile(json_object *row, const struct vt_field *field,
                        const struct vt_distribution *distribution, guint top);

/* Sets `commonest`, which is the start of `top` as text. */
void vt_row_set_commonest(json_object *row);

/* Sets `histogram`, whose items have `from`, `to` and `share`. */
void vt_row_set_histogram(json_object *row, const struct vt_distribution *distribution);

/* A join that follows every input of @reading. */
struct vt_join *vt_reading_join(struct vt_reading *reading, struct vt_join_options options);

/* The `struct vt_observed_call *` of @function in every input. Adds to @census, unless it is NULL.
 */
GPtrArray *vt_join_calls_of(const struct vt_join *join, struct vt_reading *reading,
                            const struct vt_merged_function *function, struct vt_census *census);

/* The selected `const struct vt_merged_function *` with @min_share of the cost, costliest first. */
GPtrArray *vt_costliest_functions(struct vt_reading *reading, double min_share);
