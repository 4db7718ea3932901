/* A batch job with a phase to gate. With SLOWER, a rare path in its scan() costs the phase 5%. */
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

int main(int argc, char **argv)
{
    /* The work around the phase is different in every run. */
    for (int i = getpid() % 5000; i > 0; i--)
        sink++;
    phase(argc > 1 ? atoi(argv[1]) : 100);
    puts("done");
    return 0;
}
