/*
 * Makes system calls on behalf of a stopped thread, at a `syscall` instruction that the process
 * already has. Signals wait meanwhile, and the thread runs nothing else.
 */
#pragma once

#include <stdint.h>
#include <sys/user.h>

#include "collector/soft/stop.h"
#include "lib/base/error.h"

struct vt_injector {
    pid_t tid;
    uint64_t instruction;
    struct user_regs_struct saved;
    uint64_t signal_mask;
    bool lost; /* the thread is dying */
};

/* Keeps *@instruction on a `syscall` in the code of @tid, whose memory is open as @memory_fd. */
bool vt_inject_find(pid_t tid, int memory_fd, uint64_t *instruction, GError **error);

/* The thread is at a trap, or on its way out of a system call. */
void vt_inject_begin(struct vt_injector *injector, pid_t tid, uint64_t instruction);

/* Returns the result, or -1 with errno set. */
long vt_inject(struct vt_injector *injector, long number, const uint64_t arguments[6]);
#define VT_INJECT(injector, number, ...)                                                           \
    vt_inject(injector, number, (const uint64_t[6]){__VA_ARGS__})

/* Leaves the thread at a trap, as it was. Returns whether job control has it stopped. */
bool vt_inject_end(struct vt_injector *injector);
