/*
 * Cuts the packets of one trace unit into pieces that each start at a sync point.
 *
 * Bytes gather in @pending, and the last piece is held back until a later sync point or a break
 * shows where it ends. Private to lib/perf.
 */
#pragma once

#include "lib/perf/state.h"

struct vt_perf_stream {
    struct vt_perf_converter *converter;
    struct vt_stream_record record; /* its id is 0 until it is written */
    struct vt_etm_config etm;
    GByteArray *pending;

    uint64_t position;
    bool synced;      /* @pending starts at a sync point */
    bool starts_span; /* the next piece does not continue the last */
    bool lost;        /* a gap is written, and no piece since */
    size_t dated;     /* how much of @pending had come by @dated_ns */
    size_t searched;  /* there is no place to cut before this */
    uint64_t dated_ns;
    uint64_t end_ns; /* of the last piece */
};

/* @unit is NULL for Intel PT. */
struct vt_perf_stream *vt_perf_stream_new(struct vt_perf_converter *converter, uint32_t cpu,
                                          uint32_t tid, const struct vt_etm_unit *unit);
void vt_perf_stream_free(void *stream);

/* What is in @pending had been traced by @time_ns. Writes the pieces that are now whole. */
void vt_perf_stream_cut(struct vt_perf_stream *stream, uint64_t time_ns);

/* Writes all that is pending. Bytes that come later count from their first sync point. */
void vt_perf_stream_flush(struct vt_perf_stream *stream);

/* The same, with a gap. */
void vt_perf_stream_lose(struct vt_perf_stream *stream, uint64_t time_ns, const char *cause);
