#include "collector/soft/tracer.h"

#include <errno.h>
#include <glib-unix.h>
#include <linux/sched.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/markers.h"
#include "collector/process.h"
#include "collector/soft/excursion.h"
#include "collector/soft/leave.h"
#include "collector/soft/restart.h"
#include "collector/soft/signals.h"
#include "collector/soft/syscalls.h"
#include "lib/base/units.h"

#define OPTIONS (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)
#define FOLLOW_CHILDREN (PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK)

struct hand_over {
    pid_t tid;
    GError *error;
};

static struct vt_thread *find(const struct vt_tracer *tracer, pid_t tid)
{
    return g_hash_table_lookup(tracer->threads, GINT_TO_POINTER(tid));
}

static struct vt_thread *add_thread(struct vt_tracer *tracer, pid_t tid)
{
    struct vt_thread *thread = g_new(struct vt_thread, 1);

    *thread = (struct vt_thread){tracer,
                                 tid,
                                 tid,
                                 .state = VT_THREAD_NATIVE,
                                 .leaving = tracer->stopping,
                                 .blocked_since_ns = vt_now_ns()};
    g_hash_table_insert(tracer->threads, GINT_TO_POINTER(tid), thread);
    return thread;
}

/* Between bursts, only the threads that have had one hold on to vtrace's memory in the target. */
static bool leaves_memory_behind(const struct vt_thread *thread)
{
    const struct vt_home *home = thread->home;

    if (!thread->tracer->bursts.resting || !home || home->users > 1 || !home->space ||
        !home->space->mapped)
        return false;

    g_autoptr(GArray) tids = vt_process_threads(thread->pid);

    return tids->len > (thread->tid == thread->pid);
}

void vt_tracer_forget(struct vt_thread *thread)
{
    struct vt_tracer *tracer = thread->tracer;
    bool passes_on = leaves_memory_behind(thread);

    g_hash_table_steal(tracer->threads, GINT_TO_POINTER(thread->tid));
    if (passes_on && !find(tracer, thread->pid)) {
        struct vt_thread *leader = add_thread(tracer, thread->pid);

        leader->state = VT_THREAD_RESTING;
        leader->leaving = false;
        vt_thread_move(leader, thread->home);
    }
    vt_thread_free(thread);
}

static unsigned long event_message(pid_t tid)
{
    unsigned long message = 0;

    ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message);
    return message;
}

static bool supervise(struct vt_thread *thread)
{
    struct vt_tracer *tracer = thread->tracer;
    g_autoptr(GError) error = NULL;
    pid_t other = 0;

    if (vt_syscall_is_safe(thread->home->space, thread->tid, &thread->regs,
                           tracer->follows_pointers, &other, &error)) {
        vt_syscall_forget(thread->home->space, thread->call.number, &thread->regs);
        thread->state = VT_THREAD_TO_SYSCALL;
        vt_thread_resume(thread, PTRACE_SYSCALL, 0);
        return true;
    }
    vt_thread_settle(thread);
    /* A child of vfork borrows its parent's memory, and the parent need not suffer for it. */
    if (thread->home->space->pid != thread->pid) {
        vt_thread_move(thread, NULL);
        g_clear_pointer(&thread->name, g_free);
    }
    vt_leave_for_good(thread, error->message);
    if (find(tracer, other))
        vt_leave_for_good(find(tracer, other), "another process is about to trace it");
    return false;
}

static void enter(struct vt_thread *thread)
{
    struct vt_tracer *tracer = thread->tracer;
    g_autoptr(GError) error = NULL;

    if (!thread->job_stopped && !vt_thread_prepare(thread, &error)) {
        if (!vt_stop_is_dying(thread->tid))
            vt_leave_for_good(thread, error->message);
        thread->leaving = true;
        vt_leave(thread);
    } else if (thread->job_stopped) {
        vt_thread_resume(thread, PTRACE_LISTEN, 0);
    } else {
        if (!tracer->has_traced && !tracer->bursts.entering)
            vt_session_restart_duration(tracer->session);
        tracer->has_traced = true;
        if (tracer->bursts.entering)
            tracer->bursts.entering(tracer->bursts.data, thread);
        vt_thread_enter(thread, 0);
    }
}

