/* perf.data, in its file and pipe forms, with or without zstd. */
#include <inttypes.h>
#include <sys/stat.h>
#include <zstd.h>

#include "decoder/import/finder.h"
#include "decoder/import/perf_aux.h"
#include "decoder/import/perf_info.h"
#include "lib/base/bomb.h"
#include "lib/base/io.h"

/* The records that perf adds to the kernel's. */
enum user_record {
    RECORD_ATTR = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_AUXTRACE_INFO = 70,
    RECORD_AUXTRACE = 71,
    RECORD_TIME_CONV = 79,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
};

enum feature {
    FEATURE_BUILD_ID = 2,
    FEATURE_CPUID = 9,
    FEATURE_COMMAND_LINE = 11,
};

#define PIPE_HEADER_SIZE 16
#define MISC_BUILD_ID_SIZE (1 << 15)
#define SECTION_LIMIT (64 << 20)
#define BLOB_LIMIT (2ULL << 30)
#define READ_STEP (4 << 20)

struct section {
    uint64_t offset;
    uint64_t size;
};

/* What follows the magic and the header's size. */
struct file_header {
    uint64_t attr_size;
    struct section attrs;
    struct section data;
    struct section unused;
    uint64_t features[4];
};

union record {
    struct perf_event_header header;
    uint8_t bytes[UINT16_MAX + 1];
};

struct reader {
    struct vt_import *import;
    FILE *file;
    uint64_t position;      /* in @file */
    uint64_t unpacked_size; /* so far */
    struct vt_perf_context context;
    struct vt_perf_aux *aux; /* NULL until the trace is described */
    bool has_kcore;
    ZSTD_DCtx *zstd;
    GByteArray *unpacked; /* the start of a record that the next compressed one completes */
    union record record;
    union record inner;
};

static struct vt_cursor body_of(const struct perf_event_header *record)
{
    return vt_cursor(record + 1, record->size - sizeof(*record));
}

static bool damaged(const struct reader *reader, const char *how, GError **error)
{
    return vt_fail(error, VT_ERROR_CORRUPT, "%s is damaged before byte %" PRIu64 ": %s",
                   reader->import->path, reader->position, how);
}

static size_t read_bytes(struct reader *reader, void *out, size_t size)
{
    size_t count = fread(out, 1, size, reader->file);

    reader->position += count;
    return count;
}

/* Up to @size bytes. It grows as they come, so a false size costs nothing. */
static GByteArray *read_payload(struct reader *reader, uint64_t size)
{
    GByteArray *bytes = g_byte_array_new();

    while (bytes->len < size && !reader->import->cut_short) {
        size_t had = bytes->len, step = MIN(size - had, READ_STEP);

        g_byte_array_set_size(bytes, had + step);
        g_byte_array_set_size(bytes, had + read_bytes(reader, bytes->data + had, step));
        reader->import->cut_short = bytes->len < had + step;
    }
    return bytes;
}

static void add_event(struct reader *reader, struct vt_cursor attr_bytes, struct vt_cursor ids)
{
    struct perf_event_attr attr = {0};
    size_t count = vt_cursor_left(&ids) / sizeof(uint64_t);
    g_autofree uint64_t *aligned = g_memdup2(ids.at, count * sizeof(uint64_t));

    vt_cursor_read(&attr_bytes, &attr, MIN(sizeof(attr), vt_cursor_left(&attr_bytes)));
    g_array_append_val(reader->context.attrs, attr);
    vt_perf_add_event(reader->import->converter, &attr, aligned, count);
}

static void read_attr_record(struct reader *reader, struct vt_cursor body)
{
    struct vt_cursor peek = body;
    struct vt_cursor attr = vt_cursor_slice(&body, vt_cursor_uint(&peek, 8) >> 32);

    add_event(reader, attr, body);
}

static void read_build_id(struct reader *reader, uint16_t misc, struct vt_cursor body)
{
    vt_cursor_take(&body, sizeof(uint32_t));

    const uint8_t *id = vt_cursor_take(&body, VT_BUILD_ID_SIZE);
    uint8_t size = vt_cursor_uint(&body, 4);
    const char *path = vt_cursor_string(&body);

    if (!body.overrun)
        vt_finder_expect(reader->import->finder, path,
                         vt_build_id(id, misc & MISC_BUILD_ID_SIZE ? size : VT_BUILD_ID_SIZE));
}

