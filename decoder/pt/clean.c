#include "decoder/pt/clean.h"

#include "decoder/pt/packet.h"

/* The TSC, as the packets tell it: the last value that was given, and the core cycles since. */
struct clock {
    uint64_t tsc;
    uint64_t cycles;
    uint64_t crystal_tsc;   /* the TSC at the crystal tick that the last TMA named */
    uint64_t crystal_ticks; /* since then */
    uint32_t crystal;       /* the low bits of the crystal's counter, as far as @crystal_mask */
    uint32_t crystal_mask;  /* 0 until a TMA follows a TSC */
    unsigned core_ratio;
};

struct cleaner {
    struct vt_pt_clean *clean;
    const struct vt_stream *stream;
    struct vt_pt_config config;
    struct clock clock;
    uint8_t *out;
    uint64_t stamped_ns;
    uint64_t cycles_due; /* the count of cycles at which the time is worth working out again */
    bool overflowed;     /* and no packet has told the time since */
    unsigned item_size;  /* within a block of PEBS items */
};

static void stamp(struct cleaner *cleaner, uint64_t grain_ns)
{
    const uint64_t cycles_per_look = 4096;
    const struct clock *clock = &cleaner->clock;
    uint64_t tsc = clock->tsc;

    cleaner->cycles_due = clock->cycles + cycles_per_look;
    if (!tsc || !vt_pt_is_timed(cleaner->stream))
        return;
    if (clock->core_ratio)
        tsc += clock->cycles * cleaner->config.nominal_ratio / clock->core_ratio;

    struct vt_pt_stamp made = {cleaner->out - cleaner->clean->bytes,
                               MAX(vt_stream_time(cleaner->stream, tsc), cleaner->stamped_ns)};

    if (made.time_ns - cleaner->stamped_ns >= grain_ns) {
        g_array_append_val(cleaner->clean->stamps, made);
        cleaner->stamped_ns = made.time_ns;
    }
}

static void count_crystal(struct cleaner *cleaner, uint32_t payload)
{
    const struct vt_pt_config *config = &cleaner->config;
    struct clock *clock = &cleaner->clock;
    unsigned shift = config->mtc_period & 15;
    uint32_t mask = (256U << shift) - 1;

    if (!clock->crystal_mask || !config->tsc_denominator)
        return;
    clock->crystal_ticks += ((payload << shift) - clock->crystal) & mask & clock->crystal_mask;
    clock->crystal = payload << shift;
    clock->crystal_mask = mask;
    clock->tsc =
        clock->crystal_tsc + clock->crystal_ticks * config->tsc_numerator / config->tsc_denominator;
    clock->cycles = 0;
}

static void take_time(struct cleaner *cleaner, const struct vt_pt_packet *packet)
{
    struct clock *clock = &cleaner->clock;

    switch (packet->type) {
    case VT_PT_TSC:
        *clock = (struct clock){packet->payload, .core_ratio = clock->core_ratio};
        break;
    case VT_PT_TMA:
        clock->crystal_tsc = clock->tsc - (packet->payload >> 24 & 0x1ff);
        clock->crystal_ticks = 0;
        clock->crystal = packet->payload & 0xffff;
        clock->crystal_mask = clock->tsc ? 0xffff : 0;
        return;
    case VT_PT_MTC:
        count_crystal(cleaner, packet->payload);
        break;
    case VT_PT_CBR:
        clock->core_ratio = packet->payload & 0xff;
        return;
    default:
        clock->cycles += packet->payload;
    }
    stamp(cleaner, cleaner->overflowed ? 1 : VT_PT_TIME_GRAIN_NS);
    cleaner->overflowed = false;
}

static void copy(struct cleaner *cleaner, const uint8_t *at, size_t size)
{
    cleaner->out = mempcpy(cleaner->out, at, size);
}

/* Deferred TIPs follow the whole of their TNT, which must then stay whole. */
static bool may_defer(const uint8_t *next)
{
    struct vt_pt_packet packet = vt_pt_parse(next);

    return packet.type != VT_PT_TNT;
}

static void split_tnt(struct cleaner *cleaner, uint64_t payload)
{
    for (unsigned left = 63 - __builtin_clzll(payload); left;) {
        unsigned count = MIN(left, 6);

        left -= count;
        *cleaner->out++ = (1U << count | (payload >> left & ((1U << count) - 1))) << 1;
    }
}

