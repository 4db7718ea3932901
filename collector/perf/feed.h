/*
 * The queue from the rings to the recording.
 *
 * Converting means opening the target's files and compressing, either of which takes longer than a
 * ring takes to fill. So it has a thread of its own, and these calls only queue, in order. One
 * thread at a time may make them.
 */
#pragma once

#include "collector/perf/unit.h"

struct vt_feed;

/* Names a ring: a CPU's or, if @cpu is -1, a thread's. */
struct vt_ring_owner {
    int cpu;
    pid_t tid;
};

struct vt_feed *vt_feed_new(struct vt_session *session, const struct vt_trace_unit *unit);

/* Writes all that is queued, and frees @feed. */
void vt_feed_close(struct vt_feed *feed);

void vt_feed_record(struct vt_feed *feed, const struct perf_event_header *record);

/* These take over @bytes. Times are perf's, and @flags are PERF_AUX_FLAG_*. */
void vt_feed_trace(struct vt_feed *feed, struct vt_ring_owner owner, GBytes *bytes, uint64_t time,
                   uint64_t flags);
void vt_feed_snapshot(struct vt_feed *feed, struct vt_ring_owner owner, GBytes *bytes, size_t seam,
                      uint64_t time, uint64_t flags);

/* @cause is a string constant. */
void vt_feed_loss(struct vt_feed *feed, struct vt_ring_owner owner, uint64_t time,
                  const char *cause);
void vt_feed_burst(struct vt_feed *feed, double weight);

/* Reads the threads and maps that @pid has now, and dates them @time. */
void vt_feed_process(struct vt_feed *feed, pid_t pid, uint64_t time, bool with_maps);

/* Call after each pass over all the rings. */
void vt_feed_end_round(struct vt_feed *feed);

/* Returns once all that was queued is with the writer. The rings must be drained and off. */
void vt_feed_flush(struct vt_feed *feed);

/* Whether so much is queued that the rings had better keep theirs. */
bool vt_feed_is_full(struct vt_feed *feed);
