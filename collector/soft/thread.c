#include "collector/soft/thread.h"

#include <errno.h>

#include "collector/perf_map.h"
#include "collector/process.h"
#include "collector/soft/memory/schedule.h"
#include "collector/soft/restart.h"
#include "collector/soft/seccomp.h"
#include "collector/soft/signals.h"
#include "collector/soft/syscalls.h"
#include "collector/soft/tracer.h"
#include "lib/base/lock.h"
#include "lib/base/units.h"
#include "lib/perf/format.h"

#define CODE_SEGMENT_64 0x33
#define TRAP_FLAG 0x100

static struct vt_log_syscall call_in(const struct user_regs_struct *regs, uint64_t number)
{
    return (struct vt_log_syscall){
        (uint32_t)number, {regs->rdi, regs->rsi}, .start_tsc = __builtin_ia32_rdtsc()};
}

static void end_syscall(struct vt_thread *thread, struct vt_log_syscall call)
{
    call.result = thread->regs.rax;
    call.end_tsc = __builtin_ia32_rdtsc();
    vt_encoder_syscall(&thread->companion->encoder, &call);
    vt_syscall_forget(thread->home->space, call.number, &thread->regs);
}

static void park_after_syscall(struct vt_thread *thread, bool shortened)
{
    const struct vt_encoder *encoder = &thread->companion->encoder;
    struct vt_log_syscall call = thread->companion->slot->area->syscall;

    /* The runtime sees EINTR only if another thread took the signal that caused it. */
    if (thread->recovered.reason == VT_REASON_SYSRET && (long)thread->regs.rax == -EINTR)
        thread->regs.orig_rax = call.number;
    if (!shortened)
        thread->blocked_since_ns = vt_clock_ns(&encoder->clock, call.start_tsc);
    if (thread->recovered.reason < 0 || !vt_encoder_is_stopped(encoder))
        end_syscall(thread, call);
    else
        vt_syscall_forget(thread->home->space, call.number, &thread->regs);
}

static bool recover(struct vt_thread *thread)
{
    struct vt_companion *companion = thread->companion;
    struct vt_space *space = thread->home->space;
    uint32_t step;

    g_mutex_lock(&space->lock);

    bool inside = vt_recover_r11(space, companion->slot, &thread->regs);
    bool on_step = vt_recover_step(space->cache, companion->slot, thread->regs.rip, &step);

    g_mutex_unlock(&space->lock);
    vt_companion_reset(companion);
    if (on_step)
        vt_encoder_add_word(&companion->encoder, step);

    const struct vt_word *last = vt_encoder_last_word(&companion->encoder);
    VT_LOCKED(&space->lock);

    if (inside)
        thread->recovered =
            vt_recover(space, companion->slot, companion->silent ? NULL : last, &thread->regs);
    else
        thread->recovered.position = vt_position_at(last);
    return inside;
}

static void leave_cache(struct vt_thread *thread)
{
    struct vt_area *area = thread->companion->slot->area;
    VT_LOCKED(&thread->companion->lock);

    if (!recover(thread))
        vt_thread_write_gap(thread, "the thread left the translated code");
    vt_clock_update(&thread->companion->encoder.clock);

    if (thread->companion->encoder.marker_address == thread->regs.rip)
        thread->companion->phase.repeat_address = thread->regs.rip;

    bool shortened = vt_restart_unshorten(&thread->regs, area);

    if (thread->recovered.position.kind == VT_POSITION_AFTER_SYSCALL)
        park_after_syscall(thread, shortened);
}

uint64_t vt_thread_park(struct vt_thread *thread)
{
    thread->recovered.reason = -1;
    thread->recovered.peeked = thread->recovered.position.lost_record = false;
    if (thread->state != VT_THREAD_COMPLETING)
        ptrace(PTRACE_GETREGS, thread->tid, NULL, &thread->regs);

    uint64_t stopped_at = thread->regs.rip;

    thread->was_inside = thread->state == VT_THREAD_INSIDE;
    if (thread->was_inside) {
        vt_signal_take_back(thread);
        if (thread->tracer->bursts.entering)
            thread->cpu_ns = vt_process_thread_cpu_ns(thread->tid);
        leave_cache(thread);
    } else if (thread->state == VT_THREAD_IN_SYSCALL) {
        VT_LOCKED(&thread->companion->lock);

        end_syscall(thread, thread->call);
        vt_thread_write_name(thread);
    }
    thread->call = call_in(&thread->regs, thread->regs.rax);
    thread->state = VT_THREAD_NATIVE;
    vt_restart_instead(&thread->regs);
    return stopped_at;
}

