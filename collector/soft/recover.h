/* Works out the program's own state from that of a thread stopped anywhere in vtrace's code. */
#pragma once

#include <sys/user.h>

#include "collector/soft/encoder.h"

struct vt_recovered {
    struct vt_position position;
    int reason; /* why it is in the runtime, or -1 */
};

/*
 * Rewrites @regs as they would be at an instruction boundary of the original program. @last is the
 * last word that the thread logged. Returns false, with @regs as they were, if it is outside.
 */
bool vt_recover(const struct vt_cache *cache, const struct vt_area *area,
                const struct vt_word *last, int memory_fd, struct user_regs_struct *regs,
                struct vt_recovered *recovered);

/* A general register, by its DWARF number. */
unsigned long long *vt_register(struct user_regs_struct *regs, unsigned number);
