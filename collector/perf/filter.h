/*
 * --filter as the trace unit's address ranges.
 *
 * The kernel takes ranges of files and follows them through every mmap and exec, so names are
 * resolved once, before tracing starts: in what the target has mapped or, for a launch, in the
 * program and the libraries that it links. A module that loads later is named by its path.
 */
#pragma once

#include "collector/perf/unit.h"

struct vt_address_filter;

/* Fails if a name matches nothing, or if all of them take more ranges than @unit has. */
struct vt_address_filter *vt_address_filter_new(struct vt_session *session,
                                                const struct vt_trace_unit *unit, GError **error);
void vt_address_filter_free(struct vt_address_filter *filter);

/* For PERF_EVENT_IOC_SET_FILTER. It names descriptors that @filter holds. */
const char *vt_address_filter_text(const struct vt_address_filter *filter);

/* What to tell the user if no trace came. */
const char *vt_address_filter_silence(const struct vt_address_filter *filter);
