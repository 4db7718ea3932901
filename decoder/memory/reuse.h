/*
 * Exact reuse distances: how many other lines were used since the last use of this one.
 *
 * Each use takes the next tick of a clock, and leaves a hole at the line's previous tick. The
 * distance is then the ticks in between that are no holes, which a tree of counts sums up.
 */
#pragma once

#include "decoder/memory/shadow.h"

#define VT_REUSE_LINE_BITS 6
#define VT_REUSE_MAX_LINES (1 << 22)
#define VT_REUSE_FIRST UINT64_MAX
#define VT_REUSE_LEVELS 4

/* It starts zeroed. */
struct vt_reuse {
    uint64_t last_line; /* plus 1 */
    uint32_t now;
    uint32_t start; /* earlier ticks are forgotten */
    uint32_t capacity;
    uint32_t **owners; /* by tick: the cell that holds it, plus 1 */
    uint64_t *holes;
    uint32_t *counts[VT_REUSE_LEVELS]; /* of holes: in each past word, in each 16 of those... */
    struct vt_shadow ticks;
    uint64_t forgotten; /* times that the limit was reached */
};

uint64_t vt_reuse_other(struct vt_reuse *reuse, uint64_t line);

/* VT_REUSE_FIRST if there was no last use. */
static inline uint64_t vt_reuse_distance(struct vt_reuse *reuse, uint64_t line)
{
    return line + 1 == reuse->last_line ? 0 : vt_reuse_other(reuse, line);
}

/* Forgets all uses so far. */
void vt_reuse_restart(struct vt_reuse *reuse);

void vt_reuse_clear(struct vt_reuse *reuse);
