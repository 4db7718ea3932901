#include "lib/recording/records.h"

#include <zlib.h>

void vt_record_put(GByteArray *out, unsigned kind, const void *fixed, size_t fixed_size,
                   const void *tail, size_t tail_size)
{
    struct vt_record_header header = {kind, fixed_size, tail_size};

    g_byte_array_append(out, (const guint8 *)&header, sizeof(header));
    g_byte_array_append(out, fixed, fixed_size);
    g_byte_array_append(out, tail, tail_size);
}

bool vt_record_next(struct vt_cursor *records, struct vt_record *record)
{
    struct vt_record_header header;

    if (!vt_cursor_left(records))
        return false;
    vt_cursor_read(records, &header, sizeof(header));
    record->kind = header.kind;
    record->fixed = vt_cursor_slice(records, header.fixed_size);
    record->tail = vt_cursor_slice(records, header.tail_size);
    return !records->overrun;
}

void vt_record_fixed(const struct vt_record *record, void *out, size_t size)
{
    memset(out, 0, size);
    memcpy(out, record->fixed.at, MIN(size, vt_cursor_left(&record->fixed)));
}

char *vt_record_text(const struct vt_record *record)
{
    return g_strndup((const char *)record->tail.at, vt_cursor_left(&record->tail));
}

const char *vt_source_name(enum vt_source source)
{
    static const char *const names[] = {"none", "soft", "intel-pt", "coresight"};

    return (unsigned)source < G_N_ELEMENTS(names) ? names[source] : "unknown";
}

uint32_t vt_chunk_crc(const struct vt_chunk_header *header)
{
    return crc32(0, (const Bytef *)header, offsetof(struct vt_chunk_header, crc));
}
