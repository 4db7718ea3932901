#include "tests/decoder/packets.h"

struct vt_test_packets {
    struct pt_encoder *encoder;
    struct pt_packet_tnt bits;
    uint8_t bytes[1 << 20];
};

struct vt_test_packets *vt_test_packets_new(void)
{
    struct vt_test_packets *packets = g_new0(struct vt_test_packets, 1);
    struct pt_config config = {sizeof(config), packets->bytes,
                               packets->bytes + sizeof(packets->bytes)};

    packets->encoder = pt_alloc_encoder(&config);
    return packets;
}

size_t vt_test_packets_size(const struct vt_test_packets *packets)
{
    uint64_t size = 0;

    pt_enc_get_offset(packets->encoder, &size);
    return size;
}

static void encode(struct vt_test_packets *packets, struct pt_packet packet)
{
    int status = pt_enc_next(packets->encoder, &packet);

    g_assert(status > 0);
}

static void flush(struct vt_test_packets *packets)
{
    if (packets->bits.bit_size)
        encode(packets, (struct pt_packet){ppt_tnt_8, .payload.tnt = packets->bits});
    packets->bits = (struct pt_packet_tnt){0};
}

void vt_test_packets_write(struct vt_test_packets *packets, struct vt_writer *writer,
                           struct vt_chunk_header header)
{
    flush(packets);
    vt_writer_chunk(writer, header, packets->bytes, vt_test_packets_size(packets));
    pt_enc_sync_set(packets->encoder, 0);
}

void vt_put(struct vt_test_packets *packets, struct pt_packet packet)
{
    flush(packets);
    encode(packets, packet);
}

void vt_put_bit(struct vt_test_packets *packets, bool taken)
{
    packets->bits.payload = packets->bits.payload << 1 | taken;
    if (++packets->bits.bit_size == 6)
        flush(packets);
}

void vt_put_ip(struct vt_test_packets *packets, enum pt_packet_type type, uint64_t address)
{
    vt_put(packets,
           (struct pt_packet){
               type, .payload.ip = {address ? pt_ipc_sext_48 : pt_ipc_suppressed, address}});
}

void vt_put_time(struct vt_test_packets *packets, uint64_t time_ns)
{
    vt_put(packets, (struct pt_packet){ppt_tsc, .payload.tsc = {time_ns}});
}

void vt_put_sync(struct vt_test_packets *packets, uint64_t time_ns, uint64_t address)
{
    vt_put(packets, (struct pt_packet){ppt_psb});
    vt_put_time(packets, time_ns);
    vt_put(packets,
           (struct pt_packet){ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec = {.csl = 1}}});
    if (address)
        vt_put_ip(packets, ppt_fup, address);
    vt_put(packets, (struct pt_packet){ppt_psbend});
}
