#include "lib/perf/stream.h"

#include "lib/perf/sync.h"

/* Small enough to spread over cores, and large enough to compress well. */
#define PIECE_SIZE (256 << 10)
/* Past this, any sync point will do. */
#define LARGEST_PIECE (16 << 20)
#define TSC_PACKET_BITS 56

static bool is_timed(const struct vt_perf_converter *converter, const struct vt_etm_unit *unit)
{
    return converter->clock.mult && converter->clock.shift < 64 &&
           (unit ? unit->config.flags & VT_ETM_TIMED : converter->pt.control & VT_PT_CONTROL_TSC);
}

struct vt_perf_stream *vt_perf_stream_new(struct vt_perf_converter *converter, uint32_t cpu,
                                          uint32_t tid, const struct vt_etm_unit *unit)
{
    struct vt_perf_stream *stream = g_new0(struct vt_perf_stream, 1);

    stream->converter = converter;
    stream->pending = g_byte_array_new();
    stream->record = (struct vt_stream_record){
        .source = unit ? VT_SOURCE_CORESIGHT : VT_SOURCE_INTEL_PT,
        .arch = unit ? VT_ARCH_AARCH64 : VT_ARCH_X86_64,
        .tid = tid,
        .cpu = cpu,
    };
    if (unit)
        stream->etm = unit->config;
    if (is_timed(converter, unit)) {
        stream->record.time_mult = converter->clock.mult;
        stream->record.time_shift = converter->clock.shift;
        stream->record.time_zero = converter->clock.zero + converter->clock.offset_ns;
    }
    return stream;
}

void vt_perf_stream_free(void *stream)
{
    g_byte_array_unref(((struct vt_perf_stream *)stream)->pending);
    g_free(stream);
}

static bool is_pt(const struct vt_perf_stream *stream)
{
    return stream->record.source == VT_SOURCE_INTEL_PT;
}

static size_t find_sync(const struct vt_perf_stream *stream, size_t from)
{
    return vt_find_sync(stream->record.source, stream->pending->data, stream->pending->len, from);
}

/* The first place from @from on to end the piece at @start, or the end of what is pending. */
static size_t find_cut(const struct vt_perf_stream *stream, size_t start, size_t from)
{
    const GByteArray *pending = stream->pending;
    size_t offset = find_sync(stream, from);

    while (!is_pt(stream) && offset < pending->len && offset - start < LARGEST_PIECE &&
           !vt_a_sync_is_complete(pending->data + offset, pending->len - offset))
        offset = find_sync(stream, offset + 1);
    return offset;
}

static uint64_t ticks_to_ns(const struct vt_stream_record *record, uint64_t ticks)
{
    return (unsigned __int128)ticks * record->time_mult >> record->time_shift;
}

/* The time that the sync point at @offset gives, or 0. */
static uint64_t sync_time(const struct vt_perf_stream *stream, size_t offset)
{
    uint64_t tsc;

    if (!is_pt(stream) || !stream->record.time_mult ||
        !vt_psb_timestamp(stream->pending->data + offset, stream->pending->len - offset, &tsc))
        return 0;
    return stream->record.time_zero + ticks_to_ns(&stream->record, tsc);
}

/* A TSC packet lacks the counter's top byte, so that goes into time_zero. */
static void add_lost_tsc_bits(struct vt_perf_stream *stream, size_t offset)
{
    uint64_t wrap_ns = ticks_to_ns(&stream->record, 1ULL << TSC_PACKET_BITS);
    uint64_t time_ns = sync_time(stream, offset), now_ns = stream->converter->totals.last_ns;

    if (!time_ns || !now_ns || !wrap_ns)
        return;

    uint64_t wraps = (now_ns - time_ns + wrap_ns / 2) / wrap_ns;

    if (wraps < 1U << (64 - TSC_PACKET_BITS))
        stream->record.time_zero += ticks_to_ns(&stream->record, wraps << TSC_PACKET_BITS);
}

static void announce(struct vt_perf_stream *stream)
{
    struct vt_perf_converter *converter = stream->converter;

    stream->record.id = vt_writer_new_id(converter->writer);
    vt_writer_record(converter->writer, VT_RECORD_STREAM, &stream->record, sizeof(stream->record),
                     is_pt(stream) ? (const void *)&converter->pt : &stream->etm,
                     is_pt(stream) ? sizeof(converter->pt) : sizeof(stream->etm));
}

static void write_span(struct vt_perf_stream *stream)
{
    struct vt_span_record span = stream->converter->span;

    span.position = stream->position;
    span.stream = stream->record.id;
    if (stream->position ? stream->starts_span : span.quality != VT_QUALITY_EXACT)
        vt_writer_record(stream->converter->writer, VT_RECORD_SPAN, &span, sizeof(span), NULL, 0);
    stream->starts_span = false;
}

/* The time of the last PSB in @start to @end of the pending bytes. */
static uint64_t last_sync_time(const struct vt_perf_stream *stream, size_t start, size_t end)
{
    for (size_t next; (next = find_sync(stream, start + VT_SYNC_SIZE)) < end;)
        start = next;
    return sync_time(stream, start);
}

