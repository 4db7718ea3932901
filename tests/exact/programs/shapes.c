/* The shapes of control flow that compilers make. Its path depends on nothing but its layout. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline))

static KEEP unsigned dispatch(unsigned operation, unsigned value)
{
    switch (operation) {
    case 0:
        return value + 7;
    case 1:
        return value * 3;
    case 2:
        value ^= 0x55;
        /* fall through */
    case 3:
        return value >> 1;
    case 4:
        return value % 13;
    case 5:
        return ~value;
    case 7:
        return value << 2;
    default:
        return value;
    }
}

static KEEP unsigned fibonacci(unsigned n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

/* Goes deeper than the hardware's stack of 64 returns. */
static KEEP unsigned descend(unsigned depth)
{
    volatile unsigned kept = depth;

    return depth ? descend(depth - 1) + kept : 0;
}

static unsigned is_odd(unsigned n);

static KEEP unsigned is_even(unsigned n)
{
    return n ? is_odd(n - 1) : 1;
}

static KEEP unsigned is_odd(unsigned n)
{
    return n ? is_even(n - 1) : 0;
}

static int compare(const void *left, const void *right)
{
    return *(const unsigned char *)left - *(const unsigned char *)right;
}

static KEEP unsigned escape(jmp_buf target, unsigned depth)
{
    volatile unsigned kept = depth;

    if (!depth)
        longjmp(target, 1);
    return depth > 100 ? 0 : escape(target, depth - 1) + kept;
}

static KEEP unsigned jump_out(unsigned depth)
{
    jmp_buf target;

    return setjmp(target) ? 1 : escape(target, depth);
}

static KEEP unsigned repeat(size_t size)
{
    unsigned char from[64] = "the quick brown fox", to[64] = {0};
    unsigned char *source = from, *destination = to;
    size_t count = size;

    __asm__ volatile("rep movsb" : "+S"(source), "+D"(destination), "+c"(count) : : "memory");
    destination = to;
    count = sizeof to;
    __asm__ volatile("repne scasb" : "+D"(destination), "+c"(count) : "a"(0) : "memory", "cc");
    return count;
}

/* With -mavx512f, this is vectorised with masks and RIP-relative broadcasts. */
static KEEP unsigned blend(const unsigned char *bytes, size_t size)
{
    unsigned sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += bytes[i] > 100 ? bytes[i] * 1000003U : bytes[i] ^ 0x1234567U;
    return sum;
}

static void on_signal(int signal)
{
    fibonacci(signal / 2);
}

int main(void)
{
    void (*volatile callback)(int) = on_signal;
    unsigned char bytes[96];
    unsigned sum = 1;

    for (unsigned i = 0; i < sizeof bytes; i++)
        bytes[i] = sum = dispatch(i % 9, sum + i);
    qsort(bytes, 24, 1, compare);
    for (unsigned i = 0; i < 4; i++)
        sum += jump_out(i * 3) + repeat(i * 5);
    callback(6);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    sum += fibonacci(10) + descend(150) + is_even(41) + blend(bytes, sizeof bytes);
    printf("%u %zu\n", sum, strnlen((char *)bytes + 24, sizeof bytes - 24));
    return 3;
}
