/* A `vtrace report functions --json` that was saved as a baseline. */
#pragma once

#include "cli/reading/reading.h"

/* Sets *@report to the report at @path, or to NULL if that is some other input. */
bool vt_saved_read(const char *path, json_object **report, GError **error);

/* Whether it is a whole report of functions, with the figures that @ranking needs. */
bool vt_saved_check(const json_object *report, const char *path, enum vt_ranking ranking,
                    GError **error);

struct vt_saved_function {
    uint64_t calls;
    uint64_t self;
    uint64_t total;
};

struct vt_saved_function vt_saved_costs(const json_object *row, enum vt_ranking ranking);
