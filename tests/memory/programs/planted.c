/* Each kind of waste, N times over, beside a clean twin. The argument is the number of rounds. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define N 1000
#define APART __attribute__((noipa))
/* No byte of it is zero, and no two are alike. */
#define FULL(i) (0x8181818181818181 | (uint64_t)(i)*0x0202020202)

volatile uint64_t table[N], other[N], buffer[N];
volatile double reals[N];
uint64_t generation;

APART static void dead(volatile uint64_t *cells, uint64_t seed)
{
    for (int i = 0; i < N; i++) {
        cells[i] = FULL(seed) + 2;
        cells[i] = FULL(seed);
        (void)cells[i];
    }
}

APART static void dead_twin(uint64_t seed)
{
    for (int i = 0; i < N; i++) {
        other[i] = FULL(seed) + 2;
        (void)other[i];
        other[i] = FULL(seed);
        (void)other[i];
    }
}

APART static void silent(uint64_t seed)
{
    for (int i = 0; i < N; i++) {
        table[i] = FULL(seed);
        table[i] = table[i];
        (void)table[i];
    }
}

APART static void nearly_silent(void)
{
    for (int i = 0; i < N; i++)
        reals[i] = reals[i] * 1.001;
}

APART static void zeros(uint64_t seed)
{
    for (int i = 0; i < N; i++) {
        other[i] = 0x100 + seed % 64;
        (void)other[i];
    }
}

APART static uint64_t multiply(uint64_t a, uint64_t b)
{
    return a * b;
}

APART static uint64_t multiply_twin(uint64_t a, uint64_t b)
{
    return a * b;
}

APART static void only_written(int fd, uint64_t seed)
{
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; i < N; i++)
            buffer[i] = FULL(2 * seed + turn);
        if (write(fd, (void *)buffer, sizeof(buffer)) < 0)
            abort();
    }
}

/* Long enough that no window holds both a store and its load. */
APART static void far_apart(uint64_t seed)
{
    static volatile uint64_t cell;

    cell = FULL(seed);
    for (volatile int i = 0; i < 200000; i++)
        continue;
    (void)cell;
}

static pthread_barrier_t barrier;

APART static void *consume(void *rounds)
{
    for (long i = 0; i < (long)rounds; i++) {
        pthread_barrier_wait(&barrier);
        (void)buffer[0];
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

APART static void produce(long rounds)
{
    pthread_t thread;

    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, consume, (void *)rounds);
    for (long i = 0; i < rounds; i++) {
        buffer[0] = FULL(i + 77);
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
    }
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    uint64_t *block = malloc(sizeof(table));
    int null = open("/dev/null", O_WRONLY);

    for (int i = 0; i < N; i++)
        reals[i] = 1.5;
    if (argc > 2)
        produce(N);
    for (long round = 1; round <= strtol(argv[1], NULL, 10); round++) {
        dead(block, round);
        dead_twin(round);
        silent(round);
        nearly_silent();
        zeros(round);
        for (uint64_t i = 2; i < N + 2; i++)
            generation += multiply(i, 1) + multiply_twin(i, 3);
        only_written(null, round);
        far_apart(round);
    }
    free(block);
    return 0;
}
