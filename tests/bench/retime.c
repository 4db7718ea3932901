/*
 * Rewrites a soft recording of one thread as Intel PT hardware would have written it, with an MTC
 * every 256 ns and, for `cyc`, a CYC before every packet that may have one. Time passes evenly over
 * the bytes of each piece.
 *
 * Usage: retime mtc|cyc IN OUT
 */
#include <err.h>
#include <fcntl.h>
#include <intel-pt.h>

#include "lib/perf/format.h"
#include "lib/recording/reader.h"
#include "lib/recording/records.h"
#include "lib/recording/writer.h"
#include "tests/exact/stepper/packets.h"

#define PERIOD_NS (VT_PACKETS_TSC_PER_CTC << VT_PACKETS_MTC_PERIOD)

struct retimer {
    struct vt_writer *writer;
    bool cycles;
    struct pt_encoder *encoder;
    uint64_t time_ns;
};

static void put(struct retimer *retimer, struct pt_packet packet)
{
    if (pt_enc_next(retimer->encoder, &packet) < 0)
        errx(1, "a piece grew too large");
}

static void put_time(struct retimer *retimer)
{
    uint64_t tsc = retimer->time_ns;

    put(retimer, (struct pt_packet){ppt_tsc, .payload.tsc = {tsc}});
    put(retimer, (struct pt_packet){ppt_tma, .payload.tma = {tsc / VT_PACKETS_TSC_PER_CTC,
                                                             tsc % VT_PACKETS_TSC_PER_CTC}});
    put(retimer, (struct pt_packet){ppt_cbr, .payload.cbr = {VT_PACKETS_RATIO}});
}

static void advance(struct retimer *retimer, uint64_t time_ns)
{
    if (retimer->cycles && time_ns > retimer->time_ns)
        put(retimer, (struct pt_packet){ppt_cyc, .payload.cyc = {time_ns - retimer->time_ns}});
    retimer->time_ns = MAX(retimer->time_ns, time_ns);
}

static void put_timed(struct retimer *retimer, struct pt_packet packet, uint64_t time_ns)
{
    if (packet.type == ppt_psb || packet.type == ppt_tip_pge) {
        retimer->time_ns = MAX(retimer->time_ns, time_ns);
        if (packet.type == ppt_psb)
            put(retimer, packet);
        put_time(retimer);
    } else if (packet.type == ppt_tnt_8 || packet.type == ppt_tip) {
        for (uint64_t tick = retimer->time_ns / PERIOD_NS + 1; tick <= time_ns / PERIOD_NS;
             tick++) {
            advance(retimer, tick * PERIOD_NS);
            put(retimer, (struct pt_packet){ppt_mtc, .payload.mtc = {tick}});
        }
        advance(retimer, time_ns);
    }
    if (packet.type != ppt_psb && packet.type != ppt_tsc)
        put(retimer, packet);
}

/* Hardware mostly writes short TNT packets, of six bits each. */
static unsigned split(struct pt_packet packet, struct pt_packet parts[8])
{
    unsigned count = 0;

    parts[0] = packet;
    for (unsigned left = packet.type == ppt_tnt_64 ? packet.payload.tnt.bit_size : 0; left;) {
        unsigned bits = MIN(left, 6);

        left -= bits;
        parts[count++] =
            (struct pt_packet){ppt_tnt_8, .payload.tnt = {bits, packet.payload.tnt.payload >> left &
                                                                    ((1 << bits) - 1)}};
    }
    return count ?: 1;
}

static void copy_piece(struct retimer *retimer, struct vt_chunk_header header, uint8_t *bytes)
{
    g_autofree uint8_t *out = g_malloc(VT_CHUNK_MAX_SIZE);
    struct pt_config from = {sizeof from, bytes, bytes + header.size};
    struct pt_config to = {sizeof to, out, out + VT_CHUNK_MAX_SIZE};
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&from);
    double ns_per_byte = (double)(header.end_ns - header.start_ns) / header.size;
    struct pt_packet packet, parts[8];
    uint64_t offset = 0;

    retimer->encoder = pt_alloc_encoder(&to);
    pt_pkt_sync_set(decoder, 0);
    for (int size; (size = pt_pkt_next(decoder, &packet, sizeof packet)) > 0; offset += size)
        for (unsigned i = 0, count = split(packet, parts); i < count; i++)
            put_timed(retimer, parts[i], header.start_ns + (uint64_t)((offset + i) * ns_per_byte));
    pt_enc_get_offset(retimer->encoder, &offset);
    header.count = 0;
    vt_writer_chunk(retimer->writer, header, out, offset);
    pt_free_encoder(retimer->encoder);
    pt_pkt_free_decoder(decoder);
}

static void copy_records(struct retimer *retimer, struct vt_cursor records)
{
    struct vt_pt_config config = vt_packets_config(&(struct vt_packet_options){.timing = true});
    struct vt_stream_record stream;

    if (!retimer->cycles)
        config.control &= ~VT_PACKETS_CYC_ENABLE;
    for (struct vt_record record; vt_record_next(&records, &record);) {
        if (record.kind == VT_RECORD_STREAM) {
            vt_record_fixed(&record, &stream, sizeof stream);
            stream = (struct vt_stream_record){stream.id, VT_SOURCE_INTEL_PT, stream.arch,
                                               stream.tid, .time_mult = 1};
            record.fixed = vt_cursor(&stream, sizeof stream);
            record.tail = vt_cursor(&config, sizeof config);
        }
        vt_writer_record(retimer->writer, record.kind, record.fixed.at,
                         vt_cursor_left(&record.fixed), record.tail.at,
                         vt_cursor_left(&record.tail));
    }
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: retime mtc|cyc IN OUT");

    GError *error = NULL;
    struct vt_reader *reader = vt_reader_new(open(argv[2], O_RDONLY), argv[2], &error);
    struct retimer retimer = {vt_writer_new(creat(argv[3], 0600), 0, NULL, NULL),
                              !strcmp(argv[1], "cyc")};
    size_t count = 0;
    const struct vt_chunk *chunks = reader ? vt_reader_chunks(reader, &count) : NULL;

    for (size_t i = 0; i < count; i++) {
        struct vt_chunk_header header = chunks[i].header;
        g_autofree uint8_t *bytes = g_malloc(header.size);

        if (!vt_reader_load(reader, &chunks[i], bytes, &error))
            break;
        if (header.kind == VT_CHUNK_RECORDS)
            copy_records(&retimer, vt_cursor(bytes, header.size));
        else if (header.kind == VT_CHUNK_TRACE)
            copy_piece(&retimer, header, bytes);
        else if (header.kind != VT_CHUNK_EVENTS)
            vt_writer_chunk(retimer.writer, header, bytes, header.size);
    }
    if (error || !vt_writer_close(retimer.writer, &error))
        errx(1, "%s", error->message);
    return 0;
}
