/* Intel PT packets, as volume 3C of Intel's manual defines them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum vt_pt_type {
    VT_PT_BAD,
    VT_PT_PAD,
    VT_PT_TNT, /* the payload's highest set bit stands just above its first decision */
    VT_PT_TIP,
    VT_PT_PGE,
    VT_PT_PGD,
    VT_PT_FUP,
    VT_PT_MODE,
    VT_PT_PSB,
    VT_PT_PSBEND,
    VT_PT_OVF,
    VT_PT_STOP,
    VT_PT_PTW,
    VT_PT_TSC,
    VT_PT_TMA,
    VT_PT_MTC,
    VT_PT_CYC,
    VT_PT_CBR,
    VT_PT_BBP,
    VT_PT_BEP,
    VT_PT_OTHER, /* says nothing of control flow or time */
};

#define VT_PT_PSB_SIZE 16

struct vt_pt_packet {
    uint64_t payload;
    uint8_t type;
    uint8_t size;
    uint8_t compression; /* of an address: 0 if it has none */
    bool binds_fup;      /* the next FUP only tells where this happened */
};

/* Reads up to 16 bytes at @at. */
struct vt_pt_packet vt_pt_parse(const uint8_t *at);

/* The size of the packet that starts with @byte if it is a short TNT or a TIP, or else 0. */
static inline unsigned vt_pt_branch_size(uint8_t byte)
{
    if (!(byte & 1))
        return byte > 2;
    return (byte & 0x1f) == 0x0d ? 0x09077530 >> (byte >> 5) * 4 & 0xf : 0;
}

/* The address in @packet, which is compressed against @last_ip. */
uint64_t vt_pt_address(const struct vt_pt_packet *packet, uint64_t last_ip);

/* The first PSB from @at on, or @end. */
const uint8_t *vt_pt_find_psb(const uint8_t *at, const uint8_t *end);
