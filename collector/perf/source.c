/*
 * One collector serves both kinds of hardware. Its thread drains the lanes into the feed; the
 * session's calls take the same lock, and so find the lanes between two rounds.
 */
#include "collector/perf/source.h"

#include <sys/epoll.h>

#include "collector/perf/clock.h"
#include "collector/perf/filter.h"
#include "collector/perf/layout.h"
#include "lib/base/io.h"
#include "lib/base/lock.h"
#include "lib/base/units.h"

/* Sideband wakes nobody. Maps should be read while their process lives, and births heard of soon.
 */
#define CPU_ROUND_MS 10
#define THREAD_ROUND_MS 1

#define MAX_REFUSALS 20

/* A burst's trace stays in the rings for this long at most, until its length is known. */
#define LONGEST_BURST_NS (50 * VT_MS)

/*
 * What the hardware costs the target cannot be observed, so these are estimates: 5% at 200 MB/s,
 * and an interrupt each time that it is switched on or off.
 */
#define BYTES_PER_COST_NS 4
#define SWITCH_COST_NS (5 * VT_US)

/* Until it has been measured, a sink is taken to fill at 200 MB/s. */
#define NS_PER_SINK_BYTE 5

struct hardware {
    struct vt_session *session;
    struct vt_trace_unit unit;
    struct vt_address_filter *filter;
    struct vt_lane_plan plan;
    struct vt_feed *feed;
    GThread *thread;
    _Atomic bool stopping;

    GMutex lock;
    GPtrArray *lanes;
    struct vt_lane_news news;
    bool on;
    bool aborted;
    uint64_t switching_ns;
    uint64_t burst_start_ns; /* of a burst that has yet to be weighed, or 0 */
    uint64_t burst_end_ns;   /* of the one before */
    /* For a sink that has no interrupt: when it last delivered, and how long it may then fill. */
    uint64_t delivered_ns;
    uint64_t fill_ns;
};

static uint64_t perf_now(const struct hardware *self)
{
    return vt_perf_now(&self->unit.clock);
}

static void switch_all(struct hardware *self, bool on)
{
    for (guint i = 0; i < self->lanes->len; i++)
        vt_lane_switch(self->lanes->pdata[i], on);
    self->on = on;
    self->delivered_ns = vt_now_ns();
    self->switching_ns += SWITCH_COST_NS;
}

static void rest_all(struct hardware *self, bool resting)
{
    for (guint i = 0; i < self->lanes->len; i++)
        vt_lane_rest(self->lanes->pdata[i], self->feed, resting);
}

static void adopt(struct hardware *self, const struct vt_birth *birth)
{
    struct vt_lane_plan plan = self->plan;
    struct vt_ring_owner owner = {-1, birth->tid};

    for (guint i = 0; i < self->lanes->len; i++)
        if (((struct vt_lane *)self->lanes->pdata[i])->owner.tid == birth->tid)
            return;
    if (self->unit.needs_stops) {
        vt_feed_loss(self->feed, owner, birth->time,
                     "not traced: each thread needs its own ring, and " VT_ONE_THREAD);
        return;
    }
    plan.start_on_exec = false;

    uint64_t time = perf_now(self);
    struct vt_lane *lane = vt_layout_open_thread(&plan, birth->tid, NULL);

    if (self->on || !lane)
        vt_feed_loss(self->feed, owner, birth->time,
                     lane ? "a new thread ran before its trace buffer was ready"
                          : "a new thread ended too soon for a trace buffer, or none was left");
    if (!lane)
        return;
    /* It may have mapped code in the meantime. */
    vt_feed_process(self->feed, birth->pid, time, true);
    vt_lane_switch(lane, self->on);
    g_ptr_array_add(self->lanes, lane);
}

static void abort_as_silent(struct hardware *self)
{
    if (!self->aborted)
        vt_session_abort(self->session,
                         g_error_new(VT_ERROR, VT_ERROR_UNSUPPORTED, "%s gave no trace: %s",
                                     self->unit.name, self->unit.silent_cause));
    self->aborted = true;
}

/*
 * The hardware goes on tracing while vtrace waits for a CPU, so a burst can be many times as long
 * as was planned. It stands for the time since the previous one, by its real length.
 */
static void weigh_burst(struct hardware *self)
{
    uint64_t now_ns = vt_now_ns();

    vt_feed_burst(self->feed,
                  (double)(now_ns - self->burst_end_ns) / (now_ns - self->burst_start_ns));
    self->burst_start_ns = 0;
}

