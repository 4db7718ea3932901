#include "collector/soft/excursion.h"

#include "collector/soft/leave.h"

#define EXCURSION_MS 1
#define RESUME_FLAG 0x10000
#define MAX_EXCURSIONS 64
/* An instruction that traps, such as int3, has ended this far on. */
#define TRAP_MAX_SIZE 2

static gboolean end_excursions(void *data)
{
    struct vt_tracer *tracer = data;
    g_autoptr(GPtrArray) threads = vt_tracer_threads(tracer);

    for (guint i = 0; i < threads->len; i++) {
        const struct vt_thread *thread = threads->pdata[i];

        if (thread->state == VT_THREAD_EXCURSION && thread->excursion_address && !thread->in_kernel)
            vt_ptrace(PTRACE_INTERRUPT, thread->tid, 0);
    }
    tracer->excursion_timer = 0;
    return G_SOURCE_REMOVE;
}

void vt_excursion_begin(struct vt_thread *thread, int signal)
{
    struct vt_tracer *tracer = thread->tracer;

    thread->state = VT_THREAD_EXCURSION;
    thread->excursion_address = thread->regs.rip;
    if (!tracer->excursion_timer)
        tracer->excursion_timer = g_timeout_add(EXCURSION_MS, end_excursions, tracer);
    vt_thread_resume(thread, PTRACE_SYSCALL, signal);
}

bool vt_excursion_doze(struct vt_thread *thread)
{
    struct vt_tracer *tracer = thread->tracer;
    struct vt_companion *companion = thread->companion;
    g_autoptr(GError) error = NULL;

    if (!thread->stop_pending) {
        if (!companion || tracer->cannot_doze || thread->job_stopped ||
            !vt_companion_wants_doze(companion))
            return false;
        if (!vt_doze_begin(&thread->doze, thread->home->space, thread->tid, &error)) {
            tracer->cannot_doze = error;
            if (error)
                vt_session_notice(tracer->session,
                                  "the target runs translated outside the recorded phase too: %s",
                                  error->message);
            return false;
        }
    }
    thread->state = VT_THREAD_EXCURSION;
    thread->excursion_address = 0;
    vt_thread_resume(thread, PTRACE_SYSCALL, 0);
    return true;
}

/* A breakpoint's signal becomes a plain trap, and must be collected if another stop came first. */
static void wake(struct vt_thread *thread, struct vt_stop *stop)
{
    bool hit = vt_doze_end(&thread->doze);
    siginfo_t info;

    thread->stop_pending = hit || (thread->stop_pending && stop->kind != VT_STOP_SYSCALL);
    if (stop->kind != VT_STOP_SIGNAL || ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &info) < 0 ||
        !vt_doze_sent(&info))
        return;
    stop->kind = VT_STOP_TRAP;
    vt_stop_take(stop);
    thread->stop_pending = false;
    /* The processor keeps this flag until the instruction at the breakpoint has run. */
    if (hit && !(thread->regs.eflags & RESUME_FLAG))
        vt_thread_write_gap(thread,
                            "the thread ran on past a breakpoint before it could be stopped");
}

void vt_excursion_end(struct vt_thread *thread, struct vt_stop *stop)
{
    uint64_t address = thread->excursion_address;

    if (!address) {
        wake(thread, stop);
        return;
    }
    if (thread->regs.rip - address <= (stop->kind == VT_STOP_SIGNAL ? TRAP_MAX_SIZE : 0))
        return;

    g_autofree char *cause =
        g_strdup_printf("the instruction at %#lx cannot be translated", address);

    vt_thread_write_gap(thread, cause);
    if (++thread->home->excursions == MAX_EXCURSIONS)
        vt_leave_for_good(thread, "it keeps running instructions that cannot be translated");
}