/* Any packet at all. Returns where the next one starts. */
static const uint8_t *take(struct cleaner *cleaner, const uint8_t *trace, const uint8_t *at,
                           const uint8_t *end)
{
    struct vt_pt_packet packet = vt_pt_parse(at);

    if (cleaner->item_size && (*at & 7) == 4)
        return at + 1 + cleaner->item_size;
    if (packet.size > end - at)
        return end;
    switch (packet.type) {
    case VT_PT_BAD:
        copy(cleaner, (const uint8_t[]){2, 0}, 2);
        return vt_pt_find_psb(at + 1, end);
    case VT_PT_TSC ... VT_PT_CBR:
        take_time(cleaner, &packet);
        /* fallthrough */
    case VT_PT_PAD:
        return at + packet.size;
    case VT_PT_TNT:
        if (may_defer(at + packet.size))
            break;
        split_tnt(cleaner, packet.payload);
        return at + packet.size;
    case VT_PT_PSB:
        g_array_append_vals(cleaner->clean->syncs,
                            &(struct vt_pt_sync){cleaner->out - cleaner->clean->bytes, at - trace},
                            1);
        /* fallthrough */
    case VT_PT_BEP:
        cleaner->item_size = 0;
        break;
    case VT_PT_OVF:
        stamp(cleaner, 1);
        cleaner->item_size = 0;
        cleaner->overflowed = true;
        break;
    case VT_PT_BBP:
        cleaner->item_size = packet.payload & 0x80 ? 4 : 8;
        break;
    case VT_PT_PGE:
        stamp(cleaner, 1);
        break;
    default:
        break;
    }
    copy(cleaner, at, packet.size);
    if (packet.type == VT_PT_PGD)
        stamp(cleaner, 0);
    return at + packet.size;
}

/* What to do with a common packet, by its first byte. The size is 0 for the others. */
struct rule {
    uint8_t size;
    uint8_t kept;
    uint8_t cycles;
    uint8_t longer; /* a CYC that goes on into the next byte */
};

static void make_rules(struct rule *rules)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        unsigned size = vt_pt_branch_size(byte);

        rules[byte] = (struct rule){size, size};
        if ((byte & 3) == 3)
            rules[byte] = (struct rule){byte & 4 ? 2 : 1, 0, byte >> 3, byte & 4 ? 0xff : 0};
    }
    rules[0].size = 1;
}

/* The common packets, with no branch on their kind. */
static const uint8_t *take_common(struct cleaner *cleaner, const struct rule *rules,
                                  const uint8_t *at, const uint8_t *end)
{
    uint64_t cycles = cleaner->clock.cycles;
    uint64_t due = cleaner->cycles_due;
    uint8_t *out = cleaner->out;

    while (at < end) {
        const struct rule *rule = &rules[*at];
        unsigned more = at[1] & rule->longer;

        if (!rule->size || more & 1 || cycles >= due)
            break;
        memcpy(out, at, 16);
        out += rule->kept;
        cycles += rule->cycles + (more << 4);
        at += rule->size;
    }
    cleaner->out = out;
    cleaner->clock.cycles = cycles;
    if (cycles >= due)
        stamp(cleaner, VT_PT_TIME_GRAIN_NS);
    return at;
}

void vt_pt_clean(struct vt_pt_clean *clean, const struct vt_stream *stream, const uint8_t *trace,
                 size_t size)
{
    const uint8_t *end = trace + size;
    struct rule rules[256];

    if (!clean->stamps) {
        clean->stamps = g_array_new(FALSE, FALSE, sizeof(struct vt_pt_stamp));
        clean->syncs = g_array_new(FALSE, FALSE, sizeof(struct vt_pt_sync));
    }
    if (clean->capacity < size + 2UL * VT_TRACE_PADDING) {
        clean->capacity = size + 2UL * VT_TRACE_PADDING;
        clean->bytes = g_realloc(clean->bytes, clean->capacity);
    }
    g_array_set_size(clean->stamps, 0);
    g_array_set_size(clean->syncs, 0);
    make_rules(rules);

    struct cleaner cleaner = {clean, stream, vt_pt_config_of(stream), .out = clean->bytes};

    for (const uint8_t *at = vt_pt_find_psb(trace, end); at < end;) {
        /* It stops short of the end, where a packet may be cut off. */
        if (!cleaner.item_size && end - at > 16)
            at = take_common(&cleaner, rules, at, end - 16);
        at = take(&cleaner, trace, at, end);
    }
    clean->size = cleaner.out - clean->bytes;
    memset(cleaner.out, 0, VT_TRACE_PADDING);
}

void vt_pt_clean_clear(struct vt_pt_clean *clean)
{
    g_free(clean->bytes);
    g_clear_pointer(&clean->stamps, g_array_unref);
    g_clear_pointer(&clean->syncs, g_array_unref);
}