static void drain_all(struct hardware *self)
{
    struct vt_lane_news *news = &self->news;
    uint64_t before = news->trace_bytes;

    if (self->burst_start_ns)
        weigh_burst(self);
    for (guint i = 0; i < self->lanes->len; i++)
        vt_lane_drain(self->lanes->pdata[i], self->feed, news);
    for (guint i = 0; i < news->births->len; i++)
        adopt(self, &g_array_index(news->births, struct vt_birth, i));
    g_array_set_size(news->births, 0);
    vt_feed_end_round(self->feed);
    if (news->trace_bytes > before)
        self->delivered_ns = vt_now_ns();
    if (!news->trace_bytes && news->refusals > MAX_REFUSALS && !self->plan.shape.overwrite)
        abort_as_silent(self);
}

/* Switches the lanes off, which makes the hardware deliver, and takes all that they hold. */
static void pause_and_collect(struct hardware *self)
{
    switch_all(self, false);
    drain_all(self);
    for (guint i = 0; self->plan.shape.overwrite && i < self->lanes->len; i++)
        vt_lane_snapshot(self->lanes->pdata[i], self->feed, perf_now(self), &self->news);
}

/* The same, but goes on tracing if it was. */
static void collect(struct hardware *self)
{
    uint64_t from = perf_now(self);
    bool was_on = self->on;

    pause_and_collect(self);
    if (!was_on)
        return;
    switch_all(self, true);
    for (guint i = 0; i < self->lanes->len; i++)
        vt_lane_note_pause(self->lanes->pdata[i], self->feed, from, perf_now(self));
}

/* A short pause loses less than a sink that wraps. Aim to come when it is half full. */
static void empty_sink_if_due(struct hardware *self)
{
    uint64_t filling_ns = vt_now_ns() - self->delivered_ns;
    uint64_t before = self->news.trace_bytes;
    bool running = false;

    for (guint i = 0; i < self->lanes->len; i++)
        running |= ((struct vt_lane *)self->lanes->pdata[i])->running;
    if (!running)
        self->delivered_ns = vt_now_ns();
    if (!running || filling_ns < self->fill_ns)
        return;
    collect(self);

    double share = (double)(self->news.trace_bytes - before) / self->plan.shape.aux_size;

    self->fill_ns = MIN(filling_ns / MAX(2 * share, 0.5), VT_SECOND);
}

/* The event's thread has exited, and so have all that inherited it. */
static void hang_up(struct hardware *self, int fd)
{
    epoll_ctl(self->plan.epoll, EPOLL_CTL_DEL, fd, NULL);
    for (guint i = 0; i < self->lanes->len; i++) {
        struct vt_lane *lane = self->lanes->pdata[i];

        if (lane->owner.cpu >= 0 || g_array_index(lane->trace_fds, int, 0) != fd)
            continue;
        if (lane->shape.overwrite)
            vt_lane_snapshot(lane, self->feed, perf_now(self), &self->news);
        g_ptr_array_remove_index_fast(self->lanes, i);
        return;
    }
}

static void *run(void *data)
{
    struct hardware *self = data;
    int round_ms = self->plan.per_cpu ? CPU_ROUND_MS : THREAD_ROUND_MS;

    while (!self->stopping) {
        struct epoll_event events[64];
        int wait_ms =
            self->unit.needs_stops ? CLAMP((int)(self->fill_ns / VT_MS), 1, round_ms) : round_ms;
        int count = epoll_wait(self->plan.epoll, events, G_N_ELEMENTS(events), wait_ms);
        VT_LOCKED(&self->lock);

        if (vt_now_ns() - self->burst_start_ns < LONGEST_BURST_NS)
            continue;
        drain_all(self);
        for (int i = 0; i < count; i++)
            if (events[i].events & EPOLLHUP)
                hang_up(self, events[i].data.fd);
        if (self->on && self->unit.needs_stops && !self->plan.shape.overwrite)
            empty_sink_if_due(self);
    }
    return NULL;
}

static void hardware_free(struct hardware *self)
{
    g_clear_pointer(&self->lanes, g_ptr_array_unref);
    g_clear_pointer(&self->feed, vt_feed_close);
    g_clear_pointer(&self->filter, vt_address_filter_free);
    g_array_unref(self->news.births);
    vt_close(&self->plan.epoll);
    g_free(self);
}

