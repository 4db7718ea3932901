/* The `why` view as text: a block for each function. */
#pragma once

#include "cli/table/table.h"

void vt_why_print(const struct vt_table *table, struct vt_out *out);
