/* Where lost trace leaves a stack open, the contexts that the recording has had so far stand in. */
#pragma once

#include "decoder/flow/engine.h"

/* The innermost frame that @a and @b share. */
struct vt_node *vt_shared_part(struct vt_node *a, struct vt_node *b);

/*
 * Of the contexts of @routine whose innermost callers are the @count @callers, the one that is the
 * fewest calls and returns away from @near, and of those the oldest; or NULL. Where it differs from
 * @near, the runner's sites become unknown.
 */
struct vt_node *vt_guess_context(struct vt_runner *runner, struct vt_node *near,
                                 const struct vt_routine *routine,
                                 const struct vt_return_site *const *callers, size_t count);
