/*
 * The instructions that fill a record, at @offset from the log's pointer. None changes the flags,
 * and each may write up to 16 bytes whatever its size.
 */
#pragma once

#include "collector/soft/asm.h"
#include "lib/code/operands.h"

void vt_move_general(struct vt_asm *a, unsigned offset, unsigned reg);
void vt_move_mask(struct vt_asm *a, unsigned offset, unsigned reg, unsigned size);

/* Mixing @legacy encodings with others is slow, so it follows the program's. */
void vt_move_vector(struct vt_asm *a, unsigned offset, unsigned reg, unsigned size, bool legacy);

/* RCX = the address of @memory within its segment, or the base of that segment. */
void vt_move_address(struct vt_asm *a, const struct vt_memory_operand *memory);
void vt_move_segment_base(struct vt_asm *a, uint8_t segment_prefix);

/* RCX = the 1, 2, 4 or 8 bytes at [rcx + @offset]. @segment_prefix may be 0. */
void vt_move_peek(struct vt_asm *a, uint8_t segment_prefix, unsigned offset, unsigned size);
