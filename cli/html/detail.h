/* What the page shows of one function: its costliest paths, over its source or its machine code. */
#pragma once

#include "cli/reading/assembly.h"
#include "cli/reading/source.h"
#include "cli/report/paths.h"

struct vt_detail_maker {
    struct vt_reading *reading;
    struct vt_path_values *values;
    struct vt_counts *counts;
    struct vt_sources *sources;
    struct vt_disassembler *disassembler;
};

/* @paths holds each `struct vt_merged_path` of @function, costliest first. */
json_object *vt_detail_make(const struct vt_detail_maker *maker,
                            const struct vt_merged_function *function, const GPtrArray *paths);
