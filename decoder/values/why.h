/*
 * Explains a function's cost by its sampled values.
 *
 * Calls are split into a costly class and the rest, by route where routes tell them apart and
 * otherwise by cost, and a condition is fitted to that class. It is reported only if it also holds
 * on the third of the calls that were kept out of the fit.
 */
#pragma once

#include "decoder/values/calls.h"

struct vt_finding {
    char *condition; /* each applies to the calls that earlier findings leave */
    double share_of_calls;
    double share_of_cost;
    double precision; /* both for its class, on held-out calls */
    double recall;
    char *growth;     /* "quadratic in n", or NULL */
    GPtrArray *calls; /* those that meet it and take its commonest route, by cost */
};

/* A function below the slowest calls, or their own, and its mean cost in a call. */
struct vt_divergence {
    const struct vt_routine *routine;
    double in_slow;
    double in_others;
};

struct vt_explanation {
    double mean_cost; /* of the calls with values */
    guint sampled;    /* calls with values */
    bool uniform;     /* they all cost about the same, on one route */
    char *tried;      /* the names of the values, or NULL */
    GArray *findings; /* struct vt_finding, costly first */
    /* Only when contrasting the slowest. */
    double slow_share;     /* of the calls */
    double slow_cost;      /* the least that one of them took */
    GArray *divergences;   /* struct vt_divergence, by the difference */
    GPtrArray *slow_calls; /* as a finding's calls */
    GPtrArray *other_calls;
};

/*
 * @calls are the `struct vt_observed_call *` of the function called @name. Unless @slowest_percent
 * is 0, the class is about that share of them, and they must be a sample of all its calls.
 */
struct vt_explanation *vt_explain(const GPtrArray *calls, const struct vt_census *census,
                                  const char *name, double slowest_percent);
void vt_explanation_free(struct vt_explanation *explanation);
VT_DEFINE_AUTO(vt_explanation, vt_explanation_free)
