#include "lib/image/extents.h"

#include "lib/image/private.h"

/* Extents this close are joined, as each costs a chunk. */
#define MAX_GAP 256

static void add(GArray *extents, const struct vt_image *image, uint64_t start, uint64_t size)
{
    if (!size || start >= image->contents.size)
        return;

    struct vt_extent extent = {start, start + MIN(size, image->contents.size - start)};

    g_array_append_val(extents, extent);
}

static bool is_for_functions(const struct vt_section *section)
{
    static const char *const names[] = {".eh_frame", ".eh_frame_hdr", ".gcc_except_table",
                                        ".dynamic", NULL};
    unsigned type = section->header.sh_type;

    return type == SHT_SYMTAB || type == SHT_DYNSYM || type == SHT_STRTAB || type == SHT_NOTE ||
           (type == SHT_RELA && section->header.sh_flags & SHF_ALLOC) ||
           g_strv_contains(names, section->name);
}

/* Locations, macros and name indexes are left out: sites carry all that reports need of values. */
static bool is_for_lines(const struct vt_section *section)
{
    static const char *const names[] = {"info",     "abbrev", "line",        "line_str", "str",
                                        "rnglists", "ranges", "str_offsets", "addr",     NULL};
    const char *prefix = strstr(section->name, "debug_");

    return prefix && g_strv_contains(names, prefix + strlen("debug_"));
}

static void add_headers_and_code(GArray *extents, struct vt_image *image, bool code)
{
    const struct vt_elf *elf = vt_image_elf(image);
    const struct vt_section *go_table = vt_image_section(image, ".gopclntab");

    add(extents, image, 0, sizeof(elf->header));
    add(extents, image, elf->header.e_phoff, elf->program_count * sizeof(Elf64_Phdr));
    add(extents, image, elf->header.e_shoff, elf->section_count * sizeof(Elf64_Shdr));
    if (go_table && !vt_image_section(image, ".symtab"))
        add(extents, image, go_table->header.sh_offset, go_table->header.sh_size);
    for (guint i = 0; code && i < elf->segments->len; i++) {
        const struct vt_segment *segment = &g_array_index(elf->segments, struct vt_segment, i);
        struct vt_extent pages;

        vt_segment_pages(image, segment, &pages.start, &pages.end);
        if (segment->executable)
            add(extents, image, pages.start, pages.end - pages.start);
    }
}

static int compare_extents(const void *left, const void *right)
{
    const struct vt_extent *a = left;
    const struct vt_extent *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

static GArray *merged(GArray *extents)
{
    struct vt_extent *all = (struct vt_extent *)extents->data;
    guint count = 0;

    g_array_sort(extents, compare_extents);
    for (guint i = 0; i < extents->len; i++) {
        if (count && all[i].start <= all[count - 1].end + MAX_GAP)
            all[count - 1].end = MAX(all[count - 1].end, all[i].end);
        else
            all[count++] = all[i];
    }
    return g_array_set_size(extents, count);
}

GArray *vt_image_extents(struct vt_image *image, enum vt_chunk_kind kind, bool code)
{
    const struct vt_elf *elf = vt_image_elf(image);
    GArray *extents = g_array_new(FALSE, FALSE, sizeof(struct vt_extent));

    if (kind == VT_CHUNK_FILE)
        add_headers_and_code(extents, image, code);
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct vt_section *section = &elf->sections[i];

        if (section->header.sh_type != SHT_NOBITS &&
            (kind == VT_CHUNK_FILE ? is_for_functions(section) : is_for_lines(section)))
            add(extents, image, section->header.sh_offset, section->header.sh_size);
    }
    return merged(extents);
}
