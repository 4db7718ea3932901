#include "collector/perf/lane.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "collector/perf/event.h"
#include "collector/process.h"
#include "lib/base/io.h"
#include "lib/base/units.h"

/* A unit that refuses to start is asked again no sooner than this. */
#define RETRY_NS (5 * VT_MS)

/* In bytes of records: for a snapshot, and enough for the last one before a burst. */
#define MIN_HELD_SWITCHES (1 << 20)
#define LAST_SWITCH 64

#define PAUSE_CAUSE "vtrace paused the trace unit to read its buffer"

struct aux_record {
    struct perf_event_header header;
    uint64_t offset, size, flags;
};

struct task_record {
    struct perf_event_header header;
    uint32_t pid, parent_pid, tid, parent_tid;
};

static GArray *new_descriptors(void)
{
    GArray *fds = g_array_new(FALSE, FALSE, sizeof(int));

    g_array_set_clear_func(fds, (GDestroyNotify)vt_close);
    return fds;
}

struct vt_lane *vt_lane_new(struct vt_ring_owner owner)
{
    struct vt_lane *lane = g_new0(struct vt_lane, 1);

    lane->owner = owner;
    lane->trace_fds = new_descriptors();
    lane->sideband_fds = new_descriptors();
    lane->switches.records = g_byte_array_new();
    return lane;
}

void vt_lane_free(struct vt_lane *lane)
{
    g_clear_pointer(&lane->ring, vt_ring_free);
    g_array_unref(lane->trace_fds);
    g_array_unref(lane->sideband_fds);
    g_byte_array_unref(lane->switches.records);
    g_free(lane);
}

static bool fail_ioctl(const char *what, GError **error)
{
    int code = errno;

    g_set_error(error, VT_EVENT_ERROR, code, "cannot %s: %s", what, g_strerror(code));
    return false;
}

static bool join(const struct vt_lane *lane, int fd, GError **error)
{
    return !ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, g_array_index(lane->trace_fds, int, 0)) ||
           fail_ioctl("share a trace buffer", error);
}

static bool add_trace_event(struct vt_lane *lane, const struct vt_lane_plan *plan, pid_t tid,
                            GError **error)
{
    struct perf_event_attr attr = vt_event_trace_attr(plan->unit->type, plan->unit->config);

    attr.inherit = lane->owner.cpu >= 0;
    attr.enable_on_exec = plan->start_on_exec;
    attr.aux_watermark =
        plan->shape.overwrite ? 0 : plan->shape.aux_size / (plan->unit->halts_at_wakeups ? 2 : 4);

    vt_autofd int fd = vt_event_open(&attr, plan->unit->name, tid, lane->owner.cpu, error);

    if (fd < 0)
        return false;
    if (plan->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, plan->filter))
        return fail_ioctl("set the address filter", error);
    if (lane->ring ? !join(lane, fd, error) : !(lane->ring = vt_ring_map(fd, &plan->shape, error)))
        return false;
    epoll_ctl(plan->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
    g_array_append_vals(lane->trace_fds, &(int){g_steal_fd(&fd)}, 1);
    return true;
}

bool vt_lane_add(struct vt_lane *lane, const struct vt_lane_plan *plan, pid_t tid, GError **error)
{
    struct perf_event_attr attr = vt_event_sideband_attr();

    if (!add_trace_event(lane, plan, tid, error))
        return false;
    lane->shape = plan->shape;
    lane->switches.limit = plan->shape.overwrite ? MAX(plan->shape.aux_size, MIN_HELD_SWITCHES) : 0;
    lane->on = plan->start_on_exec;
    attr.inherit = lane->owner.cpu >= 0;
    attr.context_switch = attr.inherit || plan->unit->needs_stops || plan->shape.overwrite;

    int fd = vt_event_open(&attr, "perf events", tid, lane->owner.cpu, error);

    if (fd < 0)
        return false;
    g_array_append_val(lane->sideband_fds, fd);
    return join(lane, fd, error);
}

