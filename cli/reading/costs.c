/* Costs as the fields of rows. */
#include "cli/reading/reading.h"

static void set_cost(json_object *row, const struct vt_reading *reading, struct vt_cost cost,
                     const char *const fields[4])
{
    vt_row_set_count(row, fields[0], cost.instructions);
    vt_row_set(row, fields[1], reading->cost.ns ? json_object_new_uint64(cost.ns) : NULL);
    vt_row_set(row, fields[2], reading->cost.ns ? json_object_new_uint64(cost.wait_ns) : NULL);
    vt_row_set_real(row, fields[3], vt_reading_share(reading, cost));
}

void vt_row_set_cost(json_object *row, const struct vt_reading *reading, struct vt_cost cost)
{
    set_cost(row, reading, cost, (const char *[]){"instructions", "time_ns", "wait_ns", "share"});
}

void vt_row_set_self_and_total(json_object *row, const struct vt_reading *reading,
                               struct vt_cost self, struct vt_cost total)
{
    set_cost(row, reading, self, (const char *[]){"self", "self_ns", "self_wait_ns", "self_share"});
    set_cost(row, reading, total,
             (const char *[]){"total", "total_ns", "total_wait_ns", "total_share"});
}
