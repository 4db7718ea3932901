/*
 * A recording's raw trace, for decoders that know one fixed layout of code for a whole file.
 *
 * A thread's trace is one part for as long as no address changes its meaning, as it may at an exec,
 * a dlopen or a change to generated code.
 */
#pragma once

#include "decoder/flow/flow.h"

struct vt_moment {
    const struct vt_space *space;
    uint64_t time_ns;
};

/* Each `struct vt_mapping` with code at @now or, if @before has the same space, those new since. */
GArray *vt_layout_change(struct vt_moment before, struct vt_moment now);

struct vt_trace_part {
    const struct vt_stream *stream; /* its first */
    const struct vt_thread *thread; /* NULL for one CPU's share of a trace */
    unsigned number;                /* from 1, among the parts of its thread or CPU */
    GPtrArray *pieces;              /* struct vt_piece */
    GArray *mappings; /* struct vt_mapping, by address, cut to the code that there is */
};

/* Each `struct vt_piece` that the thread and the times of @options touch. */
GPtrArray *vt_pieces_within(const struct vt_model *model, const struct vt_flow_options *options);

/* Those pieces, as `struct vt_trace_part`s. */
GPtrArray *vt_trace_parts(const struct vt_model *model, const struct vt_flow_options *options);
