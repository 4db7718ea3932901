/*
 * Hides from a program that ptrace woke it from a system call.
 *
 * An interrupt, or a signal that would have been ignored untraced, makes some calls fail with EINTR
 * and others transfer less than was asked. Nothing here changes what a real handler causes.
 */
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include "collector/soft/space.h"

/* Turns EINTR into a restart, unless a handler runs. */
void vt_restart_instead(struct user_regs_struct *regs);

/* Whether the kernel will run the call again, if no handler runs first. */
bool vt_restart_is_pending(const struct user_regs_struct *regs);

/* Does now what the kernel would. */
void vt_restart_rewind(struct user_regs_struct *regs);

/* Takes @elapsed_ns off the timeout of a pending restart, for as long as it runs in @slot. */
void vt_restart_shorten(pid_t tid, struct user_regs_struct *regs, const struct vt_slot *slot,
                        uint64_t elapsed_ns);

/* Undoes that in a thread that has stopped again. Returns whether there was anything to undo. */
bool vt_restart_unshorten(struct user_regs_struct *regs, struct vt_area *area);

/* Whether being woken from system call @number may cut a transfer short. */
bool vt_restart_can_be_short(long number);

/*
 * If @regs return from a transfer that may have been cut short, sets @rest to run the next part of
 * it from the same instruction. Its result is to be added to @regs->rax.
 */
bool vt_restart_remainder(pid_t pid, pid_t tid, const struct user_regs_struct *regs,
                          struct user_regs_struct *rest);
