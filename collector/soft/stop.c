#include "collector/soft/stop.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSCALL_TRAP (SIGTRAP | 0x80)

bool vt_stop_peek(pid_t tid, bool block, struct vt_stop *stop)
{
    int flags = WEXITED | WSTOPPED | WNOWAIT | __WALL | (block ? 0 : WNOHANG);
    siginfo_t info = {0};

    if (TEMP_FAILURE_RETRY(waitid(tid ? P_PID : P_ALL, tid, &info, flags)) < 0 || !info.si_pid)
        return false;
    *stop =
        (struct vt_stop){info.si_pid, VT_STOP_SIGNAL, info.si_status & 0xff, info.si_status >> 8};
    if (info.si_code != CLD_TRAPPED)
        stop->kind = VT_STOP_GONE;
    else if (stop->event == PTRACE_EVENT_STOP)
        stop->kind = VT_STOP_TRAP;
    else if (stop->event)
        stop->kind = VT_STOP_EVENT;
    else if (stop->signal == SYSCALL_TRAP)
        stop->kind = VT_STOP_SYSCALL;
    stop->job_stopped = stop->kind == VT_STOP_TRAP && stop->signal != SIGTRAP;
    return true;
}

void vt_stop_take(const struct vt_stop *stop)
{
    siginfo_t info;

    if (stop->kind != VT_STOP_SIGNAL)
        waitid(P_PID, stop->tid, &info,
               (stop->kind == VT_STOP_GONE ? WEXITED : WSTOPPED) | WNOHANG | __WALL);
}

bool vt_stop_is_dying(pid_t tid)
{
    struct vt_stop stop;
    unsigned long message;

    return ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message) < 0 || vt_stop_peek(tid, false, &stop);
}

void vt_ptrace(enum __ptrace_request request, pid_t tid, unsigned long data)
{
    ptrace(request, tid, NULL, (void *)data);
}
