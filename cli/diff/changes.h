/*
 * Figures from the recordings of two sides, matched by name so that the builds may differ.
 *
 * A figure has one sample for each recording, 0 where that recording lacks it, and a side's value
 * is their median.
 */
#pragma once

#include "cli/reading/reading.h"

enum vt_side {
    VT_OLD,
    VT_NEW,
};

struct vt_figure {
    char *label;
    uint64_t *samples[2];
    bool seen[2];
};

struct vt_spread {
    uint64_t least;
    uint64_t median;
    uint64_t most;
};

struct vt_function_change {
    struct vt_figure total; /* its label is the function's name, without clone suffixes */
    struct vt_figure self;
    struct vt_figure calls;
    uint64_t part_total;    /* of its `.part` clones, in the recording that is being read */
    size_t outermost;       /* its least depth on the last stack that held it */
    GHashTable *paths;      /* struct vt_figure, by lines from the function's start */
    json_object *values[2]; /* an object with `values`, from the first recording of each side */
};

struct vt_changes {
    size_t recordings[2];
    bool has_saved_report; /* so there are no paths, values or system calls to compare */
    struct vt_figure whole;
    GHashTable *functions;  /* struct vt_function_change */
    GHashTable *syscalls;   /* struct vt_figure */
    GHashTable *facts;      /* what should be equal on both sides: the CPU, each library's build */
    struct vt_table *table; /* takes the notes, and the marks of inexact sides */
};

/* Reads @paths, which hold one list for each side. */
struct vt_changes *vt_changes_load(const struct vt_reading_options *options,
                                   GPtrArray *const paths[2], struct vt_table *table,
                                   GError **error);
void vt_changes_free(struct vt_changes *changes);
VT_DEFINE_AUTO(vt_changes, vt_changes_free)

struct vt_spread vt_figure_spread(const struct vt_changes *changes, const struct vt_figure *figure,
                                  enum vt_side side);
