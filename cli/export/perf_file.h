/* Writes a perf.data that holds Intel PT. */
#pragma once

#include "cli/export/raw.h"

struct vt_perf_file {
    const struct vt_export *export;
    const struct vt_stream *stream; /* whose configuration stands for all */
    bool by_cpu;                    /* and so with a clock */
    /* Whose and when the next records are. */
    struct {
        uint32_t pid;
        uint32_t tid;
        uint64_t time_ns;
        uint64_t cpu;
    } origin;
    char *code_folder;
    struct vt_code_files code;
    GHashTable *unchanged; /* by file: whether the one at its path is the build that ran */
    uint32_t queues;
};

/* @export's file must be one that can be rewound. */
struct vt_perf_file vt_perf_file_start(const struct vt_export *export,
                                       const struct vt_stream *stream, bool by_cpu);
void vt_perf_file_finish(struct vt_perf_file *file);

void vt_perf_file_comm(const struct vt_perf_file *file, const char *name);
void vt_perf_file_exit(const struct vt_perf_file *file);
void vt_perf_file_switch_in(const struct vt_perf_file *file);

/* perf reads code from files, so any that has changed, or never was in one, is written beside. */
bool vt_perf_file_mapping(struct vt_perf_file *file, const struct vt_mapping *mapping,
                          GError **error);

/* Writes each `struct vt_piece` to a new queue, which is the origin's thread's or its CPU's. */
void vt_perf_file_trace(struct vt_perf_file *file, const GPtrArray *pieces);
