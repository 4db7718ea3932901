#include "lib/recording/reader.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <zstd.h>

#include "lib/base/bomb.h"
#include "lib/base/io.h"
#include "lib/recording/records.h"

struct decompressor {
    ZSTD_DCtx *context;
    GByteArray *stored;
};

struct vt_reader {
    int fd;
    char *name;
    GArray *chunks;
    char *damage;
    GAsyncQueue *decompressors;
};

static void decompressor_free(void *data)
{
    struct decompressor *decompressor = data;

    ZSTD_freeDCtx(decompressor->context);
    g_byte_array_unref(decompressor->stored);
    g_free(decompressor);
}

static bool check_header(const struct vt_reader *reader, uint64_t file_size, GError **error)
{
    struct vt_file_header header;

    if (!file_size)
        return vt_fail(error, VT_ERROR_CORRUPT, "%s is empty: record it again", reader->name);
    if (file_size >= sizeof(header) && !vt_read_at(reader->fd, &header, sizeof(header), 0))
        return vt_fail_errno(error, "cannot read %s", reader->name);
    if (file_size < sizeof(header) || memcmp(header.magic, VT_FORMAT_MAGIC, sizeof(header.magic)))
        return vt_fail(error, VT_ERROR_CORRUPT,
                       "%s is not a vtrace recording: make one with `vtrace record`", reader->name);
    if (header.version != VT_FORMAT_VERSION)
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "%s has format version %u, and this vtrace reads version %u: upgrade vtrace",
                       reader->name, header.version, VT_FORMAT_VERSION);
    return true;
}

static void list_chunks(struct vt_reader *reader, uint64_t file_size)
{
    struct vt_chunk chunk = {.file_offset = sizeof(struct vt_file_header)};
    const struct vt_chunk_header *header = &chunk.header;

    while (chunk.file_offset < file_size) {
        bool read = vt_read_at(reader->fd, &chunk.header, sizeof(*header), chunk.file_offset);
        uint64_t end = chunk.file_offset + sizeof(*header) + header->stored_size;

        if (read && (header->crc != vt_chunk_crc(header) || header->size > VT_CHUNK_MAX_SIZE ||
                     header->stored_size > ZSTD_compressBound(header->size))) {
            reader->damage = g_strdup_printf("damaged at byte %" PRIu64, chunk.file_offset);
            return;
        }
        if (!read || end > file_size) {
            reader->damage = g_strdup_printf("cut short at byte %" PRIu64, file_size);
            return;
        }
        g_array_append_val(reader->chunks, chunk);
        chunk.file_offset = end;
    }
}

/* Trace is read a piece at a time. All else that is read stays in memory. */
static bool check_sizes(const struct vt_reader *reader, GError **error)
{
    uint64_t size = 0, stored_size = 0;

    for (guint i = 0; i < reader->chunks->len; i++) {
        const struct vt_chunk_header *header =
            &g_array_index(reader->chunks, struct vt_chunk, i).header;

        if (header->kind < VT_CHUNK_TRACE) {
            size += header->size;
            stored_size += header->stored_size;
        }
    }
    return !vt_is_bomb(size, stored_size) ||
           vt_fail(error, VT_ERROR_LIMIT, "%s is refused: its sideband unpacks to " VT_BOMB_RULE,
                   reader->name);
}

struct vt_reader *vt_reader_new(int fd, const char *name, GError **error)
{
    g_autoptr(vt_reader) reader = g_new0(struct vt_reader, 1);
    struct stat status;

    reader->fd = fd;
    reader->name = g_strdup(name);
    reader->chunks = g_array_new(FALSE, FALSE, sizeof(struct vt_chunk));
    reader->decompressors = g_async_queue_new_full(decompressor_free);
    if (fstat(fd, &status) < 0) {
        vt_fail_errno(error, "cannot read %s", name);
        return NULL;
    }
    if (!check_header(reader, status.st_size, error))
        return NULL;
    list_chunks(reader, status.st_size);
    return check_sizes(reader, error) ? g_steal_pointer(&reader) : NULL;
}

void vt_reader_free(struct vt_reader *reader)
{
    vt_close(&reader->fd);
    g_free(reader->name);
    g_array_unref(reader->chunks);
    g_free(reader->damage);
    g_async_queue_unref(reader->decompressors);
    g_free(reader);
}

const struct vt_chunk *vt_reader_chunks(const struct vt_reader *reader, size_t *count)
{
    *count = reader->chunks->len;
    return (const struct vt_chunk *)reader->chunks->data;
}

const char *vt_reader_damage(const struct vt_reader *reader)
{
    return reader->damage;
}

static bool decompress(const struct vt_reader *reader, struct decompressor *decompressor,
                       const struct vt_chunk *chunk, void *out, GError **error)
{
    GByteArray *stored = g_byte_array_set_size(decompressor->stored, chunk->header.stored_size);

    if (!vt_read_at(reader->fd, stored->data, stored->len,
                    chunk->file_offset + sizeof(chunk->header)))
        return vt_fail_errno(error, "cannot read %s", reader->name);
    if (ZSTD_decompressDCtx(decompressor->context, out, chunk->header.size, stored->data,
                            stored->len) != chunk->header.size)
        return vt_fail(error, VT_ERROR_CORRUPT,
                       "%s is damaged: the chunk at byte %" PRIu64 " fails its checksum",
                       reader->name, chunk->file_offset);
    return true;
}

bool vt_reader_load(struct vt_reader *reader, const struct vt_chunk *chunk, void *out,
                    GError **error)
{
    struct decompressor *decompressor = g_async_queue_try_pop(reader->decompressors);

    if (!decompressor) {
        decompressor = g_new(struct decompressor, 1);
        *decompressor = (struct decompressor){ZSTD_createDCtx(), g_byte_array_new()};
    }

    bool loaded = decompress(reader, decompressor, chunk, out, error);

    g_async_queue_push_front(reader->decompressors, decompressor);
    return loaded;
}
