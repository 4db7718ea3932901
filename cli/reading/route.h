/* Paths and places as people read them: by their source lines or, without any, by addresses. */
#pragma once

#include "cli/reading/reading.h"

struct vt_step {
    const char *file;
    uint32_t line;
};

/*
 * The `struct vt_step` of @path in order, with no line twice in a row. Inlined code counts as the
 * line that called it, so all are lines of the path's own function. Empty if there are no lines.
 */
GArray *vt_path_steps(const struct vt_path *path);

/* "table.c:41 → 47 → 52" or its start and where it jumped: "0x1140 → 0x118c". Free it with
 * g_free(). */
char *vt_path_route(const struct vt_path *path);

/* The same from its @steps, and with " ↺" if it ends in a back edge. */
char *vt_route_with_end(const struct vt_path *path, const GArray *steps);

/* Appends the numbers of @steps to the JSON @list. */
void vt_list_add_lines(json_object *list, const GArray *steps);

/* Sets "file", "line" and, for the text, "place": "table.c:41". All are null if @file is NULL. */
void vt_row_set_place(json_object *row, const char *file, uint32_t line);

/* Sets @field to the names on a stack, outermost first. */
void vt_row_set_stack(json_object *row, const char *field, const struct vt_context *context);

/* "parse+0x1c". Free it with g_free(). */
char *vt_code_label(const struct vt_routine *routine, uint64_t offset);

/* The last component of @path, in place. */
const char *vt_file_name(const char *path);

/* Sets "function", "address" and the place, which is the address where there is no line. */
void vt_row_set_code(json_object *row, const struct vt_routine *routine, const struct vt_file *file,
                     uint64_t offset);

/* The same for the statement of @loop, after vt_reading_count(). */
void vt_row_set_loop(json_object *row, struct vt_reading *reading, const struct vt_loop *loop);

/* For a conditional or indirect branch, sets "taken", "not_taken", "taken_share" and "targets". */
void vt_row_set_branch(json_object *row, const struct vt_counted_insn *insn);

/* The commonest of those targets: "→ add 75%, sub 25%", or "". Free it with g_free(). */
char *vt_format_targets(const json_object *row);
