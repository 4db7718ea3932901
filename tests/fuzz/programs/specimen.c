/*
 * A program of a few hundred instructions with no C library, for x86-64 and AArch64. Its traces and
 * its ELF file are small, yet have loops, recursion, indirect branches and values of many types.
 */
#include <asm/unistd.h>

#define KEEP __attribute__((noinline))

enum colour {
    RED,
    GREEN = 5
};

struct item {
    struct item *next;
    const char *name;
    enum colour colour;
    unsigned flags : 3;
    short sizes[3];
    union {
        double weight;
        char label[8];
    };
};

struct pair {
    int low, high;
};

volatile long total;

static inline long call_kernel(long number, long first)
{
#ifdef __x86_64__
    __asm__ volatile("syscall" : "+a"(number) : "D"(first) : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first;

    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8) : "memory");
    return x0;
#endif
}

static KEEP unsigned depth(unsigned n)
{
    volatile unsigned below = n ? depth(n - 1) : 0;

    return below + 1;
}

static inline void add(long amount)
{
    total += amount;
}

static KEEP long weigh(const struct item *item, int rounds)
{
    for (int i = 0; i < rounds; i++)
        add(i & 1 ? item->sizes[1] : *item->name);
    return total;
}

static KEEP struct pair scale(struct pair pair, double factor)
{
    return (struct pair){pair.high, (int)(pair.low * factor)};
}

static KEEP long count(const struct item *item, int rounds)
{
    return item->next ? depth(rounds) : scale((struct pair){rounds, 2}, item->weight).high;
}

__attribute__((noreturn)) void start(void);

void start(void)
{
    static long (*volatile const steps[])(const struct item *, int) = {weigh, count};
    static struct item items[] = {{items + 1, "first", GREEN, 5, {1, 2, 3}}, {.name = "last"}};

    for (volatile int i = 0; i < 12; i++) {
        add(steps[i % 3 == 0](&items[i & 1], i < 9 ? 2 : i));
        if (i == 5)
            call_kernel(__NR_sched_yield, 0);
    }
    for (;;)
        call_kernel(__NR_exit_group, 0);
}
