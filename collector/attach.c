#include "collector/attach.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "collector/process.h"
#include "lib/base/io.h"

/* The leader may have exited before the other threads. */
static pid_t live_thread(pid_t pid)
{
    g_autoptr(GArray) tids = vt_process_threads(pid);

    for (guint i = 0; i < tids->len; i++)
        if (!strchr("ZX", vt_process_state(g_array_index(tids, pid_t, i))))
            return g_array_index(tids, pid_t, i);
    return 0;
}

static bool check_access(pid_t pid, pid_t tid, const char *name, GError **error)
{
    /* Opening its memory takes the same permission as ptrace. */
    vt_autofd int memory = vt_process_open(tid, "mem", O_RDONLY);
    bool denied = memory < 0 && (errno == EACCES || errno == EPERM);
    vt_autofd int program = vt_process_open(tid, "exe", O_RDONLY);
    unsigned char ident[EI_NIDENT];

    if (denied)
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "no permission to trace %s (%d): it belongs to another user, or "
                       "kernel.yama.ptrace_scope forbids it; run vtrace as root",
                       name, pid);
    if (program < 0 && errno == ENOENT)
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "%s (%d) is a kernel thread: vtrace traces only user code", name, pid);
    if (vt_read_at(program, ident, sizeof(ident), 0) && ident[EI_CLASS] == ELFCLASS32)
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "%s (%d) is a 32-bit program: vtrace traces only 64-bit ones", name, pid);
    return true;
}

bool vt_attach_check(pid_t pid, GError **error)
{
    pid_t tid = live_thread(pid);
    g_autoptr(GHashTable) status = vt_process_status(tid);
    g_autofree char *name = vt_process_thread_name(pid);
    pid_t leader = (pid_t)vt_status_number(status, "Tgid");
    pid_t tracer = (pid_t)vt_status_number(status, "TracerPid");

    if (!leader || pid == getpid())
        return vt_fail(error, VT_ERROR_FAILED, "there is no process %d: check the PID with ps",
                       pid);
    if (leader != pid)
        return vt_fail(error, VT_ERROR_FAILED, "%d is a thread of process %d: use -p %d", pid,
                       leader, leader);
    if (tracer) {
        g_autofree char *other = vt_process_thread_name(tracer);

        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "%s (%d) is already being traced or debugged, by %s (%d): detach that first",
                       name, pid, other, tracer);
    }
    return check_access(pid, tid, name, error);
}
