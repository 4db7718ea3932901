#include "lib/perf/sync.h"

#include "lib/base/cursor.h"

#define PT_EXTENDED 0x02
#define PT_TSC 0x19

enum etm_header {
    ETM_EXTENSION = 0x00,
    ETM_OVERFLOW = 0x05, /* after the extension's header */
    ETM_TRACE_INFO = 0x01,
    ETM_TIMESTAMP = 0x02,
    ETM_TRACE_ON = 0x04,
    ETM_CONTEXT = 0x81,
    ETM_ADDRESS_32_CONTEXT = 0x82,
    ETM_ADDRESS_64_CONTEXT = 0x85,
    ETM_TIMESTAMP_MARKER = 0x88,
    ETM_ADDRESS_32 = 0x9a,
    ETM_ADDRESS_64 = 0x9d,
};

static const uint8_t psb[VT_SYNC_SIZE] = {0x02, 0x82, 0x02, 0x82, 0x02, 0x82, 0x02, 0x82,
                                          0x02, 0x82, 0x02, 0x82, 0x02, 0x82, 0x02, 0x82};
static const uint8_t a_sync[12] = {[11] = 0x80};

size_t vt_find_sync(enum vt_source source, const uint8_t *data, size_t size, size_t from)
{
    bool is_pt = source == VT_SOURCE_INTEL_PT;

    if (from >= size)
        return size;

    const uint8_t *found = is_pt ? memmem(data + from, size - from, psb, sizeof(psb))
                                 : memmem(data + from, size - from, a_sync, sizeof(a_sync));

    if (!found)
        return size;

    size_t offset = found - data;

    /* The packet before a PSB may end in the PSB's own pattern: the PSB is the end of the run. */
    while (is_pt && offset + sizeof(psb) + 2 <= size &&
           !memcmp(data + offset + sizeof(psb), psb, 2))
        offset += 2;
    return offset;
}

/* The bytes that follow the two-byte opcode of a packet that may come before PSBEND, or -1. */
static int extended_payload(unsigned opcode)
{
    switch (opcode) {
    case 0x03: /* CBR */
        return 2;
    case 0x73: /* TMA */
    case 0xc8: /* VMCS */
        return 5;
    case 0x43: /* PIP */
        return 6;
    case 0xc3: /* MNT */
        return 9;
    default:
        return -1;
    }
}

/* Skips the packet that starts with @opcode, or returns false if it has no place before PSBEND. */
static bool skip_status_packet(struct vt_cursor *packets, unsigned opcode)
{
    static const uint8_t ip_sizes[8] = {0, 2, 4, 6, 6, 0, 8, 0};
    int size = 0;

    if (opcode == PT_EXTENDED)
        size = extended_payload(vt_cursor_uint(packets, 1));
    else if (opcode == 0x59 || opcode == 0x99) /* MTC, MODE */
        size = 1;
    else if ((opcode & 0x1f) == 0x1d) /* FUP */
        size = ip_sizes[opcode >> 5];
    else if ((opcode & 3) == 3) /* CYC */
        for (bool more = opcode & 4; more;)
            more = vt_cursor_uint(packets, 1) & 1;
    else if (opcode) /* not PAD */
        return false;
    return size >= 0 && vt_cursor_take(packets, size);
}

bool vt_psb_timestamp(const uint8_t *data, size_t size, uint64_t *tsc)
{
    struct vt_cursor packets = vt_cursor(data, size);
    unsigned opcode;

    vt_cursor_take(&packets, sizeof(psb));
    while ((opcode = vt_cursor_uint(&packets, 1)) != PT_TSC)
        if (packets.overrun || !skip_status_packet(&packets, opcode))
            return false;
    *tsc = vt_cursor_uint(&packets, 7);
    return !packets.overrun;
}

static void skip_timestamp(struct vt_cursor *packets, bool has_cycles)
{
    /* Eight bytes of seven bits, and then one of eight. */
    for (unsigned i = 0; i < 9 && vt_cursor_uint(packets, 1) & 0x80; i++)
        continue;
    if (has_cycles)
        vt_cursor_varint(packets);
}

/* False if it is none, or if it says that speculative elements are outstanding. */
static bool skip_trace_info(struct vt_cursor *packets)
{
    const unsigned speculation_section = 2;

    if (vt_cursor_uint(packets, 1) != ETM_TRACE_INFO)
        return false;

    uint64_t sections = vt_cursor_varint(packets);

    for (unsigned i = 0; sections; i++, sections >>= 1)
        if (sections & 1 && vt_cursor_varint(packets) && i == speculation_section)
            return false;
    return true;
}

bool vt_a_sync_is_complete(const uint8_t *data, size_t size)
{
    struct vt_cursor packets = vt_cursor(data, size);
    bool has_address = false;

    vt_cursor_take(&packets, sizeof(a_sync));
    if (!skip_trace_info(&packets))
        return false;
    for (;;) {
        unsigned header = vt_cursor_uint(&packets, 1);

        if (header == ETM_ADDRESS_32 || header == ETM_ADDRESS_64)
            has_address = vt_cursor_take(&packets, header == ETM_ADDRESS_32 ? 4 : 8);
        else if ((header & ~1U) == ETM_TIMESTAMP)
            skip_timestamp(&packets, header & 1);
        else if (header == ETM_EXTENSION)
            return vt_cursor_uint(&packets, 1) == ETM_OVERFLOW;
        else if (header != ETM_TIMESTAMP_MARKER)
            return header == ETM_TRACE_ON || header == ETM_ADDRESS_32_CONTEXT ||
                   header == ETM_ADDRESS_64_CONTEXT || (has_address && header == ETM_CONTEXT);
    }
}
