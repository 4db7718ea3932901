#include "collector/soft/seccomp.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/process.h"

static const int needed[] = {
    SYS_futex,          SYS_mmap,   SYS_munmap,           SYS_mremap,
    SYS_madvise,        SYS_close,  SYS_memfd_create,     SYS_restart_syscall,
    SYS_rt_sigprocmask, SYS_gettid, SYS_process_vm_readv, SYS_clock_gettime};
#define ONLY_FOR_POINTERS 3

/* What the accumulator may hold at an instruction. */
struct state {
    enum {
        UNREACHED,
        KNOWN,
        UNKNOWN
    } kind;
    uint32_t value;
};

static void reach(struct state *states, size_t length, size_t at, struct state state)
{
    if (at >= length)
        return;
    if (states[at].kind != UNREACHED &&
        (states[at].kind != state.kind || states[at].value != state.value))
        state.kind = UNKNOWN;
    states[at] = state;
}

static struct state execute(const struct sock_filter *insn, struct state state, int number)
{
    if (insn->code == (BPF_LD | BPF_W | BPF_ABS) && insn->k == offsetof(struct seccomp_data, nr))
        return (struct state){KNOWN, number};
    if (insn->code == (BPF_LD | BPF_W | BPF_ABS) && insn->k == offsetof(struct seccomp_data, arch))
        return (struct state){KNOWN, AUDIT_ARCH_X86_64};
    if (insn->code == (BPF_ALU | BPF_AND | BPF_K))
        return (struct state){state.kind, state.value & insn->k};
    return (struct state){UNKNOWN};
}

static bool is_true(const struct sock_filter *insn, uint32_t value)
{
    switch (BPF_OP(insn->code)) {
    case BPF_JEQ:
        return value == insn->k;
    case BPF_JGT:
        return value > insn->k;
    case BPF_JGE:
        return value >= insn->k;
    default:
        return value & insn->k;
    }
}

/* Filters only jump forwards, so one pass visits every way through. */
static bool allows(const struct sock_filter *filter, size_t length, int number)
{
    g_autofree struct state *states = g_new0(struct state, length);

    reach(states, length, 0, (struct state){UNKNOWN});
    for (size_t i = 0; i < length; i++) {
        const struct sock_filter *insn = &filter[i];
        bool known = states[i].kind == KNOWN && BPF_SRC(insn->code) == BPF_K;
        uint32_t action = insn->k & SECCOMP_RET_ACTION_FULL;

        if (states[i].kind == UNREACHED)
            continue;
        if (BPF_CLASS(insn->code) == BPF_RET) {
            if (BPF_RVAL(insn->code) != BPF_K ||
                (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG))
                return false;
        } else if (insn->code == (BPF_JMP | BPF_JA)) {
            reach(states, length, i + 1 + insn->k, states[i]);
        } else if (BPF_CLASS(insn->code) == BPF_JMP) {
            if (!known || is_true(insn, states[i].value))
                reach(states, length, i + 1 + insn->jt, states[i]);
            if (!known || !is_true(insn, states[i].value))
                reach(states, length, i + 1 + insn->jf, states[i]);
        } else {
            reach(states, length, i + 1, execute(insn, states[i], number));
        }
    }
    return true;
}

bool vt_seccomp_allows(const struct sock_filter *filter, size_t length, bool follows_pointers)
{
    for (size_t i = 0; i < G_N_ELEMENTS(needed) - (follows_pointers ? 0 : ONLY_FOR_POINTERS); i++)
        if (!allows(filter, length, needed[i]))
            return false;
    return true;
}

/* With arguments that make each call fail harmlessly, in a child, since the filter may kill. */
static bool survives_calls(void)
{
    pid_t child = vfork();
    int status = -1;

    if (child == 0) {
        for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
            syscall(needed[i], -1L, 0, 0, 0, 0, 0);
        _exit(0);
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* A container gives vtrace and its target the same filters, which vtrace can try on itself. */
static bool has_own_filters(GHashTable *status)
{
    g_autoptr(GHashTable) own = vt_process_status(getpid());
    long count = vt_status_number(own, "Seccomp_filters");

    return count > 0 && count == vt_status_number(status, "Seccomp_filters") && survives_calls();
}

bool vt_seccomp_check(pid_t tid, GHashTable *status, bool follows_pointers, GError **error)
{
    long mode = vt_status_number(status, "Seccomp");
    g_autofree struct sock_filter *filter = NULL;

    if (mode == SECCOMP_MODE_DISABLED || (mode == SECCOMP_MODE_FILTER && has_own_filters(status)))
        return true;
    filter = g_new(struct sock_filter, BPF_MAXINSNS);
    for (unsigned long index = 0; mode == SECCOMP_MODE_FILTER; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, filter);

        if (length < 0 && errno == ENOENT)
            return true;
        if (length < 0)
            return vt_fail(error, VT_ERROR_UNSUPPORTED,
                           "it has a seccomp filter, which might kill it for the system calls that "
                           "tracing makes; as root, vtrace can read the filter and tell");
        if (!vt_seccomp_allows(filter, length, follows_pointers))
            break;
    }
    return vt_fail(error, VT_ERROR_UNSUPPORTED, VT_SECCOMP_FORBIDS);
}
