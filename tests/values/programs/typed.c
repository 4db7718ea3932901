/*
 * Passes values of every kind, and logs each as "SCOPE<tab>NAME<tab>VALUE" in the form that reports
 * print. It is built by GCC and Clang, with and without optimisation.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>

#define CALLS 12
#define APART __attribute__((noinline))
#define LOG(scope, name, format, value) printf(scope "\t" name "\t" format "\n", value)

enum colour {
    RED = -1,
    GREEN,
    BLUE = 200
};

struct header {
    unsigned version : 3;
    int delta : 5;
    uint64_t size : 40;
};

struct request {
    int id;
    struct header header;
    char tag[8];
    short marks[3];
    struct request *next;
    const char *path;
};

struct pair {
    int count;
    short step;
    double ratio;
};

struct big {
    long a, b, c;
};

volatile long sink;
long generation;

APART long integers(signed char a, unsigned short b, int c, long d, unsigned e, bool f, short g,
                    long h)
{
    sink = h;
    return a + b + c + d + e + f + g;
}

APART double reals(float x, int n, double y)
{
    return x * (float)n + y;
}

APART enum colour paint(enum colour colour)
{
    return colour == RED ? BLUE : RED;
}

APART int serve(const struct request *req, const char *name, const int *count)
{
    sink = (long)name + (long)count;
    return req->id + 1;
}

APART long guarded(const struct request *maybe, const char *text)
{
    return (maybe != NULL) + (text != NULL);
}

APART struct pair by_value(struct pair small, struct big large, int after)
{
    small.count += (int)(large.a + large.b + large.c) + after;
    return small;
}

APART struct big by_memory(int seed)
{
    return (struct big){seed, 2L * seed, 3L * seed};
}

APART void change(int *number)
{
    sink += ++*number;
}

/* Its argument moves to the frame, where DWARF has it for the whole function. */
APART int addressed(int n)
{
    change(&n);
    return n;
}

/* Its first statement changes its argument, without an instruction. */
APART long counts_down(long n)
{
    n -= 5;
    sink = n;
    return n * n;
}

/* Optimisers drop the arguments that are constant or unused, and the result. */
APART static int trimmed(int constant, int unused, int used, const struct request *req)
{
    (void)unused;
    sink = (long)constant * used + req->id;
    return used + 1;
}

static inline __attribute__((always_inline)) void folded(long amount)
{
    sink = amount;
    sink = amount * amount;
}

APART long loop(int rounds)
{
    long total = 0;

    for (int i = 0; i < rounds; i++) {
        long square = sink * sink;

        LOG("typed.c:LINE", "square", "%ld", square);
        sink = i + (square & 3); /* LINE */
        total += square * sink;
    }
    return total;
}

static void pass_numbers(int i)
{
    static const char *const colours[] = {"RED", "GREEN", "BLUE"};
    static const enum colour values[] = {RED, GREEN, BLUE};

    generation = 1000 - 300L * i;
    LOG("integers", "generation", "%ld", generation);
    LOG("integers", "a", "%d", -i);
    LOG("integers", "b", "%d", 65535 - i);
    LOG("integers", "c", "%d", -70000 * i);
    LOG("integers", "d", "%ld", -5000000000L * i);
    LOG("integers", "e", "%u", 4000000000U + i);
    LOG("integers", "f", "%s", i % 3 ? "true" : "false");
    LOG("integers", "g", "%d", -300 * i);
    LOG("integers", "arg8", "%ld", 7L << i);
    LOG("integers", "return", "%ld",
        integers((signed char)-i, 65535 - i, -70000 * i, -5000000000L * i, 4000000000U + i, i % 3,
                 (short)(-300 * i), 7L << i));
    LOG("reals", "x", "%g", i / 4.0);
    LOG("reals", "n", "%d", i);
    LOG("reals", "y", "%g", -1.5 * (i + 1));
    LOG("reals", "return", "%g", reals((float)i / 4, i, -1.5 * (i + 1)));
    LOG("paint", "colour", "%s", colours[i % 3]);
    LOG("paint", "return", "%s", paint(values[i % 3]) == RED ? "RED" : "BLUE");
    LOG("addressed", "n", "%d", 3 * i);
    LOG("addressed", "return", "%d", addressed(3 * i));
    LOG("counts_down", "n", "%d", 11 * i);
    sink = counts_down(11L * i);
}

static void pass_pointers(int i)
{
    char name[16];
    struct request last = {.id = -i, .path = i % 2 ? "/odd" : "/even"};
    struct request req = {i,   {i & 7, -i, (1ULL << 39) + i}, "tag", {1, (short)(9 * i), 3}, &last,
                          NULL};
    int count = 40 + i;

    snprintf(name, sizeof(name), "user-%d", i);
    LOG("serve", "req->header.version", "%d", i & 7);
    LOG("serve", "req->header.delta", "%d", -i);
    LOG("serve", "req->header.size", "%llu", (1ULL << 39) + i);
    LOG("serve", "req->tag", "%s", "\"tag\"");
    LOG("serve", "req->marks[1]", "%d", 9 * i);
    LOG("serve", "req->next->id", "%d", -i);
    LOG("serve", "req->next->path", "\"%s\"", last.path);
    LOG("serve", "name", "\"%s\"", name);
    LOG("serve", "*count", "%d", count);
    sink = serve(&req, name, &count);
    LOG("guarded", "maybe->id", "%s", "<unreadable>");
    LOG("guarded", "text", "%s", i % 2 ? "<unreadable>" : "NULL");
    sink = guarded((const struct request *)(i % 2 ? 0L : 24L + sink % 2),
                   (const char *)(i % 2 * 4096L));
    LOG("trimmed", "constant", "%d", 42);
    LOG("trimmed", "unused", "%d", 5 * i);
    LOG("trimmed", "used", "%d", i + 100);
    LOG("trimmed", "req->id", "%d", i);
    LOG("trimmed", "return", "%d", i + 101);
    trimmed(42, 5 * i, i + 100, &req);
    LOG("usdt:shop:sale", "arg1", "%d", -i);
    LOG("usdt:shop:sale", "arg2", "\"%s\"", name);
    DTRACE_PROBE2(shop, sale, -i, &name[0]);
}

static void pass_structures(int i)
{
    struct pair result =
        by_value((struct pair){i, (short)-i, i / 2.0}, (struct big){1, i, 3}, 77 + i);

    LOG("by_value", "small.count", "%d", i);
    LOG("by_value", "small.step", "%d", -i);
    LOG("by_value", "small.ratio", "%g", i / 2.0);
    LOG("by_value", "large.b", "%d", i);
    LOG("by_value", "after", "%d", 77 + i);
    LOG("by_value", "return.count", "%d", result.count);
    LOG("by_value", "return.step", "%d", result.step);
    LOG("by_memory", "seed", "%d", i);
    LOG("by_memory", "return.c", "%ld", by_memory(i).c);
}

int main(int argc, char **argv)
{
    for (int i = 0; i < CALLS * argc; i++) {
        long amount = 5 * strtol(i % 2 ? "7" : "-9", NULL, 10 + i);

        pass_numbers(i);
        pass_pointers(i);
        pass_structures(i);
        LOG("folded", "amount", "%ld", amount);
        folded(amount);
    }
    sink = 2;
    return loop(5 * argc) < 0 && argv;
}
