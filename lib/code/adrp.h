/* AArch64 builds an address in two instructions, of which `adrp` is the first. */
#pragma once

#include <stdint.h>

/* The page that the instruction @adrp at @address refers to. */
static inline uint64_t vt_aarch64_adrp_page(uint64_t address, uint32_t adrp)
{
    uint32_t immediate = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);

    return (address & -4096ULL) + (int64_t)((int32_t)(immediate << 11) >> 11) * 4096;
}
