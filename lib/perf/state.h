/* The inside of a converter, which its buffers and streams share. Private to lib/perf. */
#pragma once

#include "lib/perf/layout.h"
#include "lib/perf/tasks.h"

struct vt_perf_buffer;

struct vt_etm_unit {
    uint32_t cpu;
    uint32_t sink;
    uint8_t trace_id;
    struct vt_etm_config config;
};

struct vt_perf_converter {
    struct vt_writer *writer;
    struct vt_store *store;
    vt_perf_file_fn *find_file;
    void *find_data;

    struct vt_perf_layouts layouts;
    bool kernel_traced;
    struct vt_tasks *tasks;
    uint64_t round_ns; /* the latest time in the previous round */

    enum vt_source source;
    struct vt_perf_clock clock;
    struct vt_pt_config pt;
    GArray *units; /* struct vt_etm_unit */
    GHashTable *buffers;

    struct vt_span_record span; /* the quality and weight of the trace that comes now */
    struct vt_perf_totals totals;
};

/* Perf time @time on the recording's clock, whose range it widens. 0, for unknown, stays 0. */
uint64_t vt_perf_note_time(struct vt_perf_converter *converter, uint64_t time);

struct vt_etm_unit *vt_perf_unit(const struct vt_perf_converter *converter, uint32_t cpu);

/* Writes the trace that @buffer holds back. With @new_span, what follows does not continue it. */
void vt_perf_buffer_flush(struct vt_perf_buffer *buffer, bool new_span);
void vt_perf_buffer_free(void *buffer);
