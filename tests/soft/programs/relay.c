/* Does all its work in threads that live for a few milliseconds each. */
#include <pthread.h>

#include "pace.h"

static void *work(void *sum)
{
    for (long i = 0; i < 1000000; i++)
        *(volatile long *)sum += i;
    return NULL;
}

static void one_round(void)
{
    pthread_t thread;
    long sum = 0;

    CHECK(!pthread_create(&thread, NULL, work, &sum) && !pthread_join(thread, NULL));
    CHECK(sum == 499999500000);
}

int main(void)
{
    return run_rounds(one_round);
}
