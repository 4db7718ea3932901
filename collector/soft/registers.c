#include "collector/soft/registers.h"

#include "collector/soft/operand.h"
#include "collector/soft/shapes.h"
#include "collector/soft/stubs.h"

struct vt_mark vt_registers_at(const struct vt_registers *registers,
                               const struct vt_unit_insn *insn)
{
    struct vt_mark mark = vt_mark_at(insn->address, insn->remaining);

    mark.rcx_saved = registers->rcx == VT_RCX_SAVED;
    return mark;
}

void vt_registers_mark(struct vt_registers *registers, struct vt_mark here)
{
    here.rcx_saved = registers->rcx == VT_RCX_SAVED;
    vt_cache_mark(registers->unit->cache, here);
    registers->copying = false;
}

/* Saving it again would chain each stub to the last, through memory. */
void vt_registers_take_rcx(struct vt_registers *registers, struct vt_mark here)
{
    bool saves = registers->rcx == VT_RCX_LIVE;

    registers->rcx = VT_RCX_SAVED;
    registers->copying = false;
    if (saves)
        vt_stub_begin(registers->unit->cache, here);
    else
        vt_registers_mark(registers, here);
}

void vt_registers_give_rcx(struct vt_registers *registers)
{
    vt_stub_end(registers->unit->cache);
    registers->rcx = VT_RCX_LIVE_AND_SAVED;
}

static void need_rcx(struct vt_registers *registers, const struct vt_unit_insn *insn)
{
    if (registers->rcx != VT_RCX_SAVED)
        return;
    vt_registers_mark(registers, vt_registers_at(registers, insn));
    vt_registers_give_rcx(registers);
}

void vt_registers_swap_r11(struct vt_registers *registers, bool to_program, struct vt_mark here)
{
    if (registers->r11_live == to_program)
        return;
    vt_registers_mark(registers, here);
    if (to_program)
        vt_stub_swap_in(registers->unit->cache);
    else
        vt_stub_swap_out(registers->unit->cache, registers->r11_changed);
    registers->r11_live = to_program;
    registers->r11_changed = false;
}

inline bool vt_registers_prepare(struct vt_registers *registers, const struct vt_unit_insn *insn)
{
    unsigned use =
        registers->rcx == VT_RCX_LIVE ? 0 : vt_shapes_rcx_use(registers->unit->shapes, insn);

    if (insn->shape.uses_r11)
        vt_registers_swap_r11(registers, true, vt_registers_at(registers, insn));
    if (use & VT_USE_READS)
        need_rcx(registers, insn);
    return use & VT_USE_WRITES;
}

inline void vt_registers_begin_copy(struct vt_registers *registers, const struct vt_unit_insn *insn)
{
    if (registers->copying)
        return;

    struct vt_mark here = vt_registers_at(registers, insn);

    here.where = VT_WHERE_COPY;
    vt_registers_mark(registers, here);
}

void vt_registers_copy(struct vt_registers *registers, const struct vt_unit_insn *insn,
                       uint64_t view)
{
    bool overwrites = vt_registers_prepare(registers, insn);

    if (registers->rcx == VT_RCX_SAVED && vt_operand_needs_register(insn, view))
        need_rcx(registers, insn);
    vt_registers_begin_copy(registers, insn);
    registers->copying = vt_operand_copy(registers->unit->cache, insn, view);
    registers->r11_changed |= insn->shape.writes_r11;
    if (overwrites) {
        registers->copying &= registers->rcx != VT_RCX_SAVED;
        registers->rcx = VT_RCX_LIVE;
    }
}
