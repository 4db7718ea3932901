/* A program whose counts can be worked out by hand. `shop N` serves N orders, 1,000 by default. */
#include <stdio.h>
#include <stdlib.h>

#define KEEP __attribute__((noinline))

static volatile long sink;

static inline __attribute__((always_inline)) long tax(long amount)
{
    return amount / 7 + sink; /* in tax */
}

KEEP static long wrap(int items)
{
    long paper = 0;

    for (int i = 0; i < items; i++) /* wrap's loop */
        paper += tax(i);            /* calls tax */
    return paper;
}

KEEP static long price(int items)
{
    if (items > 8) {         /* bulk test */
        sink += wrap(items); /* bulk */
        return items * 9L;
    }
    sink++; /* single */
    return items * 10L;
}

KEEP static long by_card(long amount)
{
    return amount + sink % 2;
}

KEEP static long by_cash(long amount)
{
    return amount - sink % 2;
}

KEEP static long depth(int levels)
{
    if (levels)
        sink += depth(levels - 1) % 2;
    return levels;
}

KEEP static void never(void)
{
    sink = 0; /* never runs */
}

int main(int argc, char **argv)
{
    static long (*volatile const pay[])(long) = {by_cash, by_card, by_card, by_card};
    int orders = argc > 1 ? atoi(argv[1]) : 1000;
    long total = 0;

    for (int i = 0; i < orders; i++) {
        long amount = price(i % 10 ? 3 : 20 + i % 30);

        total += pay[i % 4](amount); /* pays */
    }
    if (orders < 0)
        never();
    printf("%ld\n", total + depth(5));
    return 0;
}
