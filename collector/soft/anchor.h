/* A copy of a thread's stack, taken in a moment and unwound once the thread runs again. */
#pragma once

#include <sys/user.h>

#include "collector/soft/space.h"

#define VT_ANCHOR_MAX_FRAMES 512

struct vt_anchor;

/* Free it with g_free(). */
struct vt_anchor *vt_anchor_new(pid_t tid, const struct user_regs_struct *regs);

/* Stores the return addresses, innermost first, and returns how many there are. */
size_t vt_anchor_unwind(struct vt_anchor *anchor, struct vt_space *space,
                        uint64_t returns[VT_ANCHOR_MAX_FRAMES]);
