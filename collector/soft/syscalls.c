#include "collector/soft/syscalls.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "collector/process.h"
#include "collector/soft/recover.h"
#include "collector/soft/seccomp.h"
#include "lib/base/io.h"
#include "lib/base/lock.h"

#define ARCH_SHSTK_ENABLE 0x5001

enum vt_syscall_action vt_syscall_action(uint64_t number)
{
    switch (number) {
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_munmap:
    case SYS_mremap:
        return VT_SYSCALL_MEMORY;
    case SYS_rt_sigreturn:
        return VT_SYSCALL_SIGRETURN;
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
    case SYS_execve:
    case SYS_execveat:
    case SYS_ptrace:
    case SYS_prctl:
    case SYS_arch_prctl:
    case SYS_seccomp:
    case SYS_mlockall:
    case SYS_setrlimit:
    case SYS_prlimit64:
        return VT_SYSCALL_SUPERVISE;
    default:
        return VT_SYSCALL_RUN;
    }
}

void vt_syscalls_classify(uint8_t actions[VT_SYSCALLS])
{
    for (uint64_t number = 0; number < VT_SYSCALLS; number++)
        actions[number] = vt_syscall_action(number);
}

static void ranges_of(uint64_t number, struct user_regs_struct regs, struct vt_range ranges[2])
{
    uint64_t registers[VT_GENERAL_REGISTERS];

    for (unsigned i = 0; i < VT_GENERAL_REGISTERS; i++)
        registers[i] = *vt_register(&regs, i);
    vt_syscall_ranges(number, registers, ranges);
}

void vt_syscall_forget(struct vt_space *space, uint64_t number, const struct user_regs_struct *regs)
{
    struct vt_range ranges[2];

    if (vt_syscall_action(number) != VT_SYSCALL_MEMORY)
        return;

    VT_LOCKED(&space->lock);

    ranges_of(number, *regs, ranges);
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++) {
        ranges[i].end = (ranges[i].end + PAGE_SIZE - 1) & PAGE_MASK;
        vt_regions_forget(space->regions, ranges[i]);
    }
}

uint64_t vt_syscall_clone_flags(pid_t tid, uint64_t number, const struct user_regs_struct *regs)
{
    uint64_t flags = number == SYS_clone   ? regs->rdi
                     : number == SYS_vfork ? CLONE_VM | CLONE_VFORK
                                           : 0;

    if (number == SYS_clone3)
        vt_process_read(tid, regs->rdi + offsetof(struct clone_args, flags), &flags, sizeof(flags));
    return flags;
}

bool vt_syscall_loses_privilege(const char *path)
{
    struct stat status;

    return geteuid() != 0 && stat(path, &status) == 0 &&
           (status.st_mode & (S_ISUID | S_ISGID) ||
            getxattr(path, "security.capability", NULL, 0) > 0);
}

static bool check_exec(const struct vt_space *space, pid_t tid, int folder, uint64_t name_address,
                       GError **error)
{
    char name[PATH_MAX] = "";
    g_autofree char *path = NULL;

    if (pread(space->memory_fd, name, sizeof(name) - 1, (off_t)name_address) <= 0)
        return true;
    if (name[0] == '/' || folder == AT_FDCWD)
        path = g_strdup_printf("/proc/%d/%s/%s", tid, name[0] == '/' ? "root" : "cwd", name);
    else
        path = g_strdup_printf("/proc/%d/fd/%d%s%s", tid, folder, name[0] ? "/" : "", name);
    return !vt_syscall_loses_privilege(path) ||
           vt_fail(error, VT_ERROR_UNSUPPORTED, VT_PRIVILEGED_PROGRAM, name);
}

static bool check_filter(const struct vt_space *space, uint64_t address, bool follows_pointers,
                         GError **error)
{
    struct sock_fprog program;

    /* The kernel refuses what vtrace cannot read; libraries probe for seccomp that way. */
    if (!vt_read_at(space->memory_fd, &program, sizeof(program), address))
        return true;

    g_autofree struct sock_filter *filter = g_new(struct sock_filter, program.len);

    return !vt_read_at(space->memory_fd, filter, program.len * sizeof(*filter),
                       (uint64_t)program.filter) ||
           vt_seccomp_allows(filter, program.len, follows_pointers) ||
           vt_fail(error, VT_ERROR_UNSUPPORTED, VT_SECCOMP_FORBIDS);
}

