/* Threads, a forked child and an exec, each of which calls work() a known number of times. */
#include <pthread.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

static __attribute__((noinline)) unsigned work(unsigned n)
{
    volatile unsigned sum = 0;

    for (unsigned i = 0; i < n % 5; i++)
        sum += i;
    return sum;
}

static void *repeat(void *times)
{
    for (uintptr_t i = 0; i < (uintptr_t)times; i++)
        work(i);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[2];

    if (argc > 1)
        return !!repeat((void *)400);
    pthread_create(&threads[0], NULL, repeat, (void *)100);
    pthread_create(&threads[1], NULL, repeat, (void *)200);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    if (!fork()) {
        repeat((void *)300);
        execl("/proc/self/exe", argv[0], "again", NULL);
    }
    wait(NULL);
    return 0;
}
