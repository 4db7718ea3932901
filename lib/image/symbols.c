#include "lib/image/symbols.h"

#include "lib/image/eh_frame.h"
#include "lib/image/private.h"

/* Lets a cold part find its function, among static ones of the same name. */
struct cold_part {
    guint mark;
    guint source_file;
    struct cold_part *namesake;
};

static void cold_part_free(void *data)
{
    for (struct cold_part *part = data, *next; part; part = next) {
        next = part->namesake;
        g_free(part);
    }
}

/* The length of the function's name if @name is that of a cold part, else 0. */
static size_t cold_owner_length(const char *name)
{
    const char *suffix = strstr(name, ".cold");

    return suffix && (!suffix[5] || suffix[5] == '.') ? suffix - name : 0;
}

/* @source_files has, for each mark from @first on, the number of the STT_FILE before it. */
static void link_cold_parts(GArray *marks, guint first, const guint *source_files)
{
    g_autoptr(GHashTable) parts =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, cold_part_free);
    struct vt_mark *all = (struct vt_mark *)marks->data;

    for (guint i = first; i < marks->len; i++) {
        size_t length = all[i].local ? cold_owner_length(all[i].name) : 0;

        if (!length)
            continue;

        g_autofree char *owner = g_strndup(all[i].name, length);
        struct cold_part *known = g_hash_table_lookup(parts, owner);
        struct cold_part *part = g_new(struct cold_part, 1);

        *part = (struct cold_part){i, source_files[i - first], known ? known->namesake : NULL};
        if (known)
            known->namesake = part;
        else
            g_hash_table_insert(parts, g_steal_pointer(&owner), part);
    }
    for (guint i = first; g_hash_table_size(parts) && i < marks->len; i++) {
        for (struct cold_part *part = g_hash_table_lookup(parts, all[i].name); part;
             part = part->namesake) {
            /* Exported and hidden functions are listed after all the files' own. */
            if (part->source_file == source_files[i - first] ||
                (source_files[i - first] > part->source_file && !all[part->mark].owner) ||
                (!all[i].local && !all[part->mark].owner))
                all[part->mark].owner = all[i].start;
        }
    }
}

static bool marks_code(const struct vt_elf *elf, const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);

    if (symbol->st_shndx == SHN_UNDEF)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return true;

    /* Assembly often leaves the type out. Its local labels are not functions. */
    if (type != STT_NOTYPE ||
        (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL && symbol->st_value != elf->header.e_entry) ||
        symbol->st_shndx >= elf->section_count)
        return false;

    const Elf64_Shdr *section = &elf->sections[symbol->st_shndx].header;

    return section->sh_flags & SHF_EXECINSTR &&
           symbol->st_value - section->sh_addr < section->sh_size;
}

/* Adds the symbols of table @name in @holder, which is @image or its debug file. */
static bool add_symbols(struct vt_image *image, struct vt_image *holder, const char *name,
                        GArray *marks)
{
    const struct vt_section *section = vt_image_section(holder, name);
    struct vt_cursor symbols = vt_section_bytes(holder, section);
    struct vt_cursor strings = vt_section_bytes(holder, vt_section_link(holder, section));
    g_autoptr(GArray) source_files = g_array_new(FALSE, FALSE, sizeof(guint));
    const struct vt_elf *elf = vt_image_elf(holder);
    guint source_file = 0;
    guint first = marks->len;

    for (Elf64_Sym symbol; vt_cursor_read(&symbols, &symbol, sizeof(symbol));) {
        struct vt_mark mark = {
            .name = vt_string_at(strings, symbol.st_name),
            .size = MIN(symbol.st_size, UINT32_MAX),
            .kind = symbol.st_size ? VT_MARK_SYMBOL : VT_MARK_LABEL,
            .local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL,
            .resolver = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC,
        };

        source_file += ELF64_ST_TYPE(symbol.st_info) == STT_FILE;
        /* AArch64's names that start with $ only tell code from data. */
        if (marks_code(elf, &symbol) && *mark.name && (symbol.st_size || *mark.name != '$') &&
            vt_image_file_offset(image, symbol.st_value, &mark.start)) {
            g_array_append_val(marks, mark);
            g_array_append_val(source_files, source_file);
        }
    }
    link_cold_parts(marks, first, (const guint *)source_files->data);
    return marks->len > first;
}

static void add_fdes(struct vt_image *image, GArray *marks)
{
    g_autoptr(GArray) fdes = vt_image_fdes(image);
    uint64_t previous = 0;

    for (guint i = 0; i < fdes->len; i++) {
        const struct vt_fde *fde = &g_array_index(fdes, struct vt_fde, i);
        struct vt_mark mark = {.size = MIN(fde->size, UINT32_MAX), .kind = VT_MARK_FDE};

        if (!vt_image_file_offset(image, fde->start, &mark.start))
            continue;
        /* GCC lists a cold part right after its function, and links it before all hot code. */
        if (fde->has_frame && mark.start < previous)
            mark.owner = previous;
        previous = mark.start;
        g_array_append_val(marks, mark);
    }
}

GArray *vt_image_marks(struct vt_image *image)
{
    GArray *marks = g_array_new(FALSE, FALSE, sizeof(struct vt_mark));

    if (!add_symbols(image, image, ".symtab", marks) &&
        !(image->debug && add_symbols(image, image->debug, ".symtab", marks))) {
        add_symbols(image, image, ".dynsym", marks);
        vt_image_add_go_marks(image, marks);
    }
    vt_image_add_stub_marks(image, marks);
    add_fdes(image, marks);
    return marks;
}
