#include "cli/table/row.h"

#include <inttypes.h>
#include <math.h>

#include "lib/base/text.h"

json_object *vt_json_text(const char *text)
{
    g_autofree char *printable = text ? vt_text_printable(text) : NULL;

    return text ? json_object_new_string(printable) : NULL;
}

void vt_row_set(json_object *row, const char *field, json_object *value)
{
    json_object_object_add_ex(row, field, value, JSON_C_OBJECT_ADD_CONSTANT_KEY);
}

void vt_row_set_text(json_object *row, const char *field, const char *text)
{
    vt_row_set(row, field, vt_json_text(text));
}

void vt_row_set_count(json_object *row, const char *field, uint64_t count)
{
    vt_row_set(row, field, json_object_new_uint64(count));
}

void vt_row_set_real(json_object *row, const char *field, double real)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    g_ascii_formatd(text, sizeof(text), "%.12g", real);
    vt_row_set(row, field, isfinite(real) ? json_object_new_double_s(real, text) : NULL);
}

void vt_row_set_address(json_object *row, const char *field, uint64_t address)
{
    char text[sizeof("0x") + 16];

    g_snprintf(text, sizeof(text), "0x%" PRIx64, address);
    vt_row_set(row, field, json_object_new_string(text));
}

json_object *vt_row_add_list(json_object *row, const char *field)
{
    json_object *list = json_object_new_array_ext(4);

    vt_row_set(row, field, list);
    return list;
}

json_object *vt_row_add_object(json_object *row, const char *field)
{
    json_object *object = json_object_new_object();

    vt_row_set(row, field, object);
    return object;
}

json_object *vt_list_add_object(json_object *list)
{
    json_object *object = json_object_new_object();

    json_object_array_add(list, object);
    return object;
}

void vt_list_add_text(json_object *list, const char *text)
{
    json_object_array_add(list, vt_json_text(text));
}

void vt_list_add_count(json_object *list, uint64_t count)
{
    json_object_array_add(list, json_object_new_uint64(count));
}

const char *vt_row_text(const json_object *row, const char *field)
{
    return json_object_get_string(json_object_object_get(row, field)) ?: "";
}

uint64_t vt_row_count(const json_object *row, const char *field)
{
    return json_object_get_uint64(json_object_object_get(row, field));
}

double vt_row_real(const json_object *row, const char *field)
{
    return json_object_get_double(json_object_object_get(row, field));
}

size_t vt_row_length(const json_object *row, const char *field)
{
    json_object *list = json_object_object_get(row, field);

    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

json_object *vt_row_item(const json_object *row, const char *field, size_t index)
{
    return json_object_array_get_idx(json_object_object_get(row, field), index);
}

const char *vt_row_json(json_object *value)
{
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
}
