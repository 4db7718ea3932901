/* Sorts and allocates, and checks its result. */
#include "pace.h"

#define COUNT 20000

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void one_round(void)
{
    int *numbers = malloc(COUNT * sizeof(int));

    for (int i = 0; i < COUNT; i++)
        numbers[i] = i * 7919 % COUNT;
    qsort(numbers, COUNT, sizeof(int), compare);
    for (int i = 0; i < COUNT; i++)
        CHECK(numbers[i] == i);
    free(numbers);
}

int main(void)
{
    return run_rounds(one_round);
}
