/*
 * A view of `vtrace report`. To add one, define `const struct vt_view vt_NAME_view` and add NAME to
 * `views` in the folder's meson.build.
 */
#pragma once

#include "cli/reading/reading.h"
#include "cli/registry.h"

struct vt_view {
    const char *name;
    const char *summary; /* one line, for --help */
    const struct vt_column *columns;
    size_t text_rows; /* how many rows the text shows without --top, or 0 for all */
    /* Decodes what it needs, and adds the rows in rank order. */
    bool (*build)(struct vt_reading *reading, struct vt_table *table, GError **error);
    /* The text, apart from the notes. NULL prints the columns. It may rewrite the rows. */
    void (*print)(const struct vt_table *table, struct vt_out *out);
    /* It may have millions of rows and never looks back at one, so they can be written at once. */
    bool streams;
    /* For people: turns the lists in a row into text, and may add a list of lines as "below". */
    void (*condense)(json_object *row);
};

/* A table of at most @limit rows, or of all if that is 0, marked as its inputs demand. */
struct vt_table *vt_view_build(const struct vt_view *view, struct vt_reading *reading, size_t limit,
                               GError **error);

void vt_view_condense(const struct vt_view *view, struct vt_table *table);

/* Condenses @table, and prints it as text without its notes. */
void vt_view_print(const struct vt_view *view, struct vt_table *table, struct vt_out *out);

#define VT_DECLARE_VIEW(name) extern const struct vt_view vt_##name##_view;
VT_VIEWS(VT_DECLARE_VIEW)
