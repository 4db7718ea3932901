#include "decoder/import/import.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "decoder/import/finder.h"
#include "lib/base/io.h"
#include "lib/recording/records.h"

#define TEXT_LIMIT (16 << 20)
#define READ_SIZE (1 << 20)

void vt_import_begin(struct vt_import *import, const char *path,
                     const struct vt_import_options *options, int fd)
{
    *import = (struct vt_import){.path = path, .options = options};
    import->writer = vt_writer_new(fd, 0, NULL, NULL);
    import->store = vt_store_new(import->writer, false);
    import->finder = vt_finder_new(import);
    import->converter =
        vt_perf_converter_new(import->writer, import->store, vt_finder_mapping, import->finder);
}

bool vt_import_end(struct vt_import *import, bool converted, GError **error)
{
    vt_perf_flush(import->converter);

    struct vt_perf_totals totals = vt_perf_totals(import->converter);
    struct vt_start_record start = {totals.first_ns, 0, import->source, import->pid};
    struct vt_end_record end = {totals.last_ns};

    if (converted && !totals.trace_bytes)
        converted =
            vt_fail(error, VT_ERROR_CORRUPT, "%s holds no %s trace with a sync point to start at%s",
                    import->path, vt_source_name(import->source),
                    import->cut_short ? ": it is cut short" : "");
    vt_writer_record(import->writer, VT_RECORD_START, &start, sizeof(start), NULL, 0);
    vt_perf_converter_close(import->converter);
    vt_finder_free(import->finder);
    vt_store_close(import->store);
    if (!import->cut_short)
        vt_writer_text_record(import->writer, VT_RECORD_END, &end, sizeof(end), "imported");
    return vt_writer_close(import->writer, converted ? error : NULL) && converted;
}

void vt_import_notice(const struct vt_import *import, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (import->options->notice)
        import->options->notice(text, import->options->notice_data);
}

int vt_import_open_regular(const char *path, GError **error)
{
    struct stat status;
    int fd = -1;

    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        vt_fail(error, VT_ERROR_FAILED, "cannot read %s: it is not a regular file", path);
    else if ((fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) < 0)
        vt_fail_errno(error, "cannot open %s", path);
    return fd;
}

char *vt_import_read_text(const char *path, GError **error)
{
    vt_autofd int fd = vt_import_open_regular(path, error);
    struct stat status;

    if (fd < 0)
        return NULL;
    if (fstat(fd, &status) < 0 || status.st_size > TEXT_LIMIT) {
        vt_fail(error, VT_ERROR_LIMIT, "%s is over 16 MiB, the limit for a trace's description",
                path);
        return NULL;
    }

    g_autofree char *text = g_malloc0(status.st_size + 1);

    if (!vt_read_at(fd, text, status.st_size, 0)) {
        vt_fail_errno(error, "cannot read %s", path);
        return NULL;
    }
    if (strlen(text) != (size_t)status.st_size) {
        vt_fail(error, VT_ERROR_CORRUPT, "%s holds NUL bytes, as UTF-16 does: save it as UTF-8",
                path);
        return NULL;
    }
    return g_strdup(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0));
}

bool vt_import_trace_file(struct vt_perf_buffer *buffer, int fd, const char *path, uint64_t flags,
                          GError **error)
{
    g_autofree uint8_t *block = g_malloc(READ_SIZE);
    ssize_t size;

    while ((size = read(fd, block, READ_SIZE)) > 0) {
        vt_perf_buffer_add(buffer, block, size, flags);
        vt_perf_buffer_end(buffer, 0, flags);
    }
    return size == 0 || vt_fail_errno(error, "cannot read %s", path);
}

void vt_import_map(struct vt_import *import, uint32_t pid, const struct vt_stored_file *file,
                   const uint64_t *base)
{
    size_t count;
    const struct vt_segment *segments = vt_image_segments(file->image, &count);
    uint64_t lowest = UINT64_MAX;

    for (size_t i = 0; i < count; i++)
        lowest = MIN(lowest, segments[i].link_address);

    uint64_t bias = base ? *base - lowest : 0;

    for (size_t i = 0; i < count; i++)
        if (segments[i].executable)
            vt_perf_add_mapping(import->converter, 0,
                                (struct vt_perf_mapping){.pid = pid,
                                                         .address = segments[i].link_address + bias,
                                                         .size = segments[i].size,
                                                         .file_offset = segments[i].file_offset,
                                                         .file = file->id});
}

bool vt_import_number(const char *text, uint64_t max, uint64_t *value)
{
    bool hex = !g_ascii_strncasecmp(text, "0x", 2);

    return g_ascii_string_to_unsigned(text + (hex ? 2 : 0), hex ? 16 : 10, 0, max, value, NULL);
}
