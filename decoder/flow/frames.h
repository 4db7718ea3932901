/*
 * Pushing and popping frames: the filters that follow the stack, the paths that frames walk, and
 * what profiles are told. If the flow keeps no frames, only the context changes.
 *
 * Every call has a pace, which a tail call takes over. Only a frame that a profile watches or holds
 * is tracked, and has its struct vt_frame filled in.
 */
#pragma once

#include "decoder/flow/engine.h"

/* Makes room for the return sites and paces of any context, and for @more. */
void vt_stack_reserve(struct vt_runner *runner, size_t more);
void vt_stack_clear(struct vt_stack *stack);

/* @node is a child of the top. */
void vt_frames_push(struct vt_runner *runner, struct vt_node *node, enum vt_enter how);
void vt_frames_pop_to(struct vt_runner *runner, struct vt_node *kept, enum vt_leave how);

/* Makes the regular @change that @move calls for. */
void vt_frames_change(struct vt_runner *runner, const struct vt_move *move,
                      const struct vt_change *change);

/* Pushes frames until @node is the top. They are found rather than entered. */
void vt_frames_find(struct vt_runner *runner, struct vt_node *node);

/* Exchanges the runner's stack with @other. Either may be empty. */
void vt_frames_switch(struct vt_runner *runner, struct vt_stack *other);

/* Ends every frame of a stack that is switched out, and clears it. */
void vt_frames_abandon(struct vt_runner *runner, struct vt_stack *parked);

/* The top frame finished @count @laps. */
void vt_frames_lap(struct vt_runner *runner, const struct vt_lap *laps, uint32_t count);

/* Shows the top frame to profiles, and afterwards stops tracking it unless one of them holds it. */
void vt_frames_show(struct vt_runner *runner);
void vt_frames_hide(struct vt_runner *runner);

/* Works out when the newest frames started. Call it before the clock changes. */
void vt_frames_date(struct vt_runner *runner);

/* Works out again what an instruction counts for, after the weight or the rate changed. */
void vt_frames_weigh(struct vt_runner *runner);

/* Takes note of what profiles now ask for as their least_instructions. */
void vt_frames_note_least(struct vt_engine *engine);

/* Opens or closes the runner's filter. */
void vt_frames_open(struct vt_runner *runner, bool open);

/* A bit for each profile that watches every frame of @routine. */
unsigned vt_frames_watchers(struct vt_engine *engine, const struct vt_routine *routine);

static inline struct vt_pace *vt_top_pace(const struct vt_runner *runner)
{
    return vt_pace_at(&runner->stack, runner->stack.top->sites);
}
