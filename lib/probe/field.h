/* A field: one named, typed value within a site's samples. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* These numbers are part of the file format. */
enum vt_field_type {
    VT_FIELD_SIGNED = 1,
    VT_FIELD_UNSIGNED,
    VT_FIELD_POINTER,
    VT_FIELD_BOOL,
    VT_FIELD_FLOAT,
    VT_FIELD_HEX,
    VT_FIELD_WORD,    /* a register of unknown type */
    VT_FIELD_STRING,  /* up to a NUL; the operand before holds its 8-byte address */
    VT_FIELD_COUNTED, /* text; the operand before holds its 8-byte length */
};

struct vt_enumerator {
    uint64_t value;
    char *name;
};

struct vt_field {
    char *scope; /* whose value it is: "parse", also for its clones and inlined copies */
    char *name;
    enum vt_field_type type;
    char *unavailable; /* why it cannot be read at this site, or NULL */
    uint32_t operand;
    uint32_t bit_offset; /* within the sample */
    uint32_t bit_size;
    GArray *enumerators; /* struct vt_enumerator, or NULL */
};

void vt_field_clear(struct vt_field *field);

/* Gives @field an enumerator. */
void vt_field_name_value(struct vt_field *field, uint64_t value, const char *name);

static inline bool vt_field_is_text(const struct vt_field *field)
{
    return field->type == VT_FIELD_STRING || field->type == VT_FIELD_COUNTED;
}

enum vt_value_state {
    VT_VALUE_KNOWN,
    VT_VALUE_NULL_TEXT, /* a string's pointer was null */
    VT_VALUE_UNREADABLE,
    VT_VALUE_UNAVAILABLE,
};

struct vt_value {
    uint64_t bits; /* an integer extended to 64 bits, a double, or a hash of @text */
    const char *text;
    uint16_t length;
    uint8_t state;  /* enum vt_value_state */
    bool truncated; /* the string goes on past @length */
};

/* The value of @field in a sample. Its text points into @bytes. */
struct vt_value vt_field_read(const struct vt_field *field, const uint8_t *bytes, size_t size,
                              uint32_t unreadable);

/* With text of its own, to be freed with g_free(). */
static inline struct vt_value vt_value_copy(struct vt_value value)
{
    if (value.text)
        value.text = memcpy(g_malloc(value.length + 1), value.text, value.length);
    return value;
}

/* `-3`, `0x7ffe10`, `NULL`, `RED`, `2.5`, `"text"`, `<unreadable>`... Free it with g_free(). */
char *vt_value_format(const struct vt_field *field, struct vt_value value);

/* For a known value that is not text. */
double vt_value_number(const struct vt_field *field, struct vt_value value);

/* Orders known values: numbers by size and text by its bytes. */
int vt_value_compare(const struct vt_field *field, struct vt_value a, struct vt_value b);
