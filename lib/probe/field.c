#include "lib/probe/field.h"

#include <inttypes.h>
#include <math.h>

#include "lib/base/cursor.h"

#define HEAD_SIZE 8

void vt_field_clear(struct vt_field *field)
{
    for (guint i = 0; field->enumerators && i < field->enumerators->len; i++)
        g_free(g_array_index(field->enumerators, struct vt_enumerator, i).name);
    g_clear_pointer(&field->enumerators, g_array_unref);
    g_free(field->scope);
    g_free(field->name);
    g_free(field->unavailable);
}

void vt_field_name_value(struct vt_field *field, uint64_t value, const char *name)
{
    struct vt_enumerator enumerator = {value, g_strdup(name)};

    if (!field->enumerators)
        field->enumerators = g_array_new(FALSE, FALSE, sizeof(enumerator));
    g_array_append_val(field->enumerators, enumerator);
}

static uint64_t double_bits(double number)
{
    uint64_t bits;

    memcpy(&bits, &number, sizeof(bits));
    return bits;
}

static struct vt_value read_number(const struct vt_field *field, struct vt_cursor sample)
{
    unsigned shift = field->bit_offset % 8;
    unsigned spare = 64 - field->bit_size;
    unsigned __int128 window = 0;

    vt_cursor_take(&sample, field->bit_offset / 8);
    if (spare >= 64 || !vt_cursor_read(&sample, &window, (shift + field->bit_size + 7) / 8))
        return (struct vt_value){.state = VT_VALUE_UNREADABLE};

    uint64_t high = (uint64_t)(window >> shift) << spare;
    uint64_t bits =
        field->type == VT_FIELD_SIGNED ? (uint64_t)((int64_t)high >> spare) : high >> spare;

    if (field->type == VT_FIELD_FLOAT && field->bit_size == 32) {
        float number;

        memcpy(&number, &bits, sizeof(number));
        bits = double_bits(number);
    }
    return (struct vt_value){.bits = bits};
}

static struct vt_value read_text(const struct vt_field *field, struct vt_cursor sample,
                                 uint32_t unreadable)
{
    size_t room = MIN(field->bit_size / 8, UINT16_MAX);
    struct vt_value value = {.bits = 0xcbf29ce484222325};

    vt_cursor_take(&sample, (uint64_t)field->bit_offset / 8 - HEAD_SIZE);

    uint64_t head = vt_cursor_uint(&sample, HEAD_SIZE);

    value.text = (const char *)vt_cursor_take(&sample, room);
    if (sample.overrun || unreadable << 1 >> field->operand & 1)
        return (struct vt_value){.state = VT_VALUE_UNREADABLE};
    if (field->type == VT_FIELD_STRING && !head)
        return (struct vt_value){.state = VT_VALUE_NULL_TEXT};
    if (unreadable >> field->operand & 1)
        return (struct vt_value){.state = VT_VALUE_UNREADABLE};
    value.length = field->type == VT_FIELD_STRING ? strnlen(value.text, room) : MIN(head, room);
    value.truncated = field->type == VT_FIELD_STRING ? value.length == room : head > room;
    for (size_t i = 0; i < value.length; i++)
        value.bits = (value.bits ^ (uint8_t)value.text[i]) * 0x100000001b3; /* FNV-1a */
    value.bits += value.truncated;
    return value;
}

struct vt_value vt_field_read(const struct vt_field *field, const uint8_t *bytes, size_t size,
                              uint32_t unreadable)
{
    if (field->unavailable)
        return (struct vt_value){.state = VT_VALUE_UNAVAILABLE};
    if (vt_field_is_text(field))
        return read_text(field, vt_cursor(bytes, size), unreadable);
    if (unreadable >> field->operand & 1)
        return (struct vt_value){.state = VT_VALUE_UNREADABLE};
    return read_number(field, vt_cursor(bytes, size));
}

double vt_value_number(const struct vt_field *field, struct vt_value value)
{
    double number;

    if (field->type == VT_FIELD_SIGNED || field->type == VT_FIELD_WORD)
        return (double)(int64_t)value.bits;
    if (field->type != VT_FIELD_FLOAT)
        return (double)value.bits;
    memcpy(&number, &value.bits, sizeof(number));
    return number;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

int vt_value_compare(const struct vt_field *field, struct vt_value a, struct vt_value b)
{
    if (vt_field_is_text(field))
        return memcmp(a.text, b.text, MIN(a.length, b.length)) ?: COMPARE(a.length, b.length);
    if (field->type == VT_FIELD_SIGNED || field->type == VT_FIELD_WORD)
        return COMPARE((int64_t)a.bits, (int64_t)b.bits);
    if (field->type != VT_FIELD_FLOAT)
        return COMPARE(a.bits, b.bits);

    double x = vt_value_number(field, a);
    double y = vt_value_number(field, b);

    return isnan(x) || isnan(y) ? COMPARE(!!isnan(x), !!isnan(y)) : COMPARE(x, y);
}

/* The fewest digits that read back as the same number. */
static char *format_float(double number, bool single)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        g_snprintf(text, sizeof(text), "%.*g", digits, number);
        if (single ? strtof(text, NULL) == (float)number : strtod(text, NULL) == number)
            break;
    }
    return g_strdup(text);
}

static char *format_text(struct vt_value value)
{
    GString *out = g_string_new("\"");

    for (size_t i = 0; i < value.length; i++) {
        char byte = value.text[i];

        if (byte == '"' || byte == '\\')
            g_string_append_printf(out, "\\%c", byte);
        else if (byte == '\n' || byte == '\t')
            g_string_append(out, byte == '\n' ? "\\n" : "\\t");
        else if (g_ascii_iscntrl(byte))
            g_string_append_printf(out, "\\x%02x", byte);
        else
            g_string_append_c(out, byte);
    }
    return g_string_free(g_string_append(out, value.truncated ? "\"..." : "\""), FALSE);
}

char *vt_value_format(const struct vt_field *field, struct vt_value value)
{
    static const char *const states[] = {NULL, "NULL", "<unreadable>", "<unavailable>"};
    int64_t number = (int64_t)value.bits;

    if (value.state != VT_VALUE_KNOWN)
        return g_strdup(states[value.state]);
    for (guint i = 0; field->enumerators && i < field->enumerators->len; i++) {
        const struct vt_enumerator *known =
            &g_array_index(field->enumerators, struct vt_enumerator, i);

        if (known->value == value.bits)
            return g_strdup(known->name);
    }
    if (vt_field_is_text(field))
        return format_text(value);
    if (field->type == VT_FIELD_FLOAT)
        return format_float(vt_value_number(field, value), field->bit_size == 32);
    if (field->type == VT_FIELD_BOOL && value.bits <= 1)
        return g_strdup(value.bits ? "true" : "false");
    if (field->type == VT_FIELD_POINTER && !value.bits)
        return g_strdup("NULL");
    if (field->type == VT_FIELD_SIGNED ||
        (field->type == VT_FIELD_WORD && number >= INT32_MIN && number <= INT32_MAX))
        return g_strdup_printf("%" PRId64, number);
    if (field->type == VT_FIELD_UNSIGNED)
        return g_strdup_printf("%" PRIu64, value.bits);
    return g_strdup_printf("0x%" PRIx64, value.bits);
}
