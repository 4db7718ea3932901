/* The inside of an image, for lib/image alone. */
#pragma once

#include <sys/stat.h>

#include "lib/image/contents.h"
#include "lib/image/headers.h"

/* The smallest page: a segment's first and last pages are mapped whole. */
#define VT_PAGE_SIZE 4096ULL

struct vt_image {
    char *path;
    bool missing;
    bool raw;
    struct vt_contents contents;
    GBytes *recorded_build_id;

    /* Set if the bytes come from a file on disk. Such an image owns the two that follow. */
    int fd;
    struct stat status;
    struct vt_image *debug; /* separate symbols and DWARF, or NULL */
    struct vt_image *alt;   /* the DWARF that dwz moved out of this file, or NULL */

    /* Each is built once, on first use. */
    void *elf;
    void *functions;
    void *handlers;
    void *dwarf;
    void *cfi;
};

static inline void *vt_image_once(struct vt_image *image, void **slot,
                                  void *(*build)(struct vt_image *image))
{
    if (g_once_init_enter(slot))
        g_once_init_leave(slot, build(image));
    return *slot;
}

struct vt_image *vt_image_new(const char *path, uint64_t size, vt_fetch_fn *fetch, void *source);

/* Takes over @fd, even on failure. Looks for no debug files. */
struct vt_image *vt_image_new_file(int fd, const char *path, GError **error);
struct vt_image *vt_image_new_bytes(const char *name, const void *data, size_t size);

/* Reads past the image's own copy. Fails once the file is no longer what it was when opened. */
bool vt_image_read(struct vt_image *image, void *out, size_t size, uint64_t file_offset);

/* The file offsets that are mapped with @segment. */
void vt_segment_pages(const struct vt_image *image, const struct vt_segment *segment,
                      uint64_t *start, uint64_t *end);

/* Whether this very file holds DWARF. */
bool vt_image_holds_dwarf(struct vt_image *image);

struct vt_function_table;
struct vt_dwarf;
struct vt_cfi;

void vt_function_table_free(struct vt_function_table *table);
void vt_dwarf_free(struct vt_dwarf *dwarf);
void vt_cfi_free(struct vt_cfi *cfi);