void vt_lane_switch(struct vt_lane *lane, bool on)
{
    for (guint i = 0; i < lane->trace_fds->len; i++)
        ioctl(g_array_index(lane->trace_fds, int, i),
              on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    lane->on = on;
}

/* The kernel disables an event just after it reports the cause, so one request may come too soon.
 */
static void plan_restart(struct vt_lane *lane, uint64_t delay_ns)
{
    lane->restart_ns = vt_now_ns() + delay_ns;
    lane->restart_twice = true;
}

static void restart_if_due(struct vt_lane *lane)
{
    if (!lane->restart_ns || vt_now_ns() < lane->restart_ns)
        return;
    if (lane->on)
        vt_lane_switch(lane, true);
    lane->restart_ns = lane->restart_twice ? vt_now_ns() + VT_MS : 0;
    lane->restart_twice = false;
}

static void take_trace(struct vt_lane *lane, struct vt_feed *feed, uint64_t end, uint64_t time,
                       uint64_t flags, struct vt_lane_news *news)
{
    uint64_t tail = vt_ring_aux_tail(lane->ring);
    GBytes *bytes = vt_ring_take(lane->ring, end);
    uint64_t head = vt_ring_aux_head(lane->ring);

    news->trace_bytes += g_bytes_get_size(bytes);
    if (vt_feed_is_full(feed)) {
        g_bytes_unref(bytes);
        vt_feed_loss(feed, lane->owner, time, "trace came faster than vtrace could write it");
    } else {
        vt_feed_trace(feed, lane->owner, bytes, time, flags);
    }
    /* An event that starts on a ring with no room at all is disabled without any record. */
    if (head - tail >= lane->shape.aux_size - 1)
        lane->full_at = head;
    if (lane->full_at && end >= lane->full_at) {
        vt_feed_loss(feed, lane->owner, time, "the trace buffer was full");
        plan_restart(lane, 0);
        lane->full_at = 0;
    }
}

static void read_aux(struct vt_lane *lane, struct vt_feed *feed, const struct aux_record *record,
                     struct vt_lane_news *news)
{
    lane->format = record->flags & PERF_AUX_FLAG_PMU_FORMAT_TYPE_MASK;
    if (record->flags & PERF_AUX_FLAG_TRUNCATED) {
        news->refusals += !record->size;
        plan_restart(lane, record->size ? 0 : RETRY_NS);
    }
    if (!lane->shape.overwrite)
        take_trace(lane, feed, record->offset + record->size, vt_event_record_time(&record->header),
                   record->flags, news);
}

/*
 * The kernel reports an exit too when it takes a task's events away, and its files in /proc are
 * then root's. A leader also exits, and seems to live on, when another of its threads makes an
 * exec.
 */
static bool outlives_its_events(pid_t pid)
{
    const unsigned exiting = 0x4; /* PF_EXITING */
    g_autofree char *status = vt_process_file(pid, "stat", NULL);
    const char *fields = status ? strrchr(status, ')') : NULL;
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
    struct stat file;
    unsigned flags;

    return fields && stat(path, &file) == 0 && !file.st_uid &&
           sscanf(fields, ") %*s %*s %*s %*s %*s %*s %u", &flags) == 1 && !(flags & exiting);
}

static void read_sideband(struct vt_lane *lane, struct vt_feed *feed,
                          const struct perf_event_header *record, struct vt_lane_news *news)
{
    const struct task_record *task = (const void *)record;
    uint64_t time = vt_event_record_time(record);
    bool per_cpu = lane->owner.cpu >= 0;

    switch (record->type) {
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_ITRACE_START:
        lane->running = !(record->misc & PERF_RECORD_MISC_SWITCH_OUT);
        lane->switched_at = time;
        if (lane->running && time < lane->paused_until)
            vt_feed_loss(feed, lane->owner, time, PAUSE_CAUSE);
        if (per_cpu)
            vt_switches_add(&lane->switches, feed, record);
        return;
    case PERF_RECORD_COMM:
        news->executed |= record->misc & PERF_RECORD_MISC_COMM_EXEC;
        break;
    case PERF_RECORD_EXIT:
        lane->running = false;
        lane->switched_at = time;
        if (task->pid == task->tid && outlives_its_events(task->pid))
            vt_feed_loss(feed, (struct vt_ring_owner){-1, task->tid}, time,
                         "the kernel ends tracing at the exec of a set-uid program");
        break;
    case PERF_RECORD_FORK:
        if (!per_cpu)
            g_array_append_vals(news->births, &(struct vt_birth){task->pid, task->tid, time}, 1);
        break;
    case PERF_RECORD_LOST:
        /* One of the lost records may have told of a full ring. */
        plan_restart(lane, 0);
        break;
    default:
        break;
    }
    vt_feed_record(feed, record);
}

void vt_lane_drain(struct vt_lane *lane, struct vt_feed *feed, struct vt_lane_news *news)
{
    uint64_t head = vt_ring_aux_head(lane->ring);
    /* A busy ring is never empty, and the other lanes are waiting. */
    size_t allowance = lane->shape.data_size;
    const struct perf_event_header *record = NULL;

    while (allowance && (record = vt_ring_next(lane->ring))) {
        allowance -= MIN(allowance, record->size);
        if (record->type == PERF_RECORD_AUX)
            read_aux(lane, feed, (const void *)record, news);
        else
            read_sideband(lane, feed, record, news);
    }
    /* The head moves after its record is written, so the record for this trace was lost. */
    if (!lane->shape.overwrite && head > vt_ring_aux_tail(lane->ring))
        take_trace(lane, feed, head, 0, lane->format, news);
    restart_if_due(lane);
}

void vt_lane_snapshot(struct vt_lane *lane, struct vt_feed *feed, uint64_t time,
                      struct vt_lane_news *news)
{
    GBytes *bytes = vt_ring_snapshot(lane->ring);
    size_t size = lane->shape.aux_size;

    news->trace_bytes += g_bytes_get_size(bytes);
    vt_switches_release(&lane->switches, feed);
    vt_feed_snapshot(feed, lane->owner, bytes,
                     g_bytes_get_size(bytes) == size ? size - vt_ring_aux_head(lane->ring) % size
                                                     : 0,
                     time, lane->format);
}

void vt_lane_rest(struct vt_lane *lane, struct vt_feed *feed, bool resting)
{
    if (lane->shape.overwrite)
        return;
    vt_switches_release(&lane->switches, feed);
    lane->switches.limit = resting ? LAST_SWITCH : 0;
}

void vt_lane_note_pause(struct vt_lane *lane, struct vt_feed *feed, uint64_t from, uint64_t until)
{
    if (lane->running || lane->switched_at >= from)
        vt_feed_loss(feed, lane->owner, from, PAUSE_CAUSE);
    lane->paused_until = until;
}
