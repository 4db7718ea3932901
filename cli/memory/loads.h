/* The values of hot loads, as more rows for `report values`. */
#pragma once

#include "cli/reading/reading.h"

/* Before @reading runs. It is empty for inputs with no operands. */
GPtrArray *vt_reading_loads(struct vt_reading *reading);

/* Afterwards. Returns how many rows there are. */
size_t vt_loads_add_rows(const GPtrArray *loads, struct vt_reading *reading,
                         struct vt_table *table);
