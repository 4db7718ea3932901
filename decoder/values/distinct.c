#include "decoder/values/distinct.h"

#include <math.h>

void vt_distinct_merge(uint8_t *into, const uint8_t *from, unsigned bits)
{
    for (size_t i = 0; i < 1U << bits; i++)
        into[i] = MAX(into[i], from[i]);
}

uint64_t vt_distinct_count(const uint8_t *ranks, unsigned bits)
{
    double size = 1U << bits, sum = 0;
    unsigned empty = 0;

    for (size_t i = 0; i < 1U << bits; i++) {
        sum += ldexp(1, -ranks[i]);
        empty += !ranks[i];
    }

    double estimate = 0.7213 / (1 + 1.079 / size) * size * size / sum;

    if (empty && estimate <= 2.5 * size)
        estimate = size * log(size / empty);
    return (uint64_t)round(MIN(estimate, 0x1p62));
}
