/*
 * Functions across several recordings, such as one for each rank or host.
 *
 * Routines are one function if they start at the same place in the same build of a file, so an
 * offset means the same code in all of them.
 */
#pragma once

#include "decoder/flow/flow.h"

struct vt_merged_function {
    const struct vt_routine *routine; /* the first that was met: for its name, file and entry */
    uint32_t index;                   /* dense, from 0 */
    /* Of the flows added so far. */
    uint64_t calls;
    uint64_t inferred;
    struct vt_cost self;
    struct vt_cost total;
};

struct vt_functions {
    GPtrArray *list;  /* struct vt_merged_function, by index */
    GPtrArray *flows; /* those added so far */
    GHashTable *by_routine;
    GHashTable *by_identity;
};

struct vt_functions *vt_functions_new(void);
void vt_functions_free(struct vt_functions *functions);

/* May be called while the routine's flow runs. */
const struct vt_merged_function *vt_functions_get(struct vt_functions *functions,
                                                  const struct vt_routine *routine);

/* Adds the costs of a flow that has run. */
void vt_functions_add(struct vt_functions *functions, const struct vt_flow *flow);

/* By build id or, where neither has one, by path. */
bool vt_same_build(const struct vt_file *a, const struct vt_file *b);

static inline const char *vt_merged_name(const struct vt_merged_function *function)
{
    return vt_routine_name(function->routine);
}

static inline void vt_cost_accumulate(struct vt_cost *sum, struct vt_cost cost)
{
    sum->instructions += cost.instructions;
    sum->ns += cost.ns;
    sum->wait_ns += cost.wait_ns;
}

enum vt_ranking {
    VT_BY_INSTRUCTIONS,
    VT_BY_WALL,
    VT_BY_WAIT,
};

static inline uint64_t vt_cost_by(struct vt_cost cost, enum vt_ranking ranking)
{
    return ranking == VT_BY_WALL   ? cost.ns
           : ranking == VT_BY_WAIT ? cost.wait_ns
                                   : cost.instructions;
}

/* For sorting: -1, 0 or 1, with the larger first. */
static inline int vt_descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

/* The time since the recording's start, which is what users see and type. */
static inline uint64_t vt_model_elapsed(const struct vt_model *model, uint64_t time_ns)
{
    return time_ns - MIN(time_ns, model->start.time_ns);
}

/* Whether any of its trace has timestamps. */
bool vt_model_is_timed(const struct vt_model *model);