static void read_build_ids(struct reader *reader, struct vt_cursor list)
{
    struct perf_event_header entry;

    while (vt_cursor_read(&list, &entry, sizeof(entry)) && entry.size >= sizeof(entry))
        read_build_id(reader, entry.misc, vt_cursor_slice(&list, entry.size - sizeof(entry)));
}

static const char *read_string(struct vt_cursor *cursor)
{
    struct vt_cursor text = vt_cursor_slice(cursor, vt_cursor_uint(cursor, 4));

    return vt_cursor_string(&text);
}

static void read_command_line(struct reader *reader, struct vt_cursor words)
{
    g_autoptr(GString) line = g_string_new(NULL);

    for (uint32_t left = vt_cursor_uint(&words, 4); left && !words.overrun; left--)
        g_string_append_printf(line, "%s%s", line->len ? " " : "", read_string(&words));
    g_string_truncate(line, UINT16_MAX);
    vt_writer_property(reader->import->writer, "command", line->str);
}

static void read_feature(struct reader *reader, uint64_t feature, struct vt_cursor body)
{
    if (feature == FEATURE_BUILD_ID) {
        read_build_ids(reader, body);
    } else if (feature == FEATURE_COMMAND_LINE) {
        read_command_line(reader, body);
    } else if (feature == FEATURE_CPUID) {
        g_free(reader->context.cpuid);
        reader->context.cpuid = g_strdup(read_string(&body));
    }
}

static bool read_info(struct reader *reader, struct vt_cursor body, GError **error)
{
    bool snapshots;

    if (reader->aux)
        return damaged(reader, "it describes its trace twice", error);
    if (!vt_perf_read_info(reader->import, &reader->context, body, &snapshots, error))
        return false;
    reader->aux = vt_perf_aux_new(reader->import->converter, snapshots);
    return true;
}

static bool read_kernel_record(struct reader *reader, const struct perf_event_header *record,
                               GError **error)
{
    bool is_map = record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;
    struct vt_cursor body = body_of(record);
    struct vt_perf_origin origin;

    if (reader->has_kcore && is_map && vt_cursor_uint(&body, 4) == VT_PERF_KERNEL_PID)
        return true;
    if (!vt_perf_add_record(reader->import->converter, record, &origin))
        return damaged(reader, "a record is shorter than its fields", error);
    if (record->type == PERF_RECORD_AUX && reader->aux)
        vt_perf_aux_add_mark(reader->aux, body_of(record), &origin);
    if (record->type == PERF_RECORD_ITRACE_START && !reader->import->pid)
        reader->import->pid = origin.pid;
    return true;
}

/* Any record that is complete in itself. */
static bool read_record(struct reader *reader, const struct perf_event_header *record,
                        GError **error)
{
    struct vt_cursor body = body_of(record);
    uint64_t feature;

    switch (record->type) {
    case RECORD_ATTR:
        read_attr_record(reader, body);
        return true;
    case RECORD_BUILD_ID:
        read_build_id(reader, record->misc, body);
        return true;
    case RECORD_FINISHED_ROUND:
        vt_perf_end_round(reader->import->converter);
        return true;
    case RECORD_AUXTRACE_INFO:
        return read_info(reader, body, error);
    case RECORD_TIME_CONV:
        reader->context.clock = vt_perf_read_clock(body);
        return true;
    case RECORD_FEATURE:
        feature = vt_cursor_uint(&body, 8);
        read_feature(reader, feature, body);
        return true;
    default:
        return record->type >= RECORD_ATTR || read_kernel_record(reader, record, error);
    }
}

static bool read_unpacked(struct reader *reader, GError **error)
{
    struct vt_cursor records = vt_cursor(reader->unpacked->data, reader->unpacked->len);
    struct perf_event_header *header = &reader->inner.header;

    while (vt_cursor_left(&records) >= sizeof(*header)) {
        memcpy(header, records.at, sizeof(*header));
        if (header->size < sizeof(*header))
            return damaged(reader, "a compressed record has no size", error);
        if (header->size > vt_cursor_left(&records))
            break;
        vt_cursor_read(&records, reader->inner.bytes, header->size);
        if (!read_record(reader, header, error))
            return false;
    }
    g_byte_array_remove_range(reader->unpacked, 0, records.at - reader->unpacked->data);
    return true;
}

