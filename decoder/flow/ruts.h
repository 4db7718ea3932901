/*
 * A rut is a step's plan with its outcome worked out, for one set of trails in the frames that it
 * goes through. Taking it needs no loop and no decision but whether it applies.
 *
 * A step has one rut, or several among which the step before chooses, since that mostly settles the
 * trails. So a rut can be fetched well before it is needed.
 */
#pragma once

#include "decoder/flow/plan.h"

/* One cache line. Levels count from the lowest that the plan reaches. */
struct vt_rut {
    uint64_t units;
    uint32_t found[VT_RUT_LEVELS];  /* the trails, from the top down; 0 where any will do */
    uint32_t left[VT_RUT_LEVELS];   /* and afterwards, by level */
    uint16_t starts[VT_RUT_LEVELS]; /* the positions at which frames start, from @first_started */
    uint32_t step;                  /* 0 if it is free */
    uint8_t first_started;
    uint8_t reach; /* these as in the plan */
    uint8_t ended;
    uint16_t instructions;
} __attribute__((aligned(64)));

/* A step's ruts start at its range's top bits, and its low byte is a mask for the step before. */
struct vt_ruts {
    struct vt_rut *all; /* the first is never used */
    uint32_t count;
    uint32_t *ranges; /* by step */
};

struct vt_ruts *vt_ruts_new(void);
void vt_ruts_free(struct vt_ruts *ruts, size_t step_capacity);

static inline struct vt_rut *vt_rut_for(const struct vt_ruts *ruts, uint32_t before, uint32_t step)
{
    uint32_t range = ruts->ranges[step];

    return &ruts->all[(range >> 8) + (before * 0x9e3779b1 >> 24 & range)];
}

/* As vt_plan_take(), for a @step whose @rut does not apply. It may make one that does. */
void vt_rut_miss(struct vt_runner *runner, struct vt_node *top, struct vt_rut *rut, uint32_t step,
                 uint64_t instructions);

/* The same, by @rut. False, with nothing done, if that does not apply. */
VT_ALWAYS_INLINE bool vt_rut_take(struct vt_runner *runner, const struct vt_node *top,
                                  struct vt_rut *rut, uint64_t instructions)
{
    struct vt_pace *pace = vt_pace_at(&runner->stack, top->sites);
    uint64_t differs = !rut->step;

#pragma GCC unroll 8
    for (int i = 0; i < VT_RUT_LEVELS; i++)
        differs |= (uint64_t)(pace[-i].trail ^ rut->found[i]) * rut->found[i];
    if (G_UNLIKELY(differs || vt_plan_needs_frames(runner, top, rut->reach, rut->ended,
                                                   instructions + rut->instructions)))
        return false;
    rut->units += runner->units;
    pace -= rut->reach - 1;

    struct vt_pace *started = pace + rut->first_started;

#pragma GCC unroll 8
    for (int i = 0; i < VT_RUT_LEVELS; i++) {
        pace[i].trail = rut->left[i];
        started[i].entry = (struct vt_entry){instructions + rut->starts[i]};
    }
    return true;
}

/* Hands in their counts to the plans. */
void vt_ruts_settle(struct vt_engine *engine);
