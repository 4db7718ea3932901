/* How often each instruction ran and where each branch went, from the flows' edges. */
#pragma once

#include "decoder/views/functions.h"

struct vt_destination {
    const struct vt_merged_function *function;
    uint64_t offset;
    uint64_t count;
};

struct vt_counted_insn {
    const struct vt_file *file;
    uint64_t offset;
    struct vt_cost cost; /* its instructions are the times that it ran */
    uint64_t target;     /* of a direct branch, taken or not */
    uint64_t taken;
    uint64_t not_taken;
    /* Where it went when taken, commonest first. Returns have none. */
    const struct vt_destination *destinations;
    uint32_t destination_count;
    uint8_t size;
    uint8_t kind; /* enum vt_insn_kind */
};

/* The instructions of one function that ran, by offset. */
struct vt_counted_code {
    const struct vt_merged_function *function;
    const struct vt_counted_insn *insns;
    size_t count;
};

struct vt_counts;

/* The flows of @functions must have run with VT_NEED_EDGES. */
struct vt_counts *vt_counts_new(struct vt_functions *functions);
void vt_counts_free(struct vt_counts *counts);
VT_DEFINE_AUTO(vt_counts, vt_counts_free)

/* Worked out on first use. It lives as long as @counts. */
struct vt_counted_code vt_counts_of(struct vt_counts *counts,
                                    const struct vt_merged_function *function);

/* The index of the first instruction at or after @offset. */
size_t vt_counted_code_find(struct vt_counted_code code, uint64_t offset);

/* Whether it is a conditional or an indirect branch, other than a return. */
static inline bool vt_insn_chooses(const struct vt_counted_insn *insn)
{
    return insn->kind == VT_INSN_BRANCH || insn->kind == VT_INSN_INDIRECT_JUMP ||
           insn->kind == VT_INSN_INDIRECT_CALL;
}
