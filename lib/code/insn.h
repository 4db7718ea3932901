/* What control-flow tracing needs to know of an instruction, on any architecture. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VT_INSN_MAX_SIZE 15

enum vt_insn_kind {
    VT_INSN_PLAIN,
    VT_INSN_BRANCH, /* conditional, to @target */
    VT_INSN_JUMP,
    VT_INSN_CALL,
    VT_INSN_INDIRECT_JUMP,
    VT_INSN_INDIRECT_CALL,
    VT_INSN_RETURN,
    VT_INSN_SYSCALL,
    VT_INSN_FAR,  /* any other change of segment or privilege: int, iret, far calls */
    VT_INSN_TRAP, /* always faults in user mode: ud2, hlt */
};

enum vt_insn_flag {
    VT_INSN_WAYPOINT = 1,        /* no branch, but its trace has an atom for it: isb */
    VT_INSN_WAITS = 2,           /* the same, on trace units that are set to: wfi, wfe */
    VT_INSN_WRITES_TRACE = 4,    /* ptwrite */
    VT_INSN_SWITCHES_STACK = 8,  /* loads the stack pointer from outside its frame */
    VT_INSN_SWITCHES_SPACE = 16, /* writes CR3, which may stop tracing */
    VT_INSN_DOUBTFUL = 32,       /* a bytecode that the trace leaves open to doubt */
};

struct vt_insn {
    uint64_t target;
    uint8_t size;
    uint8_t kind;  /* enum vt_insn_kind */
    uint8_t flags; /* enum vt_insn_flag */
};

static inline bool vt_kind_is_call(enum vt_insn_kind kind)
{
    return kind == VT_INSN_CALL || kind == VT_INSN_INDIRECT_CALL;
}

static inline bool vt_insn_is_call(const struct vt_insn *insn)
{
    return vt_kind_is_call(insn->kind);
}
