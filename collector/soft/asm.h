/* The few x86-64 instructions that the translator writes. None of them changes the flags, unless it
 * says so. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/code/insn.h"
#include <string.h>

/* Registers by their encoding. */
enum vt_reg {
    VT_AX,
    VT_CX,
    VT_DX,
    VT_BX,
    VT_SP,
    VT_BP,
    VT_SI,
    VT_DI,
    VT_LOG_REGISTER = 11,
};

#define VT_CONDITION_NOT_EQUAL 5

/* Writes at @base + @at. A place is an offset from @base, and the thread's area is at place @area.
 */
struct vt_asm {
    uint8_t *base;
    int32_t area;
    uint32_t at;
};

static inline void vt_asm_bytes(struct vt_asm *a, const void *bytes, size_t size)
{
    uint32_t at = a->at;

    memcpy(a->base + at, bytes, size);
    a->at = at + size;
}

static inline void vt_asm_number(struct vt_asm *a, uint64_t value, size_t size)
{
    uint32_t at = a->at;

    memcpy(a->base + at, &value, sizeof(value));
    a->at = at + size;
}

/* Moves all 64 bits of @reg to a field of the area, and back. */
void vt_asm_to_area(struct vt_asm *a, uint32_t offset, unsigned reg);
void vt_asm_from_area(struct vt_asm *a, unsigned reg, uint32_t offset);
/* The same for ECX. */
void vt_asm_ecx_to_area(struct vt_asm *a, uint32_t offset);
void vt_asm_ecx_from_area(struct vt_asm *a, uint32_t offset);

/* With the operand [rcx * 8 + offset]. */
void vt_asm_load_indexed(struct vt_asm *a, int32_t offset);
void vt_asm_pop_indexed(struct vt_asm *a, int32_t offset);
/* RCX = the address of the place that entry RCX of the 32-bit table at place @table holds. Uses
 * RAX. */
void vt_asm_look_up(struct vt_asm *a, int32_t table);
void vt_asm_jump_rcx(struct vt_asm *a);

void vt_asm_set(struct vt_asm *a, unsigned reg, uint64_t value);
/* reg += value, by lea. */
void vt_asm_add(struct vt_asm *a, enum vt_reg reg, int32_t value);
/* ECX = the low 16 bits of @reg, or of a field. */
void vt_asm_low_half(struct vt_asm *a, enum vt_reg reg);
void vt_asm_low_half_of_area(struct vt_asm *a, uint32_t offset);
/* CX = SP, which keeps the rest of RCX. */
void vt_asm_merge_sp(struct vt_asm *a);
/* RCX = [reg] */
void vt_asm_load(struct vt_asm *a, enum vt_reg reg);
/* dword [r11] = value */
void vt_asm_store_word(struct vt_asm *a, uint32_t value);
/* [r11 + offset] = RCX */
void vt_asm_store_rcx(struct vt_asm *a, int32_t offset);
/* RCX = reg + offset */
void vt_asm_sum(struct vt_asm *a, unsigned reg, int32_t offset);
/* ECX = CH */
void vt_asm_second_byte(struct vt_asm *a);
/* prefetchw [r11 + offset] */
void vt_asm_prefetch_log(struct vt_asm *a, int32_t offset);
/* ECX = bits 8 to 15 of R11 */
void vt_asm_second_log_byte(struct vt_asm *a);
/* Makes RCX zero if it holds @address, and something else if not. */
void vt_asm_zero_if_equal(struct vt_asm *a, uint64_t address);

void vt_asm_push_rcx(struct vt_asm *a);
void vt_asm_pop_rcx(struct vt_asm *a);
/* May use RCX. */
void vt_asm_push_value(struct vt_asm *a, uint64_t value);
void vt_asm_ret(struct vt_asm *a);

/* Moves the arithmetic flags to AX, as lahf and seto do, and back. */
void vt_asm_flags_to_ax(struct vt_asm *a);
void vt_asm_flags_from_ax(struct vt_asm *a);
/* Sets the flags by comparing the 1, 4 or 8 bytes at [rcx + offset] with @bytes. May use RAX. */
void vt_asm_compare(struct vt_asm *a, int32_t offset, const uint8_t *bytes, size_t size);

/* Each branch returns the place of its displacement, for vt_asm_link(). */
uint32_t vt_asm_jump(struct vt_asm *a, int64_t to);
uint32_t vt_asm_call(struct vt_asm *a, int64_t to);
uint32_t vt_asm_branch(struct vt_asm *a, unsigned condition, int64_t to);
/* One store, which other threads see whole if the displacement is aligned. */
void vt_asm_link(struct vt_asm *a, uint32_t displacement, int64_t to);
/* Pads so that the displacement of a jump or call that comes next is aligned. */
void vt_asm_align_link(struct vt_asm *a);
/* Pads, with code that must not run, to a multiple of @size. */
void vt_asm_align(struct vt_asm *a, uint32_t size);

/* Short branches, which vt_asm_link_short() aims afterwards. It takes 0 for no branch. */
uint32_t vt_asm_short_jump(struct vt_asm *a);
uint32_t vt_asm_short_branch(struct vt_asm *a, unsigned condition);
uint32_t vt_asm_jrcxz(struct vt_asm *a);
void vt_asm_link_short(struct vt_asm *a, uint32_t displacement, uint32_t to);
uint32_t vt_asm_short_target(const struct vt_asm *a, uint32_t displacement);
/* Makes one a jump, by changing one byte. */
void vt_asm_always_branch(struct vt_asm *a, uint32_t displacement);

static inline unsigned vt_dwarf_number(unsigned reg)
{
    static const uint8_t low[] = {0, 2, 1, 3, 7, 6, 4, 5};

    return reg < sizeof(low) ? low[reg] : reg;
}

static inline bool vt_fits_32(int64_t value)
{
    return value == (int32_t)value;
}
