/* The bytecodes that each thread ran, in order, whether they were interpreted or compiled. */
#pragma once

#include "decoder/flow/profile.h"
#include "decoder/jvm/java.h"

struct vt_ran_bytecode {
    const struct vt_java_method *method;
    const struct vt_bytecode *bytecode; /* NULL if the method is not known */
    int opcode;
    bool compiled;
    bool certain;
    bool opaque; /* it stands for an ambiguous span, within or after that bytecode */
};

typedef void vt_bytecode_fn(void *data, const struct vt_strand *strand,
                            const struct vt_ran_bytecode *ran);

/* Joins @flow, whose model has a JVM, before it runs. */
struct vt_tracker *vt_tracker_new(struct vt_flow *flow, vt_bytecode_fn *tell, void *data);
void vt_tracker_free(struct vt_tracker *tracker);
VT_DEFINE_AUTO(vt_tracker, vt_tracker_free)
