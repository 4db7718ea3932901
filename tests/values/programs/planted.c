/* Functions whose cost has a known cause, and one whose cost has none. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

enum op {
    GET,
    PUT,
    SCAN,
    DROP
};

struct cache {
    long hits;
};

static volatile long sink;

static inline __attribute__((always_inline)) void spin(long rounds)
{
    for (long i = 0; i < rounds; i++)
        sink++;
}

APART void rebuild(void)
{
    spin(500);
}

APART void threshold(int noise, long len)
{
    sink = noise;
    if (len > 4096)
        spin(len / 16);
}

APART void by_case(enum op op, int noise)
{
    sink = noise;
    if (op == SCAN)
        spin(300);
}

APART void by_null(struct cache *cache)
{
    if (cache)
        cache->hits++;
    else
        spin(300);
}

APART void by_prefix(const char *key)
{
    if (!strncmp(key, "admin:", 6))
        rebuild();
    sink++;
}

APART void by_two(int width, int depth)
{
    if (width > 64 && depth <= 10)
        spin(300);
}

APART void by_order(int have, int want)
{
    if (want > have)
        spin(300);
}

APART void by_flag(unsigned flags)
{
    if (flags & 0x20)
        spin(300);
}

APART void quadratic(int n)
{
    for (int i = 0; i < n; i++)
        spin(n);
}

APART void linear(int n)
{
    spin(n);
}

APART void sorting(int n)
{
    for (int width = 1; width < n; width *= 2)
        spin(n);
}

APART void by_chance(int noise, const struct cache *cache)
{
    sink = noise + cache->hits;
    if (random() % 10 == 0)
        spin(300);
}

APART void repeated(int base, int digits)
{
    spin(200 + base + digits);
}

int main(int argc, char **argv)
{
    static const char *const prefixes[] = {"admin:", "adhoc:", "users:", "items:"};
    static struct cache caches[64];
    long calls = argc > 1 ? strtol(argv[1], NULL, 10) : 3000;
    char key[32];

    for (long i = 0; i < calls; i++) {
        snprintf(key, sizeof(key), "%s%04ld", prefixes[random() % 100 ? 1 + random() % 3 : 0],
                 random() % 10000);
        threshold((int)random(), random() % 4500);
        by_case(random() % 4, (int)random());
        by_null(random() % 8 ? &caches[random() % 64] : NULL);
        by_prefix(key);
        by_two((int)(random() % 128), (int)(random() % 40));
        by_order((int)(random() % 1000), (int)(random() % 500));
        by_flag(random() % 4096);
        quadratic((int)(random() % 40));
        linear((int)(random() % 400));
        sorting((int)(random() % 300));
        by_chance((int)random(), &caches[random() % 64]);
        repeated(i % 100 ? 10 : 16, (int)(i % 3));
    }
    return 0;
}
