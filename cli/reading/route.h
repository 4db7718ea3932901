/* Paths as people read them: by their source lines or, without any, by their addresses. */
#pragma once

#include "cli/table/row.h"
#include "decoder/flow/flow.h"

struct vt_step {
    const char *file;
    uint32_t line;
};

/*
 * The `struct vt_step` of @path in order, with no line twice in a row. Inlined code counts as the
 * line that called it, so all are lines of the path's own function. Empty if there are no lines.
 */
GArray *vt_path_steps(const struct vt_path *path);

/* "table.c:41 → 47 → 52" or "+0x0 → +0x4c", from the function's entry. Free it with g_free(). */
char *vt_path_route(const struct vt_path *path);

/* Appends the numbers of @steps to the JSON @list. */
void vt_list_add_lines(json_object *list, const GArray *steps);
