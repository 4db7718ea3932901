/* Reads the agent's record of a class. What it gives points into the record. */
#pragma once

#include <java_format.h>

#include "lib/recording/records.h"

struct vt_class_reader {
    struct vt_java_class_record fixed;
    const char *name; /* as in "java/util/Map$Entry" */
    const char *source;
    struct vt_cursor callees; /* struct vt_java_callee */
    struct vt_cursor rest;
};

struct vt_class_method {
    struct vt_java_method_entry entry;
    const char *name;
    const char *descriptor;
    const uint8_t *bytecodes;
    struct vt_cursor lines; /* struct vt_java_line */
};

struct vt_class_reader vt_class_open(const struct vt_record *record);

/* False after the last method, and at one that is malformed. */
bool vt_class_next(struct vt_class_reader *class, struct vt_class_method *method);

/* As in "java.util.Map$Entry.getKey". Free it with g_free(). */
char *vt_class_method_name(const struct vt_class_reader *class,
                           const struct vt_class_method *method);

/* Whether @glob matches such a name, with or without its leading packages and its class. */
bool vt_java_name_matches(const char *name, const char *glob);
