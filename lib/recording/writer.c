#include "lib/recording/writer.h"

#include <errno.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/base/io.h"
#include "lib/base/lock.h"
#include "lib/recording/records.h"

#define COMPRESSION_LEVEL 1
#define OPERANDS_LEVEL (-1)
#define HURRIED_LEVEL (-50)
#define BATCH_SIZE (256 << 10)
/* Under a size limit, trace stops this far short of it, so that the closing records still fit. */
#define CLOSING_RESERVE (16 << 10)

struct compressor {
    ZSTD_CCtx *context;
    GByteArray *chunk;
};

struct vt_writer {
    int fd;
    uint64_t max_size;
    vt_writer_failed_fn *failed;
    void *failed_data;
    vt_writer_divert_fn *divert;
    void *divert_data;
    const struct vt_tap *tap;
    int level;
    int last_id;

    /* One for each CPU, however many threads write, which bounds memory. */
    GAsyncQueue *compressors;

    GMutex lock;
    struct compressor *batch_compressor;
    GByteArray *batch;
    struct vt_writer_totals totals;
    GHashTable *tids;
    GError *error;
};

static struct compressor *compressor_new(void)
{
    struct compressor *compressor = g_new(struct compressor, 1);

    compressor->context = ZSTD_createCCtx();
    compressor->chunk = g_byte_array_new();
    ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_checksumFlag, 1);
    return compressor;
}

static void compressor_free(void *data)
{
    struct compressor *compressor = data;

    ZSTD_freeCCtx(compressor->context);
    g_byte_array_unref(compressor->chunk);
    g_free(compressor);
}

/* Leaves the chunk, header and all, in compressor->chunk. */
static void compress(struct compressor *compressor, struct vt_chunk_header header, const void *data,
                     size_t size)
{
    GByteArray *chunk = compressor->chunk;
    size_t bound = ZSTD_compressBound(size);

    g_assert(size <= VT_CHUNK_MAX_SIZE);
    g_byte_array_set_size(chunk, sizeof(header) + bound);

    size_t stored =
        ZSTD_compress2(compressor->context, chunk->data + sizeof(header), bound, data, size);

    if (ZSTD_isError(stored))
        g_error("cannot compress: %s", ZSTD_getErrorName(stored));
    header.size = size;
    header.stored_size = stored;
    header.crc = vt_chunk_crc(&header);
    memcpy(chunk->data, &header, sizeof(header));
    g_byte_array_set_size(chunk, sizeof(header) + stored);
}

static bool fail(struct vt_writer *writer, GError *error)
{
    if (writer->error) {
        g_error_free(error);
        return false;
    }
    writer->error = error;
    if (writer->failed)
        writer->failed(error, writer->failed_data);
    return false;
}

static bool append(struct vt_writer *writer, const void *data, size_t size, uint64_t reserve)
{
    GError *error = NULL;

    if (writer->max_size && writer->totals.bytes + size + reserve > writer->max_size) {
        g_autofree char *limit = g_format_size_full(writer->max_size, G_FORMAT_SIZE_IEC_UNITS);

        vt_fail(&error, VT_ERROR_LIMIT, "the recording reached its size limit of %s", limit);
        return fail(writer, error);
    }
    if (!vt_write_at(writer->fd, data, size, writer->totals.bytes)) {
        vt_fail_errno(&error, "cannot write the recording");
        /* Dropping the torn chunk may free enough room for the closing records. */
        if (ftruncate(writer->fd, (off_t)writer->totals.bytes) < 0)
            g_debug("cannot drop a torn chunk: %s", g_strerror(errno));
        return fail(writer, error);
    }
    writer->totals.bytes += size;
    return true;
}

static void flush_batch(struct vt_writer *writer)
{
    GByteArray *chunk = writer->batch_compressor->chunk;

    if (!writer->batch->len)
        return;
    compress(writer->batch_compressor, (struct vt_chunk_header){.kind = VT_CHUNK_RECORDS},
             writer->batch->data, writer->batch->len);
    append(writer, chunk->data, chunk->len, 0);
    g_byte_array_set_size(writer->batch, 0);
}

struct vt_writer *vt_writer_new(int fd, uint64_t max_size, vt_writer_failed_fn *failed, void *data)
{
    struct vt_writer *writer = g_new0(struct vt_writer, 1);
    struct vt_file_header header = {VT_FORMAT_MAGIC, VT_FORMAT_VERSION};

    writer->fd = fd;
    writer->level = COMPRESSION_LEVEL;
    writer->max_size = max_size;
    writer->failed = failed;
    writer->failed_data = data;
    writer->compressors = g_async_queue_new_full(compressor_free);
    for (guint i = MAX(g_get_num_processors(), 2); i; i--)
        g_async_queue_push(writer->compressors, compressor_new());
    g_mutex_init(&writer->lock);
    writer->batch_compressor = compressor_new();
    writer->batch = g_byte_array_new();
    writer->tids = g_hash_table_new(NULL, NULL);
    if (fd >= 0)
        append(writer, &header, sizeof(header), 0);
    return writer;
}

