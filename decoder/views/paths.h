/* The paths of several flows as one list. */
#pragma once

#include "decoder/views/counts.h"

struct vt_merged_path {
    const struct vt_merged_function *function;
    const struct vt_path *const *copies; /* the same path, in each flow that took it */
    size_t copy_count;
    uint64_t count;
    struct vt_cost cost; /* without callees */
};

struct vt_merged_paths {
    GArray *list; /* struct vt_merged_path, costliest first */
    GPtrArray *copies;
};

/*
 * The flows of @functions must have run with VT_NEED_PATHS. A path's time is the mean time of its
 * instructions, from @counts; if that is NULL, it is zero.
 */
struct vt_merged_paths *vt_merged_paths_new(struct vt_functions *functions,
                                            struct vt_counts *counts, enum vt_ranking ranking);
void vt_merged_paths_free(struct vt_merged_paths *paths);
VT_DEFINE_AUTO(vt_merged_paths, vt_merged_paths_free)
