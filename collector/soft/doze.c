#include "collector/soft/doze.h"

#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/lock.h"

#define LINE_SIZE 64

static int open_breakpoint(pid_t tid, uint64_t address)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_BREAKPOINT,
                                   .size = sizeof(attr),
                                   .bp_type = HW_BREAKPOINT_X,
                                   .bp_addr = address,
                                   .bp_len = sizeof(long),
                                   .sample_period = 1,
                                   .wakeup_events = 1,
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1};
    int fd = (int)syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return -1;
    if (fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) < 0 ||
        fcntl(fd, F_SETSIG, SIGSTOP) < 0 || fcntl(fd, F_SETFL, O_ASYNC) < 0)
        vt_close(&fd);
    return fd;
}

static GArray *find_markers(struct vt_space *space, pid_t tid, GError **error)
{
    VT_LOCKED(&space->lock);

    return vt_regions_markers(space->regions, tid, error);
}

bool vt_doze_begin(struct vt_doze *doze, struct vt_space *space, pid_t tid, GError **error)
{
    g_autoptr(GArray) markers = find_markers(space, tid, error);

    *doze = (struct vt_doze){0};
    if (markers && markers->len > VT_BREAKPOINTS)
        return vt_fail(error, VT_ERROR_LIMIT,
                       "%u functions match, and the processor has %d breakpoints", markers->len,
                       VT_BREAKPOINTS);
    for (; markers && doze->count < markers->len; doze->count++) {
        doze->addresses[doze->count] = g_array_index(markers, uint64_t, doze->count);
        doze->fds[doze->count] = open_breakpoint(tid, doze->addresses[doze->count]);
        if (doze->fds[doze->count] < 0) {
            vt_fail_errno(error,
                          "cannot set a breakpoint, which takes kernel.perf_event_paranoid <= 2");
            vt_doze_end(doze);
            return false;
        }
    }
    return doze->count;
}

bool vt_doze_can_slow(void)
{
    return __builtin_cpu_is("amd");
}

bool vt_doze_slows(const struct vt_doze *doze, uint64_t address)
{
    bool near = false;

    for (unsigned i = 0; i < doze->count; i++)
        near |= address / LINE_SIZE == doze->addresses[i] / LINE_SIZE;
    return near && vt_doze_can_slow();
}

bool vt_doze_end(struct vt_doze *doze)
{
    bool hit = false;

    for (; doze->count; doze->count--) {
        vt_autofd int fd = doze->fds[doze->count - 1];
        uint64_t hits = 0;

        hit |= read(fd, &hits, sizeof(hits)) > 0 && hits;
    }
    return hit;
}

bool vt_doze_sent(const siginfo_t *info)
{
    return info->si_signo == SIGSTOP && info->si_code > 0 && info->si_code <= POLL_HUP;
}
