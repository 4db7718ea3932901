/*
 * batch [WIDTH [ROUNDS]]: a job that computes for some rounds before a phase to gate. With SLOWER,
 * a rare path in scan() makes the phase cost 6% more.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile unsigned long sink;

KEEP static void scan(unsigned record, unsigned width)
{
    for (unsigned i = 0; i < width; i++)
        sink += record ^ i;
#ifdef SLOWER
    if (record % 16 == 0)
        for (unsigned i = 0; i < width * 9 / 10; i++)
            sink += record * i; /* planted */
#endif
}

KEEP static void phase(unsigned width)
{
    for (unsigned record = 0; record < 2000; record++)
        scan(record, width);
    for (unsigned i = 0; i < width / 50; i++)
        sink += getppid();
}

KEEP static void compute(void)
{
    for (unsigned i = 0; i < 1000; i++)
        sink = sink * 31 + i;
}

int main(int argc, char **argv)
{
    /* The work around the phase is different in every run. */
    for (long i = argc > 2 ? atol(argv[2]) : getpid() % 50; i > 0; i--)
        compute();
    phase(argc > 1 ? atoi(argv[1]) : 100);
    puts("done");
    return 0;
}
