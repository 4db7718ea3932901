#include "collector/soft/restart.h"

#include <errno.h>
#include <limits.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "collector/process.h"
#include "collector/soft/recover.h"
#include "lib/base/io.h"
#include "lib/base/units.h"

/* The kernel's own codes, which a program never sees. */
enum {
    ERESTARTSYS = 512,
    ERESTARTNOINTR,
    ERESTARTNOHAND,
    ERESTART_RESTARTBLOCK = 516
};

#define MEMORY_DEVICES 1 /* /dev/zero, /dev/urandom */
#define NO_TIMEOUT (-1)

/* The calls that fail with EINTR where others restart: see signal(7). */
static const struct interruptible {
    long number;
    int timeout;       /* the register that holds it */
    bool milliseconds; /* rather than a pointer to a timespec */
} interruptible[] = {
    {SYS_epoll_wait, VT_R10, true},
    {SYS_epoll_pwait, VT_R10, true},
    {SYS_epoll_pwait2, VT_R10},
    {SYS_rt_sigtimedwait, VT_RDX},
    {SYS_semtimedop, VT_R10},
    {SYS_io_getevents, VT_R8},
    {SYS_semop, NO_TIMEOUT},
    {SYS_io_uring_enter, NO_TIMEOUT},
    /* These do so on a socket that has a timeout. */
    {SYS_accept, NO_TIMEOUT},
    {SYS_accept4, NO_TIMEOUT},
    {SYS_connect, NO_TIMEOUT},
    {SYS_read, NO_TIMEOUT},
    {SYS_readv, NO_TIMEOUT},
    {SYS_recvfrom, NO_TIMEOUT},
    {SYS_recvmsg, NO_TIMEOUT},
    {SYS_recvmmsg, NO_TIMEOUT},
    {SYS_write, NO_TIMEOUT},
    {SYS_writev, NO_TIMEOUT},
    {SYS_sendto, NO_TIMEOUT},
    {SYS_sendmsg, NO_TIMEOUT},
    {SYS_sendmmsg, NO_TIMEOUT},
    {SYS_sendfile, NO_TIMEOUT},
};

static const struct interruptible *find_interruptible(const struct user_regs_struct *regs)
{
    for (size_t i = 0; i < G_N_ELEMENTS(interruptible); i++)
        if (interruptible[i].number == (long)regs->orig_rax)
            return &interruptible[i];
    return NULL;
}

void vt_restart_instead(struct user_regs_struct *regs)
{
    if ((long)regs->rax == -EINTR && find_interruptible(regs))
        regs->rax = -(unsigned long long)ERESTARTNOHAND;
}

bool vt_restart_is_pending(const struct user_regs_struct *regs)
{
    long code = -(long)regs->rax;

    return (int)regs->orig_rax >= 0 &&
           ((code >= ERESTARTSYS && code <= ERESTARTNOHAND) || code == ERESTART_RESTARTBLOCK);
}

void vt_restart_rewind(struct user_regs_struct *regs)
{
    regs->rax = (long)regs->rax == -ERESTART_RESTARTBLOCK ? SYS_restart_syscall : regs->orig_rax;
    regs->orig_rax = -1ULL;
    regs->rip -= VT_SYSCALL_SIZE;
}

void vt_restart_shorten(pid_t tid, struct user_regs_struct *regs, const struct vt_slot *slot,
                        uint64_t elapsed_ns)
{
    const struct interruptible *call = find_interruptible(regs);
    struct vt_area *area = slot->area;
    struct timespec timeout;

    if (!call || call->timeout == NO_TIMEOUT)
        return;

    unsigned long long *argument = vt_register(regs, call->timeout);

    area->shortened.value = *argument;
    if (call->milliseconds && (int)*argument > 0) {
        *argument = (int)*argument - MIN(elapsed_ns / VT_MS, (uint64_t)(int)*argument);
    } else if (!call->milliseconds && vt_process_read(tid, *argument, &timeout, sizeof(timeout)) &&
               timeout.tv_sec < INT_MAX) {
        uint64_t left_ns = timeout.tv_sec * VT_SECOND + timeout.tv_nsec;

        left_ns -= MIN(elapsed_ns, left_ns);
        area->shortened.timespec[0] = left_ns / VT_SECOND;
        area->shortened.timespec[1] = left_ns % VT_SECOND;
        *argument = slot->address + offsetof(struct vt_area, shortened.timespec);
    }
    area->shortened.number = call->timeout;
}