static bool refuse_if(bool condition, const char *why, GError **error)
{
    return !condition || vt_fail(error, VT_ERROR_UNSUPPORTED, "%s", why);
}

static bool check_prctl(const struct vt_space *space, const struct user_regs_struct *regs,
                        bool follows_pointers, GError **error)
{
    switch ((int)regs->rdi) {
    case PR_SET_SECCOMP:
        return regs->rsi == SECCOMP_MODE_FILTER
                   ? check_filter(space, regs->rdx, follows_pointers, error)
                   : refuse_if(true, VT_SECCOMP_FORBIDS, error);
    case PR_SET_PTRACER:
        return refuse_if(true, "it invites another tracer", error);
    case PR_SET_SYSCALL_USER_DISPATCH:
        return refuse_if(true, "it dispatches system calls by their address", error);
    case PR_SET_TSC:
        return refuse_if(regs->rsi == PR_TSC_SIGSEGV, "it forbids reading the time-stamp counter",
                         error);
    default:
        return true;
    }
}

static bool check_limit(pid_t tid, unsigned resource, uint64_t address, GError **error)
{
    struct rlimit limit;

    return refuse_if(resource == RLIMIT_AS &&
                         vt_process_read(tid, address, &limit, sizeof(limit)) &&
                         limit.rlim_cur != RLIM_INFINITY,
                     VT_ADDRESS_SPACE_LIMITED, error);
}

static bool touches_cache(struct vt_space *space, const struct user_regs_struct *regs)
{
    VT_LOCKED(&space->lock);
    struct vt_range ranges[2];

    ranges_of(regs->rax, *regs, ranges);
    return vt_ranges_overlap(ranges[0], space->cache->own) ||
           vt_ranges_overlap(ranges[1], space->cache->own);
}

bool vt_syscall_is_safe(struct vt_space *space, pid_t tid, const struct user_regs_struct *regs,
                        bool follows_pointers, pid_t *other, GError **error)
{
    switch ((uint32_t)regs->rax) {
    case SYS_execve:
        return check_exec(space, tid, AT_FDCWD, regs->rdi, error);
    case SYS_execveat:
        return check_exec(space, tid, (int)regs->rdi, regs->rsi, error);
    case SYS_clone:
    case SYS_clone3:
        return refuse_if(vt_syscall_clone_flags(tid, regs->rax, regs) & CLONE_UNTRACED,
                         "it starts a thread that cannot be traced", error);
    case SYS_ptrace:
        *other = regs->rdi == PTRACE_TRACEME ? 0 : (pid_t)regs->rsi;
        return refuse_if(true, "it uses ptrace itself", error);
    case SYS_prctl:
        return check_prctl(space, regs, follows_pointers, error);
    case SYS_seccomp:
        return regs->rdi == SECCOMP_SET_MODE_FILTER
                   ? check_filter(space, regs->rdx, follows_pointers, error)
                   : refuse_if(regs->rdi == SECCOMP_SET_MODE_STRICT && !regs->rsi,
                               VT_SECCOMP_FORBIDS, error);
    case SYS_setrlimit:
        return check_limit(tid, regs->rdi, regs->rsi, error);
    case SYS_prlimit64:
        return check_limit(tid, regs->rsi, regs->rdx, error);
    case SYS_arch_prctl:
        return refuse_if(regs->rdi == ARCH_SHSTK_ENABLE, VT_SHADOW_STACK, error);
    case SYS_mlockall:
        return refuse_if(regs->rdi & MCL_CURRENT,
                         "it locks all its memory, which would take in vtrace's", error);
    default:
        return refuse_if(vt_syscall_action(regs->rax) == VT_SYSCALL_MEMORY &&
                             touches_cache(space, regs),
                         "it maps memory where vtrace's is", error);
    }
}
