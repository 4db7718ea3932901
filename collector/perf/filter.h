/*
 * --filter as the trace unit's address ranges.
 *
 * The kernel takes ranges of files and follows them through every mmap and exec, so names are
 * resolved once, before tracing starts: in what the target has mapped or, for a launch, in the
 * program and the libraries that it links. A module that loads later is named by its path.
 */
#pragma once

#include "collector/session.h"

struct vt_address_filter;

/* Fails if a name matches nothing, or if all of them take more than @max_ranges. */
struct vt_address_filter *vt_address_filter_new(const struct vt_session *session,
                                                unsigned max_ranges, GError **error);
void vt_address_filter_free(struct vt_address_filter *filter);

/* For PERF_EVENT_IOC_SET_FILTER. It names descriptors that @filter holds. */
const char *vt_address_filter_text(const struct vt_address_filter *filter);
