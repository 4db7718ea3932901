/*
 * The headers of an image, for code that reads ELF's own tables.
 *
 * libelf would want the whole file at hand, and an image fetches only what is asked for.
 */
#pragma once

#include <elf.h>

#include "lib/base/cursor.h"
#include "lib/image/image.h"

struct vt_section {
    const char *name;
    Elf64_Shdr header;
};

/* An image that is not ELF has no sections or program headers, and type ET_NONE. */
struct vt_elf {
    Elf64_Ehdr header;
    Elf64_Phdr *programs;
    size_t program_count;
    struct vt_section *sections;
    size_t section_count;
    size_t names_index;
    GArray *segments; /* struct vt_segment */
    struct vt_cursor build_id;
};

const struct vt_elf *vt_image_elf(struct vt_image *image);
void vt_elf_free(struct vt_elf *elf);

/* The first section called @name that has bytes in the file, or NULL. */
const struct vt_section *vt_image_section(struct vt_image *image, const char *name);

/* Each of these is empty where the file lacks the bytes. @section may be NULL. */
struct vt_cursor vt_image_range(struct vt_image *image, uint64_t file_offset, uint64_t size);
struct vt_cursor vt_section_bytes(struct vt_image *image, const struct vt_section *section);

/* The section that @section links to, or NULL. */
const struct vt_section *vt_section_link(struct vt_image *image, const struct vt_section *section);

/* The string at @offset of a string table, or "". */
const char *vt_string_at(struct vt_cursor strings, uint64_t offset);

struct vt_note {
    uint32_t type;
    const char *owner;
    struct vt_cursor body;
};

bool vt_note_next(struct vt_cursor *notes, struct vt_note *note);
