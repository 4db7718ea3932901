#include "lib/image/image.h"

#include <fcntl.h>

#include "lib/base/io.h"
#include "lib/image/companions.h"
#include "lib/image/private.h"

struct vt_image *vt_image_new(const char *path, uint64_t size, vt_fetch_fn *fetch, void *source)
{
    struct vt_image *image = g_new0(struct vt_image, 1);

    image->path = g_strdup(path);
    image->fd = -1;
    vt_contents_init(&image->contents, size, fetch, source);
    return image;
}

static bool is_unchanged(const struct vt_image *image)
{
    struct stat now;

    return fstat(image->fd, &now) == 0 && now.st_size == image->status.st_size &&
           now.st_mtim.tv_sec == image->status.st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == image->status.st_mtim.tv_nsec;
}

bool vt_image_read(struct vt_image *image, void *out, size_t size, uint64_t file_offset)
{
    if (image->fd >= 0)
        return vt_read_at(image->fd, out, size, file_offset) && is_unchanged(image);

    struct vt_cursor bytes = vt_image_range(image, file_offset, size);

    return vt_cursor_read(&bytes, out, size);
}

static bool fetch_from_file(void *image, uint8_t *file, uint64_t start, uint64_t end)
{
    return vt_image_read(image, file + start, end - start, start);
}

struct vt_image *vt_image_new_file(int fd, const char *path, GError **error)
{
    vt_autofd int owned = fd;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0) {
        vt_fail_errno(error, "cannot open %s", path);
        return NULL;
    }
    if (!S_ISREG(status.st_mode)) {
        vt_fail(error, VT_ERROR_FAILED, "cannot read %s: it is not a regular file", path);
        return NULL;
    }

    struct vt_image *image = vt_image_new(path, status.st_size, fetch_from_file, NULL);

    image->contents.source = image;
    image->status = status;
    image->fd = owned;
    owned = -1;
    return image;
}

static bool fetch_from_memory(void *data, uint8_t *file, uint64_t start, uint64_t end)
{
    memcpy(file + start, (const uint8_t *)data + start, end - start);
    return true;
}

struct vt_image *vt_image_new_bytes(const char *name, const void *data, size_t size)
{
    struct vt_image *image = vt_image_new(name, size, fetch_from_memory, (void *)data);

    vt_contents_get(&image->contents, 0, size);
    return image;
}

struct vt_image *vt_image_open(const char *path, GError **error)
{
    struct vt_image *image =
        vt_image_new_file(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), path, error);

    if (image)
        vt_image_find_companions(image, NULL);
    return image;
}

void vt_image_free(struct vt_image *image)
{
    g_clear_pointer(&image->dwarf, vt_dwarf_free);
    g_clear_pointer(&image->cfi, vt_cfi_free);
    g_clear_pointer(&image->handlers, g_array_unref);
    g_clear_pointer(&image->functions, vt_function_table_free);
    g_clear_pointer(&image->elf, vt_elf_free);
    if (image->fd >= 0) {
        g_clear_pointer(&image->debug, vt_image_free);
        g_clear_pointer(&image->alt, vt_image_free);
    }
    g_clear_pointer(&image->recorded_build_id, g_bytes_unref);
    vt_contents_clear(&image->contents);
    vt_close(&image->fd);
    g_free(image->path);
    g_free(image);
}

const char *vt_image_path(const struct vt_image *image)
{
    return image->path;
}

const char *vt_image_name(const struct vt_image *image)
{
    const char *slash = strrchr(image->path, '/');

    return slash ? slash + 1 : image->path;
}

int vt_image_fd(const struct vt_image *image)
{
    return image->fd;
}

bool vt_image_is_missing(const struct vt_image *image)
{
    return image->missing;
}

enum vt_arch vt_image_arch(struct vt_image *image)
{
    switch (vt_image_elf(image)->header.e_machine) {
    case EM_X86_64:
        return VT_ARCH_X86_64;
    case EM_AARCH64:
        return VT_ARCH_AARCH64;
    default:
        return 0;
    }
}

const uint8_t *vt_image_build_id(struct vt_image *image, size_t *size)
{
    const struct vt_cursor *id = &vt_image_elf(image)->build_id;

    *size = vt_cursor_left(id);
    if (!*size && image->recorded_build_id)
        return g_bytes_get_data(image->recorded_build_id, size);
    return *size ? id->at : NULL;
}

const struct vt_segment *vt_image_segments(struct vt_image *image, size_t *count)
{
    GArray *segments = vt_image_elf(image)->segments;

    *count = segments->len;
    return (const struct vt_segment *)segments->data;
}

void vt_segment_pages(const struct vt_image *image, const struct vt_segment *segment,
                      uint64_t *start, uint64_t *end)
{
    *start = segment->file_offset & -VT_PAGE_SIZE;
    *end = MIN((segment->file_offset + segment->size + VT_PAGE_SIZE - 1) & -VT_PAGE_SIZE,
               image->contents.size);
}

const uint8_t *vt_image_code(struct vt_image *image, uint64_t file_offset, size_t *size)
{
    size_t count;
    const struct vt_segment *segments = vt_image_segments(image, &count);

    for (size_t i = 0; i < count; i++) {
        uint64_t start;
        uint64_t end;

        vt_segment_pages(image, &segments[i], &start, &end);
        if (!segments[i].executable || file_offset < start || file_offset >= end)
            continue;
        *size = MIN(*size, end - file_offset);

        const uint8_t *code = vt_contents_get(&image->contents, file_offset, *size);

        if (code)
            return code;
    }
    *size = 0;
    return NULL;
}

const uint8_t *vt_image_bytes(struct vt_image *image, uint64_t file_offset, size_t *size)
{
    *size = SIZE_MAX;
    return vt_image_code(image, file_offset, size);
}

uint64_t vt_image_link_address(struct vt_image *image, uint64_t file_offset)
{
    size_t count;
    const struct vt_segment *segments = vt_image_segments(image, &count);
    uint64_t address = file_offset;

    for (size_t i = 0; i < count; i++) {
        uint64_t within = file_offset - segments[i].file_offset;
        uint64_t start;
        uint64_t end;

        if (within < segments[i].size)
            return segments[i].link_address + within;
        vt_segment_pages(image, &segments[i], &start, &end);
        if (segments[i].executable && file_offset >= start && file_offset < end)
            address = segments[i].link_address + within;
    }
    return address;
}

bool vt_image_file_offset(struct vt_image *image, uint64_t link_address, uint64_t *file_offset)
{
    size_t count;
    const struct vt_segment *segments = vt_image_segments(image, &count);

    for (size_t i = 0; i < count; i++) {
        uint64_t within = link_address - segments[i].link_address;

        if (within < segments[i].size) {
            *file_offset = segments[i].file_offset + within;
            return true;
        }
    }
    return false;
}

bool vt_image_holds_dwarf(struct vt_image *image)
{
    return vt_image_section(image, ".debug_info") || vt_image_section(image, ".zdebug_info");
}

bool vt_image_has_dwarf(struct vt_image *image)
{
    return vt_image_holds_dwarf(image) || (image->debug && vt_image_holds_dwarf(image->debug));
}

bool vt_image_has_packaged_dwarf(struct vt_image *image)
{
    return image->debug && g_str_has_prefix(image->debug->path, "/usr/");
}
