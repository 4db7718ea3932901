#include "collector/soft/bursts.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

#include "collector/process.h"
#include "collector/soft/leave.h"
#include "collector/soft/restart.h"
#include "lib/base/lock.h"
#include "lib/base/units.h"

/* The most that tracing is taken to slow a thread, and the same in a window of --memory. */
#define MAX_SLOWDOWN 4
#define MAX_WINDOW_SLOWDOWN 8
/* A stop costs the thread this much beyond what vtrace spends on it: two wake-ups. */
#define STOP_NS (30 * VT_US)

#define MAX_ATTEMPTS 16

struct vt_bursts {
    struct vt_tracer *tracer;
    GHashTable *cpu_times;  /* by pid: its CPU time when last seen, in microseconds */
    GHashTable *bystanders; /* children that the target had before the attach */
    GHashTable *forbidden;  /* processes that could not be seized */
    uint64_t unsampled_ns;  /* CPU time that no burst stands for yet */
    uint64_t cost_ns;

    /* The burst in progress. */
    pid_t tid;
    bool entered;
    uint64_t start_cpu_ns;
    struct vt_encoder_totals start;
};

static void add_children(const struct vt_bursts *bursts, pid_t pid, GArray *pids)
{
    g_autoptr(GArray) children = vt_process_children(pid);

    for (guint i = 0; i < children->len; i++)
        if (!g_hash_table_contains(bursts->bystanders,
                                   GINT_TO_POINTER(g_array_index(children, pid_t, i))))
            g_array_append_val(pids, g_array_index(children, pid_t, i));
}

/* Picks one of the target's processes, with odds by the CPU time that each has just used. */
static pid_t pick_process(struct vt_bursts *bursts)
{
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GHashTable) before = bursts->cpu_times;
    uint64_t total_us = 0;
    pid_t picked = 0;

    bursts->cpu_times = g_hash_table_new(NULL, NULL);
    g_array_append_val(pids, bursts->tracer->session->pid);
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        uint64_t now_us = vt_process_cpu_ns(pid) / VT_US;
        uint64_t then_us = (uint64_t)g_hash_table_lookup(before, GINT_TO_POINTER(pid));
        uint64_t used_us = now_us - MIN(then_us, now_us);

        g_hash_table_insert(bursts->cpu_times, GINT_TO_POINTER(pid), (void *)now_us);
        total_us += used_us;
        if (g_random_double() * (double)total_us < (double)used_us)
            picked = pid;
        add_children(bursts, pid, pids);
    }
    bursts->unsampled_ns += total_us * VT_US;
    return picked;
}

static bool is_running(pid_t tid)
{
    return vt_process_state(tid) == 'R';
}

/* Waking such a thread would mean staying with it until its transfer is done. */
static bool is_easy_to_stop(pid_t tid)
{
    return strchr("RST", vt_process_state(tid)) &&
           !vt_restart_can_be_short(vt_process_syscall(tid));
}

static bool is_alive(pid_t tid)
{
    return !strchr("ZX", vt_process_state(tid));
}

static pid_t pick_thread(pid_t pid, bool (*wanted)(pid_t))
{
    g_autoptr(GArray) tids = vt_process_threads(pid);

    while (tids->len) {
        guint index = g_random_int_range(0, (gint32)tids->len);

        if (wanted(g_array_index(tids, pid_t, index)))
            return g_array_index(tids, pid_t, index);
        g_array_remove_index_fast(tids, index);
    }
    return 0;
}

/* Forgets the threads of @pid that have ended or made an exec unseen, and returns its home. */
static struct vt_home *find_home(struct vt_tracer *tracer, pid_t pid, pid_t tid)
{
    g_autoptr(GPtrArray) threads = vt_tracer_threads(tracer);
    struct vt_thread *keeper = NULL;

    for (guint i = 0; i < threads->len; i++) {
        struct vt_thread *thread = threads->pdata[i];
        const struct vt_space *space = thread->home->space;
        bool moved = thread->pid == pid && space && space->mapped && vt_space_has_gone(space, tid);

        if (thread->pid == pid && !moved && !keeper)
            keeper = thread;
        else if (thread->state == VT_THREAD_RESTING &&
                 (moved || tgkill(thread->pid, thread->tid, 0) < 0))
            g_hash_table_remove(tracer->threads, GINT_TO_POINTER(thread->tid));
    }
    return keeper ? keeper->home : NULL;
}

static bool refresh(struct vt_space *space, pid_t tid)
{
    VT_LOCKED(&space->lock);

    return vt_regions_refresh(space->regions, tid, NULL);
}

/* A process is picked as often as it runs, so this leaves its share of the time to no other. */
static void pass_over(struct vt_bursts *bursts, pid_t pid, pid_t tid)
{
    static const char cause[] = "not traced: ptrace may not take it. For a child of the command, "
                                "run vtrace as root or without --budget";
    struct vt_thread untraced = {bursts->tracer, pid, tid};

    bursts->unsampled_ns = 0;
    if (!g_hash_table_add(bursts->forbidden, GINT_TO_POINTER(pid)))
        return;
    vt_thread_write_gap(&untraced, cause);
    if (g_hash_table_size(bursts->forbidden) == 1)
        vt_session_notice(bursts->tracer->session, "process %d is %s", pid, cause);
    g_free(untraced.name);
}

void vt_bursts_begin(struct vt_bursts *bursts)
{
    pid_t pid = bursts->tid ? 0 : pick_process(bursts);
    pid_t tid = pid ? pick_thread(pid, is_running) : 0;
    struct vt_home *home = tid ? find_home(bursts->tracer, pid, tid) : NULL;

    if (!tid || (home && !home->refusal && home->space && !refresh(home->space, tid)))
        return;
    if (home && home->refusal) {
        bursts->unsampled_ns = 0;
    } else if (vt_tracer_seize(bursts->tracer, pid, tid, home, false, NULL)) {
        bursts->tid = tid;
        bursts->entered = false;
    } else if (errno == EPERM && is_alive(tid)) {
        pass_over(bursts, pid, tid);
    }
}

