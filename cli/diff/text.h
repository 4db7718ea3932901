#pragma once

#include "cli/table/table.h"

/* The rows of a diff as text. Their figures are of @kind: counts or times. */
void vt_diff_print(struct vt_table *table, enum vt_column_kind kind, struct vt_out *out);
