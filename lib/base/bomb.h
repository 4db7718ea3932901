/* The one rule for what may be unpacked into memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VT_BOMB_RULE "more than 256 MiB, and 200 times its own size"

static inline bool vt_is_bomb(uint64_t unpacked, uint64_t packed)
{
    return unpacked > 256 << 20 && unpacked / 200 > packed;
}