static void date_piece(const struct vt_perf_stream *stream, size_t start, size_t end,
                       struct vt_chunk_header *piece)
{
    const struct vt_perf_totals *totals = &stream->converter->totals;
    uint64_t by_ns = stream->dated_ns;

    piece->start_ns = sync_time(stream, start);
    if (piece->start_ns) {
        piece->end_ns = sync_time(stream, end) ?: MAX(by_ns, last_sync_time(stream, start, end));
    } else {
        piece->end_ns = by_ns ?: totals->last_ns;
        piece->start_ns =
            stream->record.time_mult ? stream->end_ns ?: totals->first_ns : piece->end_ns;
    }
    piece->end_ns = MAX(piece->end_ns, piece->start_ns);
}

static void write_piece(struct vt_perf_stream *stream, size_t start, size_t end)
{
    struct vt_perf_converter *converter = stream->converter;
    struct vt_chunk_header piece = {.kind = VT_CHUNK_TRACE, .position = stream->position};

    if (!stream->record.id) {
        add_lost_tsc_bits(stream, start);
        announce(stream);
    }
    piece.id = stream->record.id;
    date_piece(stream, start, end, &piece);
    write_span(stream);
    vt_store_sync(converter->store);
    vt_writer_chunk(converter->writer, piece, stream->pending->data + start, end - start);
    if (piece.start_ns) {
        vt_perf_note_time(converter, piece.start_ns - converter->clock.offset_ns);
        vt_perf_note_time(converter, piece.end_ns - converter->clock.offset_ns);
    }
    converter->totals.trace_bytes += end - start;
    stream->position++;
    stream->end_ns = piece.end_ns;
    stream->lost = false;
}

static void write_gap(struct vt_perf_stream *stream, uint64_t time_ns, const char *cause)
{
    struct vt_gap_record gap = {time_ns ?: stream->end_ns, stream->record.tid, stream->record.id};

    if (!stream->lost)
        vt_writer_text_record(stream->converter->writer, VT_RECORD_GAP, &gap, sizeof(gap), cause);
    stream->lost = true;
    stream->starts_span = true;
}

static void drop(struct vt_perf_stream *stream, size_t size)
{
    g_byte_array_remove_range(stream->pending, 0, size);
    stream->searched -= MIN(size, stream->searched);
    stream->dated -= MIN(size, stream->dated);
}

static bool is_padding(const struct vt_perf_stream *stream, size_t size)
{
    const uint8_t etm_ignore = 0x70;

    for (size_t i = 0; i < size; i++)
        if (stream->pending->data[i] && (is_pt(stream) || stream->pending->data[i] != etm_ignore))
            return false;
    return true;
}

static bool synchronise(struct vt_perf_stream *stream)
{
    size_t size = stream->pending->len, offset = find_sync(stream, 0);

    stream->synced = offset < size;
    /* The last bytes may be the start of a sync point. */
    if (!stream->synced)
        offset = size - MIN(size, VT_SYNC_SIZE - 1);
    if (stream->position && !stream->starts_span && !is_padding(stream, offset))
        write_gap(stream, 0, "trace resumed with no sync point");
    drop(stream, offset);
    return stream->synced;
}

/* Writes the pending bytes up to @end, which may be more than a chunk can hold. */
static void write_limited(struct vt_perf_stream *stream, size_t start, size_t end)
{
    write_piece(stream, start, MIN(end, start + VT_CHUNK_MAX_SIZE));
    if (end - start > VT_CHUNK_MAX_SIZE)
        write_gap(stream, 0, "more than 64 MiB of trace with no sync point");
}

void vt_perf_stream_cut(struct vt_perf_stream *stream, uint64_t time_ns)
{
    size_t start = 0, end;

    if (stream->pending->len == stream->dated || (!stream->synced && !synchronise(stream)))
        return;
    /* Without timestamps, only the ring's records date the trace: keep their parts apart. */
    if (!stream->record.time_mult && stream->dated && time_ns != stream->dated_ns &&
        (end = find_cut(stream, 0, stream->dated)) < stream->pending->len) {
        write_limited(stream, 0, end);
        start = end;
    }
    stream->dated_ns = time_ns;
    while ((end = find_cut(stream, start, MAX(start + PIECE_SIZE, stream->searched))) <
           stream->pending->len) {
        write_limited(stream, start, end);
        start = end;
    }
    stream->dated = stream->pending->len;
    stream->searched = stream->dated - MIN(stream->dated, VT_SYNC_SIZE);
    drop(stream, start);
    if (stream->pending->len > VT_CHUNK_MAX_SIZE)
        vt_perf_stream_flush(stream);
}

void vt_perf_stream_flush(struct vt_perf_stream *stream)
{
    if (stream->synced || synchronise(stream))
        write_limited(stream, 0, stream->pending->len);
    drop(stream, stream->pending->len);
    stream->synced = false;
}

void vt_perf_stream_lose(struct vt_perf_stream *stream, uint64_t time_ns, const char *cause)
{
    vt_perf_stream_flush(stream);
    write_gap(stream, time_ns, cause);
}
