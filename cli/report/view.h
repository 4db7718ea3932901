/*
 * A view of `vtrace report`. To add one, define `const struct vt_view vt_NAME_view` and add NAME to
 * `views` in the folder's meson.build.
 */
#pragma once

#include "cli/reading/reading.h"

struct vt_view {
    const char *name;
    const char *summary; /* one line, for --help */
    const struct vt_column *columns;
    size_t text_rows; /* how many rows the text shows without --top, or 0 for all */
    /* Decodes what it needs, and adds the rows in rank order. */
    bool (*build)(struct vt_reading *reading, struct vt_table *table, GError **error);
    /* The text, apart from the notes. NULL prints the columns. */
    void (*print)(const struct vt_table *table, struct vt_out *out);
};
