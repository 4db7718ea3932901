#include "lib/image/eh_frame.h"

#include <dwarf.h>

#include "lib/image/private.h"

/* A section's bytes, and the address that pc-relative pointers in it count from. */
struct table {
    struct vt_cursor bytes;
    uint64_t address;
};

struct cie {
    uint64_t offset;
    bool augmented;
    uint8_t address_encoding;
    uint8_t handlers_encoding;
};

static struct table find_table(struct vt_image *image, const char *name)
{
    const struct vt_section *section = vt_image_section(image, name);

    return (struct table){vt_section_bytes(image, section), section ? section->header.sh_addr : 0};
}

static uint64_t read_number(struct vt_cursor *cursor, uint8_t encoding)
{
    const uint8_t *start = cursor->at;
    uint64_t value;

    switch (encoding & 0x0f) {
    case DW_EH_PE_uleb128:
        return vt_cursor_varint(cursor);
    case DW_EH_PE_sleb128:
        value = vt_cursor_varint(cursor);
        if (!cursor->overrun && cursor->at - start < 10 && cursor->at[-1] & 0x40)
            value |= UINT64_MAX << (7 * (cursor->at - start));
        return value;
    case DW_EH_PE_udata2:
        return vt_cursor_uint(cursor, 2);
    case DW_EH_PE_sdata2:
        return (int16_t)vt_cursor_uint(cursor, 2);
    case DW_EH_PE_udata4:
        return vt_cursor_uint(cursor, 4);
    case DW_EH_PE_sdata4:
        return (int32_t)vt_cursor_uint(cursor, 4);
    default:
        return vt_cursor_uint(cursor, 8);
    }
}

static uint64_t read_pointer(const struct table *table, struct vt_cursor *cursor, uint8_t encoding)
{
    uint64_t here = table->address + (cursor->at - table->bytes.at);
    uint64_t value = encoding == DW_EH_PE_omit ? 0 : read_number(cursor, encoding);

    return value && (encoding & 0x70) == DW_EH_PE_pcrel ? here + value : value;
}

static struct vt_cursor next_entry(struct vt_cursor *entries)
{
    uint64_t size = vt_cursor_uint(entries, 4);

    return vt_cursor_slice(entries, size == UINT32_MAX ? vt_cursor_uint(entries, 8) : size);
}

static struct cie read_cie(const struct table *table, uint64_t offset)
{
    struct cie cie = {.offset = offset, .handlers_encoding = DW_EH_PE_omit};
    struct vt_cursor entries = table->bytes;

    vt_cursor_take(&entries, offset);

    struct vt_cursor entry = next_entry(&entries);

    vt_cursor_take(&entry, 5); /* the id and the version */

    const char *augmentation = vt_cursor_string(&entry);

    cie.augmented = *augmentation == 'z';
    for (int i = 0; i < 4; i++) /* two alignments, the return register and the data's size */
        vt_cursor_varint(&entry);
    for (; cie.augmented && *augmentation; augmentation++) {
        if (*augmentation == 'R')
            cie.address_encoding = vt_cursor_uint(&entry, 1);
        else if (*augmentation == 'L')
            cie.handlers_encoding = vt_cursor_uint(&entry, 1);
        else if (*augmentation == 'P')
            read_number(&entry, vt_cursor_uint(&entry, 1));
    }
    return cie;
}

static struct vt_fde read_fde(const struct table *table, const struct cie *cie,
                              struct vt_cursor entry)
{
    struct vt_fde fde = {.start = read_pointer(table, &entry, cie->address_encoding)};

    fde.size = read_number(&entry, cie->address_encoding);
    if (cie->augmented) {
        struct vt_cursor data = vt_cursor_slice(&entry, vt_cursor_varint(&entry));

        fde.handlers = read_pointer(table, &data, cie->handlers_encoding);
    }

    unsigned first_rule = vt_cursor_uint(&entry, 1);

    fde.has_frame = first_rule == DW_CFA_def_cfa_offset || first_rule == DW_CFA_def_cfa;
    return fde;
}

GArray *vt_image_fdes(struct vt_image *image)
{
    struct table table = find_table(image, ".eh_frame");
    struct vt_cursor entries = table.bytes;
    struct cie cie = {.offset = UINT64_MAX};
    GArray *fdes = g_array_new(FALSE, FALSE, sizeof(struct vt_fde));

    while (vt_cursor_left(&entries)) {
        struct vt_cursor entry = next_entry(&entries);
        uint64_t here = entry.at - table.bytes.at;
        uint64_t distance = vt_cursor_uint(&entry, 4);

        if (entry.overrun)
            break;
        if (!distance || distance > here)
            continue;
        if (cie.offset != here - distance)
            cie = read_cie(&table, here - distance);

        struct vt_fde fde = read_fde(&table, &cie, entry);

        if (fde.size)
            g_array_append_val(fdes, fde);
    }
    return fdes;
}

static int compare_fdes(const void *left, const void *right)
{
    const struct vt_fde *a = left;
    const struct vt_fde *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

static int find_covering(const void *address, const void *element)
{
    const struct vt_fde *fde = element;
    uint64_t wanted = *(const uint64_t *)address;

    return wanted < fde->start ? -1 : wanted - fde->start >= fde->size;
}

static void *list_handlers(struct vt_image *image)
{
    GArray *fdes = vt_image_fdes(image);

    for (guint i = fdes->len; i--;) {
        if (!g_array_index(fdes, struct vt_fde, i).handlers)
            g_array_remove_index_fast(fdes, i);
    }
    g_array_sort(fdes, compare_fdes);
    return fdes;
}

uint64_t vt_image_landing_pad(struct vt_image *image, uint64_t return_offset)
{
    GArray *fdes = vt_image_once(image, &image->handlers, list_handlers);
    uint64_t call = vt_image_link_address(image, return_offset - 1);
    const struct vt_fde *fde =
        fdes->len ? bsearch(&call, fdes->data, fdes->len, sizeof(*fde), find_covering) : NULL;

    if (!fde)
        return 0;

    struct table table = find_table(image, ".gcc_except_table");
    struct vt_cursor area = table.bytes;

    vt_cursor_take(&area, fde->handlers - table.address);

    uint64_t pads = read_pointer(&table, &area, vt_cursor_uint(&area, 1)) ?: fde->start;

    if (vt_cursor_uint(&area, 1) != DW_EH_PE_omit)
        vt_cursor_varint(&area); /* where the types are */

    uint8_t encoding = vt_cursor_uint(&area, 1);
    struct vt_cursor sites = vt_cursor_slice(&area, vt_cursor_varint(&area));

    while (vt_cursor_left(&sites)) {
        uint64_t start = fde->start + read_number(&sites, encoding);
        uint64_t size = read_number(&sites, encoding);
        uint64_t pad = read_number(&sites, encoding);
        uint64_t file_offset;

        vt_cursor_varint(&sites); /* the action */
        if (call - start < size)
            return pad && vt_image_file_offset(image, pads + pad, &file_offset) ? file_offset : 0;
    }
    return 0;
}
