/* Control flow whose stacks, paths and loops are known. Each case calls mark() where it matters. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define KEPT __attribute__((noinline))
#define UNOPTIMISED __attribute__((optnone))
#else
#define KEPT __attribute__((noipa))
#define UNOPTIMISED __attribute__((optimize("O0")))
#endif

static volatile int sink;

KEPT __attribute__((used)) static void mark(void)
{
    sink++;
}

KEPT static void last(void)
{
    mark();
    sink++;
}

KEPT static void middle(void)
{
    last();
}

KEPT static void odd(int n);

KEPT static void even(int n)
{
    if (n)
        odd(n - 1);
}

KEPT static void odd(int n)
{
    even(n - 1);
}

static int compare(const void *a, const void *b)
{
    mark();
    return *(const int *)a - *(const int *)b;
}

KEPT static void tails(void)
{
    int numbers[] = {2, 1};

    middle();
    even(10000);
    qsort(numbers, 2, sizeof(*numbers), compare);
    sink++;
}

KEPT static int fibonacci(int n)
{
    int sum = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);

    sink++;
    return sum;
}

KEPT static void recursion(void)
{
    sink = fibonacci(22);
}

static jmp_buf jump;

KEPT static void dive(int depth)
{
    if (depth == 5)
        longjmp(jump, 1);
    if (depth == 2) {
        if (setjmp(jump)) {
            mark();
            sink++;
            return;
        }
    }
    if (depth < 5)
        dive(depth + 1);
    sink++;
}

KEPT static void jumps(void)
{
    for (int i = 0; i < 100; i++)
        dive(0);
    mark();
    sink++;
}

static sigjmp_buf escape;

KEPT static void handler(int number)
{
    mark();
    if (number == SIGILL)
        siglongjmp(escape, 1);
}

KEPT static void trap(void)
{
    __asm__ volatile("nop; ud2");
}

KEPT static void signals(void)
{
    signal(SIGUSR1, handler);
    signal(SIGILL, handler);
    for (volatile int i = 0; i < 20; i++) {
        kill(getpid(), SIGUSR1);
        if (!sigsetjmp(escape, 1))
            trap();
        last();
    }
}

static ucontext_t scheduler, fibre_contexts[3];
static int running;

KEPT static void yield(void)
{
    swapcontext(&fibre_contexts[running], &scheduler);
    sink++;
}

KEPT static void ping(void)
{
    for (int i = 0; i < 500; i++) {
        yield();
        mark();
    }
    sink++;
}

KEPT static void nested(void)
{
    yield();
    last();
    sink++;
}

KEPT static void pong(void)
{
    for (int i = 0; i < 500; i++)
        nested();
    sink++;
}

KEPT static void fibres(void)
{
    static char stacks[3][65536];

    for (running = 0; running < 3; running++) {
        getcontext(&fibre_contexts[running]);
        fibre_contexts[running].uc_stack = (stack_t){stacks[running], 0, sizeof(*stacks)};
        fibre_contexts[running].uc_link = &scheduler;
        makecontext(&fibre_contexts[running], running ? pong : ping, 0);
    }
    for (volatile int round = 0; round <= 500; round++)
        for (running = 0; running < 3; running++)
            swapcontext(&scheduler, &fibre_contexts[running]);
    mark();
    sink++;
}

KEPT static void choose(int n)
{
    if (n % 2)
        mark();
    if (n % 5 == 0)
        last();
    sink++;
}

KEPT static void triangle(int n)
{
    for (int i = 1; i <= n; i++)
        for (int j = 0; j < i; j++)
            sink++;
}

UNOPTIMISED KEPT static void unoptimised(int n)
{
    for (int i = 0; i < n; i++)
        sink++;
}

UNOPTIMISED KEPT static void machine(int n)
{
    for (int i = 0; i < n; i++) {
        switch (i % 7) {
        case 0:
            sink += 3;
            break;
        case 1:
            sink ^= 5;
            /* fallthrough */
        case 2:
            sink *= 7;
            break;
        case 3:
            sink -= 9;
            break;
        case 4:
            sink |= 11;
            break;
        default:
            sink--;
        }
    }
}

KEPT static void shapes(void)
{
    for (int i = 0; i < 100000; i++)
        choose(i);
    for (int i = 0; i < 3000; i++) {
        triangle(10);
        unoptimised(i % 4);
        machine(21);
    }
    triangle(5000);
    sink++;
}

KEPT static void nap(void)
{
    usleep(50000);
    sink++;
}

KEPT static void phases(void)
{
    triangle(3000);
    nap();
    recursion();
    sink++;
}

/* Six returns in a row, which one packet holds; and more places to return to than have numbers. */
__asm__(".macro nest name, callee\n"
        ".type \\name, @function\n"
        "\\name: call \\callee\n"
        "ret\n"
        ".size \\name, . - \\name\n"
        ".endm\n"
        ".pushsection .text\n"
        "nest nest1, mark; nest nest2, nest1; nest nest3, nest2\n"
        "nest nest4, nest3; nest nest5, nest4; nest nest6, nest5\n"
        ".type crowd, @function\n"
        "crowd: .rept 70000; call nest6; .endr\n"
        "ret\n"
        ".size crowd, . - crowd\n"
        ".popsection");

void crowd(void);

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"tails", tails},     {"recursion", recursion}, {"jumps", jumps},
                 {"signals", signals}, {"fibres", fibres},       {"shapes", shapes},
                 {"phases", phases},   {"crowd", crowd}};

    for (int i = 1; i < argc; i++)
        for (size_t j = 0; j < sizeof(cases) / sizeof(*cases); j++)
            if (!strcmp(argv[i], cases[j].name))
                cases[j].run();
    return 0;
}
