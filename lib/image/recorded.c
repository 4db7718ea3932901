#include "lib/image/recorded.h"

#include "lib/base/lock.h"
#include "lib/image/private.h"
#include "lib/image/sources.h"

enum piece_state {
    PIECE_PACKED,
    PIECE_LOADED,
    PIECE_DAMAGED,
};

struct piece {
    const struct vt_chunk *chunk;
    enum piece_state state;
};

struct file {
    struct vt_images *images;
    GArray *pieces;
    struct vt_file_record record;
    char *path;             /* NULL until the record has come */
    struct vt_image *image; /* made on first use */
};

struct vt_images {
    struct vt_reader *reader;
    GHashTable *files;   /* by id */
    GHashTable *sources; /* from a path to its struct vt_source_record */
    GMutex lock;
    GError *error;
};

static void file_free(void *data)
{
    struct file *file = data;

    g_clear_pointer(&file->image, vt_image_free);
    g_array_unref(file->pieces);
    g_free(file->path);
    g_free(file);
}

static struct file *file_for(struct vt_images *images, uint32_t id)
{
    struct file *file = g_hash_table_lookup(images->files, GUINT_TO_POINTER(id));

    if (!file) {
        file = g_new0(struct file, 1);
        file->images = images;
        file->pieces = g_array_new(FALSE, FALSE, sizeof(struct piece));
        g_hash_table_insert(images->files, GUINT_TO_POINTER(id), file);
    }
    return file;
}

struct vt_images *vt_images_new(struct vt_reader *reader)
{
    struct vt_images *images = g_new0(struct vt_images, 1);
    size_t count;
    const struct vt_chunk *chunks = vt_reader_chunks(reader, &count);

    images->reader = reader;
    images->files = g_hash_table_new_full(NULL, NULL, NULL, file_free);
    images->sources = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_mutex_init(&images->lock);
    for (size_t i = 0; i < count; i++) {
        struct piece piece = {.chunk = &chunks[i]};

        if (chunks[i].header.kind == VT_CHUNK_FILE || chunks[i].header.kind == VT_CHUNK_DEBUG)
            g_array_append_val(file_for(images, chunks[i].header.id)->pieces, piece);
    }
    return images;
}

void vt_images_free(struct vt_images *images)
{
    g_hash_table_unref(images->files);
    g_hash_table_unref(images->sources);
    g_clear_error(&images->error);
    g_mutex_clear(&images->lock);
    g_free(images);
}

void vt_images_add_record(struct vt_images *images, const struct vt_record *record)
{
    if (record->kind == VT_RECORD_FILE) {
        struct vt_file_record fixed;

        vt_record_fixed(record, &fixed, sizeof(fixed));

        struct file *file = file_for(images, fixed.id);

        /* A later record for the same file can only add debug files. */
        if (!file->path) {
            file->record = fixed;
            file->path = vt_record_text(record);
        }
        file->record.debug_file = fixed.debug_file;
        file->record.alt_file = fixed.alt_file;
    } else if (record->kind == VT_RECORD_SOURCE) {
        struct vt_source_record *source = g_new(struct vt_source_record, 1);

        vt_record_fixed(record, source, sizeof(*source));
        g_hash_table_insert(images->sources, vt_record_text(record), source);
    }
}

static enum piece_state load(struct file *file, const struct vt_chunk *chunk, uint8_t *bytes)
{
    GError *error = NULL;

    if (chunk->header.size > file->record.size - chunk->header.position)
        vt_fail(&error, VT_ERROR_CORRUPT, "the recording's copy of %s is damaged", file->path);
    else if (vt_reader_load(file->images->reader, chunk, bytes + chunk->header.position, &error))
        return PIECE_LOADED;
    if (!g_atomic_pointer_compare_and_exchange(&file->images->error, NULL, error))
        g_error_free(error);
    return PIECE_DAMAGED;
}

static bool fetch(void *source, uint8_t *bytes, uint64_t start, uint64_t end)
{
    struct file *file = source;
    bool found = false;

    for (guint i = 0; i < file->pieces->len; i++) {
        struct piece *piece = &g_array_index(file->pieces, struct piece, i);
        const struct vt_chunk_header *header = &piece->chunk->header;

        if (header->position >= end || header->position + header->size <= start)
            continue;
        if (piece->state == PIECE_PACKED)
            piece->state = load(file, piece->chunk, bytes);
        if (piece->state == PIECE_DAMAGED)
            return false;
        found = true;
    }
    return found;
}

static struct vt_image *image_of(struct vt_images *images, uint32_t id)
{
    struct file *file = g_hash_table_lookup(images->files, GUINT_TO_POINTER(id));

    if (!file || !file->path)
        return NULL;
    if (file->image)
        return file->image;

    const struct vt_file_record *record = &file->record;
    bool missing = record->flags & VT_FILE_MISSING;

    file->image = vt_image_new(file->path, missing ? 0 : record->size, fetch, file);
    file->image->missing = missing;
    file->image->raw = record->flags & VT_FILE_RAW;
    if (record->build_id_size)
        file->image->recorded_build_id =
            g_bytes_new(record->build_id, MIN(record->build_id_size, sizeof(record->build_id)));
    return file->image;
}

/* A debug file's own debug file is never needed, which keeps a chain of them from being followed.
 */
static void link_companions(struct vt_images *images, uint32_t id, bool with_debug)
{
    struct file *file = g_hash_table_lookup(images->files, GUINT_TO_POINTER(id));

    if (!file->image->alt)
        file->image->alt = image_of(images, file->record.alt_file);
    if (with_debug && !file->image->debug &&
        (file->image->debug = image_of(images, file->record.debug_file)))
        link_companions(images, file->record.debug_file, false);
}

struct vt_image *vt_images_get(struct vt_images *images, uint32_t id)
{
    VT_LOCKED(&images->lock);
    struct vt_image *image = image_of(images, id);

    if (image)
        link_companions(images, id, true);
    return image;
}

const GError *vt_images_error(struct vt_images *images)
{
    return g_atomic_pointer_get(&images->error);
}

enum vt_source_check vt_images_check_source(struct vt_images *images, const char *path,
                                            const void *text, size_t size)
{
    const struct vt_source_record *then = g_hash_table_lookup(images->sources, path);
    struct vt_source_record now = vt_source_checksum(text, size);

    if (!then)
        return VT_SOURCE_UNKNOWN;
    return then->size == now.size && then->crc == now.crc ? VT_SOURCE_SAME : VT_SOURCE_CHANGED;
}