/* Decides what becomes of a parked thread that has no signal to take. */
static void go_on(struct vt_thread *thread)
{
    bool at_syscall = thread->recovered.reason == VT_REASON_SYSCALL &&
                      vt_syscall_action(thread->call.number) >= VT_SYSCALL_SUPERVISE;
    /* Silent code hands over at a marker in the same way. */
    bool at_native = thread->recovered.reason == VT_REASON_NATIVE && !thread->companion->silent;

    /* A burst just ends at anything that is out of the ordinary. */
    thread->leaving |=
        thread->home->refusal || (thread->tracer->bursts.entering && (at_syscall || at_native));
    if (at_syscall && !thread->leaving && !thread->job_stopped && supervise(thread))
        return;
    vt_thread_settle(thread);
    /* Resuming would end a group stop, so a breakpoint's signal waits until that is over. */
    if (thread->stop_pending && thread->job_stopped && !thread->leaving) {
        enter(thread);
        return;
    }
    if (thread->stop_pending && vt_excursion_doze(thread))
        return;
    if (thread->leaving)
        vt_leave(thread);
    else if (at_native && !thread->job_stopped)
        vt_excursion_begin(thread, 0);
    else if (!vt_thread_complete(thread) && !vt_excursion_doze(thread))
        enter(thread);
}

static void on_exit_stop(struct vt_thread *thread)
{
    struct vt_session *session = thread->tracer->session;
    int status = (int)event_message(thread->tid);
    struct vt_exit_record record = {vt_now_ns(), .tid = thread->tid,
                                    .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0};
    const struct vt_burst_hooks *bursts = &thread->tracer->bursts;

    bool killed = record.signal && record.signal == thread->last_signal.signal;

    if (killed)
        record.fault_address = thread->last_signal.fault_address;
    vt_thread_settle(thread);
    if (bursts->resting)
        bursts->resting(bursts->data, thread);
    if (thread->name)
        vt_writer_record(session->writer, VT_RECORD_EXIT, &record, sizeof(record), NULL, 0);

    pid_t tid = thread->tid;

    /* While it is stopped, /proc still tells of it; and a core dump is already written. */
    vt_tracer_forget(thread);
    vt_ptrace(PTRACE_DETACH, tid, 0);
    if (killed && vt_signal_is_crash((int)record.signal))
        vt_session_save(session, vt_now_ns(), "the target crashed");
}

static void on_clone(struct vt_thread *parent)
{
    struct vt_tracer *tracer = parent->tracer;
    pid_t tid = (pid_t)event_message(parent->tid);
    struct vt_thread *child = find(tracer, tid);
    bool has_stopped = child && child->state == VT_THREAD_HELD;
    struct user_regs_struct regs = {0};

    ptrace(PTRACE_GETREGS, parent->tid, NULL, &regs);

    uint64_t flags = vt_syscall_clone_flags(parent->tid, regs.orig_rax, &regs);

    parent->in_vfork = flags & CLONE_VFORK;
    parent->in_kernel = true;
    vt_ptrace(PTRACE_SYSCALL, parent->tid, 0);
    child = has_stopped ? child : add_thread(tracer, tid);
    child->pid = flags & CLONE_THREAD ? parent->pid : tid;
    child->checked = parent->checked;
    child->needs_anchor = !(flags & CLONE_THREAD);
    child->leaving |= parent->leaving;
    child->state = VT_THREAD_NATIVE;
    vt_thread_move(child, flags & CLONE_VM ? parent->home : NULL);
    if (has_stopped)
        go_on(child);
}

/* The thread that made the call has taken its leader's tid, and every other thread is gone. */
static void on_exec(struct vt_tracer *tracer, pid_t tid)
{
    struct vt_thread *thread = find(tracer, (pid_t)event_message(tid));

    if (!thread)
        thread = add_thread(tracer, tid);
    if (thread->state == VT_THREAD_IN_SYSCALL)
        vt_thread_park(thread);
    vt_thread_move(thread, NULL);
    g_hash_table_steal(tracer->threads, GINT_TO_POINTER(thread->tid));
    g_hash_table_insert(tracer->threads, GINT_TO_POINTER(tid), thread);
    thread->tid = tid;
    thread->state = VT_THREAD_NATIVE;
    thread->in_kernel = true;
    thread->needs_anchor = false;
    thread->leaving = tracer->stopping || tracer->bursts.entering;
    g_clear_pointer(&thread->name, g_free);
    vt_ptrace(PTRACE_SYSCALL, tid, 0);
}

/* An excursion's system calls are put off, to be made from the cache, unless it is for one. */
static void on_syscall_entry(struct vt_thread *thread)
{
    if (thread->state == VT_THREAD_TO_SYSCALL)
        thread->state = VT_THREAD_IN_SYSCALL;
    if (thread->state == VT_THREAD_EXCURSION &&
        ptrace(PTRACE_GETREGS, thread->tid, NULL, &thread->regs) == 0 &&
        (thread->dozing || thread->regs.rip - thread->excursion_address > VT_INSN_MAX_SIZE)) {
        vt_restart_rewind(&thread->regs);
        ptrace(PTRACE_SETREGS, thread->tid, NULL, &thread->regs);
    }
    /* Any stop uses up an interrupt, and this call might block. */
    if (thread->leaving && thread->companion)
        vt_ptrace(PTRACE_INTERRUPT, thread->tid, 0);
    vt_ptrace(PTRACE_SYSCALL, thread->tid, 0);
}

