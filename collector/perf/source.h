/* The sources that program trace hardware through perf_event_open. */
#pragma once

#include "collector/source.h"

extern const struct vt_source_ops vt_intel_pt_source, vt_coresight_source;

/* Reports `--trigger` and `--stop-at` beside any source but soft. Those exclude a budget. */
extern const struct vt_source_ops vt_trigger_source;

/* Fails if @options have a marker that it cannot report, here or at all. */
bool vt_trigger_source_covers(const struct vt_record_options *options, GError **error);
