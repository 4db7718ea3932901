/* Ways through the code that the trace does not show. */
#pragma once

#include "decoder/flow/atlas.h"

/*
 * The trace starts at @offset in @block, in the middle of its routine. Unless the routine's graph
 * has that instruction, this adds a way to it from the entry, so that the loops around it get their
 * true headers.
 */
void vt_route_from_entry(struct vt_scout *scout, const struct vt_block *block, uint64_t offset);

/*
 * If there is only one way of at most @most instructions from @from to the start of @to,
 * appends its blocks to @blocks. Returns follow the @depth @sites of the stack at @from.
 */
bool vt_route_only_way(struct vt_scout *scout, const struct vt_block *from, const uint32_t *sites,
                       uint32_t depth, const struct vt_block *to, uint64_t most, GPtrArray *blocks);

/* Appends to @blocks the part of @block before @offset, if there is any. */
void vt_route_add_head(struct vt_scout *scout, const struct vt_block *block, uint64_t offset,
                       GPtrArray *blocks);
