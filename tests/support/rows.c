#include "tests/support/rows.h"

json_object *vt_report(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *arguments = g_strdup_vprintf(format, args);
    va_end(args);

    struct vt_run run = vt_run_ok("vtrace report %s --json", arguments);
    json_object *report = json_tokener_parse(run.out);

    cr_assert_not_null(report, "not JSON:\n%.2000s", run.out);
    return report;
}

json_object *vt_field(json_object *object, const char *name)
{
    json_object *field = NULL;

    if (!json_object_object_get_ex(object, name, &field))
        cr_assert_fail("no field %s in %.2000s", name, json_object_to_json_string(object));
    return field;
}

int64_t vt_int(json_object *object, const char *name)
{
    return json_object_get_int64(vt_field(object, name));
}

double vt_double(json_object *object, const char *name)
{
    return json_object_get_double(vt_field(object, name));
}

const char *vt_string(json_object *object, const char *name)
{
    return json_object_get_string(vt_field(object, name));
}

size_t vt_length(json_object *object, const char *name)
{
    return json_object_array_length(vt_field(object, name));
}

json_object *vt_item(json_object *object, const char *name, size_t index)
{
    if (index >= vt_length(object, name))
        cr_assert_fail("no %s[%zu] in %.2000s", name, index, json_object_to_json_string(object));
    return json_object_array_get_idx(vt_field(object, name), index);
}

json_object *vt_row(json_object *report, const char *name, const char *value)
{
    for (size_t i = 0; i < vt_length(report, "rows"); i++)
        if (!g_strcmp0(vt_string(vt_item(report, "rows", i), name), value))
            return vt_item(report, "rows", i);
    cr_assert_fail("no row has %s %s in %.2000s", name, value, json_object_to_json_string(report));
    return NULL;
}