static void on_stop(struct vt_thread *thread, struct vt_stop *stop)
{
    bool exits = stop->kind == VT_STOP_EVENT;
    bool on_excursion = thread->state == VT_THREAD_EXCURSION;

    if (on_excursion && thread->companion)
        vt_signal_take_back(thread);
    thread->in_vfork = false;
    thread->job_stopped = stop->job_stopped;
    thread->in_kernel = stop->kind == VT_STOP_SYSCALL && !thread->in_kernel;
    if (thread->in_kernel) {
        on_syscall_entry(thread);
        return;
    }
    if (thread->state == VT_THREAD_BEFORE_EXEC && !exits && !thread->leaving) {
        vt_ptrace(stop->job_stopped ? PTRACE_LISTEN : PTRACE_CONT, thread->tid,
                  stop->kind == VT_STOP_SIGNAL ? stop->signal : 0);
        return;
    }
    if (thread->state == VT_THREAD_COMPLETING && stop->kind == VT_STOP_SYSCALL)
        vt_thread_add_completed(thread);

    uint64_t stopped_at = vt_thread_park(thread);

    if (on_excursion)
        vt_excursion_end(thread, stop);
    if (exits)
        on_exit_stop(thread);
    else if (stop->kind == VT_STOP_SIGNAL && !vt_signal_absorb(thread, stop->signal))
        vt_signal_deliver(thread, stop->signal, stopped_at);
    else if (thread->home)
        go_on(thread);
    else
        thread->state = VT_THREAD_HELD;
}

static bool handle_next(struct vt_tracer *tracer, bool block)
{
    struct vt_stop stop;

    if (!vt_stop_peek(0, block, &stop))
        return false;

    uint64_t start_ns = vt_now_ns();
    struct vt_thread *thread = find(tracer, stop.tid);

    vt_stop_take(&stop);
    if (stop.kind == VT_STOP_GONE) {
        if (thread)
            vt_tracer_forget(thread);
    } else if (stop.event == PTRACE_EVENT_EXEC) {
        on_exec(tracer, stop.tid);
    } else if (thread && stop.kind == VT_STOP_EVENT && stop.event != PTRACE_EVENT_EXIT) {
        on_clone(thread);
    } else {
        on_stop(thread ? thread : add_thread(tracer, stop.tid), &stop);
    }
    vt_leave_release(tracer);
    tracer->paused_ns += vt_now_ns() - start_ns;
    return true;
}

void vt_tracer_handle_stops(struct vt_tracer *tracer)
{
    enum {
        STOPS_AT_A_TIME = 64
    };
    int handled = 0;

    while (handled < STOPS_AT_A_TIME && handle_next(tracer, false))
        handled++;
    /* Comes back for the rest, after timers and requests have had their turn. */
    if (handled == STOPS_AT_A_TIME)
        kill(getpid(), SIGCHLD);
}

static gboolean on_child_signal(int fd, G_GNUC_UNUSED GIOCondition condition, void *data)
{
    struct signalfd_siginfo info;

    if (read(fd, &info, sizeof(info)) >= 0)
        vt_tracer_handle_stops(data);
    return G_SOURCE_CONTINUE;
}

static gboolean on_hand_overs(void *data)
{
    struct vt_tracer *tracer = data;
    struct hand_over *request;

    while ((request = g_async_queue_try_pop(tracer->hand_overs))) {
        struct vt_thread *thread = find(tracer, request->tid);

        if (thread && request->error)
            vt_leave_for_good(thread, request->error->message);
        else if (thread && thread->state == VT_THREAD_INSIDE)
            vt_ptrace(PTRACE_INTERRUPT, thread->tid, 0);
        g_clear_error(&request->error);
        g_free(request);
    }
    return G_SOURCE_REMOVE;
}

static void hand_over(void *tracer, pid_t tid, GError *error)
{
    struct hand_over request = {tid, error};

    g_async_queue_push(((struct vt_tracer *)tracer)->hand_overs,
                       g_memdup2(&request, sizeof(request)));
    g_idle_add_full(G_PRIORITY_DEFAULT, on_hand_overs, tracer, NULL);
}

