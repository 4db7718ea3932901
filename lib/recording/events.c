#include "lib/recording/events.h"

static size_t varint_size(uint64_t value)
{
    return (70 - __builtin_clzll(value | 1)) / 7;
}

void vt_event_put(struct vt_event_writer *writer, enum vt_event_kind kind, uint64_t instruction,
                  const uint64_t *numbers, size_t count, const void *data, size_t data_size)
{
    uint64_t distance = instruction - writer->instruction;
    size_t body_size = data_size;
    guint start = writer->bytes->len;

    for (size_t i = 0; i < count; i++)
        body_size += varint_size(numbers[i]);
    g_byte_array_set_size(writer->bytes,
                          start + 1 + varint_size(distance) + varint_size(body_size) + body_size);

    uint8_t *out = writer->bytes->data + start;

    *out++ = kind;
    out = vt_put_varint(vt_put_varint(out, distance), body_size);
    for (size_t i = 0; i < count; i++)
        out = vt_put_varint(out, numbers[i]);
    if (data_size)
        memcpy(out, data, data_size);
    writer->instruction = instruction;
}
