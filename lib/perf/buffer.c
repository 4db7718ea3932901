#include "lib/perf/buffer.h"

#include "lib/perf/frames.h"
#include "lib/perf/stream.h"
#include "lib/perf/sync.h"

/* Two copies of a ring overlap where this many bytes, and all that follow them, are equal. */
#define OVERLAP_PROBE 64
#define OVERLAP_TRIES 256
/* perf pads what it copies out of a ring to a multiple of 8 bytes. */
#define MAX_PADDING 7
#define SNAPSHOT_STEP (1 << 20)

struct vt_perf_buffer {
    struct vt_perf_converter *converter;
    int32_t cpu;
    uint32_t tid;
    GPtrArray *streams;
    bool in_record; /* between add and end */
    struct vt_deframer deframer;
    struct vt_perf_stream *by_id[VT_TRACE_IDS]; /* for one record: IDs may be given out anew */
    GByteArray *strays;                         /* bytes under IDs that no CPU has */
    GBytes *snapshot;                           /* the previous one */
};

static struct vt_perf_stream *stream_of(struct vt_perf_buffer *buffer,
                                        const struct vt_etm_unit *unit)
{
    uint32_t cpu = unit ? unit->cpu : (uint32_t)buffer->cpu;
    struct vt_perf_stream *stream;

    for (guint i = 0; i < buffer->streams->len; i++) {
        stream = buffer->streams->pdata[i];
        if (stream->record.cpu == cpu)
            return stream;
    }
    stream = vt_perf_stream_new(buffer->converter, cpu, buffer->tid, unit);
    g_ptr_array_add(buffer->streams, stream);
    return stream;
}

static GByteArray *output_for_id(uint8_t id, void *data)
{
    struct vt_perf_buffer *buffer = data;
    const GArray *units = buffer->converter->units;

    if (buffer->by_id[id])
        return buffer->by_id[id]->pending;

    const struct vt_etm_unit *own = vt_perf_unit(buffer->converter, buffer->cpu);

    for (guint i = 0; i < units->len; i++) {
        const struct vt_etm_unit *unit = &g_array_index(units, struct vt_etm_unit, i);

        if (unit->trace_id == id && (!own || own->sink == unit->sink)) {
            buffer->by_id[id] = stream_of(buffer, unit);
            return buffer->by_id[id]->pending;
        }
    }
    return buffer->strays;
}

static void write_gap(struct vt_perf_buffer *buffer, uint64_t time_ns, const char *cause)
{
    struct vt_gap_record gap = {time_ns, buffer->tid};

    vt_writer_text_record(buffer->converter->writer, VT_RECORD_GAP, &gap, sizeof(gap), cause);
}

static void lose_in_streams(struct vt_perf_buffer *buffer, uint64_t time_ns, const char *cause)
{
    for (guint i = 0; i < buffer->streams->len; i++)
        vt_perf_stream_lose(buffer->streams->pdata[i], time_ns, cause);
}

static void lose_overwritten(void *buffer)
{
    lose_in_streams(buffer, 0, "the CoreSight sink overwrote trace before it was read");
}

struct vt_perf_buffer *vt_perf_buffer(struct vt_perf_converter *converter, int32_t cpu,
                                      uint32_t tid)
{
    void *key = GSIZE_TO_POINTER(cpu < 0 ? (uint64_t)tid << 32 | UINT32_MAX : (uint64_t)cpu);
    struct vt_perf_buffer *buffer = g_hash_table_lookup(converter->buffers, key);

    if (buffer)
        return buffer;
    buffer = g_new(struct vt_perf_buffer, 1);
    *buffer = (struct vt_perf_buffer){
        .converter = converter,
        .cpu = cpu,
        .tid = cpu < 0 ? tid : 0,
        .streams = g_ptr_array_new_with_free_func(vt_perf_stream_free),
        .deframer = {output_for_id, lose_overwritten, buffer},
        .strays = g_byte_array_new(),
    };
    g_hash_table_insert(converter->buffers, key, buffer);
    return buffer;
}

void vt_perf_buffer_free(void *buffer)
{
    g_autofree struct vt_perf_buffer *self = buffer;

    g_ptr_array_unref(self->streams);
    g_byte_array_unref(self->strays);
    g_clear_pointer(&self->snapshot, g_bytes_unref);
}

/* The unit that wrote a buffer with no frames. A thread's may come from any CPU. */
static const struct vt_etm_unit *raw_unit(const struct vt_perf_buffer *buffer)
{
    return vt_perf_unit(buffer->converter, buffer->cpu)
               ?: &g_array_index(buffer->converter->units, struct vt_etm_unit, 0);
}

