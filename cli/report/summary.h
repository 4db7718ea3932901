#pragma once

#include "cli/values/rows.h"

/* Sets the fields of the summary's one row, once @reading has run. */
void vt_row_set_summary(json_object *row, const struct vt_reading *reading,
                        struct vt_path_values *values);

/* Adds notes on what may matter more than the counts: waiting, a crash, samples that were lost. */
void vt_summary_note(const struct vt_reading *reading, struct vt_path_values *values,
                     struct vt_table *table);
