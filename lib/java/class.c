#include "lib/java/class.h"

#include <fnmatch.h>

struct vt_class_reader vt_class_open(const struct vt_record *record)
{
    struct vt_class_reader class = {.rest = record->tail};

    vt_record_fixed(record, &class.fixed, sizeof(class.fixed));
    class.name = vt_cursor_string(&class.rest);
    class.source = vt_cursor_string(&class.rest);
    class.callees =
        vt_cursor_slice(&class.rest, class.fixed.callee_count * sizeof(struct vt_java_callee));
    return class;
}

bool vt_class_next(struct vt_class_reader *class, struct vt_class_method *method)
{
    struct vt_cursor *rest = &class->rest;

    vt_cursor_read(rest, &method->entry, sizeof(method->entry));
    method->name = vt_cursor_string(rest);
    method->descriptor = vt_cursor_string(rest);
    method->bytecodes = vt_cursor_take(rest, method->entry.size);
    method->lines = vt_cursor_slice(rest, method->entry.line_count * sizeof(struct vt_java_line));
    return !rest->overrun;
}

char *vt_class_method_name(const struct vt_class_reader *class,
                           const struct vt_class_method *method)
{
    /* A hidden class's name ends in a dot and its address, which differs from run to run. */
    return g_strdelimit(
        g_strdup_printf("%.*s.%s", (int)strcspn(class->name, "."), class->name, method->name), "/",
        '.');
}

bool vt_java_name_matches(const char *name, const char *glob)
{
    while (fnmatch(glob, name, 0)) {
        name = strchr(name, '.');
        if (!name++)
            return false;
    }
    return true;
}
