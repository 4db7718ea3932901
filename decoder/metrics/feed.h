/*
 * Takes a recording's records and chunks to an evaluator, as they are made or from the file.
 *
 * All that it reads is untrusted. It takes no lock.
 */
#pragma once

#include "decoder/metrics/evaluator.h"
#include "decoder/model.h"

struct vt_metric_feed {
    struct vt_evaluator *evaluator;
    GHashTable *sites;   /* by id, those whose uses have yet to come */
    GHashTable *probes;  /* by id */
    GHashTable *streams; /* from an id to its tid */
    GHashTable *tracks;  /* by tid */
    GHashTable *spans;   /* from a stream and a position to the weight that starts there */
    uint64_t lost;       /* samples */
    struct vt_metric_cost_record cost; /* the latest */
    struct vt_time_series *cost_series;
    uint64_t gaps;
    uint64_t start_ns;
};

/* It has an evaluator of its own, for @program. */
struct vt_metric_feed *vt_metric_feed_new(const struct vt_metric_program *program,
                                          uint64_t start_ns);
void vt_metric_feed_free(struct vt_metric_feed *feed);
VT_DEFINE_AUTO(vt_metric_feed, vt_metric_feed_free)

void vt_metric_feed_record(struct vt_metric_feed *feed, const struct vt_record *record);
void vt_metric_feed_chunk(struct vt_metric_feed *feed, const struct vt_chunk_header *header,
                          struct vt_cursor bytes);

/* Ends the threads that @is_gone picked the last time, since their last hits have come by now. */
void vt_metric_feed_reap(struct vt_metric_feed *feed, bool (*is_gone)(uint32_t tid));

/* Stops all timers at @end_ns, or when their thread ended. */
void vt_metric_feed_finish(struct vt_metric_feed *feed, uint64_t end_ns);

/* Finishes and frees @old. The result has the rows whose definitions @program has kept. */
struct vt_metric_feed *vt_metric_feed_change(struct vt_metric_feed *old,
                                             const struct vt_metric_program *program,
                                             uint64_t now_ns);

/* The program that @model was recorded with. NULL, and no error, if there is none. */
struct vt_metric_program *vt_recorded_metrics(const struct vt_model *model, GError **error);

/* Feeds all of @model, and finishes. */
void vt_metric_feed_model(struct vt_metric_feed *feed, const struct vt_model *model);
