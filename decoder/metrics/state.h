/*
 * The evaluator's state. For decoder/metrics alone.
 *
 * A gauge is a metric, or one function's part of it. The metrics' own come first, by their index.
 * Each gauge has a row for each focus, and each thread a cell for each row.
 */
#pragma once

#include "decoder/metrics/evaluator.h"

struct vt_gauge_row {
    struct vt_spread ended; /* the cells of threads that are gone */
    struct vt_time_series *series;
    struct vt_power_histogram *histogram;
};

struct vt_gauge {
    unsigned index;
    const struct vt_metric *metric;
    char *function;
    struct vt_gauge_row rows[];
};

struct vt_evaluator {
    const struct vt_metric_program *program;
    uint64_t start_ns;
    unsigned foci;
    GPtrArray *gauges;
    GHashTable *named_gauges;
    GPtrArray *probes;
    GHashTable *threads; /* by tid */
    struct vt_metric_doubts doubts[VT_MAX_METRICS];
};

struct vt_cell {
    double value;
    bool used;
};

struct vt_moment {
    uint64_t time_ns;
    uint64_t wall_ns; /* less stalls */
    uint64_t cpu_ns;
};

/* A timer that runs, or a constraint that holds. */
struct vt_latch {
    struct vt_gauge *gauge;
    uint64_t depth;
    struct vt_moment since;
};

struct vt_metric_frame {
    const struct vt_metric_probe *probe; /* of its entry */
    const struct vt_metric_block *block;
    struct vt_gauge *part; /* its function's, or NULL */
    uint64_t stack;
    uint64_t start_wall_ns;
    unsigned starts; /* that it has yet to stop */
    bool tails;
    int64_t variables[VT_MAX_VARIABLES];
};

struct vt_metric_thread {
    uint32_t tid;
    uint32_t foci; /* a bit for each that holds */
    struct vt_moment now;
    double weight;
    GArray *cells;
    GArray *latches;
    GArray *frames;
    GHashTable *jump_buffers;               /* from each to the stack pointer that it keeps */
    int64_t (*variables)[VT_MAX_VARIABLES]; /* by metric */
};

/* One run of a block's code. */
struct vt_activation {
    struct vt_evaluator *evaluator;
    struct vt_metric_thread *thread;
    const struct vt_metric_probe *probe;
    const struct vt_metric_hit *hit;
    struct vt_metric_frame *frame;
    bool failed; /* the expression has no value */
};

void vt_interpret(struct vt_activation *activation, const struct vt_node *code);

/* Stops all that @frame has started. */
void vt_abandon(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                struct vt_metric_frame *frame);

/* Stops every timer of @thread, and leaves every constraint. */
void vt_release_latches(struct vt_evaluator *evaluator, struct vt_metric_thread *thread);

/* @function is NULL for the metric's own. */
struct vt_gauge *vt_gauge_get(struct vt_evaluator *evaluator, const struct vt_metric *metric,
                              const char *function);

static inline struct vt_cell *vt_cells_of(const struct vt_evaluator *evaluator,
                                          struct vt_metric_thread *thread,
                                          const struct vt_gauge *gauge)
{
    if (thread->cells->len <= gauge->index * evaluator->foci)
        g_array_set_size(thread->cells, (gauge->index + 1) * evaluator->foci);
    return &g_array_index(thread->cells, struct vt_cell, gauge->index * evaluator->foci);
}
