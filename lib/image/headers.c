#include "lib/image/headers.h"

#include "lib/image/private.h"

struct vt_cursor vt_image_range(struct vt_image *image, uint64_t file_offset, uint64_t size)
{
    const uint8_t *data = vt_contents_get(&image->contents, file_offset, size);

    return data ? vt_cursor(data, size) : vt_cursor("", 0);
}

struct vt_cursor vt_section_bytes(struct vt_image *image, const struct vt_section *section)
{
    if (!section || section->header.sh_type == SHT_NOBITS)
        return vt_cursor("", 0);
    return vt_image_range(image, section->header.sh_offset, section->header.sh_size);
}

const char *vt_string_at(struct vt_cursor strings, uint64_t offset)
{
    /* A table that ends in NUL needs no search for the string's own end. */
    if (offset >= vt_cursor_left(&strings) || strings.end[-1])
        return "";
    return (const char *)strings.at + offset;
}

bool vt_note_next(struct vt_cursor *notes, struct vt_note *note)
{
    Elf64_Nhdr header;

    vt_cursor_read(notes, &header, sizeof(header));

    struct vt_cursor owner = vt_cursor_slice(notes, header.n_namesz);

    vt_cursor_take(notes, -header.n_namesz & 3);
    note->type = header.n_type;
    note->owner = vt_cursor_string(&owner);
    note->body = vt_cursor_slice(notes, header.n_descsz);
    vt_cursor_take(notes, MIN(-header.n_descsz & 3, vt_cursor_left(notes)));
    return !notes->overrun;
}

static void find_build_id(struct vt_elf *elf, struct vt_cursor notes)
{
    for (struct vt_note note; vt_note_next(&notes, &note);) {
        if (note.type == NT_GNU_BUILD_ID && !strcmp(note.owner, "GNU"))
            elf->build_id = note.body;
    }
}

static void read_programs(struct vt_image *image, struct vt_elf *elf)
{
    struct vt_cursor table =
        vt_image_range(image, elf->header.e_phoff, elf->header.e_phnum * sizeof(Elf64_Phdr));

    elf->program_count = vt_cursor_left(&table) / sizeof(Elf64_Phdr);
    elf->programs = g_memdup2(table.at, vt_cursor_left(&table));
    for (size_t i = 0; i < elf->program_count; i++) {
        const Elf64_Phdr *program = &elf->programs[i];

        if (program->p_type == PT_NOTE && !elf->section_count)
            find_build_id(elf, vt_image_range(image, program->p_offset, program->p_filesz));
        if (program->p_type != PT_LOAD || program->p_offset >= image->contents.size)
            continue;

        struct vt_segment segment = {
            .file_offset = program->p_offset,
            .size = MIN(program->p_filesz, image->contents.size - program->p_offset),
            .link_address = program->p_vaddr,
            .executable = program->p_flags & PF_X,
        };

        g_array_append_val(elf->segments, segment);
    }
}

static void read_sections(struct vt_image *image, struct vt_elf *elf)
{
    struct vt_cursor table = vt_image_range(image, elf->header.e_shoff, sizeof(Elf64_Shdr));
    Elf64_Shdr first;

    if (!elf->header.e_shoff || !vt_cursor_read(&table, &first, sizeof(first)))
        return;

    /* Counts too large for the file header are kept in the first section's. */
    uint64_t count = elf->header.e_shnum ? elf->header.e_shnum : MIN(first.sh_size, 1U << 20);

    elf->names_index =
        elf->header.e_shstrndx == SHN_XINDEX ? first.sh_link : elf->header.e_shstrndx;
    table = vt_image_range(image, elf->header.e_shoff, count * sizeof(first));
    if (elf->names_index >= vt_cursor_left(&table) / sizeof(first))
        return;
    elf->section_count = count;
    elf->sections = g_new(struct vt_section, count);
    for (size_t i = 0; i < count; i++)
        vt_cursor_read(&table, &elf->sections[i].header, sizeof(first));

    struct vt_cursor names = vt_section_bytes(image, &elf->sections[elf->names_index]);

    for (size_t i = 0; i < count; i++) {
        struct vt_section *section = &elf->sections[i];

        section->name = vt_string_at(names, section->header.sh_name);
        if (!strcmp(section->name, ".note.gnu.build-id") || !strcmp(section->name, ".note"))
            find_build_id(elf, vt_section_bytes(image, section));
    }
}

static void *read_elf(struct vt_image *image)
{
    struct vt_elf *elf = g_new0(struct vt_elf, 1);
    struct vt_cursor start = vt_image_range(image, 0, sizeof(elf->header));
    const unsigned char *ident = elf->header.e_ident;

    elf->segments = g_array_new(FALSE, FALSE, sizeof(struct vt_segment));
    vt_cursor_read(&start, &elf->header, sizeof(elf->header));
    if (image->raw || memcmp(ident, ELFMAG, SELFMAG) || ident[EI_CLASS] != ELFCLASS64 ||
        ident[EI_DATA] != ELFDATA2LSB) {
        struct vt_segment whole = {.size = image->contents.size, .executable = true};

        elf->header = (Elf64_Ehdr){0};
        if (whole.size)
            g_array_append_val(elf->segments, whole);
        return elf;
    }
    read_sections(image, elf);
    read_programs(image, elf);
    return elf;
}

const struct vt_elf *vt_image_elf(struct vt_image *image)
{
    return vt_image_once(image, &image->elf, read_elf);
}

void vt_elf_free(struct vt_elf *elf)
{
    g_free(elf->programs);
    g_free(elf->sections);
    g_array_unref(elf->segments);
    g_free(elf);
}

const struct vt_section *vt_image_section(struct vt_image *image, const char *name)
{
    const struct vt_elf *elf = vt_image_elf(image);

    for (size_t i = 0; i < elf->section_count; i++) {
        const struct vt_section *section = &elf->sections[i];

        if (section->header.sh_type != SHT_NOBITS && !strcmp(section->name, name))
            return section;
    }
    return NULL;
}

const struct vt_section *vt_section_link(struct vt_image *image, const struct vt_section *section)
{
    const struct vt_elf *elf = vt_image_elf(image);

    if (!section || section->header.sh_link >= elf->section_count)
        return NULL;
    return &elf->sections[section->header.sh_link];
}
