/*
 * Whole calls with their values, route and cost: a bounded sample of them for each routine.
 *
 * It is a priority sample, which favours costly calls and those with values, and scales each call
 * that it keeps so that sums stay unbiased.
 */
#pragma once

#include "decoder/values/series.h"

#define VT_CALL_MAX_VALUES 32
#define VT_CALL_MAX_STEPS 16
#define VT_CALL_MAX_CALLEES 24

struct vt_call_value {
    const struct vt_series *series;
    struct vt_value value;
    double weight; /* of its sample */
};

struct vt_call_step {
    const struct vt_path *path;
    uint64_t repeats;
};

struct vt_call_callee {
    const struct vt_routine *routine;
    double cost; /* its own, at any depth below the call */
};

struct vt_observed_call {
    double cost;
    double scale;
    struct vt_call_value *values; /* the first of each series, and no results */
    struct vt_call_step *steps;   /* its distinct paths, in order of first appearance */
    struct vt_call_callee *callees;
    uint8_t value_count;
    uint8_t step_count;
    uint8_t callee_count;
    double importance;
    double priority;
};

/* How many calls there were of each cost, in steps of half an octave. */
#define VT_CENSUS_SIZE 128

struct vt_census {
    double calls[VT_CENSUS_SIZE];
};

static inline unsigned vt_census_class(double cost)
{
    uint64_t whole = (uint64_t)cost | 2;
    unsigned octave = 63 - __builtin_clzll(whole);

    return 2 * octave + (whole >> (octave - 1) & 1);
}

struct vt_call_set {
    GPtrArray *calls;        /* struct vt_observed_call */
    struct vt_census census; /* of all calls, with values or not; empty unless it was asked for */
    uint64_t offered;
    double mean_cost;
    double threshold;
};

struct vt_call_set *vt_call_set_new(void);
void vt_call_set_free(struct vt_call_set *set);

/* May keep a copy of @call, and forgets others once there are @limit. */
void vt_call_set_offer(struct vt_call_set *set, const struct vt_observed_call *call, guint limit);

/* Sets the scale of each call. */
void vt_call_set_finish(struct vt_call_set *set);

/* The value of @series in @call, or NULL. */
const struct vt_call_value *vt_call_value(const struct vt_observed_call *call,
                                          const struct vt_series *series);

/* The same for calls that enter and leave alike and run the same loops. */
uint64_t vt_call_route(const struct vt_observed_call *call);

/*
 * The share of the cost of @calls that goes to those whose arguments an earlier one had too. 0 if
 * they are all addresses, whose targets may well have changed.
 */
double vt_calls_repeated_share(const GPtrArray *calls);
