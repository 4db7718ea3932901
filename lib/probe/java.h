/* `--value` on a Java method: where HotSpot has its primitive arguments as it is entered. */
#pragma once

#include "lib/probe/site.h"

/* Arguments in local variables past this many cannot be read. */
#define VT_JAVA_SLOTS 24

/* Each field has 8 bytes of the sample, and an operand, of its own index. */
struct vt_java_site {
    struct vt_site *site;                /* its plan is for compiled code's verified entry */
    uint8_t slots[VT_PLAN_MAX_OPERANDS]; /* the interpreter's local variable for each operand */
};

struct vt_java_signature {
    const char *name; /* as in "java.util.HashMap.get" */
    const char *descriptor;
    bool is_static;
};

struct vt_request;

/* Adds what @request names in @method to @site. */
void vt_request_resolve_java(struct vt_request *request, const struct vt_java_signature *method,
                             struct vt_java_site *site);
