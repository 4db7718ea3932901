/* Rows of paths, for the views and the page that show them. */
#pragma once

#include "cli/values/rows.h"
#include "decoder/views/paths.h"

/* Before @reading runs: asks for what the next function needs. */
void vt_paths_need(struct vt_reading *reading);

/* Every path, selected or not, costliest first. */
struct vt_merged_paths *vt_paths_rank(struct vt_reading *reading);

void vt_row_set_path(json_object *row, const struct vt_reading *reading,
                     const struct vt_merged_path *merged, struct vt_path_values *values);

/* Adds the rows of the selected paths to @table, whose columns are those of vt_paths_view. */
void vt_paths_add_rows(struct vt_reading *reading, struct vt_path_values *values,
                       struct vt_table *table);

/* Prints up to @most of the `values` of @row, one to a line. */
void vt_print_values(const json_object *row, unsigned indent, size_t most, struct vt_out *out);
