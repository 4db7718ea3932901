/*
 * Calls step() ten times, between stretches of filler(). Step 3 leaves by a tail call, step 5 by
 * longjmp, and step 7 is slow. Then, given an argument, it crashes.
 */
#include <pthread.h>
#include <setjmp.h>
#include <unistd.h>

#define APART __attribute__((noinline, used))

static jmp_buf escape;
static volatile int sink;

static APART void filler(int count)
{
    for (int i = 0; i < count; i++)
        sink += sink % 3 ? 1 : i;
}

static APART void leaf(int number)
{
    sink += number;
}

static APART void tail(int number)
{
    sink -= number;
}

static APART void step(int number)
{
    leaf(number);
    if (number == 3)
        return tail(number);
    if (number == 5)
        longjmp(escape, 1);
    if (number == 7)
        usleep(200000);
    sink++;
}

static APART void finish(volatile int *where)
{
    *where = 1;
}

static APART void bystander(void)
{
    usleep(1000);
    sink++;
}

static void *stand_by(void *unused)
{
    for (;;)
        bystander();
    return unused;
}

int main(int argc, __attribute__((unused)) char **argv)
{
    pthread_t thread;

    pthread_create(&thread, NULL, stand_by, NULL);
    for (volatile int number = 1; number <= 10; number++) {
        filler(3000000);
        if (!setjmp(escape))
            step(number);
        getppid();
    }
    finish(argc > 1 ? NULL : &sink);
    return 0;
}