void vt_thread_settle(struct vt_thread *thread)
{
    if (!thread->companion)
        return;

    VT_LOCKED(&thread->companion->lock);

    vt_encoder_stop(&thread->companion->encoder, thread->recovered.position);
}

void vt_thread_write_name(struct vt_thread *thread)
{
    struct vt_space *space = thread->home ? thread->home->space : NULL;
    struct vt_thread_record record = {vt_now_ns(), thread->pid, thread->tid, space ? space->id : 0};
    g_autofree char *name = vt_process_thread_name(thread->tid);

    if (thread->name && (!*name || !strcmp(name, thread->name)))
        return;
    vt_writer_text_record(thread->tracer->session->writer, VT_RECORD_THREAD, &record,
                          sizeof(record), name);
    g_free(thread->name);
    thread->name = g_steal_pointer(&name);
}

void vt_thread_write_gap(struct vt_thread *thread, const char *cause)
{
    struct vt_gap_record gap = {vt_now_ns(), thread->tid,
                                thread->companion ? thread->companion->encoder.stream : 0};

    vt_thread_write_name(thread);
    vt_writer_text_record(thread->tracer->session->writer, VT_RECORD_GAP, &gap, sizeof(gap), cause);
    thread->needs_anchor = true;
}

static bool check(struct vt_thread *thread, GError **error)
{
    if (thread->regs.cs != CODE_SEGMENT_64)
        return vt_fail(error, VT_ERROR_UNSUPPORTED, "it is a 32-bit program");
    if (thread->regs.eflags & TRAP_FLAG)
        return vt_fail(error, VT_ERROR_UNSUPPORTED, "it single-steps itself");
    if (thread->checked)
        return true;

    g_autoptr(GHashTable) status = vt_process_status(thread->tid);
    const char *features = g_hash_table_lookup(status, "x86_Thread_features");

    if (features && strstr(features, "shstk"))
        return vt_fail(error, VT_ERROR_UNSUPPORTED, VT_SHADOW_STACK);
    thread->checked =
        vt_seccomp_check(thread->tid, status, thread->tracer->follows_pointers, error);
    return thread->checked;
}

bool vt_thread_may_inject(struct vt_thread *thread)
{
    return thread->checked || check(thread, NULL);
}

static bool begin_stream(struct vt_thread *thread, GError **error)
{
    struct vt_tracer *tracer = thread->tracer;
    struct vt_space *space = thread->home->space;
    struct vt_slot *slot = vt_space_take_slot(space, thread->tid, &thread->job_stopped, error);
    struct vt_stream_record stream = {vt_writer_new_id(tracer->session->writer),
                                      VT_SOURCE_SOFT,
                                      VT_ARCH_X86_64,
                                      thread->tid,
                                      space->id,
                                      .time_mult = 1};
    struct vt_pt_config config = {.flags = tracer->session->filter ? VT_PT_FILTERED : 0};

    if (!slot)
        return false;
    g_clear_pointer(&thread->name, g_free);
    vt_thread_write_name(thread);
    vt_writer_record(tracer->session->writer, VT_RECORD_STREAM, &stream, sizeof(stream), &config,
                     sizeof(config));
    thread->companion = vt_companion_new(&tracer->host, thread->tid, space, slot, stream.id, error);
    return thread->companion;
}

bool vt_thread_prepare(struct vt_thread *thread, GError **error)
{
    struct vt_tracer *tracer = thread->tracer;
    struct vt_home *home = thread->home;

    if (!check(thread, error))
        return false;
    /* Between bursts it may have made an exec. */
    if (thread->needs_anchor && home->space && vt_space_has_gone(home->space, thread->tid)) {
        vt_thread_move(thread, NULL);
        home = thread->home;
    }
    if (thread->companion)
        return true;
    /* An injection keeps the registers that it finds. */
    ptrace(PTRACE_SETREGS, thread->tid, NULL, &thread->regs);
    if (!home->space)
        home->space = vt_space_new(tracer->session, tracer->sites, thread->pid, thread->tid,
                                   &thread->job_stopped, error);
    return home->space && begin_stream(thread, error);
}

/* The kernel restarts a call by going back one instruction, which must then be the gate's. */
static uint64_t enter_in_syscall(struct vt_thread *thread)
{
    const struct vt_slot *slot = thread->companion->slot;

    slot->area->syscall = call_in(&thread->regs, thread->regs.orig_rax);
    vt_restart_shorten(thread->tid, &thread->regs, slot, vt_now_ns() - thread->blocked_since_ns);
    return VT_SHARED_ADDRESS(slot, runtime) + vt_runtime_header()->syscall_done;
}