/* All compressed records together are one zstd stream. */
static bool read_compressed(struct reader *reader, struct vt_cursor body, GError **error)
{
    ZSTD_inBuffer in = {body.at, vt_cursor_left(&body)};
    ZSTD_outBuffer out;

    reader->zstd = reader->zstd ?: ZSTD_createDCtx();
    do {
        size_t had = reader->unpacked->len;

        g_byte_array_set_size(reader->unpacked, had + ZSTD_DStreamOutSize());
        out = (ZSTD_outBuffer){reader->unpacked->data, reader->unpacked->len, had};
        if (ZSTD_isError(ZSTD_decompressStream(reader->zstd, &out, &in)))
            return damaged(reader, "a compressed record does not unpack", error);
        g_byte_array_set_size(reader->unpacked, out.pos);
        reader->unpacked_size += out.pos - had;
        if (vt_is_bomb(reader->unpacked_size, reader->position))
            return vt_fail(error, VT_ERROR_LIMIT, "%s is refused: it unpacks to " VT_BOMB_RULE,
                           reader->import->path);
        if (!read_unpacked(reader, error))
            return false;
    } while (in.pos < in.size || out.pos == out.size);
    return true;
}

static bool read_blob(struct reader *reader, struct vt_cursor body, GError **error)
{
    struct vt_perf_blob blob;

    if (!vt_cursor_read(&body, &blob, sizeof(blob)) || !reader->aux)
        return damaged(reader, "it holds trace that it does not describe", error);
    if (blob.size > BLOB_LIMIT)
        return vt_fail(error, VT_ERROR_LIMIT,
                       "%s has a block of trace over the limit of 2 GiB: record with a smaller "
                       "AUX buffer",
                       reader->import->path);
    vt_perf_aux_add_blob(reader->aux, &blob, read_payload(reader, blob.size));
    return true;
}

static bool read_outer_record(struct reader *reader, GError **error)
{
    const struct perf_event_header *record = &reader->record.header;
    struct vt_cursor body = body_of(record);

    switch (record->type) {
    case RECORD_AUXTRACE:
        return read_blob(reader, body, error);
    case RECORD_TRACING_DATA:
        g_byte_array_unref(read_payload(reader, vt_cursor_uint(&body, 4) % SECTION_LIMIT));
        return true;
    case RECORD_COMPRESSED:
        return read_compressed(reader, body, error);
    case RECORD_COMPRESSED2:
        return read_compressed(reader, vt_cursor_slice(&body, vt_cursor_uint(&body, 8)), error);
    default:
        return read_record(reader, record, error);
    }
}

/* Reads up to byte @end or, if that is UINT64_MAX, as far as there are records. */
static bool read_records(struct reader *reader, uint64_t end, GError **error)
{
    struct perf_event_header *header = &reader->record.header;
    bool *cut_short = &reader->import->cut_short;

    while (reader->position < end && !*cut_short) {
        size_t count = read_bytes(reader, header, sizeof(*header));

        if (!count && end == UINT64_MAX)
            break;
        if (count == sizeof(*header) && header->size < sizeof(*header))
            return damaged(reader, "a record has no size", error);
        if (count == sizeof(*header))
            count += read_bytes(reader, reader->record.bytes + count, header->size - count);
        *cut_short = count < sizeof(*header) || count < header->size;
        if (!*cut_short && !read_outer_record(reader, error))
            return false;
    }
    return !ferror(reader->file) || vt_fail_errno(error, "cannot read %s", reader->import->path);
}

/* NULL if it is not all there. */
static void *load_section(const struct reader *reader, struct section section)
{
    g_autofree void *bytes = section.size <= SECTION_LIMIT ? g_malloc(section.size + 1) : NULL;

    if (!bytes || !vt_read_at(fileno(reader->file), bytes, section.size, section.offset))
        return NULL;
    return g_steal_pointer(&bytes);
}

