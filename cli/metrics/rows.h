/* An evaluator's results as rows, for `report metrics` and `watch`. */
#pragma once

#include "cli/reading/reading.h"
#include "decoder/metrics/feed.h"

/* Whether `report metrics` has anything to show. */
bool vt_reading_has_metrics(const struct vt_reading *reading);

/* With a `series` if @with_series. Rates are over @seconds. */
void vt_metrics_add_rows(const struct vt_evaluator *evaluator, double seconds, bool with_series,
                         struct vt_table *table);

/* The built-in metric, and notes on what was lost. */
void vt_metrics_add_cost(const struct vt_metric_feed *feed, double seconds, bool with_series,
                         struct vt_table *table);