void vt_thread_enter(struct vt_thread *thread, int signal)
{
    struct vt_companion *companion = thread->companion;
    const struct vt_cache *cache = thread->home->space->cache;
    struct user_regs_struct *regs = &thread->regs;

    g_mutex_lock(&companion->lock);
    if (thread->tracer->session->options->memory)
        vt_schedule_enter(cache, companion->slot, thread->peek_faulted);
    thread->peek_faulted = false;
    vt_encoder_set_window(&companion->encoder, vt_companion_in_window(companion));
    thread->needs_anchor |= vt_phase_update(companion);
    vt_companion_set_silent(companion, thread->goes_silent && companion->encoder.muted);
    thread->goes_silent = false;
    if (thread->needs_anchor && !companion->encoder.muted)
        vt_companion_begin_span(companion, regs);
    thread->needs_anchor = false;
    if (!companion->encoder.piece)
        companion->encoder.now_ns = vt_now_ns();
    g_mutex_unlock(&companion->lock);

    if (vt_restart_is_pending(regs) && vt_syscall_action(regs->orig_rax) != VT_SYSCALL_RUN)
        vt_restart_rewind(regs);
    companion->slot->area->target = regs->rip;
    companion->slot->area->registers[VT_RCX] = regs->rcx;
    companion->slot->area->registers[VT_R11] = regs->r11;
    if (vt_restart_is_pending(regs)) {
        regs->rip = enter_in_syscall(thread);
    } else {
        regs->rip = VT_SHARED_ADDRESS(companion->slot, code) +
                    cache->lookup[vt_companion_translation(companion)];
        regs->r11 = companion->slot->area->log;
    }
    thread->state = VT_THREAD_INSIDE;
    if (thread->timer.delivered_tsc && !thread->timer.entered_tsc)
        thread->timer.entered_tsc = __builtin_ia32_rdtsc();
    vt_thread_resume(thread, PTRACE_CONT, signal);

    VT_LOCKED(&companion->lock);

    if (!thread->tracer->bursts.entering)
        vt_companion_write_span(companion, VT_QUALITY_EXACT, 1);
}

void vt_thread_resume(struct vt_thread *thread, enum __ptrace_request request, int signal)
{
    ptrace(PTRACE_SETREGS, thread->tid, NULL, &thread->regs);
    vt_ptrace(request, thread->tid, signal);
}

void vt_thread_end_stream(struct vt_thread *thread)
{
    if (!thread->companion)
        return;
    vt_thread_write_name(thread);
    g_clear_pointer(&thread->companion, vt_companion_free);
}

static void leave_home(struct vt_thread *thread)
{
    struct vt_home *home = thread->home;

    vt_thread_end_stream(thread);
    thread->home = NULL;
    if (!home || --home->users)
        return;
    if (home->space) {
        vt_perf_map_record(thread->tid, home->space->id, thread->tracer->session->writer);
        vt_space_free(home->space);
    }
    g_free(home->refusal);
    g_free(home);
}

void vt_thread_move(struct vt_thread *thread, struct vt_home *home)
{
    home = home ? home : g_new0(struct vt_home, 1);
    home->users++;
    leave_home(thread);
    thread->home = home;
}

void vt_thread_free(struct vt_thread *thread)
{
    vt_doze_end(&thread->doze);
    leave_home(thread);
    g_free(thread->name);
    g_free(thread);
}

bool vt_thread_complete(struct vt_thread *thread)
{
    struct user_regs_struct rest;

    if (thread->job_stopped ||
        !vt_restart_remainder(thread->pid, thread->tid, &thread->regs, &rest))
        return false;
    thread->state = VT_THREAD_COMPLETING;
    ptrace(PTRACE_SETREGS, thread->tid, NULL, &rest);
    vt_ptrace(PTRACE_SYSCALL, thread->tid, 0);
    return true;
}

void vt_thread_add_completed(struct vt_thread *thread)
{
    struct user_regs_struct rest = {0};

    ptrace(PTRACE_GETREGS, thread->tid, NULL, &rest);
    if ((long)rest.rax > 0)
        thread->regs.rax += rest.rax;
    else if (!vt_restart_is_pending(&rest) && (long)rest.rax != -EINTR)
        thread->regs.orig_rax = -1ULL;
}
