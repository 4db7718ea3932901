/*
 * The rules for stacks that need more than a context: longjmp and exceptions, signals, switches
 * between fibres, and finding the stack where a trace begins or resumes.
 */
#pragma once

#include "decoder/flow/engine.h"

/* Control goes from the last instruction of @from to @to. */
void vt_stack_move(struct vt_runner *runner, const struct vt_block *from,
                   const struct vt_block *to);

/* Tracing is on again at @to, which is not where it stopped. */
void vt_stack_resume(struct vt_runner *runner, const struct vt_block *to);

/* An interrupt takes control to @handler; or something else takes it to @to, with no new frame. */
void vt_stack_interrupt(struct vt_runner *runner, const struct vt_block *handler);
void vt_stack_divert(struct vt_runner *runner, const struct vt_block *to);

/* Ends every frame, and remembers the stack for vt_stack_find(). */
void vt_stack_cut(struct vt_runner *runner);

/* Forgets that too, and the stacks that are switched out. */
void vt_stack_forget(struct vt_runner *runner);

/*
 * Gives an empty stack its frames, with @block running on top. @callers, of struct vt_return_site,
 * are those known to lie below it, innermost first. If they are not @complete, the rest is guessed
 * from the stack before the cut; @within_call says that it was cut by code that is missing.
 */
void vt_stack_find(struct vt_runner *runner, const struct vt_block *block, const GPtrArray *callers,
                   bool complete, bool within_call);
