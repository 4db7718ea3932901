#include "collector/soft/signals.h"

#include <signal.h>

#include "collector/soft/excursion.h"

/* A thread gets to run for this many times as long as its last timer signal took to deliver. */
#define RESPITE 4
#define MAX_RESPITE_TICKS 30000000
#define ALIGNMENT_CHECK_FLAG (1ULL << 18)

static void change_mask(pid_t tid, uint64_t blocked, uint64_t unblocked)
{
    uint64_t mask = 0;

    if (ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask) < 0)
        return;
    mask = (mask | blocked) & ~unblocked;
    ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask);
}

static void block(struct vt_thread *thread, int signal)
{
    thread->companion->slot->area->put_off_signals = 1ULL << (signal - 1);
    change_mask(thread->tid, 1ULL << (signal - 1), 0);
}

void vt_signal_take_back(struct vt_thread *thread)
{
    struct vt_area *area = thread->companion->slot->area;

    if (area->put_off_signals)
        change_mask(thread->tid, 0, area->put_off_signals);
    area->put_off_signals = 0;
}

static bool is_timer(const siginfo_t *info)
{
    return info->si_code == SI_TIMER ||
           (info->si_code == SI_KERNEL && (info->si_signo == SIGALRM || info->si_signo == SIGPROF ||
                                           info->si_signo == SIGVTALRM));
}

/*
 * A timer that ticks faster than ptrace can deliver it would leave the thread no time to run. The
 * kernel queues a signal again if it is blocked by the time that the thread resumes.
 */
static bool put_off(struct vt_thread *thread, int signal)
{
    uint64_t now = __builtin_ia32_rdtsc();
    uint64_t respite =
        MIN(RESPITE * (thread->timer.entered_tsc - thread->timer.delivered_tsc), MAX_RESPITE_TICKS);
    bool at_sigreturn = thread->recovered.position.kind == VT_POSITION_AFTER_SYSCALL;

    if (!thread->companion || !thread->was_inside || thread->leaving ||
        thread->tracer->bursts.entering || (int)thread->regs.orig_rax >= 0 ||
        !thread->timer.entered_tsc ||
        (!at_sigreturn && now - thread->timer.delivered_tsc > respite)) {
        thread->timer = (typeof(thread->timer)){.delivered_tsc = now};
        return false;
    }
    block(thread, signal);
    thread->companion->slot->area->put_off_until_tsc = now + respite;
    thread->timer.entered_tsc = thread->timer.delivered_tsc = 0;
    vt_thread_enter(thread, signal);
    return true;
}

/* The same for an excursion, whose one instruction would otherwise never get its turn. */
static bool put_off_excursion(struct vt_thread *thread, int signal)
{
    if (!thread->companion || thread->was_inside || thread->leaving || thread->dozing ||
        thread->regs.rip != thread->excursion_address || (int)thread->regs.orig_rax >= 0)
        return false;
    block(thread, signal);
    vt_excursion_begin(thread, signal);
    return true;
}

bool vt_signal_absorb(struct vt_thread *thread, int signal)
{
    siginfo_t info = {0};

    if (signal != SIGBUS || !thread->was_inside || !(thread->regs.eflags & ALIGNMENT_CHECK_FLAG) ||
        ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &info) < 0 || info.si_code != BUS_ADRALN)
        return false;
    thread->regs.eflags &= ~ALIGNMENT_CHECK_FLAG;
    return true;
}

void vt_signal_deliver(struct vt_thread *thread, int signal, uint64_t stopped_at)
{
    siginfo_t info = {0};

    vt_thread_settle(thread);
    ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &info);
    if (is_timer(&info) && (put_off_excursion(thread, signal) || put_off(thread, signal)))
        return;
    /* The instruction itself will fault, and the kernel then tells the handler the right cause. */
    if ((signal == SIGSEGV || signal == SIGBUS) && info.si_code > 0 && thread->recovered.peeked &&
        vt_companion_in_window(thread->companion)) {
        thread->peek_faulted = true;
        signal = 0;
    }
    thread->last_signal =
        (struct vt_exit_record){.fault_address = thread->regs.rip, .signal = signal};
    if ((signal == SIGILL || signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS) &&
        info.si_code > 0 && (uint64_t)info.si_addr == stopped_at) {
        info.si_addr = (void *)thread->regs.rip;
        ptrace(PTRACE_SETSIGINFO, thread->tid, NULL, &info);
    }
    /* This stops the thread again once the kernel has set it up for its handler, if it has one. */
    vt_ptrace(PTRACE_INTERRUPT, thread->tid, 0);
    vt_thread_resume(thread, PTRACE_CONT, signal);
}
