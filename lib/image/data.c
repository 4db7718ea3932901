#include "lib/image/data.h"

#include "lib/image/private.h"

static bool add_symbols(struct vt_image *holder, const char *table, GArray *list)
{
    const struct vt_section *section = vt_image_section(holder, table);
    struct vt_cursor symbols = vt_section_bytes(holder, section);
    struct vt_cursor strings = vt_section_bytes(holder, vt_section_link(holder, section));

    for (Elf64_Sym symbol; vt_cursor_read(&symbols, &symbol, sizeof(symbol));) {
        struct vt_data_symbol data = {symbol.st_value, symbol.st_size,
                                      vt_string_at(strings, symbol.st_name)};

        if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
            data.size && *data.name)
            g_array_append_val(list, data);
    }
    return list->len;
}

GArray *vt_image_data_symbols(struct vt_image *image)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct vt_data_symbol));

    if (!add_symbols(image, ".symtab", list) &&
        !(image->debug && add_symbols(image->debug, ".symtab", list)))
        add_symbols(image, ".dynsym", list);
    return list;
}
