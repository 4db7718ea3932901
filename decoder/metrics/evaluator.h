/*
 * The one evaluator of metrics: it runs a program's blocks over hits of their sites, wherever those
 * come from. A thread's hits come in order, and threads in any order. It takes no lock.
 *
 * A call is known by the stack pointer at its entry, which is also that at its return. So recursion
 * nests, and a hit higher up the stack shows which calls are gone.
 */
#pragma once

#include "decoder/metrics/totals.h"
#include "lib/metrics/places.h"

struct vt_evaluator;
struct vt_metric_thread;

/* A site, ready to run. It lives as long as its evaluator. */
struct vt_metric_probe {
    uint32_t id;
    struct vt_site *site;
    uint64_t samples;
    double hits; /* that those stand for */

    GArray *steps;
    const struct vt_field **values; /* by their index in the program; NULL where missing */
    const struct vt_field *stack;
    const struct vt_field *cpu;
    const struct vt_field *jump_buffer;
    unsigned flags; /* of all its uses */
};

struct vt_metric_hit {
    uint64_t time_ns;
    uint64_t stalled_ns; /* for which vtrace has held the thread up, in all */
    double weight;
    const uint8_t *bytes;
    size_t size;
    uint32_t unreadable;
    /* Unless the sample has them. */
    uint64_t stack;
    uint64_t cpu_ns;
};

/* @program must outlive it. Series start at @start_ns. */
struct vt_evaluator *vt_evaluator_new(const struct vt_metric_program *program, uint64_t start_ns);
void vt_evaluator_free(struct vt_evaluator *evaluator);
VT_DEFINE_AUTO(vt_evaluator, vt_evaluator_free)

/* Takes over @site. */
struct vt_metric_probe *vt_evaluator_add_probe(struct vt_evaluator *evaluator, uint32_t id,
                                               struct vt_site *site);
const GPtrArray *vt_evaluator_probes(const struct vt_evaluator *evaluator);

/* Marks the metrics of @probe, which may be NULL, as estimates. */
void vt_evaluator_doubt(struct vt_evaluator *evaluator, const struct vt_metric_probe *probe);

/* Good until that thread is ended. */
struct vt_metric_thread *vt_evaluator_thread(struct vt_evaluator *evaluator, uint32_t tid);

void vt_evaluator_hit(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                      struct vt_metric_probe *probe, const struct vt_metric_hit *hit);

/* The calls at or below hit->stack have just been left by a jump or an exception. */
void vt_evaluator_unwind(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                         const struct vt_metric_hit *hit);

/* What follows does not continue what came before, which ended at @time_ns or its last hit. */
void vt_evaluator_cut(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                      uint64_t time_ns);

/* Ends each thread for which @end_of returns a time other than 0, and frees its state. */
void vt_evaluator_end_threads(struct vt_evaluator *evaluator,
                              uint64_t (*end_of)(uint32_t tid, void *data), void *data);

/* Takes from @old, whose threads are all cut, the rows whose definitions have not changed. */
void vt_evaluator_inherit(struct vt_evaluator *evaluator, struct vt_evaluator *old);

/* Why a metric's figures are not exact. */
struct vt_metric_doubts {
    bool sampled;
    bool interrupted;    /* it was inherited */
    uint64_t unreadable; /* statements that were skipped for want of a value */
    uint64_t divisions;  /* and for dividing by zero */
    uint64_t unended;    /* calls whose ends were not seen */
};

/* What it points to is good until the evaluator next changes. */
struct vt_metric_row {
    const struct vt_metric *metric;
    const char *focus;
    const char *function; /* or NULL for them all */
    double value;
    uint64_t threads;
    const struct vt_time_series *series;        /* or NULL */
    const struct vt_power_histogram *histogram; /* or NULL */
    bool estimated;
    bool exact;
};

/* Each struct vt_metric_row: by metric and focus, and then each function, the highest first. */
GArray *vt_evaluator_rows(const struct vt_evaluator *evaluator);

const struct vt_metric_program *vt_evaluator_program(const struct vt_evaluator *evaluator);
const struct vt_metric_doubts *vt_evaluator_doubts(const struct vt_evaluator *evaluator,
                                                   const struct vt_metric *metric);
