/*
 * Where the program's RCX and R11 are while its instructions are being copied. Each moves only when
 * it has to, and the marks say where.
 */
#pragma once

#include "collector/soft/unit.h"

struct vt_registers {
    struct vt_unit *unit;
    enum {
        VT_RCX_LIVE,
        VT_RCX_LIVE_AND_SAVED,
        VT_RCX_SAVED
    } rcx;
    bool r11_live;
    bool r11_changed;
    bool copying; /* a VT_WHERE_COPY mark covers the next instruction */
};

/* Just before @insn. */
struct vt_mark vt_registers_at(const struct vt_registers *registers,
                               const struct vt_unit_insn *insn);

/* Marks the code that comes next as @here. */
void vt_registers_mark(struct vt_registers *registers, struct vt_mark here);

/* After this RCX is vtrace's to use, under @here. */
void vt_registers_take_rcx(struct vt_registers *registers, struct vt_mark here);

/* And after this the program's again. */
void vt_registers_give_rcx(struct vt_registers *registers);

void vt_registers_swap_r11(struct vt_registers *registers, bool to_program, struct vt_mark here);

/* Gives @insn the registers that it names. Returns whether it overwrites a saved RCX. */
bool vt_registers_prepare(struct vt_registers *registers, const struct vt_unit_insn *insn);

/* What comes next stands for @insn, byte for byte. */
void vt_registers_begin_copy(struct vt_registers *registers, const struct vt_unit_insn *insn);

/* Copies a plain instruction. */
void vt_registers_copy(struct vt_registers *registers, const struct vt_unit_insn *insn,
                       uint64_t view);
