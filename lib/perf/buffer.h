/*
 * The trace of one AUX ring, on its way into streams.
 *
 * A buffer takes CoreSight frames apart by trace ID, drops what precedes the first sync point, and
 * cuts the rest into pieces at sync points. It belongs to its converter.
 */
#pragma once

#include "lib/perf/converter.h"

struct vt_perf_buffer;

/* The buffer of @cpu or, if that is -1, of thread @tid. It is made on first use. */
struct vt_perf_buffer *vt_perf_buffer(struct vt_perf_converter *converter, int32_t cpu,
                                      uint32_t tid);

/*
 * The bytes that one PERF_RECORD_AUX announces go in by any number of calls to add, as when the
 * ring wraps, and then one to end. Both take that record's PERF_AUX_FLAG_* as @flags: TRUNCATED,
 * PARTIAL and COLLISION become gaps. @time is its perf time, or 0.
 */
void vt_perf_buffer_add(struct vt_perf_buffer *buffer, const void *data, size_t size,
                        uint64_t flags);
void vt_perf_buffer_end(struct vt_perf_buffer *buffer, uint64_t time, uint64_t flags);

/*
 * A copy of a ring that overwrites itself, oldest byte first, taken at perf time @time. What the
 * previous copy already held is left out; if the two do not overlap, a gap lies between them.
 * Unless it is 0, @seam is where the ring wrapped. A TRBE halts there, and so loses some trace.
 */
void vt_perf_buffer_snapshot(struct vt_perf_buffer *buffer, const void *data, size_t size,
                             size_t seam, uint64_t time, uint64_t flags);

/* Trace was lost at this point for a @cause that no flag tells. */
void vt_perf_buffer_lose(struct vt_perf_buffer *buffer, uint64_t time, const char *cause);
