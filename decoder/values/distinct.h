/* Counts distinct keys in fixed memory: a HyperLogLog of 2^@bits bytes, which start zeroed. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Spreads the bits of @key evenly. */
static inline uint64_t vt_mix(uint64_t key)
{
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
    key = (key ^ key >> 27) * 0x94d049bb133111eb;
    return key ^ key >> 31;
}

static inline void vt_distinct_add(uint8_t *ranks, unsigned bits, uint64_t hash)
{
    uint8_t *rank = &ranks[hash >> (64 - bits)];

    *rank = MAX(*rank, __builtin_clzll(hash << bits | 1) + 1);
}

void vt_distinct_merge(uint8_t *into, const uint8_t *from, unsigned bits);

/* Its standard error is 1.04 / sqrt(2^@bits). */
uint64_t vt_distinct_count(const uint8_t *ranks, unsigned bits);
