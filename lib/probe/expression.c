#include "lib/probe/expression.h"

#include "lib/probe/field.h"

#define MAX_STRING 256

static void access_clear(void *access)
{
    g_free(((struct vt_accessor *)access)->member);
}

void vt_expression_free(struct vt_expression *expression)
{
    g_free(expression->text);
    g_free(expression->name);
    g_free(expression->root);
    g_array_unref(expression->accesses);
    g_free(expression);
}

static char *take_name(const char **at)
{
    const char *start = *at;

    for (;;) {
        if (g_ascii_isalnum(**at) || **at & 0x80 || (**at && strchr("_$~", **at)))
            ++*at;
        else if (g_str_has_prefix(*at, "::"))
            *at += 2;
        else
            return *at > start ? g_strndup(start, *at - start) : NULL;
    }
}

static bool parse_access(const char **at, struct vt_accessor *access)
{
    char *end;

    if (**at == '.' || g_str_has_prefix(*at, "->")) {
        *at += **at == '.' ? 1 : 2;
        return (access->member = take_name(at));
    }
    if (**at != '[' || !g_ascii_isdigit((*at)[1]))
        return false;
    access->index = g_ascii_strtoull(*at + 1, &end, 10);
    if (*end != ']' || access->index > INT32_MAX)
        return false;
    *at = end + 1;
    return true;
}

static bool parse_format(struct vt_expression *expression, const char *format, GError **error)
{
    static const char *const integers[] = {"8", "16", "32", "64", NULL};
    guint64 size = 0;

    if (g_str_has_prefix(format, "str")) {
        if (format[3] && !g_ascii_string_to_unsigned(format + 3, 10, 1, MAX_STRING, &size, NULL))
            return vt_fail(error, VT_ERROR_USAGE, "a string's bound must be 1 to %d, as in /str128",
                           MAX_STRING);
        expression->type = VT_FIELD_STRING;
        expression->size = size;
        return true;
    }
    if (!*format || !strchr("iux", *format) ||
        (format[1] && !g_strv_contains(integers, format + 1)))
        return vt_fail(error, VT_ERROR_USAGE,
                       "/%s is not a format: use /str, /x, or /i or /u with 8, 16, 32 or 64",
                       format);
    expression->type = *format == 'i'   ? VT_FIELD_SIGNED
                       : *format == 'u' ? VT_FIELD_UNSIGNED
                                        : VT_FIELD_HEX;
    expression->size = g_ascii_strtoull(format + 1, NULL, 10) / 8;
    return true;
}

struct vt_expression *vt_expression_parse(const char *text, GError **error)
{
    g_autoptr(vt_expression) expression = g_new0(struct vt_expression, 1);
    const char *at = expression->name = g_strndup(text, strcspn(text, "/"));
    const char *format = strchr(text, '/');

    expression->text = g_strdup(text);
    expression->accesses = g_array_new(FALSE, FALSE, sizeof(struct vt_accessor));
    g_array_set_clear_func(expression->accesses, access_clear);
    if (!strcmp(text, "*")) {
        expression->root = g_strdup(text);
        return g_steal_pointer(&expression);
    }
    expression->stars = strspn(at, "*");
    at += expression->stars;
    expression->root = take_name(&at);

    bool valid = expression->root;

    while (valid && *at) {
        struct vt_accessor access = {0};

        valid = parse_access(&at, &access);
        g_array_append_val(expression->accesses, access);
    }
    if (!valid) {
        vt_fail(error, VT_ERROR_USAGE,
                "'%s' is not a value: name one as len, arg2, return, req->hdr.size or name/str%s",
                text,
                g_str_has_suffix(text, "-") ? ", in quotes, as the shell takes > for itself" : "");
        return NULL;
    }
    return !format || parse_format(expression, format + 1, error) ? g_steal_pointer(&expression)
                                                                  : NULL;
}
