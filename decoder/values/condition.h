/*
 * Conditions on sampled values, and the search for the simplest that picks out a class of calls.
 *
 * A condition is a few terms joined by "or", each a few tests joined by "and". No test compares an
 * address with anything but null: that would only describe one run's allocator.
 */
#pragma once

#include "decoder/values/calls.h"

#define VT_MAX_FEATURES 12
#define VT_MAX_TERMS 3
#define VT_MAX_TESTS 3

struct vt_feature {
    const struct vt_series *series;
    char *name;
    bool address;
};

struct vt_example {
    const struct vt_observed_call *call;
    const struct vt_value *values[VT_MAX_FEATURES]; /* NULL where it was not sampled */
    double weight;
    bool held_out; /* it measures conditions, and never helps to choose them */
    bool positive;
};

struct vt_features {
    unsigned count;
    struct vt_feature list[VT_MAX_FEATURES];
};

enum vt_test_kind {
    VT_TEST_EQUAL,
    VT_TEST_ABOVE,
    VT_TEST_AT_LEAST,
    VT_TEST_BIT,
    VT_TEST_PREFIX,
    VT_TEST_EQUAL_OTHER, /* these two compare two features */
    VT_TEST_ABOVE_OTHER,
};

struct vt_test {
    enum vt_test_kind kind;
    bool negated;
    unsigned feature;
    unsigned other;
    struct vt_value constant;
};

struct vt_conjunction {
    unsigned count;
    struct vt_test tests[VT_MAX_TESTS];
};

struct vt_condition {
    unsigned count; /* 0 holds for nothing */
    struct vt_conjunction terms[VT_MAX_TERMS];
};

/* Whether it makes sense to ask if @feature is larger than something. */
bool vt_feature_is_ordered(const struct vt_feature *feature);

bool vt_test_holds(const struct vt_features *features, const struct vt_test *test,
                   const struct vt_example *example);
bool vt_condition_holds(const struct vt_features *features, const struct vt_condition *condition,
                        const struct vt_example *example);

/* `len > 4096 && op == PUT`, or its opposite. Free it with g_free(). */
char *vt_condition_format(const struct vt_features *features, const struct vt_condition *condition,
                          bool opposite);

/* Fits the positive ones among the `struct vt_example *` that are not held out. */
struct vt_condition vt_condition_fit(const struct vt_features *features, const GPtrArray *examples);
