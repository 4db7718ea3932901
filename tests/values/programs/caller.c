/*
 * caller FUNCTION CALLS DIVISIONS: calls one function over and over, and prints the nanoseconds
 * that a call took on average, then the same for the median stretch of a thousand calls.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define STRETCH 1000

/* A uprobe's cost depends on the first instruction, so these are not left to the compiler. */
long emulated(long n);
long stepped(long n);
__asm__(".globl emulated, stepped\n"
        ".type emulated, @function\n"
        "emulated: push %rbx; lea 1(%rdi), %rax; pop %rbx; ret\n"
        ".size emulated, . - emulated\n"
        ".type stepped, @function\n"
        "stepped: lea 1(%rdi), %rax; ret\n"
        ".size stepped, . - stepped\n");

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Dependent divisions take their time without a branch to trace. */
static double pause_for(double x, long divisions)
{
    for (long i = 0; i < divisions; i++)
        x = 1 + 1 / x;
    return x;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;

    long (*function)(long) = strcmp(argv[1], "stepped") ? emulated : stepped;
    long stretches = strtol(argv[2], NULL, 10) / STRETCH;
    long divisions = strtol(argv[3], NULL, 10);
    double *times = calloc(stretches, sizeof(*times));
    double start = now_ns();
    double last = start;
    double x = 1;
    long n = 0;

    for (long i = 0; i < stretches; i++) {
        for (int j = 0; j < STRETCH; j++) {
            n = function(n) & 0xfff;
            x = pause_for(x, divisions);
        }
        times[i] = now_ns() - last;
        last += times[i];
    }
    qsort(times, stretches, sizeof(*times), compare);
    printf("%f %f\n", (last - start) / (double)stretches / STRETCH, times[stretches / 2] / STRETCH);
    free(times);
    return x < 1;
}
