#include "collector/perf/event.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What ends every record, given the sample_type below. */
struct sample_id {
    uint32_t pid, tid;
    uint64_t time;
    uint32_t cpu, reserved;
    uint64_t identifier;
};

static struct perf_event_attr common_attr(uint32_t type, uint64_t config)
{
    return (struct perf_event_attr){
        .type = type,
        .size = sizeof(struct perf_event_attr),
        .config = config,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_IDENTIFIER,
        .sample_id_all = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
}

struct perf_event_attr vt_event_trace_attr(uint32_t type, uint64_t config)
{
    struct perf_event_attr attr = common_attr(type, config);

    attr.disabled = 1;
    return attr;
}

struct perf_event_attr vt_event_sideband_attr(void)
{
    struct perf_event_attr attr = common_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.context_switch = 1;
    return attr;
}

static char *explain_refusal(pid_t tid)
{
    g_autofree char *level = NULL;

    g_file_get_contents("/proc/sys/kernel/perf_event_paranoid", &level, NULL, NULL);
    if (level && geteuid() && g_ascii_strtoll(level, NULL, 10) > 2)
        return g_strdup_printf("kernel.perf_event_paranoid is %s, which keeps them for root: run "
                               "`sudo sysctl kernel.perf_event_paranoid=2`",
                               g_strchomp(level));
    if (tid)
        return g_strdup_printf("this user may not trace thread %d: run vtrace as root", tid);
    return g_strdup("a seccomp filter or a security module forbids perf_event_open: in a "
                    "container, add the PERFMON capability");
}

static char *explain(int code, const struct perf_event_attr *attr, pid_t tid)
{
    switch (code) {
    case EACCES:
    case EPERM:
        return explain_refusal(tid);
    case EBUSY:
        return g_strdup("the trace unit is busy, as it serves one tracer at a time: stop the perf, "
                        "gdb or vtrace that is using it");
    case EMFILE:
        return g_strdup("vtrace has run out of descriptors: raise `ulimit -n`");
    case ENOSYS:
        return g_strdup("this kernel has no perf events: use one with CONFIG_PERF_EVENTS");
    case EINVAL:
        return g_strdup_printf("the kernel rejects configuration %#llx: please report that, with "
                               "the output of `vtrace doctor`",
                               attr->config);
    default:
        return g_strdup(g_strerror(code));
    }
}

int vt_event_open(const struct perf_event_attr *attr, const char *name, pid_t tid, int cpu,
                  GError **error)
{
    int fd = syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0) {
        int code = errno;
        g_autofree char *cause = explain(code, attr, tid);

        g_set_error(error, VT_EVENT_ERROR, code, "cannot open %s: %s", name, cause);
    }
    return fd;
}

uint64_t vt_event_record_time(const struct perf_event_header *record)
{
    return ((const struct sample_id *)((const char *)record + record->size) - 1)->time;
}
