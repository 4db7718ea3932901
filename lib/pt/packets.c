#include "lib/pt/packets.h"

#define STOP_BITS 0x4040404040404040

uint8_t *vt_pt_put_branches(uint8_t *out, uint64_t bits)
{
    unsigned count = 63 - __builtin_clzll(bits | 2), packets = (count + 5) / 6;
    unsigned full = 6 * (packets - 1);
    uint64_t spread = bits;

    /* Six bits to a byte. */
    spread = (spread & 0xffffff) | (spread << 8 & 0xffffff00000000);
    spread = (spread & 0xfff00000fff) | (spread << 4 & 0xfff00000fff0000);
    spread = (spread & 0x3f003f003f003f) | (spread << 2 & 0x3f003f003f003f00);
    spread = __builtin_bswap64((spread | STOP_BITS) << 1 << ((64 - 8 * packets) & 63));
    spread = (spread & ~0xffULL) | (uint8_t)(bits >> full << 1);
    memcpy(out, &spread, sizeof(spread));
    return out + packets;
}
