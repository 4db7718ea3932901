/*
 * The profiles of sampled values: over all, by path and by calling context.
 *
 * A series is one named value of one function, from whichever sites: all its returns, clones and
 * inlined copies, in any number of recordings.
 */
#pragma once

#include "decoder/values/distribution.h"
#include "decoder/values/sample.h"

struct vt_series {
    uint32_t index; /* dense, in the order in which sites declare them */
    const struct vt_file *file;
    const struct vt_site *site;   /* the first that has it */
    const struct vt_field *field; /* the first that is available, if any is */
    const char *unavailable;      /* why it was, for some of its samples; or NULL */
    struct vt_distribution *all;
    GHashTable *by_context; /* from a struct vt_context to a distribution, or NULL */
    GPtrArray *routines;    /* in which it was sampled */
};

struct vt_series_share {
    const struct vt_series *series;
    struct vt_distribution *distribution;
};

struct vt_series_set {
    GPtrArray *series;
    GHashTable *by_name;
    GHashTable *by_site; /* to an array of the series of its fields */
    GHashTable *by_path; /* to a GArray of struct vt_series_share */
};

struct vt_series_set *vt_series_set_new(void);
void vt_series_set_free(struct vt_series_set *set);

/* The series of each field of @where, which must outlive @set. */
struct vt_series **vt_series_of_site(struct vt_series_set *set,
                                     const struct vt_recorded_site *where);

/* Each adds one sampled value to one of the profiles of @series. */
void vt_series_add_in_context(struct vt_series *series, const struct vt_context *context,
                              struct vt_value value, double weight);
void vt_series_add_on_path(struct vt_series_set *set, const struct vt_series *series,
                           const struct vt_path *path, struct vt_value value, double weight);

/* The struct vt_series_share of @paths taken together, by series. The array frees them. */
GArray *vt_series_on_paths(const struct vt_series_set *set, const struct vt_path *const *paths,
                           size_t count);
