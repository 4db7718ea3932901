#include "lib/image/lines.h"

#include "lib/image/debug_info.h"
#include "lib/image/names.h"

/* GCC's and LLVM's, which dwarf.h lacks. */
#define AT_DISCRIMINATOR 0x2136

static uint64_t row_address(Dwarf_Lines *rows, size_t index)
{
    Dwarf_Addr address = 0;

    dwarf_lineaddr(dwarf_onesrcline(rows, index), &address);
    return address;
}

/* Row @index, which must not be the last, and the code up to the next. */
static bool read_row(struct vt_dwarf *dwarf, Dwarf_Die *unit, Dwarf_Lines *rows, size_t index,
                     struct vt_line *line)
{
    Dwarf_Line *row = dwarf_onesrcline(rows, index);
    uint64_t start = row_address(rows, index);
    uint64_t size = row_address(rows, index + 1) - start;
    bool ends_sequence;
    int number;

    if (!size || dwarf_lineendsequence(row, &ends_sequence) || ends_sequence ||
        dwarf_lineno(row, &number) || number <= 0 ||
        !vt_image_file_offset(dwarf->image, start, &line->start))
        return false;
    line->file = vt_dwarf_path(dwarf, unit, dwarf_linesrc(row, NULL, NULL));
    line->line = number;
    line->end = line->start + size;
    dwarf_linediscriminator(row, &line->discriminator);
    return line->file;
}

bool vt_image_line(struct vt_image *image, uint64_t file_offset, struct vt_line *line)
{
    VT_LOCKED_DWARF(dwarf, image);
    uint64_t address = vt_image_link_address(image, file_offset);
    Dwarf_Die *unit = vt_dwarf_unit_at(dwarf, address);
    Dwarf_Lines *rows;
    size_t count;
    size_t low = 0;

    if (!unit || dwarf_getsrclines(unit, &rows, &count))
        return false;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;

        if (row_address(rows, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && low < count && read_row(dwarf, unit, rows, low - 1, line);
}

GArray *vt_image_all_lines(struct vt_image *image)
{
    VT_LOCKED_DWARF(dwarf, image);
    GArray *lines = g_array_new(FALSE, FALSE, sizeof(struct vt_line));

    for (guint i = 0; i < dwarf->units->len; i++) {
        Dwarf_Die *unit = dwarf->units->pdata[i];
        Dwarf_Lines *rows;
        struct vt_line line;
        size_t count;

        if (dwarf_getsrclines(unit, &rows, &count))
            continue;
        for (size_t row = 0; row + 1 < count; row++) {
            if (vt_dwarf_unit_at(dwarf, row_address(rows, row)) == unit &&
                read_row(dwarf, unit, rows, row, &line))
                g_array_append_val(lines, line);
        }
    }
    return lines;
}

static void name_frame(struct vt_dwarf *dwarf, Dwarf_Die *scope, struct vt_source_frame *frame)
{
    g_autofree char *name = vt_demangle(vt_die_symbol(scope));
    uint64_t first_line = 0;

    vt_die_number(scope, DW_AT_decl_line, &first_line);
    frame->symbol = vt_die_symbol(scope);
    frame->function = g_string_chunk_insert_const(dwarf->strings, name);
    frame->first_line = first_line;
}

/* Sets the position of @frame to where it calls the inlined copy @scope. */
static void place_at_call(struct vt_dwarf *dwarf, Dwarf_Die *unit, Dwarf_Die *scope,
                          struct vt_source_frame *frame)
{
    Dwarf_Files *files;
    uint64_t file;
    uint64_t line = 0;
    uint64_t discriminator = 0;

    vt_die_number(scope, DW_AT_call_line, &line);
    frame->line = line;
    vt_die_number(scope, AT_DISCRIMINATOR, &discriminator);
    frame->discriminator = discriminator;
    frame->file =
        vt_die_number(scope, DW_AT_call_file, &file) && !dwarf_getsrcfiles(unit, &files, NULL)
            ? vt_dwarf_path(dwarf, unit, dwarf_filesrc(files, file, NULL, NULL))
            : NULL;
}

size_t vt_image_frames(struct vt_image *image, uint64_t file_offset, struct vt_source_frame *frames,
                       size_t capacity)
{
    VT_LOCKED_DWARF(dwarf, image);
    uint64_t address = vt_image_link_address(image, file_offset);
    g_autoptr(GArray) scopes = vt_dwarf_scopes(dwarf, address);
    const struct vt_function *function = vt_image_function_at(image, file_offset).function;
    struct vt_source_frame all[VT_DWARF_MAX_DEPTH + 1];
    struct vt_source_frame frame = {.function = "", .symbol = ""};
    struct vt_line line;
    size_t count = 0;

    if (vt_image_line(image, file_offset, &line)) {
        frame.file = line.file;
        frame.line = line.line;
        frame.discriminator = line.discriminator;
    } else if (!scopes->len) {
        return 0;
    }
    for (guint i = scopes->len; i--;) {
        Dwarf_Die *scope = &g_array_index(scopes, Dwarf_Die, i);

        if (dwarf_tag(scope) == DW_TAG_lexical_block)
            continue;
        name_frame(dwarf, scope, &frame);
        if (i) {
            all[count++] = frame;
            place_at_call(dwarf, vt_dwarf_unit_at(dwarf, address), scope, &frame);
        }
    }
    if (function && function->named) {
        frame.function = vt_image_function_name(image, function);
        frame.symbol = vt_image_function_symbol(image, function);
    }
    all[count++] = frame;
    capacity = MIN(capacity, count);
    memcpy(frames, all + count - capacity, capacity * sizeof(*frames));
    return capacity;
}