/* Each thread begins its trace at its next stop. */
static gboolean on_started(void *data)
{
    g_autoptr(GPtrArray) threads = vt_tracer_threads(data);

    for (guint i = 0; i < threads->len; i++) {
        const struct vt_thread *thread = threads->pdata[i];

        if (thread->state == VT_THREAD_INSIDE || thread->state == VT_THREAD_EXCURSION)
            vt_ptrace(PTRACE_INTERRUPT, thread->tid, 0);
    }
    return G_SOURCE_REMOVE;
}

static void started(void *tracer)
{
    g_idle_add_full(G_PRIORITY_DEFAULT, on_started, tracer, NULL);
}

struct vt_tracer *vt_tracer_new(struct vt_session *session)
{
    struct vt_tracer *tracer = g_new0(struct vt_tracer, 1);
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    tracer->session = session;
    tracer->sites = vt_sites_new(session);
    tracer->host = (struct vt_host){session, vt_output_new(session), hand_over, started, tracer};
    tracer->follows_pointers =
        vt_options_have_probes(session->options) || vt_markers_are_given(session->options);
    tracer->threads = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vt_thread_free);
    tracer->hand_overs = g_async_queue_new_full(g_free);
    tracer->child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    tracer->child_source = g_unix_fd_add(tracer->child_signals, G_IO_IN, on_child_signal, tracer);
    return tracer;
}

GPtrArray *vt_tracer_threads(const struct vt_tracer *tracer)
{
    GPtrArray *threads = g_ptr_array_sized_new(g_hash_table_size(tracer->threads));
    GHashTableIter iterator;
    void *thread;

    g_hash_table_iter_init(&iterator, tracer->threads);
    while (g_hash_table_iter_next(&iterator, NULL, &thread))
        g_ptr_array_add(threads, thread);
    return threads;
}

struct vt_thread *vt_tracer_seize(struct vt_tracer *tracer, pid_t pid, pid_t tid,
                                  struct vt_home *home, bool before_exec, GError **error)
{
    struct vt_thread *thread = find(tracer, tid);

    if (ptrace(PTRACE_SEIZE, tid, NULL, OPTIONS | (tracer->bursts.entering ? 0 : FOLLOW_CHILDREN)) <
        0) {
        vt_fail_errno(error, "cannot trace thread %d with ptrace", tid);
        return NULL;
    }
    if (!thread) {
        thread = add_thread(tracer, tid);
        vt_thread_move(thread, home);
    }
    thread->pid = pid;
    thread->state = before_exec ? VT_THREAD_BEFORE_EXEC : VT_THREAD_NATIVE;
    thread->needs_anchor = !before_exec;
    thread->checked = false;
    thread->leaving = tracer->stopping;
    thread->blocked_since_ns = vt_now_ns();
    if (!before_exec)
        vt_ptrace(PTRACE_INTERRUPT, tid, 0);
    return thread;
}

void vt_tracer_wait_for_leavers(struct vt_tracer *tracer)
{
    vt_leave_release(tracer);
    while (vt_leave_is_pending(tracer) && handle_next(tracer, true))
        continue;
}

static gboolean is_resting(G_GNUC_UNUSED void *tid, void *thread, G_GNUC_UNUSED void *data)
{
    return ((struct vt_thread *)thread)->state == VT_THREAD_RESTING;
}

unsigned vt_tracer_stop(struct vt_tracer *tracer)
{
    g_autoptr(GPtrArray) threads = vt_tracer_threads(tracer);

    tracer->stopping = true;
    for (guint i = 0; i < threads->len; i++)
        vt_leave_soon(threads->pdata[i]);
    vt_tracer_wait_for_leavers(tracer);
    g_hash_table_foreach_remove(tracer->threads, is_resting, NULL);

    g_autoptr(GPtrArray) left = vt_tracer_threads(tracer);

    /* What these still need of vtrace has nothing to do with the recording. */
    for (guint i = 0; i < left->len; i++) {
        struct vt_thread *thread = left->pdata[i];

        if (thread->state == VT_THREAD_IN_SYSCALL)
            thread->state = VT_THREAD_NATIVE;
        vt_thread_move(thread, NULL);
        g_clear_pointer(&thread->name, g_free);
    }
    vt_output_free(tracer->host.output);
    vt_sites_free(tracer->sites);
    return left->len;
}

void vt_tracer_free(struct vt_tracer *tracer)
{
    while (g_hash_table_size(tracer->threads) && handle_next(tracer, true))
        continue;
    while (g_idle_remove_by_data(tracer))
        continue;
    g_clear_handle_id(&tracer->excursion_timer, g_source_remove);
    g_clear_handle_id(&tracer->doze_timer, g_source_remove);
    g_source_remove(tracer->child_source);
    close(tracer->child_signals);
    g_hash_table_unref(tracer->threads);
    g_async_queue_unref(tracer->hand_overs);
    g_free(tracer);
}