void vt_bursts_end(struct vt_bursts *bursts)
{
    struct vt_thread *thread =
        g_hash_table_lookup(bursts->tracer->threads, GINT_TO_POINTER(bursts->tid));

    if (thread)
        vt_leave_soon(thread);
    else
        bursts->tid = 0;
}

static void entering(void *data, struct vt_thread *thread)
{
    struct vt_bursts *bursts = data;

    bursts->cost_ns += STOP_NS;
    if (bursts->entered)
        return;
    bursts->entered = true;
    bursts->start_cpu_ns = vt_process_thread_cpu_ns(thread->tid);
    thread->companion->slot->area->spun_ticks = 0;
    bursts->start = thread->companion->encoder.totals;
}

static void account(struct vt_bursts *bursts, struct vt_thread *thread, uint64_t cpu_ns)
{
    VT_LOCKED(&thread->companion->lock);
    struct vt_encoder *encoder = &thread->companion->encoder;
    double spun_ns = (double)thread->companion->slot->area->spun_ticks * encoder->clock.ns_per_tick;
    double busy_ns = MAX((double)cpu_ns - spun_ns, STOP_NS);
    bool in_windows = encoder->totals.window_words > bursts->start.window_words;
    double native_ns =
        MAX(busy_ns - vt_logging_cost_ns(encoder->totals) + vt_logging_cost_ns(bursts->start),
            busy_ns / (in_windows ? MAX_WINDOW_SLOWDOWN : MAX_SLOWDOWN));
    uint64_t stalled_ns = encoder->totals.stalled_ns - bursts->start.stalled_ns;
    /* A burst that mostly waited for translation saw little, and leaves the rest to later ones. */
    double weight = MAX((double)bursts->unsampled_ns / (native_ns + (double)stalled_ns), 1);

    bursts->cost_ns += STOP_NS + (uint64_t)(busy_ns - native_ns) + stalled_ns;
    if (encoder->piece || encoder->next_position > thread->companion->span_position) {
        vt_companion_write_span(thread->companion, VT_QUALITY_ESTIMATED, weight);
        bursts->unsampled_ns -= MIN((uint64_t)(weight * native_ns), bursts->unsampled_ns);
    }
    vt_encoder_flush(encoder);
}

static void resting(void *data, struct vt_thread *thread)
{
    struct vt_bursts *bursts = data;

    if (thread->tid != bursts->tid)
        return;
    if (bursts->entered && thread->companion)
        account(bursts, thread, thread->cpu_ns - MIN(bursts->start_cpu_ns, thread->cpu_ns));
    bursts->tid = 0;
}

struct vt_bursts *vt_bursts_new(struct vt_tracer *tracer)
{
    struct vt_bursts *bursts = g_new0(struct vt_bursts, 1);
    g_autoptr(GArray) children = vt_process_children(tracer->session->pid);

    bursts->tracer = tracer;
    bursts->cpu_times = g_hash_table_new(NULL, NULL);
    bursts->forbidden = g_hash_table_new(NULL, NULL);
    bursts->bystanders = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < children->len; i++)
        g_hash_table_add(bursts->bystanders, GINT_TO_POINTER(g_array_index(children, pid_t, i)));
    pick_process(bursts);
    bursts->unsampled_ns = 0;
    tracer->bursts = (struct vt_burst_hooks){entering, resting, bursts};
    return bursts;
}

uint64_t vt_bursts_cost_ns(const struct vt_bursts *bursts)
{
    return bursts->cost_ns + bursts->tracer->paused_ns;
}

/* Tries to seize a thread of @pid, to take vtrace's memory out by. False if there is no need. */
static bool take_one(struct vt_tracer *tracer, pid_t pid)
{
    bool (*const choices[])(pid_t) = {is_running, is_easy_to_stop, is_alive};

    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
        pid_t tid = pick_thread(pid, choices[i]);

        if (!tid)
            continue;

        struct vt_home *home = find_home(tracer, pid, tid);

        if (!home || !home->space || !home->space->mapped)
            return false;
        if (vt_tracer_seize(tracer, pid, tid, home, false, NULL))
            return true;
    }
    return pick_thread(pid, is_alive);
}

void vt_bursts_stop(struct vt_bursts *bursts)
{
    struct vt_tracer *tracer = bursts->tracer;
    g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);

    vt_bursts_end(bursts);
    vt_tracer_wait_for_leavers(tracer);
    tracer->stopping = true;

    g_autoptr(GPtrArray) threads = vt_tracer_threads(tracer);

    for (guint i = 0; i < threads->len; i++)
        g_hash_table_add(pids, GINT_TO_POINTER(((struct vt_thread *)threads->pdata[i])->pid));

    g_autoptr(GList) list = g_hash_table_get_keys(pids);

    for (const GList *item = list; item; item = item->next)
        /* The thread may exit before it stops. */
        for (int i = 0; i < MAX_ATTEMPTS && take_one(tracer, GPOINTER_TO_INT(item->data)); i++)
            vt_tracer_wait_for_leavers(tracer);
}

void vt_bursts_free(struct vt_bursts *bursts)
{
    bursts->tracer->bursts = (struct vt_burst_hooks){0};
    g_hash_table_unref(bursts->cpu_times);
    g_hash_table_unref(bursts->bystanders);
    g_hash_table_unref(bursts->forbidden);
    g_free(bursts);
}
