/* Calls as examples to learn from, and their division into a costly class and the rest. */
#pragma once

#include "decoder/values/condition.h"

/*
 * Chooses the @features of the function called @name, and returns a `struct vt_example *` for each
 * call that has them, by cost. Free the features' names with g_free().
 */
GPtrArray *vt_examples_new(const GPtrArray *calls, const char *name, struct vt_features *features);

/*
 * Reweights @examplesso that each class of cost has as many calls as
 * @census counted. That removes most of the noise of sparse sampling. An empty one changes nothing.
 */
void vt_examples_calibrate(const GPtrArray *examples, const struct vt_census *census);

struct vt_split {
    double explained; /* the share of the variance of log cost that lies between the classes */
    double ratio;     /* of their geometric mean costs; 0 if there is only one class */
};

/* Each marks the costlier class among @examples, which are in order of cost, as positive. */
struct vt_split vt_split_by_cost(const GPtrArray *examples);
struct vt_split vt_split_by_route(const GPtrArray *examples);

/* The calls of those @examples that take the commonest route. */
GPtrArray *vt_typical_calls(const GPtrArray *examples);

/* For sorting a GPtrArray of examples. */
int vt_example_compare_cost(const void *left, const void *right);
