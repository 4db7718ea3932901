/* Sampled values as rows: for the `values` view, and for the rows of other views. */
#pragma once

#include "cli/reading/reading.h"

struct vt_path_values;

/* Before @reading runs: joins samples to paths in each input, which takes one profile slot. */
struct vt_path_values *vt_path_values_new(struct vt_reading *reading);
void vt_path_values_free(struct vt_path_values *values);
VT_DEFINE_AUTO(vt_path_values, vt_path_values_free)

/* The rest is for afterwards. */

/*
 * Sets the `values` of @row to what was sampled on @paths, which are one path in several inputs.
 * Each has `function`, `name`, `samples`, `distinct`, `invariance`, `min`, `max` and `top`, whose
 * items have `value`, `count` and `share`. Without a known value, `min` and `max` are null.
 */
void vt_path_values_set(struct vt_path_values *values, const struct vt_path *const *paths,
                        size_t count, json_object *row);

/* The same for all that was sampled in @function, on any path. */
void vt_function_values_set(struct vt_path_values *values,
                            const struct vt_merged_function *function, json_object *row);

struct vt_value_totals {
    uint64_t samples;
    uint64_t joined;
    uint64_t lost; /* by a probe whose buffer was full */
};

struct vt_value_totals vt_path_values_totals(struct vt_path_values *values);
