#include "decoder/pt/packet.h"

#include <string.h>

static const char psb[VT_PT_PSB_SIZE] = {2, -126, 2, -126, 2, -126, 2, -126,
                                         2, -126, 2, -126, 2, -126, 2, -126};

static struct vt_pt_packet packet(enum vt_pt_type type, const uint8_t *at, unsigned header_size,
                                  unsigned payload_size)
{
    uint64_t payload;

    memcpy(&payload, at + header_size, sizeof(payload));
    if (payload_size < sizeof(payload))
        payload &= (1ULL << 8 * payload_size) - 1;
    return (struct vt_pt_packet){payload, type, header_size + payload_size};
}

static struct vt_pt_packet binding(struct vt_pt_packet parsed, uint8_t byte)
{
    parsed.binds_fup = byte >> 7;
    return parsed;
}

static struct vt_pt_packet parse_extended(const uint8_t *at)
{
    switch (at[1]) {
    case 0xa3:
        return packet(packet(VT_PT_TNT, at, 2, 6).payload ? VT_PT_TNT : VT_PT_BAD, at, 2, 6);
    case 0x82:
        return packet(memcmp(at, psb, sizeof(psb)) ? VT_PT_BAD : VT_PT_PSB, at, 2, 14);
    case 0x23:
        return packet(VT_PT_PSBEND, at, 2, 0);
    case 0xf3:
        return packet(VT_PT_OVF, at, 2, 0);
    case 0x83:
        return packet(VT_PT_STOP, at, 2, 0);
    case 0x03:
        return packet(VT_PT_CBR, at, 2, 2);
    case 0x73:
        return packet(VT_PT_TMA, at, 2, 5);
    case 0x12:
    case 0x92:
        return binding(packet(VT_PT_PTW, at, 2, 4), at[1]);
    case 0x32:
    case 0xb2:
        return binding(packet(VT_PT_PTW, at, 2, 8), at[1]);
    case 0x63:
        return packet(VT_PT_BBP, at, 2, 1);
    case 0x33:
    case 0xb3:
        return binding(packet(VT_PT_BEP, at, 2, 0), at[1]);
    case 0x62: /* EXSTOP */
    case 0xe2:
        return binding(packet(VT_PT_OTHER, at, 2, 0), at[1]);
    case 0x13: /* CFE */
        return binding(packet(VT_PT_OTHER, at, 2, 2), at[2]);
    case 0x22: /* PWRE */
        return packet(VT_PT_OTHER, at, 2, 2);
    case 0xa2: /* PWRX */
    case 0xc8: /* VMCS */
        return packet(VT_PT_OTHER, at, 2, 5);
    case 0x43: /* PIP */
        return packet(VT_PT_OTHER, at, 2, 6);
    case 0xc2: /* MWAIT */
        return packet(VT_PT_OTHER, at, 2, 8);
    case 0x53: /* EVD */
    case 0xc3: /* MNT */
        return packet(VT_PT_OTHER, at, 3, 8);
    default:
        return packet(VT_PT_BAD, at, 2, 0);
    }
}

static struct vt_pt_packet parse_cycles(const uint8_t *at)
{
    const unsigned max_size = 9;
    struct vt_pt_packet parsed = {at[0] >> 3, VT_PT_CYC, 1};

    for (bool more = at[0] & 4; more; more = at[parsed.size++] & 1) {
        if (parsed.size == max_size)
            return packet(VT_PT_BAD, at, 1, 0);
        parsed.payload |= (uint64_t)(at[parsed.size] >> 1) << (7 * parsed.size - 2);
    }
    return parsed;
}

static struct vt_pt_packet parse_address(enum vt_pt_type type, const uint8_t *at)
{
    static const uint8_t sizes[] = {0, 2, 4, 6, 6, 0, 8, 0};
    unsigned compression = at[0] >> 5;
    struct vt_pt_packet parsed =
        packet(compression && !sizes[compression] ? VT_PT_BAD : type, at, 1, sizes[compression]);

    parsed.compression = compression;
    return parsed;
}

struct vt_pt_packet vt_pt_parse(const uint8_t *at)
{
    if (at[0] == 2)
        return parse_extended(at);
    if (!(at[0] & 1))
        return (struct vt_pt_packet){at[0] >> 1, at[0] ? VT_PT_TNT : VT_PT_PAD, 1};
    if (at[0] & 2)
        return parse_cycles(at);
    switch (at[0] & 0x1f) {
    case 0x0d:
        return parse_address(VT_PT_TIP, at);
    case 0x11:
        return parse_address(VT_PT_PGE, at);
    case 0x01:
        return parse_address(VT_PT_PGD, at);
    case 0x1d:
        return parse_address(VT_PT_FUP, at);
    default:
        break;
    }
    switch (at[0]) {
    case 0x19:
        return packet(VT_PT_TSC, at, 1, 7);
    case 0x59:
        return packet(VT_PT_MTC, at, 1, 1);
    case 0x99:
        return packet(VT_PT_MODE, at, 1, 1);
    case 0xd9: /* TRIG */
        return binding(packet(VT_PT_OTHER, at, 1, at[1] & 0x40 ? 4 : 2), at[1]);
    default:
        return packet(VT_PT_BAD, at, 1, 0);
    }
}

uint64_t vt_pt_address(const struct vt_pt_packet *packet, uint64_t last_ip)
{
    const unsigned sign_extended = 3;
    unsigned bits = 8 * (packet->size - 1);

    if (packet->compression == sign_extended)
        return (int64_t)(packet->payload << 16) >> 16;
    return bits < 64 ? last_ip >> bits << bits | packet->payload : packet->payload;
}

const uint8_t *vt_pt_find_psb(const uint8_t *at, const uint8_t *end)
{
    const uint8_t *found = at < end ? memmem(at, end - at, psb, sizeof(psb)) : NULL;

    /* The packet before it may end in the same two bytes. */
    while (found && end - found >= VT_PT_PSB_SIZE + 2 && !memcmp(found + VT_PT_PSB_SIZE, psb, 2))
        found += 2;
    return found ?: end;
}
