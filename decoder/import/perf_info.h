/* How a perf.data describes the trace hardware, in its AUXTRACE_INFO record. */
#pragma once

#include "decoder/import/import.h"
#include "lib/base/cursor.h"

/* What other parts of the file have told by then. */
struct vt_perf_context {
    GArray *attrs;              /* struct perf_event_attr */
    char *cpuid;                /* the header feature, or NULL */
    struct vt_perf_clock clock; /* from a TIME_CONV record */
};

/* Sets up the converter from the record's @body, and tells whether the rings took @snapshots. */
bool vt_perf_read_info(struct vt_import *import, const struct vt_perf_context *context,
                       struct vt_cursor body, bool *snapshots, GError **error);

/* The clock in the @body of a TIME_CONV record. */
struct vt_perf_clock vt_perf_read_clock(struct vt_cursor body);
