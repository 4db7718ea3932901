/* Ways through the code that the trace does not show. */
#pragma once

#include "decoder/flow/atlas.h"

/*
 * The trace starts at @offset in @block, in the middle of its routine. Unless the routine's graph
 * has that instruction, this adds a way to it from the entry, so that the loops around it get their
 * true headers.
 */
void vt_route_from_entry(struct vt_scout *scout, const struct vt_block *block, uint64_t offset);
