/*
 * spikes CALLS SPINS: calls work() with each id from 0, and spins between the calls, with no system
 * call. Three of the calls do far more than the rest.
 */
#include <stdlib.h>

static volatile long sink;

__attribute__((noinline)) static void spin(long count)
{
    while (count--)
        sink++;
}

__attribute__((noinline)) long work(long id)
{
    long rounds = id % 7001 == 7000 ? 5000 : 1;

    spin(rounds); /* the line */
    return id + sink;
}

int main(int argc, char **argv)
{
    long calls = argc == 3 ? strtol(argv[1], NULL, 10) : 0;

    for (long id = 0; id < calls; id++) {
        sink = work(id);
        spin(strtol(argv[2], NULL, 10));
    }
    return !calls;
}