VT_DEFINE_AUTO(hardware, hardware_free)

static void *start(vt_discover_fn *discover, struct vt_session *session, GError **error)
{
    g_autoptr(hardware) self = g_new0(struct hardware, 1);
    const struct vt_record_options *options = session->options;

    self->session = session;
    self->on = !options->budget_percent;
    self->news.births = g_array_new(FALSE, FALSE, sizeof(struct vt_birth));
    self->plan = (struct vt_lane_plan){&self->unit, .start_on_exec = self->on && session->launched,
                                       .epoll = epoll_create1(EPOLL_CLOEXEC)};
    if (!vt_trigger_source_covers(options, error) || !discover(&self->unit, options, error))
        return NULL;
    if (options->filters) {
        if (!(self->filter = vt_address_filter_new(session, &self->unit, error)))
            return NULL;
        self->plan.filter = vt_address_filter_text(self->filter);
    }

    /* Read the maps once their changes are being reported, but date them before any of those. */
    uint64_t time = perf_now(self);

    if (!(self->lanes = vt_layout_open(session, &self->plan, error)))
        return NULL;
    self->feed = vt_feed_new(session, &self->unit);
    vt_feed_process(self->feed, session->pid, time, !session->launched);
    self->fill_ns = self->plan.shape.aux_size / 2 * NS_PER_SINK_BYTE;
    self->delivered_ns = self->burst_end_ns = vt_now_ns();
    rest_all(self, !self->on);
    if (self->on && !session->launched)
        switch_all(self, true);
    self->thread = g_thread_new("vtrace-rings", run, self);
    return g_steal_pointer(&self);
}

static void begin_burst(void *source, G_GNUC_UNUSED double planned_weight)
{
    struct hardware *self = source;
    VT_LOCKED(&self->lock);

    drain_all(self);
    rest_all(self, false);
    switch_all(self, true);
    self->burst_start_ns = vt_now_ns();
}

static void end_burst(void *source)
{
    struct hardware *self = source;
    VT_LOCKED(&self->lock);

    pause_and_collect(self);
    rest_all(self, true);
    self->burst_end_ns = vt_now_ns();
}

static uint64_t cost_ns(void *source)
{
    struct hardware *self = source;
    VT_LOCKED(&self->lock);

    return self->news.trace_bytes / BYTES_PER_COST_NS + self->switching_ns;
}

static void flush(void *source)
{
    struct hardware *self = source;
    VT_LOCKED(&self->lock);

    collect(self);
    vt_feed_flush(self->feed);
}

static void stop(void *source)
{
    g_autoptr(hardware) self = source;
    const struct vt_session *session = self->session;

    self->stopping = true;
    g_thread_join(self->thread);
    pause_and_collect(self);
    /* A whole program always leaves some trace. A part of one may well have been idle. */
    if (!self->news.trace_bytes &&
        (self->news.refusals ||
         (self->plan.start_on_exec && !session->options->filters && self->news.executed)))
        abort_as_silent(self);
    else if (!self->news.trace_bytes && self->filter)
        vt_session_notice(self->session, "%s", vt_address_filter_silence(self->filter));
}

static bool check(vt_discover_fn *discover, GError **error)
{
    struct vt_trace_unit unit;

    return discover(&unit, &(struct vt_record_options){0}, error) && vt_layout_probe(&unit, error);
}

static bool check_intel_pt(GError **error)
{
    return check(vt_intel_pt_discover, error);
}

static bool check_coresight(GError **error)
{
    return check(vt_coresight_discover, error);
}

static void *start_intel_pt(struct vt_session *session, GError **error)
{
    return start(vt_intel_pt_discover, session, error);
}

static void *start_coresight(struct vt_session *session, GError **error)
{
    return start(vt_coresight_discover, session, error);
}

#define SHARED_OPERATIONS                                                                          \
    .begin_burst = begin_burst, .end_burst = end_burst, .cost_ns = cost_ns, .flush = flush,        \
    .stop = stop

const struct vt_source_ops vt_intel_pt_source = {VT_SOURCE_INTEL_PT, .check = check_intel_pt,
                                                 .start = start_intel_pt, SHARED_OPERATIONS};
const struct vt_source_ops vt_coresight_source = {VT_SOURCE_CORESIGHT, .check = check_coresight,
                                                  .start = start_coresight, SHARED_OPERATIONS};
