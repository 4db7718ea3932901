/*
 * The bounds-checked reader for all binary parsing, little-endian.
 *
 * A read past the end yields zeros and sets @overrun, which stays set: read a whole structure,
 * then check once.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct vt_cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool overrun;
};

static inline struct vt_cursor vt_cursor(const void *data, size_t size)
{
    return (struct vt_cursor){data, (const uint8_t *)data + size, false};
}

static inline size_t vt_cursor_left(const struct vt_cursor *cursor)
{
    return cursor->end - cursor->at;
}

/* The next @size bytes in place, or NULL. */
static inline const uint8_t *vt_cursor_take(struct vt_cursor *cursor, uint64_t size)
{
    if (size > vt_cursor_left(cursor)) {
        cursor->at = cursor->end;
        cursor->overrun = true;
        return NULL;
    }
    cursor->at += size;
    return cursor->at - size;
}

/* A cursor over the next @size bytes. */
static inline struct vt_cursor vt_cursor_slice(struct vt_cursor *cursor, uint64_t size)
{
    const uint8_t *data = vt_cursor_take(cursor, size);

    return data ? vt_cursor(data, size) : *cursor;
}

static inline bool vt_cursor_read(struct vt_cursor *cursor, void *out, size_t size)
{
    const uint8_t *data = vt_cursor_take(cursor, size);

    if (data)
        memcpy(out, data, size);
    else
        memset(out, 0, size);
    return data;
}

/* An unsigned integer of @size bytes, at most 8. */
static inline uint64_t vt_cursor_uint(struct vt_cursor *cursor, size_t size)
{
    uint64_t value = 0;

    vt_cursor_read(cursor, &value, size);
    return value;
}

/* An unsigned LEB128 number. */
static inline uint64_t vt_cursor_varint(struct vt_cursor *cursor)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = vt_cursor_uint(cursor, 1);

        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->overrun = true;
    return 0;
}

/* A NUL-terminated string in place, or "". */
static inline const char *vt_cursor_string(struct vt_cursor *cursor)
{
    size_t length = strnlen((const char *)cursor->at, vt_cursor_left(cursor));
    const char *text = (const char *)vt_cursor_take(cursor, length + 1);

    return text ? text : "";
}
