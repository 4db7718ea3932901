/*
 * What a `--value` reads: `len`, `arg2`, `return`, `*count`, `req->hdr.size`, `argv[1]/str` or `*`.
 *
 * `.` and `->` mean the same: a member, through a pointer or not.
 */
#pragma once

#include <stdint.h>

#include "lib/base/auto.h"
#include "lib/base/error.h"

struct vt_accessor {
    char *member; /* NULL for an element */
    uint64_t index;
};

struct vt_expression {
    char *text;
    char *name; /* the text without its format */
    char *root; /* "*" for everything */
    GArray *accesses;
    unsigned stars;
    /* An enum vt_field_type and a size in bytes, each 0 to leave it to the value's type. */
    unsigned type;
    unsigned size;
};

struct vt_expression *vt_expression_parse(const char *text, GError **error);
void vt_expression_free(struct vt_expression *expression);
VT_DEFINE_AUTO(vt_expression, vt_expression_free)
