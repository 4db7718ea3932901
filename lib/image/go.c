/* The function table that Go's runtime keeps for its stack traces, as laid out since Go 1.18. */
#include "lib/image/private.h"
#include "lib/image/symbols.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

struct header {
    uint32_t magic;
    uint8_t sizes[4];
    uint64_t function_count;
    uint64_t file_count;
    uint64_t text_start;
    uint64_t names_offset;
    uint64_t other_offsets[3];
    uint64_t functions_offset;
};

static struct vt_cursor from(struct vt_cursor bytes, uint64_t offset)
{
    vt_cursor_take(&bytes, offset);
    return bytes;
}

void vt_image_add_go_marks(struct vt_image *image, GArray *marks)
{
    struct vt_cursor table = vt_section_bytes(image, vt_image_section(image, ".gopclntab"));
    struct vt_cursor start = table;
    struct header header;

    vt_cursor_read(&start, &header, sizeof(header));
    if (header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20)
        return;

    struct vt_cursor names = from(table, header.names_offset);
    struct vt_cursor functions = from(table, header.functions_offset);
    struct vt_cursor index = functions;
    uint32_t entry = vt_cursor_uint(&index, 4);

    for (uint64_t i = 0; i < header.function_count && !index.overrun; i++) {
        struct vt_cursor name_field = from(functions, vt_cursor_uint(&index, 4) + 4);
        struct vt_cursor name = from(names, vt_cursor_uint(&name_field, 4));
        uint32_t next = vt_cursor_uint(&index, 4);
        struct vt_mark mark = {.name = vt_cursor_string(&name), .size = next - entry};

        if (*mark.name && next > entry &&
            vt_image_file_offset(image, header.text_start + entry, &mark.start))
            g_array_append_val(marks, mark);
        entry = next;
    }
}
