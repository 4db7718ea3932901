/* The stops of threads that were seized with PTRACE_SEIZE. */
#pragma once

#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/types.h>

struct vt_stop {
    pid_t tid;
    enum {
        VT_STOP_GONE,
        VT_STOP_SIGNAL,  /* about to receive @signal */
        VT_STOP_SYSCALL, /* on the way in or out */
        VT_STOP_TRAP,    /* interrupted, new, or stopped by job control */
        VT_STOP_EVENT,   /* @event is one of PTRACE_EVENT_* */
    } kind;
    int signal;
    int event;
    bool job_stopped;
};

/* Looks at the next stop of @tid, or of any thread if it is 0, and leaves it there. */
bool vt_stop_peek(pid_t tid, bool block, struct vt_stop *stop);

/*
 * Takes a stop that has been peeked at. One for a signal is left: as long as nobody has waited for
 * it, the kernel delivers the signal even if vtrace dies.
 */
void vt_stop_take(const struct vt_stop *stop);

/* Whether @tid, which was stopped, has been killed since. */
bool vt_stop_is_dying(pid_t tid);

/* A request that takes a number. It fails only for a thread that is dying, which reports that. */
void vt_ptrace(enum __ptrace_request request, pid_t tid, unsigned long data);
