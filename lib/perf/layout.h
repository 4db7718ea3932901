/* Where the fields of a kernel record lie, which depends on the event that it belongs to. */
#pragma once

#include "lib/base/cursor.h"
#include "lib/perf/converter.h"

struct vt_perf_layouts {
    GPtrArray *attrs;
    GHashTable *by_id;
};

void vt_perf_layouts_init(struct vt_perf_layouts *layouts);
void vt_perf_layouts_clear(struct vt_perf_layouts *layouts);
void vt_perf_layouts_add(struct vt_perf_layouts *layouts, const struct perf_event_attr *attr,
                         const uint64_t *ids, size_t count);

/* Takes the sample_id off the end of @body, a record other than a sample. False if it is short. */
bool vt_perf_read_origin(const struct vt_perf_layouts *layouts, struct vt_cursor *body,
                         struct vt_perf_origin *origin);

/* Finds the @trace in a sample, which is empty if it holds none. False if @body is short. */
bool vt_perf_read_sample(const struct vt_perf_layouts *layouts, struct vt_cursor body,
                         struct vt_perf_origin *origin, struct vt_cursor *trace);
