/*
 * The code that logs operands and allocations, for `record --memory`.
 *
 * A record is built beyond the log's pointer, which then moves past it in one step: before the
 * instruction if all is known by then, and otherwise after it.
 */
#pragma once

#include "collector/soft/registers.h"
#include "lib/code/operands.h"

struct vt_logging {
    struct vt_cache *cache;
    struct vt_registers *registers;
    const struct vt_unit_insn *insn;
    struct vt_operands operands; /* of that instruction */
    uint32_t room;               /* what may be logged before the segment must be checked again */
};

/* Whether the function of @code is one whose results are heap blocks. */
bool vt_logging_is_allocator(const struct vt_code *code);

/* Makes @insn of @code the current instruction, and returns whether any code goes before it. */
bool vt_logging_prepare(struct vt_logging *logging, const struct vt_code *code,
                        const struct vt_unit_insn *insn);

/* R11 must be the log's for both. The second is for when vt_cache.owes_from is set. */
void vt_logging_before(struct vt_logging *logging, const struct vt_code *code);
void vt_logging_after(struct vt_logging *logging, struct vt_mark after);