bool vt_restart_unshorten(struct user_regs_struct *regs, struct vt_area *area)
{
    uint32_t number = area->shortened.number % VT_GENERAL_REGISTERS;

    if (number)
        *vt_register(regs, number) = area->shortened.value;
    area->shortened.number = 0;
    return number;
}

bool vt_restart_can_be_short(long number)
{
    return number == SYS_write || number == SYS_writev || number == SYS_sendto ||
           number == SYS_sendmsg || number == SYS_sendfile;
}

/* Whether a read from @fd stops early only for a signal: from a memory device, or with MSG_WAITALL
 * from a stream. */
static bool reads_all(pid_t pid, int fd, bool socket)
{
    vt_autofd int pidfd = pidfd_open(pid, 0);
    vt_autofd int copy = pidfd_getfd(pidfd, fd, 0);
    struct stat status;
    int type = 0;

    if (socket)
        return !getsockopt(copy, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)}) &&
               type == SOCK_STREAM;
    return !fstat(copy, &status) && S_ISCHR(status.st_mode) &&
           major(status.st_rdev) == MEMORY_DEVICES && minor(status.st_rdev) <= 9;
}

static bool waits_for_all(pid_t pid, const struct user_regs_struct *regs, uint64_t flags)
{
    return (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
           reads_all(pid, (int)regs->rdi, true);
}

/* The part of the first vector that @done bytes leave unfinished. */
static struct iovec unfinished(pid_t tid, uint64_t vectors, uint64_t count, uint64_t done)
{
    struct iovec vector;

    for (uint64_t i = 0; i < MIN(count, IOV_MAX); i++) {
        if (!vt_process_read(tid, vectors + i * sizeof(vector), &vector, sizeof(vector)))
            break;
        if (done < vector.iov_len)
            return (struct iovec){(char *)vector.iov_base + done, vector.iov_len - done};
        done -= vector.iov_len;
    }
    return (struct iovec){NULL, 0};
}

static struct iovec unfinished_message(pid_t tid, const struct user_regs_struct *regs)
{
    struct msghdr message;

    if (!vt_process_read(tid, regs->rsi, &message, sizeof(message)))
        return (struct iovec){NULL, 0};
    return unfinished(tid, (uint64_t)message.msg_iov, message.msg_iovlen, regs->rax);
}

static bool transfer(struct user_regs_struct *rest, long number, struct iovec part, uint64_t flags)
{
    rest->rax = number;
    rest->rsi = (uint64_t)part.iov_base;
    rest->rdx = part.iov_len;
    rest->r10 = flags & ~MSG_FASTOPEN;
    rest->r8 = rest->r9 = 0;
    return part.iov_len;
}

bool vt_restart_remainder(pid_t pid, pid_t tid, const struct user_regs_struct *regs,
                          struct user_regs_struct *rest)
{
    uint64_t done = regs->rax;
    struct iovec part = {(void *)(regs->rsi + done), regs->rdx - MIN(done, regs->rdx)};

    if ((long)done <= 0)
        return false;
    *rest = *regs;
    vt_restart_rewind(rest);
    switch (regs->orig_rax) {
    case SYS_write:
    case SYS_sendto:
        return transfer(rest, (long)regs->orig_rax, part, regs->r10);
    case SYS_read:
        return transfer(rest, SYS_read, part, 0) && reads_all(pid, (int)regs->rdi, false);
    case SYS_recvfrom:
        return transfer(rest, SYS_recvfrom, part, regs->r10) && waits_for_all(pid, regs, regs->r10);
    case SYS_writev:
        return transfer(rest, SYS_write, unfinished(tid, regs->rsi, regs->rdx, done), 0);
    case SYS_sendmsg:
        return transfer(rest, SYS_sendto, unfinished_message(tid, regs), regs->rdx);
    case SYS_recvmsg:
        return waits_for_all(pid, regs, regs->rdx) &&
               transfer(rest, SYS_recvfrom, unfinished_message(tid, regs), regs->rdx);
    case SYS_sendfile:
        rest->r10 -= MIN(done, regs->r10);
        return rest->r10;
    case SYS_getrandom:
        rest->rdi += done;
        rest->rsi -= MIN(done, regs->rsi);
        return rest->rsi;
    default:
        return false;
    }
}