static bool read_attrs(struct reader *reader, const struct file_header *header, GError **error)
{
    g_autofree void *bytes = load_section(reader, header->attrs);
    struct section place;

    if (!bytes || header->attr_size <= sizeof(place))
        return damaged(reader, "its list of events is not there", error);
    for (struct vt_cursor attrs = vt_cursor(bytes, header->attrs.size);
         vt_cursor_left(&attrs) >= header->attr_size;) {
        struct vt_cursor attr = vt_cursor_slice(&attrs, header->attr_size - sizeof(place));

        vt_cursor_read(&attrs, &place, sizeof(place));

        g_autofree void *ids = load_section(reader, place);

        if (!ids)
            return damaged(reader, "an event's ids are not there", error);
        add_event(reader, attr, vt_cursor(ids, place.size));
    }
    return true;
}

/* After the data comes a table with a section for each feature. A file that is cut has none. */
static void read_features(struct reader *reader, const struct file_header *header)
{
    uint64_t entry = header->data.offset + header->data.size;
    struct section place;

    for (unsigned feature = 0; feature <= FEATURE_COMMAND_LINE; feature++) {
        if (!(header->features[0] >> feature & 1))
            continue;
        if (!vt_read_at(fileno(reader->file), &place, sizeof(place), entry))
            return;
        entry += sizeof(place);

        g_autofree void *bytes = load_section(reader, place);

        if (bytes)
            read_feature(reader, feature, vt_cursor(bytes, place.size));
    }
}

static bool read_file(struct reader *reader, GError **error)
{
    struct file_header header;
    uint64_t header_size = 0;

    read_bytes(reader, &header_size, sizeof(header_size));
    if (header_size == PIPE_HEADER_SIZE)
        return read_records(reader, UINT64_MAX, error);
    if (read_bytes(reader, &header, sizeof(header)) < sizeof(header))
        return damaged(reader, "its header is cut short", error);
    if (fseeko(reader->file, (off_t)header.data.offset, SEEK_SET) < 0)
        return errno != ESPIPE ? damaged(reader, "its data is not there", error)
                               : vt_fail(error, VT_ERROR_UNSUPPORTED,
                                         "this perf.data cannot be read from a pipe: name the "
                                         "file, or record with `perf record -o -`");
    if (!read_attrs(reader, &header, error))
        return false;
    reader->position = header.data.offset;
    /* perf writes the size last, so it is 0 if perf was killed. */
    if (!header.data.size) {
        bool read = read_records(reader, UINT64_MAX, error);

        reader->import->cut_short = true;
        return read;
    }
    read_features(reader, &header);
    return read_records(reader, header.data.offset + header.data.size, error);
}

/* `perf record --kcore` saves the running kernel's code, modules and all, beside its data. */
static bool map_kcore(struct vt_import *import)
{
    g_autofree char *folder = g_path_get_dirname(import->path);
    g_autofree char *name = g_path_get_basename(import->path);
    g_autofree char *path = g_build_filename(folder, "kcore_dir", "kcore", NULL);

    if (strcmp(name, "data") || !g_file_test(path, G_FILE_TEST_EXISTS))
        return false;

    const struct vt_stored_file *file =
        vt_finder_find(import->finder, &(struct vt_wanted_file){"[kernel]", path});

    vt_import_map(import, VT_PERF_KERNEL_PID, file, NULL);
    return !vt_image_is_missing(file->image);
}

bool vt_import_perf(struct vt_import *import, FILE *file, GError **error)
{
    g_autofree struct reader *reader = g_new0(struct reader, 1);

    reader->import = import;
    reader->file = file;
    reader->position = strlen("PERFILE2");
    reader->context.attrs = g_array_new(FALSE, FALSE, sizeof(struct perf_event_attr));
    reader->unpacked = g_byte_array_new();
    reader->has_kcore = map_kcore(import);

    bool read = read_file(reader, error);

    if (reader->aux)
        vt_perf_aux_close(reader->aux);
    else if (read)
        read = vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "%s %s no control-flow trace: record one with `vtrace record`, or with "
                       "`perf record -e intel_pt//u` or `-e cs_etm//u`",
                       import->path, import->cut_short ? "is cut short, and holds" : "holds");
    g_array_unref(reader->context.attrs);
    g_free(reader->context.cpuid);
    g_byte_array_unref(reader->unpacked);
    ZSTD_freeDCtx(reader->zstd);
    return read;
}
