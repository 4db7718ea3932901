#include "lib/image/unpack.h"

#include <libdeflate.h>
#include <sys/mman.h>
#include <zstd.h>

#include "lib/base/bomb.h"
#include "lib/image/headers.h"
#include "lib/image/private.h"

#define COMPRESS_ZSTD 2
#define MAX_SECTION_SIZE (16ULL << 30)
#define ALIGNMENT 8

bool vt_dwarf_reads_section(const char *name)
{
    static const char *const unused[] = {"debug_macro",
                                         "debug_macinfo",
                                         "debug_aranges",
                                         "debug_pubnames",
                                         "debug_pubtypes",
                                         "debug_names",
                                         NULL};
    const char *stem = strstr(name, "debug");

    return stem && !g_strv_contains(unused, stem);
}

static bool is_wanted(const struct vt_elf *elf, const struct vt_section *section)
{
    return section == &elf->sections[elf->names_index] || vt_dwarf_reads_section(section->name);
}

/* Leaves @bytes on the data. A section that a recording left out has no size. */
static Elf64_Chdr read_compression(const struct vt_section *section, struct vt_cursor *bytes)
{
    Elf64_Chdr header = {.ch_size = vt_cursor_left(bytes)};

    if (section->header.sh_flags & SHF_COMPRESSED) {
        vt_cursor_read(bytes, &header, sizeof(header));
        if ((header.ch_type != ELFCOMPRESS_ZLIB && header.ch_type != COMPRESS_ZSTD) ||
            header.ch_size > MAX_SECTION_SIZE)
            header.ch_size = 0;
    }
    return header;
}

static bool unpack_section(struct vt_image *image, const struct vt_section *section, uint8_t *out)
{
    struct vt_cursor bytes = vt_section_bytes(image, section);
    Elf64_Chdr header = read_compression(section, &bytes);

    if (header.ch_type == COMPRESS_ZSTD)
        return ZSTD_decompress(out, header.ch_size, bytes.at, vt_cursor_left(&bytes)) ==
               header.ch_size;
    if (header.ch_type != ELFCOMPRESS_ZLIB)
        return vt_cursor_read(&bytes, out, header.ch_size);

    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    bool whole =
        decompressor && libdeflate_zlib_decompress(decompressor, bytes.at, vt_cursor_left(&bytes),
                                                   out, header.ch_size, NULL) == LIBDEFLATE_SUCCESS;

    libdeflate_free_decompressor(decompressor);
    return whole;
}

/* Places each wanted section after the headers, and empties the rest. Returns the size of all. */
static size_t lay_out(struct vt_image *image, Elf64_Shdr *headers)
{
    const struct vt_elf *elf = vt_image_elf(image);
    size_t size = sizeof(elf->header) + elf->section_count * sizeof(*headers);

    headers[0] = elf->sections[0].header;
    for (size_t i = 1; i < elf->section_count; i++) {
        const struct vt_section *section = &elf->sections[i];
        struct vt_cursor bytes = vt_section_bytes(image, is_wanted(elf, section) ? section : NULL);

        headers[i] = (Elf64_Shdr){.sh_name = section->header.sh_name,
                                  .sh_type = SHT_NOBITS,
                                  .sh_offset = size,
                                  .sh_size = read_compression(section, &bytes).ch_size};
        size += (headers[i].sh_size + ALIGNMENT - 1) & -ALIGNMENT;
    }
    return size;
}

static bool has_compressed_dwarf(const struct vt_elf *elf)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        if (elf->sections[i].header.sh_flags & SHF_COMPRESSED && is_wanted(elf, &elf->sections[i]))
            return true;
    }
    return false;
}

struct vt_unpacked vt_image_unpack_dwarf(struct vt_image *image)
{
    const struct vt_elf *elf = vt_image_elf(image);
    Elf64_Ehdr header = elf->header;

    if (!has_compressed_dwarf(elf))
        return (struct vt_unpacked){0};

    g_autofree Elf64_Shdr *sections = g_new(Elf64_Shdr, elf->section_count);
    size_t size = lay_out(image, sections);

    /* Left empty, and not to libelf, which would unpack them itself. */
    for (size_t i = 1; i < elf->section_count && vt_is_bomb(size, image->contents.size); i++)
        sections[i].sh_size = 0;

    uint8_t *data = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (data == MAP_FAILED)
        return (struct vt_unpacked){0};
    madvise(data, size, MADV_HUGEPAGE);
    for (size_t i = 1; i < elf->section_count; i++) {
        if (sections[i].sh_size &&
            unpack_section(image, &elf->sections[i], data + sections[i].sh_offset))
            sections[i].sh_type = elf->sections[i].header.sh_type;
    }
    header.e_phoff = header.e_phnum = 0;
    header.e_shoff = sizeof(header);
    memcpy(data, &header, sizeof(header));
    memcpy(data + sizeof(header), sections, elf->section_count * sizeof(*sections));
    return (struct vt_unpacked){data, size};
}

void vt_unpacked_clear(struct vt_unpacked *unpacked)
{
    if (unpacked->data)
        munmap(unpacked->data, unpacked->size);
}