void vt_perf_buffer_add(struct vt_perf_buffer *buffer, const void *data, size_t size,
                        uint64_t flags)
{
    enum vt_source source = buffer->converter->source;

    if (!size || source == VT_SOURCE_NONE)
        return;
    if (source == VT_SOURCE_INTEL_PT || flags & PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW) {
        const struct vt_etm_unit *unit = source == VT_SOURCE_CORESIGHT ? raw_unit(buffer) : NULL;

        g_byte_array_append(stream_of(buffer, unit)->pending, data, size);
        return;
    }
    /* A sink that writes frames wraps around, so what it lost came before what it kept. */
    if (!buffer->in_record && flags & PERF_AUX_FLAG_TRUNCATED)
        lose_overwritten(buffer);
    buffer->in_record = true;
    vt_deframe(&buffer->deframer, data, size);
}

void vt_perf_buffer_lose(struct vt_perf_buffer *buffer, uint64_t time, const char *cause)
{
    uint64_t time_ns = vt_perf_note_time(buffer->converter, time);

    if (buffer->streams->len)
        lose_in_streams(buffer, time_ns, cause);
    else
        write_gap(buffer, time_ns, cause);
    vt_deframer_reset(&buffer->deframer);
}

void vt_perf_buffer_end(struct vt_perf_buffer *buffer, uint64_t time, uint64_t flags)
{
    uint64_t time_ns = vt_perf_note_time(buffer->converter, time);
    GByteArray *strays = buffer->strays;

    for (guint i = 0; i < buffer->streams->len; i++)
        vt_perf_stream_cut(buffer->streams->pdata[i], time_ns);
    /* Other kinds of source, such as an STM, may share the sink. They have no A-sync. */
    if (vt_find_sync(VT_SOURCE_CORESIGHT, strays->data, strays->len, 0) < strays->len)
        write_gap(buffer, time_ns, "trace under a CoreSight ID that belongs to no known CPU");
    g_byte_array_set_size(strays, 0);
    memset(buffer->by_id, 0, sizeof(buffer->by_id));
    buffer->in_record = false;

    if (flags & PERF_AUX_FLAG_TRUNCATED)
        vt_perf_buffer_lose(buffer, time, "the trace buffer was full");
    else if (flags & PERF_AUX_FLAG_COLLISION)
        vt_perf_buffer_lose(buffer, time, "the trace unit dropped trace while its buffer changed");
    if (flags & PERF_AUX_FLAG_PARTIAL)
        write_gap(buffer, time_ns,
                  "the kernel paused tracing, as it does around a virtual machine");
}

/* How many bytes at the start of @data end @previous, which may have padding after them. */
static size_t overlap(GBytes *previous, const uint8_t *data, size_t size)
{
    size_t padded_size, zeros = 0;
    const uint8_t *at = g_bytes_get_data(previous, &padded_size);

    while (zeros < MIN(padded_size, MAX_PADDING) && !at[padded_size - zeros - 1])
        zeros++;

    const uint8_t *end = at + padded_size - zeros;
    size_t probe = MIN(MIN(size, (size_t)(end - at)), OVERLAP_PROBE);

    if (end - at > (ptrdiff_t)size)
        at = end - size;
    for (unsigned i = 0; probe && i < OVERLAP_TRIES && (at = memmem(at, end - at, data, probe));
         i++, at++) {
        size_t length = end - at;

        if (memcmp(at, data, length))
            continue;
        while (zeros-- && length < size && !data[length])
            length++;
        return length;
    }
    return 0;
}

void vt_perf_buffer_snapshot(struct vt_perf_buffer *buffer, const void *data, size_t size,
                             size_t seam, uint64_t time, uint64_t flags)
{
    if (!size)
        return;

    size_t known = buffer->snapshot ? overlap(buffer->snapshot, data, size) : 0;

    if (buffer->snapshot && !known)
        vt_perf_buffer_lose(buffer, 0, "trace was overwritten between two snapshots");
    flags &= PERF_AUX_FLAG_PMU_FORMAT_TYPE_MASK;
    if (buffer->converter->source != VT_SOURCE_CORESIGHT ||
        !(flags & PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW) || seam >= size)
        seam = 0;
    for (size_t end; known < size; known = end) {
        end = MIN(known + SNAPSHOT_STEP, known < seam ? seam : size);
        vt_perf_buffer_add(buffer, (const uint8_t *)data + known, end - known, flags);
        vt_perf_buffer_end(buffer, time, flags | (end == seam ? PERF_AUX_FLAG_COLLISION : 0));
    }
    g_clear_pointer(&buffer->snapshot, g_bytes_unref);
    buffer->snapshot = g_bytes_new(data, size);
}

void vt_perf_buffer_flush(struct vt_perf_buffer *buffer, bool new_span)
{
    for (guint i = 0; i < buffer->streams->len; i++) {
        struct vt_perf_stream *stream = buffer->streams->pdata[i];

        vt_perf_stream_flush(stream);
        stream->starts_span |= new_span;
    }
}
