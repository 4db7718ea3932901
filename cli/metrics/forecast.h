/* `vtrace watch --dry-run`: the probes, and what they would cost. */
#pragma once

#include "cli/table/table.h"
#include "decoder/metrics/feed.h"

/* From a look of @look_ns. With @translated, the cost includes that of the soft source itself. */
struct vt_table *vt_forecast(const struct vt_metric_feed *feed, uint64_t look_ns, bool translated);