struct vt_writer *vt_writer_new_live(const struct vt_tap *tap)
{
    struct vt_writer *writer = vt_writer_new(-1, 0, NULL, NULL);

    writer->tap = tap;
    return writer;
}

bool vt_writer_is_live(const struct vt_writer *writer)
{
    return writer->tap;
}

bool vt_writer_close(struct vt_writer *writer, GError **error)
{
    flush_batch(writer);
    if (!writer->tap && close(writer->fd) < 0 && !writer->error)
        vt_fail_errno(&writer->error, "cannot write the recording");

    bool whole = !writer->error;

    if (!whole)
        g_propagate_error(error, writer->error);
    g_async_queue_unref(writer->compressors);
    compressor_free(writer->batch_compressor);
    g_byte_array_unref(writer->batch);
    g_hash_table_unref(writer->tids);
    g_mutex_clear(&writer->lock);
    g_free(writer);
    return whole;
}

void vt_writer_hurry(struct vt_writer *writer)
{
    writer->level = HURRIED_LEVEL;
}

uint32_t vt_writer_new_id(struct vt_writer *writer)
{
    return g_atomic_int_add(&writer->last_id, 1) + 1;
}

void vt_writer_record(struct vt_writer *writer, unsigned kind, const void *fixed, size_t fixed_size,
                      const void *tail, size_t tail_size)
{
    VT_LOCKED(&writer->lock);

    if (writer->tap)
        writer->tap->record(&(struct vt_record){kind, vt_cursor(fixed ?: "", fixed_size),
                                                vt_cursor(tail ?: "", tail_size)},
                            writer->tap->data);
    else
        vt_record_put(writer->batch, kind, fixed, fixed_size, tail, tail_size);
    writer->totals.gaps += kind == VT_RECORD_GAP;
    if (kind == VT_RECORD_THREAD)
        writer->totals.threads += g_hash_table_add(
            writer->tids, GUINT_TO_POINTER(((const struct vt_thread_record *)fixed)->tid));
    if (writer->batch->len >= BATCH_SIZE)
        flush_batch(writer);
}

void vt_writer_text_record(struct vt_writer *writer, unsigned kind, const void *fixed,
                           size_t fixed_size, const char *text)
{
    vt_writer_record(writer, kind, fixed, fixed_size, text, strlen(text));
}

void vt_writer_property(struct vt_writer *writer, const char *key, const char *value)
{
    g_autofree char *tail = g_strdup_printf("%s%c%s", key, '\0', value);

    vt_writer_record(writer, VT_RECORD_PROPERTY, NULL, 0, tail, strlen(key) + 1 + strlen(value));
}

static void count_chunk(struct vt_writer_totals *totals, const struct vt_chunk_header *header)
{
    if (header->kind == VT_CHUNK_TRACE) {
        totals->instructions += header->count;
        totals->last_trace_ns = MAX(totals->last_trace_ns, header->end_ns);
    } else if (header->kind == VT_CHUNK_EVENTS || header->kind == VT_CHUNK_HITS) {
        totals->samples += header->count;
    }
}

bool vt_writer_stored_chunk(struct vt_writer *writer, const struct vt_chunk_header *chunk)
{
    VT_LOCKED(&writer->lock);

    flush_batch(writer);
    if (writer->error ||
        !append(writer, chunk, sizeof(*chunk) + chunk->stored_size, CLOSING_RESERVE))
        return false;
    count_chunk(&writer->totals, chunk);
    return true;
}

bool vt_writer_chunk(struct vt_writer *writer, struct vt_chunk_header header, const void *data,
                     size_t size)
{
    if (writer->tap) {
        writer->tap->chunk(&header, vt_cursor(data, size), writer->tap->data);
        return true;
    }

    struct compressor *compressor = g_async_queue_pop(writer->compressors);
    const GByteArray *chunk = compressor->chunk;
    bool written = true;

    ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_compressionLevel,
                           header.kind == VT_CHUNK_OPERANDS ? OPERANDS_LEVEL : writer->level);
    compress(compressor, header, data, size);
    if (writer->divert && header.kind >= VT_CHUNK_TRACE)
        writer->divert(chunk->data, chunk->len, writer->divert_data);
    else
        written = vt_writer_stored_chunk(writer, (const struct vt_chunk_header *)chunk->data);
    g_async_queue_push_front(writer->compressors, compressor);
    return written;
}

void vt_writer_divert(struct vt_writer *writer, vt_writer_divert_fn *divert, void *data)
{
    writer->divert = divert;
    writer->divert_data = data;
}

void vt_writer_flush(struct vt_writer *writer)
{
    VT_LOCKED(&writer->lock);

    flush_batch(writer);
}

struct vt_writer_totals vt_writer_totals(struct vt_writer *writer)
{
    VT_LOCKED(&writer->lock);

    return writer->totals;
}
