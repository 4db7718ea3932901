/*
 * One thread of the target, and how it moves between its own code and the cache.
 *
 * At every ptrace stop a thread is parked: its registers become those of the original program. So
 * signal frames, core dumps and new threads never see vtrace, and leaving is only a detach.
 */
#pragma once

#include <sys/user.h>

#include "collector/soft/companion.h"
#include "collector/soft/doze.h"
#include "collector/soft/recover.h"

struct vt_tracer;

/* An address space, whether or not vtrace has moved in yet. */
struct vt_home {
    struct vt_space *space;
    unsigned users;
    unsigned excursions;
    char *refusal; /* why its threads go untraced from now on, if they do */
};

enum vt_thread_state {
    VT_THREAD_BEFORE_EXEC, /* a launched command that has not started yet */
    VT_THREAD_NATIVE,      /* in its own code, with a stop on the way */
    VT_THREAD_INSIDE,
    VT_THREAD_TO_SYSCALL, /* about to make a system call under supervision */
    VT_THREAD_IN_SYSCALL,
    VT_THREAD_EXCURSION,  /* dozing, or running what cannot be translated, until its next stop */
    VT_THREAD_COMPLETING, /* finishing a transfer that ptrace cut short */
    VT_THREAD_HELD,       /* parked until other threads have left */
    VT_THREAD_RESTING,    /* detached between bursts */
};

struct vt_thread {
    struct vt_tracer *tracer;
    pid_t pid;
    pid_t tid;
    struct vt_home *home; /* NULL for a child that its parent has not reported yet */
    struct vt_companion *companion;
    enum vt_thread_state state;
    bool in_kernel; /* between the two stops of a system call */
    bool in_vfork;
    bool was_inside; /* when it stopped */
    bool leaving;
    bool job_stopped;
    bool checked; /* nothing is known to forbid tracing it */
    bool needs_anchor;
    bool peek_faulted; /* logging an operand did, so its instruction is to run outside a window */
    char *name;

    struct user_regs_struct regs; /* while parked or completing */
    struct vt_recovered recovered;
    struct vt_log_syscall call; /* under supervision */
    uint64_t blocked_since_ns;
    uint64_t excursion_address;
    bool dozing;             /* its last excursion was a doze, and not for the instruction there */
    bool goes_silent;        /* as it next enters the cache, in place of a doze */
    uint64_t slowed_address; /* where a breakpoint was last found to slow it */
    struct vt_doze doze;
    bool stop_pending; /* the signal from a breakpoint */
    struct vt_exit_record last_signal;
    struct {
        uint64_t delivered_tsc;
        uint64_t entered_tsc; /* its handler */
    } timer;                  /* the last signal of one */
    uint64_t cpu_ns;          /* when it last left a burst */
};

/* Reads the registers of a stopped thread, and parks it. vt_thread_settle() must follow. Returns
 * where it had stopped. */
uint64_t vt_thread_park(struct vt_thread *thread);

/* Ends the trace where the thread is parked. */
void vt_thread_settle(struct vt_thread *thread);

/* Whether system calls can safely be made through a parked thread. */
bool vt_thread_may_inject(struct vt_thread *thread);

/* Gives a parked thread what it needs to be traced. */
bool vt_thread_prepare(struct vt_thread *thread, GError **error);

/* Lets a prepared thread go on, in the cache. @signal is 0, or one that it has blocked. */
void vt_thread_enter(struct vt_thread *thread, int signal);

/* Lets a parked thread go on in its own code, by the ptrace @request, and with @signal if any. */
void vt_thread_resume(struct vt_thread *thread, enum __ptrace_request request, int signal);

/* Has a parked thread run the rest of a transfer that was cut short, if there is one. */
bool vt_thread_complete(struct vt_thread *thread);

/* Takes the result of that, at the end of its system call. */
void vt_thread_add_completed(struct vt_thread *thread);

void vt_thread_write_name(struct vt_thread *thread);
void vt_thread_write_gap(struct vt_thread *thread, const char *cause);

/* Ends the thread's stream. It is not in the cache, or it is dead. */
void vt_thread_end_stream(struct vt_thread *thread);

/* Ends the stream too, and moves to @home, or to a new one if that is NULL. */
void vt_thread_move(struct vt_thread *thread, struct vt_home *home);
void vt_thread_free(struct vt_thread *thread);
