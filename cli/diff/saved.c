#include "cli/diff/saved.h"

#include <string.h>

#define HOW_TO_SAVE "save one with `vtrace report functions --json`"

static const char *const fields[][2] = {
    [VT_BY_INSTRUCTIONS] = {"self", "total"},
    [VT_BY_WALL] = {"self_ns", "total_ns"},
    [VT_BY_WAIT] = {"self_wait_ns", "total_wait_ns"},
};

bool vt_saved_read(const char *path, json_object **report, GError **error)
{
    g_autoptr(GMappedFile) file =
        g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_mapped_file_new(path, FALSE, NULL) : NULL;
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    const char *text = size ? g_mapped_file_get_contents(file) : "";
    enum json_tokener_error problem;

    *report = NULL;
    if (size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2)))
        return vt_fail(error, VT_ERROR_CORRUPT, "%s is UTF-16: save it as UTF-8", path);
    if (size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3)) {
        text += 3;
        size -= 3;
    }
    for (; size && g_ascii_isspace(*text); size--)
        text++;
    if (!size || (*text != '{' && *text != '/'))
        return true;

    g_autofree char *copy = g_strndup(text, size);
    g_autoptr(json_object) document = json_tokener_parse_verbose(copy, &problem);

    if (!document)
        return vt_fail(error, VT_ERROR_CORRUPT, "%s is not whole JSON (%s): " HOW_TO_SAVE, path,
                       json_tokener_error_desc(problem));
    /* Other JSON may be an LLDB trace bundle. */
    if (json_object_object_get(document, "view"))
        *report = g_steal_pointer(&document);
    return true;
}

static bool is_count(const json_object *row, const char *field)
{
    json_object *value = json_object_object_get(row, field);

    return (json_object_is_type(value, json_type_int) ||
            json_object_is_type(value, json_type_double)) &&
           json_object_get_double(value) >= 0;
}

bool vt_saved_check(const json_object *report, const char *path, enum vt_ranking ranking,
                    GError **error)
{
    if (vt_row_count(report, "format") != 1 || strcmp(vt_row_text(report, "view"), "functions"))
        return vt_fail(error, VT_ERROR_CORRUPT,
                       "%s is not a report of functions in format 1: " HOW_TO_SAVE, path);
    if (vt_row_count(report, "omitted"))
        return vt_fail(error, VT_ERROR_CORRUPT,
                       "%s lacks some functions: save it again without --top", path);
    for (size_t i = 0; i < vt_row_length(report, "rows"); i++) {
        const json_object *row = vt_row_item(report, "rows", i);

        if (!*vt_row_text(row, "function") || !is_count(row, fields[ranking][0]) ||
            !is_count(row, fields[ranking][1]))
            return vt_fail(
                error, VT_ERROR_CORRUPT,
                "row %zu of %s needs a function, and numbers for %s and %s: " HOW_TO_SAVE, i + 1,
                path, fields[ranking][0], fields[ranking][1]);
    }
    return true;
}

struct vt_saved_function vt_saved_costs(const json_object *row, enum vt_ranking ranking)
{
    return (struct vt_saved_function){vt_row_count(row, "calls"),
                                      vt_row_count(row, fields[ranking][0]),
                                      vt_row_count(row, fields[ranking][1])};
}
