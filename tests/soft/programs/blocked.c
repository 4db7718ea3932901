/* Threads that wait in system calls, while signals that they ignore keep arriving. */
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

#include "pace.h"

#define LARGE (1 << 20)
#define TIMEOUT_MS 40

static int wake_pipe[2], large_pipe[2], sockets[2], futex_word, timed_out;
static char sent[LARGE], received[LARGE];

static void *in_epoll(void *unused)
{
    int epoll = epoll_create1(0);
    struct epoll_event event;

    CHECK(epoll_wait(epoll, &event, 1, TIMEOUT_MS) == 0);
    close(epoll);
    __atomic_fetch_add(&timed_out, 1, __ATOMIC_SEQ_CST);
    return unused;
}

static void *in_sigtimedwait(void *unused)
{
    sigset_t none;

    sigemptyset(&none);
    CHECK(sigtimedwait(&none, NULL, &(struct timespec){0, TIMEOUT_MS * 1000000L}) < 0 &&
          errno == EAGAIN);
    __atomic_fetch_add(&timed_out, 1, __ATOMIC_SEQ_CST);
    return unused;
}

static void *in_nanosleep(void *unused)
{
    CHECK(nanosleep(&(struct timespec){0, TIMEOUT_MS * 1000000L}, NULL) == 0);
    return unused;
}

static void *in_read(void *unused)
{
    char byte;

    CHECK(read(wake_pipe[0], &byte, 1) == 1);
    return unused;
}

static void *in_futex(void *unused)
{
    CHECK(syscall(SYS_futex, &futex_word, FUTEX_WAIT, 0, NULL) == 0 || errno == EAGAIN);
    return unused;
}

static void *in_write(void *unused)
{
    CHECK(write(large_pipe[1], sent, LARGE) == LARGE);
    CHECK(writev(large_pipe[1], (struct iovec[]){{sent, LARGE / 2}, {sent + LARGE / 2, LARGE / 2}},
                 2) == LARGE);
    return unused;
}

static void *in_recv(void *unused)
{
    char both[2];

    CHECK(recv(sockets[0], both, 2, MSG_WAITALL) == 2 && both[0] == 'a' && both[1] == 'b');
    return unused;
}

static void *(*const waits[])(void *) = {in_epoll, in_sigtimedwait, in_nanosleep, in_read,
                                         in_futex, in_write,        in_recv};
#define THREADS (sizeof(waits) / sizeof(*waits))

static void pester(const pthread_t *threads)
{
    for (size_t i = 0; i < THREADS; i++)
        pthread_kill(threads[i], SIGWINCH);
    for (volatile int i = 0; i < 500000; i++)
        continue;
    usleep(1000);
}

static void one_round(void)
{
    pthread_t threads[THREADS];

    futex_word = timed_out = 0;
    CHECK(write(sockets[1], "a", 1) == 1);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, waits[i], NULL);
    /* A timeout that began afresh at each signal would never run out. */
    for (int i = 0; __atomic_load_n(&timed_out, __ATOMIC_SEQ_CST) < 2; i++) {
        CHECK(i < 50 * TIMEOUT_MS);
        pester(threads);
    }
    futex_word = 1;
    syscall(SYS_futex, &futex_word, FUTEX_WAKE, 1);
    CHECK(write(wake_pipe[1], "", 1) == 1 && write(sockets[1], "b", 1) == 1);
    for (size_t done = 0; done < 2UL * LARGE;) {
        ssize_t size = read(large_pipe[0], received, LARGE - done % LARGE);

        CHECK(size > 0 && !__builtin_memcmp(received, sent + done % LARGE, size));
        done += size;
        pthread_kill(threads[5], SIGWINCH);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(void)
{
    for (int i = 0; i < LARGE; i++)
        sent[i] = (char)(i % 251);
    CHECK(!pipe(wake_pipe) && !pipe(large_pipe) && !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    return run_rounds(one_round);
}
