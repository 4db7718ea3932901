/* The members of a list in one image. For lib/metrics alone. */
#pragma once

#include "lib/image/image.h"
#include "lib/metrics/program.h"

/* The `const struct vt_function *` that a name in a list means. An IFUNC means its targets. */
GPtrArray *vt_members_named(struct vt_image *image, const char *glob);

struct vt_member_search {
    struct vt_image *image;
    bool is_program;
    /* Both by a term's address: whether it has matched, and what it calls in other modules. */
    GHashTable *matched;
    GHashTable *imports;
};

/* From each member's file offset to its name; for a call site, to its struct vt_call_site. */
GHashTable *vt_members_find(const struct vt_member_search *search, const GArray *list);

/* Adds @name, which it takes over, to the set that @sets has for @key. */
void vt_name_sets_add(GHashTable *sets, const void *key, char *name);

/* The functions of @image that other modules reach by the names in that set. */
GPtrArray *vt_name_sets_find(GHashTable *sets, const void *key, struct vt_image *image);
