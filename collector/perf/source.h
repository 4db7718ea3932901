/* The sources that program trace hardware through perf_event_open. */
#pragma once

#include "collector/source.h"

extern const struct vt_source_ops vt_intel_pt_source, vt_coresight_source;
