#include "tests/exact/stepper/packets.h"

#include <intel-pt.h>

#define RETURN_DEPTH 64

struct vt_packets {
    struct vt_packet_options options;
    struct pt_encoder *encoder;
    uint8_t scratch[32];
    GByteArray *bytes;
    size_t since_sync;
    uint64_t steps;

    bool enabled;
    uint64_t address; /* of the next instruction, while enabled */
    uint64_t last_ip;
    struct pt_packet_tnt tnt;
    uint64_t returns[RETURN_DEPTH];
    unsigned return_top, return_count;

    uint64_t time_ns;
    uint64_t cyc_ns; /* up to which CYC packets have counted */
};

struct vt_pt_config vt_packets_config(const struct vt_packet_options *options)
{
    /* IA32_RTIT_CTL: TraceEn, TSCEn and BranchEn; DisRETC; MTCEn and MTCFreq. */
    const uint64_t basic = 1 | 1 << 10 | 1 << 13, plain_returns = 1 << 11;
    const uint64_t timing = VT_PACKETS_CYC_ENABLE | 1 << 9 | VT_PACKETS_MTC_PERIOD << 14;

    return (struct vt_pt_config){
        .control =
            basic | (options->timing ? timing : 0) | (options->plain_returns ? plain_returns : 0),
        .tsc_denominator = 1,
        .tsc_numerator = VT_PACKETS_TSC_PER_CTC,
        .mtc_period = VT_PACKETS_MTC_PERIOD,
        .nominal_ratio = VT_PACKETS_RATIO,
    };
}

struct vt_packets *vt_packets_new(const struct vt_packet_options *options)
{
    struct vt_packets *packets = g_new0(struct vt_packets, 1);
    struct pt_config config;

    pt_config_init(&config);
    config.begin = packets->scratch;
    config.end = packets->scratch + sizeof packets->scratch;
    packets->encoder = pt_alloc_encoder(&config);
    packets->options = *options;
    packets->options.psb_bytes = options->psb_bytes ?: 4096;
    packets->since_sync = packets->options.psb_bytes;
    packets->bytes = g_byte_array_new();
    return packets;
}

void vt_packets_free(struct vt_packets *packets)
{
    pt_free_encoder(packets->encoder);
    g_byte_array_unref(packets->bytes);
    g_free(packets);
}

GByteArray *vt_packets_bytes(struct vt_packets *packets)
{
    return packets->bytes;
}

static void put(struct vt_packets *packets, struct pt_packet packet)
{
    pt_enc_sync_set(packets->encoder, 0);

    int size = pt_enc_next(packets->encoder, &packet);

    g_assert_cmpint(size, >, 0);
    g_byte_array_append(packets->bytes, packets->scratch, size);
    packets->since_sync += size;
}

static void put_cycles(struct vt_packets *packets)
{
    if (!packets->options.timing || packets->cyc_ns == packets->time_ns)
        return;
    put(packets, (struct pt_packet){ppt_cyc, .payload.cyc = {packets->time_ns - packets->cyc_ns}});
    packets->cyc_ns = packets->time_ns;
}

static void flush_tnt(struct vt_packets *packets)
{
    if (!packets->tnt.bit_size)
        return;
    put_cycles(packets);
    put(packets, (struct pt_packet){packets->tnt.bit_size > 6 ? ppt_tnt_64 : ppt_tnt_8,
                                    .payload.tnt = packets->tnt});
    packets->tnt = (struct pt_packet_tnt){0};
}

static void put_bit(struct vt_packets *packets, bool taken)
{
    packets->tnt.payload = packets->tnt.payload << 1 | taken;
    if (++packets->tnt.bit_size == (packets->options.long_tnt ? 47 : 6))
        flush_tnt(packets);
}

static void put_ip(struct vt_packets *packets, enum pt_packet_type type, uint64_t ip)
{
    uint64_t changed = ip ^ packets->last_ip;
    enum pt_ip_compression compression = type == ppt_tip_pgd ? pt_ipc_suppressed
                                         : changed >> 32     ? pt_ipc_sext_48
                                         : changed >> 16     ? pt_ipc_update_32
                                                             : pt_ipc_update_16;

    flush_tnt(packets);
    if (type != ppt_fup)
        put_cycles(packets);
    put(packets, (struct pt_packet){type, .payload.ip = {compression, ip}});
    if (type != ppt_tip_pgd)
        packets->last_ip = ip;
}

