/*
 * The system calls that matter to tracing.
 *
 * The runtime hands these over, and they run at their original address under ptrace: a new thread
 * or process then starts outside vtrace's code, whatever becomes of vtrace.
 */
#pragma once

#include <sys/user.h>

#include "collector/soft/space.h"

#define VT_PRIVILEGED_PROGRAM                                                                      \
    "%s gains privileges, which it would lose under ptrace; run vtrace as root"
#define VT_ADDRESS_SPACE_LIMITED                                                                   \
    "its address space is limited (ulimit -v), and tracing would use that up"
#define VT_SHADOW_STACK "it uses a shadow stack"

/* Fills in the enum vt_syscall_action of each number. */
void vt_syscalls_classify(uint8_t actions[VT_SYSCALLS]);

enum vt_syscall_action vt_syscall_action(uint64_t number);

/*
 * Whether @tid, which is stopped at a `syscall`, can go through with it while traced. If not, the
 * error says why, and *@other may name a thread that must be let go as well.
 */
bool vt_syscall_is_safe(struct vt_space *space, pid_t tid, const struct user_regs_struct *regs,
                        bool follows_pointers, pid_t *other, GError **error);

/* Drops what is known of the memory that system call @number changes. Call it before and after. */
void vt_syscall_forget(struct vt_space *space, uint64_t number,
                       const struct user_regs_struct *regs);

/* The CLONE_* flags of the fork, vfork or clone that a thread is in. */
uint64_t vt_syscall_clone_flags(pid_t tid, uint64_t number, const struct user_regs_struct *regs);

/* Whether running the file at @path would raise privileges, which it does not under ptrace. */
bool vt_syscall_loses_privilege(const char *path);
