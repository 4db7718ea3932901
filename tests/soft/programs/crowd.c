/* 500 threads at once, each of which calls work() once a round. */
#include <pthread.h>

#include "pace.h"

#define THREADS 500

static pthread_barrier_t barrier;
static unsigned long total;

static __attribute__((noinline)) void work(void)
{
    for (volatile int i = 0; i < 5000; i++)
        continue;
    __atomic_fetch_add(&total, 1, __ATOMIC_SEQ_CST);
}

static void *worker(void *unused)
{
    for (;;) {
        pthread_barrier_wait(&barrier);
        work();
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void one_round(void)
{
    total = 0;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    CHECK(total == THREADS);
}

int main(void)
{
    pthread_t thread;

    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&thread, NULL, worker, NULL) == 0);
    return run_rounds(one_round);
}