static void put_time(struct vt_packets *packets)
{
    uint64_t tsc = packets->time_ns;

    packets->cyc_ns = tsc;
    put(packets, (struct pt_packet){ppt_tsc, .payload.tsc = {tsc}});
    if (!packets->options.timing)
        return;
    put(packets, (struct pt_packet){ppt_tma, .payload.tma = {tsc / VT_PACKETS_TSC_PER_CTC,
                                                             tsc % VT_PACKETS_TSC_PER_CTC}});
    put(packets, (struct pt_packet){ppt_cbr, .payload.cbr = {VT_PACKETS_RATIO}});
}

static void put_sync(struct vt_packets *packets)
{
    struct pt_packet mode = {ppt_mode, .payload.mode = {pt_mol_exec}};

    mode.payload.mode.bits.exec = pt_set_exec_mode(ptem_64bit);
    put(packets, (struct pt_packet){ppt_psb});
    packets->last_ip = 0;
    packets->return_count = 0;
    put_time(packets);
    put(packets, mode);
    if (packets->enabled)
        put_ip(packets, ppt_fup, packets->address);
    put(packets, (struct pt_packet){ppt_psbend});
    packets->since_sync = 0;
}

static void advance_time(struct vt_packets *packets, uint64_t time_ns)
{
    const uint64_t period_ns = VT_PACKETS_TSC_PER_CTC << VT_PACKETS_MTC_PERIOD;

    if (packets->options.timing && packets->enabled)
        for (uint64_t tick = packets->time_ns / period_ns + 1; tick <= time_ns / period_ns;
             tick++) {
            packets->time_ns = tick * period_ns;
            put_cycles(packets);
            put(packets, (struct pt_packet){ppt_mtc, .payload.mtc = {tick}});
        }
    packets->time_ns = time_ns;
}

static void disable(struct vt_packets *packets)
{
    put_ip(packets, ppt_tip_pgd, 0);
    packets->enabled = false;
}

static void enable(struct vt_packets *packets, uint64_t address)
{
    put_ip(packets, ppt_tip_pge, address);
    packets->enabled = true;
    packets->address = address;
}

void vt_packets_interrupt(struct vt_packets *packets)
{
    if (!packets->enabled)
        return;
    put_ip(packets, ppt_fup, packets->address);
    disable(packets);
}

static void push_return(struct vt_packets *packets, uint64_t address)
{
    packets->returns[++packets->return_top % RETURN_DEPTH] = address;
    packets->return_count = MIN(packets->return_count + 1, RETURN_DEPTH);
}

static void put_return(struct vt_packets *packets, uint64_t target)
{
    if (packets->options.plain_returns || !packets->return_count ||
        packets->returns[packets->return_top % RETURN_DEPTH] != target) {
        packets->return_count = 0;
        put_ip(packets, ppt_tip, target);
        return;
    }
    packets->return_top--;
    packets->return_count--;
    put_bit(packets, true);
}

static void put_instruction(struct vt_packets *packets, const struct vt_step *step)
{
    uint64_t after = packets->address + step->size;
    bool falls_through = step->next == step->address + step->size;

    /* The hardware knows a call to the next instruction for what it is, and does not push it. */
    if (step->kind == VT_STEP_INDIRECT_CALL || (step->kind == VT_STEP_CALL && !falls_through))
        push_return(packets, after);
    if (step->kind == VT_STEP_CONDITIONAL)
        put_bit(packets, !falls_through);
    else if (step->kind == VT_STEP_INDIRECT_CALL || step->kind == VT_STEP_INDIRECT_JUMP)
        put_ip(packets, ppt_tip, step->next);
    else if (step->kind == VT_STEP_RETURN)
        put_return(packets, step->next);
    else if (step->kind == VT_STEP_KERNEL)
        disable(packets);
    packets->address = step->kind == VT_STEP_PLAIN ? after : step->next;
}

bool vt_packets_sync_due(struct vt_packets *packets)
{
    if (packets->since_sync < (size_t)packets->options.psb_bytes)
        return false;
    flush_tnt(packets);
    return true;
}

void vt_packets_step(struct vt_packets *packets, const struct vt_step *step, uint64_t time_ns)
{
    unsigned every = packets->options.interrupt_every;

    if (vt_packets_sync_due(packets)) {
        packets->time_ns = time_ns;
        put_sync(packets);
    }
    advance_time(packets, time_ns);
    if (packets->address != step->address || (every && ++packets->steps % every == 0))
        vt_packets_interrupt(packets);
    if (!packets->enabled) {
        put_time(packets);
        enable(packets, step->address);
    }

    if (step->probe)
        vt_packets_interrupt(packets);
    if (step->probe == VT_STEP_OUT_OF_LINE)
        enable(packets, VT_PACKETS_SLOT);
    if (step->probe != VT_STEP_EMULATED)
        put_instruction(packets, step);
    if (step->probe)
        vt_packets_interrupt(packets);
}
