/*
 * Counts by source line. Inlined code belongs to its own lines, not to those of its caller.
 *
 * A copy of a line ran as often as its most executed instruction, and a line as often as all its
 * copies: one in each function and at each place where it was inlined. Without optimisation that
 * is what gcov counts.
 */
#pragma once

#include "decoder/views/counts.h"

struct vt_counted_line {
    const char *file;
    uint32_t line;
    const char *function; /* the innermost, as the source names it */
    uint64_t count;
    struct vt_cost cost;
};

/* An empty table, whose keys and values are the same `struct vt_counted_line`. */
GHashTable *vt_lines_new(void);

/* The entry for a line, which starts at zero. */
struct vt_counted_line *vt_lines_get(GHashTable *lines, const char *file, uint32_t line);

/* Returns the instructions of @code that have no line. */
uint64_t vt_lines_add(GHashTable *lines, struct vt_counted_code code);

/* The entries, by file and line. */
GPtrArray *vt_lines_sorted(GHashTable *lines);
