/*
 * The bytecodes between two that compiled code was seen to run.
 *
 * A compiler moves plain instructions about, but keeps its branches and calls in order. So only
 * those are evidence, and the rest merely vote between routes.
 */
#pragma once

#include "decoder/jvm/java.h"

/* A bytecode within a stack of inlined calls. Equal spots are one object. */
struct vt_spot {
    const struct vt_spot *caller; /* NULL in the method that was compiled */
    struct vt_java_method *method;
    uint64_t index;
};

struct vt_stop {
    const struct vt_spot *spot;
    bool certain;
    bool
        opaque; /* it stands for bytecodes that are not known, which ran within or after the spot */
};

struct vt_route {
    bool found; /* or else it has only its two ends */
    size_t count;
    struct vt_stop stops[];
};

struct vt_journey {
    struct vt_java_code *code;
    const struct vt_spot *from; /* which has run; NULL for the method's entry */
    const struct vt_spot *to;   /* NULL for its return */
    bool threw;                 /* an exception came out of @from */
    const GPtrArray *seen;      /* the spots of the instructions in between */
};

struct vt_router {
    struct vt_java *java;
    struct vt_dict spots;
    struct vt_dict places;  /* by code, an array of each place's spot */
    struct vt_dict inlined; /* by code and invocation, a list of the first spots of its callees */
    struct vt_arena arena;
};

void vt_router_clear(struct vt_router *router);

/* NULL if the instruction at @address belongs to no bytecode. */
const struct vt_spot *vt_router_spot(struct vt_router *router, struct vt_java_code *code,
                                     uint64_t address);

/* It ends with the journey's end, and lives as long as @router. */
const struct vt_route *vt_router_find(struct vt_router *router, const struct vt_journey *journey);

static inline const struct vt_bytecode *vt_spot_bytecode(const struct vt_spot *spot)
{
    return &spot->method->bytecodes[spot->index];
}

static inline bool vt_spot_chooses(const struct vt_spot *spot)
{
    return vt_spot_bytecode(spot)->kind == VT_INSN_BRANCH ||
           vt_spot_bytecode(spot)->kind == VT_INSN_INDIRECT_JUMP;
}
