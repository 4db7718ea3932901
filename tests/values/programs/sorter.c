/* Threads that call functions whose path follows from the hundreds of the argument. */
#include <pthread.h>
#include <stdlib.h>

#define THREADS 3

static volatile long sinks[4];
static long calls = 150;

/* Starts with an instruction that the kernel must step. */
__attribute__((noinline)) long stepped(long n)
{
    if (n < 100)
        sinks[0] = n;
    else if (n < 200)
        sinks[1] += n;
    else if (n < 300)
        sinks[2] ^= n * 3;
    else
        sinks[3] -= n / 3;
    return n;
}

__attribute__((noinline)) void note(long n)
{
    sinks[0] = n;
}

/* Keeps a register across its calls, so it starts with a push, which the kernel emulates. */
__attribute__((noinline)) long emulated(long n)
{
    void (*volatile call)(long) = note;

    call(0);
    if (n < 100)
        sinks[1] = n;
    else if (n < 200)
        sinks[2] += n;
    else if (n < 300)
        sinks[3] ^= n * 3;
    return n;
}

static void *work(void *seed)
{
    unsigned long state = (unsigned long)seed;

    for (long i = 0; i < calls; i++) {
        state = state * 6364136223846793005UL + 1442695040888963407UL;
        stepped((long)(state >> 33) % 400);
        emulated((long)(state >> 43) % 400);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];

    if (argc > 1)
        calls = strtol(argv[1], NULL, 10);
    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)(i + 1));
    for (long i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
