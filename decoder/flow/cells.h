/*
 * The flow's hot loop. A cell remembers what one step does to one context, and counts how often
 * that happens. Only when it is evicted or flushed is its count shared out among the contexts that
 * the step passes through.
 */
#pragma once

#include "decoder/flow/engine.h"

/* The most return sites that a cell can leave on the stack. */
#define VT_CELL_SITES 4

void vt_cells_init(struct vt_engine *engine);
void vt_cells_free(struct vt_engine *engine);

/* Makes room for the steps that the atlas has now. */
void vt_cells_reserve(struct vt_engine *engine);

/*
 * Takes steps from @steps on, and returns the first that it did not take: one at @end, one past
 * @instructions, or one that has to go block by block.
 */
const uint32_t *vt_cells_run(struct vt_runner *runner, const uint32_t *steps, const uint32_t *end,
                             uint64_t instructions);

/* Shares out all counts and forgets every cell. */
void vt_cells_flush(struct vt_engine *engine);
