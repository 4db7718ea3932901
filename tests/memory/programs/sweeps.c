/* A matrix read by rows and by columns, and a table read at random. With an argument, 64 MiB too.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define SIDE 200
#define APART __attribute__((noipa))

volatile double matrix[SIDE][SIDE];

APART static void by_rows(void)
{
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            (void)matrix[i][j];
}

APART static void by_columns(void)
{
    for (int j = 0; j < SIDE; j++)
        for (int i = 0; i < SIDE; i++)
            (void)matrix[i][j];
}

APART static void at_random(volatile uint32_t *table, uint32_t size)
{
    for (uint32_t i = 0, state = 1; i < 100000; i++) {
        state = state * 1664525 + 1013904223;
        table[(state >> 8) % size] += i;
    }
}

int main(int argc, __attribute__((unused)) char **argv)
{
    size_t size = argc > 1 ? 16 << 20 : 1 << 15;
    uint32_t *table = calloc(size, sizeof(*table));

    by_rows();
    by_columns();
    at_random(table, size);
    free(table);
    return 0;
}
