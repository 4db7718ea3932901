#include "cli/diff/text.h"

#include <math.h>
#include <string.h>

#define SHOWN_PATHS 3
#define SHOWN_SYSCALLS 10
#define CELL_WIDTH 15
#define DETAIL_INDENT (2 * CELL_WIDTH + 14)

static enum vt_style style_of(const json_object *row)
{
    const char *status = vt_row_text(row, "status");

    if (!strcmp(status, "same") || !strcmp(status, "noise"))
        return VT_STYLE_DIM;
    if (!strcmp(status, "regressed"))
        return VT_STYLE_BAD;
    return vt_row_count(row, "new") > vt_row_count(row, "old") ? VT_STYLE_WARNING : VT_STYLE_GOOD;
}

/* The first three columns, and the gap after them. */
static void print_figures(const struct vt_table *table, const json_object *row,
                          enum vt_column_kind kind, struct vt_out *out)
{
    g_autofree char *old = vt_table_format(table, row, "old", kind);
    g_autofree char *new = vt_table_format(table, row, "new", kind);
    const char *status = vt_row_text(row, "status");
    double change = vt_row_real(row, "change");

    if (!json_object_object_get(row, "change") || !strcmp(status, "same") ||
        !strcmp(status, "removed"))
        vt_print(out, style_of(row), "%10s",
                 vt_row_count(row, "old") || !vt_row_count(row, "new") ? status : "added");
    else
        vt_print(out, style_of(row), "%+9.*f%%", fabs(change) < 0.1 ? 3 : 1, change);
    vt_print(out, VT_STYLE_PLAIN, "%*s%*s  ", CELL_WIDTH, old, CELL_WIDTH, new);
}

static void print_spread(const struct vt_table *table, const json_object *row,
                         enum vt_column_kind kind, struct vt_out *out)
{
    g_autofree char *old_least = vt_table_format(table, row, "old_min", kind),
                    *old_most = vt_table_format(table, row, "old_max", kind);
    g_autofree char *new_least = vt_table_format(table, row, "new_min", kind),
                    *new_most = vt_table_format(table, row, "new_max", kind);

    if (strcmp(old_least, old_most) || strcmp(new_least, new_most))
        vt_print(out, VT_STYLE_DIM, "%*sspread: old %s … %s, new %s … %s%s\n", DETAIL_INDENT, "",
                 old_least, old_most, new_least, new_most,
                 strcmp(vt_row_text(row, "status"), "noise") ? "" : ", which overlap");
}

static void print_function(const struct vt_table *table, const json_object *row,
                           enum vt_column_kind kind, struct vt_out *out)
{
    g_autofree char *old_calls = vt_table_format(table, row, "old_calls", VT_COLUMN_COUNT);
    g_autofree char *new_calls = vt_table_format(table, row, "new_calls", VT_COLUMN_COUNT);
    g_autofree char *name = vt_table_format(table, row, "function", VT_COLUMN_NAME);
    bool own = vt_row_count(row, "old_self") != vt_row_count(row, "new_self");

    print_figures(table, row, kind, out);
    vt_print(out, own ? VT_STYLE_BOLD : VT_STYLE_PLAIN, "%s", name);
    if (strcmp(old_calls, new_calls))
        vt_print(out, VT_STYLE_DIM, "  (calls: %s → %s)", old_calls, new_calls);
    else if (!own && vt_row_count(row, "old") != vt_row_count(row, "new"))
        vt_print(out, VT_STYLE_DIM, "  (all in its callees)");
    vt_print(out, VT_STYLE_PLAIN, "\n");
    print_spread(table, row, kind, out);
    for (size_t i = 0; i < MIN(vt_row_length(row, "paths"), SHOWN_PATHS); i++) {
        print_figures(table, vt_row_item(row, "paths", i), kind, out);
        vt_print(out, VT_STYLE_PLAIN, "  path %s\n",
                 vt_row_text(vt_row_item(row, "paths", i), "route"));
    }
    for (size_t i = 0; i < vt_row_length(row, "values"); i++) {
        const json_object *value = vt_row_item(row, "values", i);

        vt_print(out, VT_STYLE_VALUE, "%*s%s was %s, and is now %s\n", DETAIL_INDENT, "",
                 vt_row_text(value, "name"), vt_row_text(value, "old"), vt_row_text(value, "new"));
    }
}

/* Whether @row changed only in its callees, and by just as much as @first. */
static bool passes_on(const json_object *row, const json_object *first)
{
    return vt_row_count(row, "old_self") == vt_row_count(row, "new_self") &&
           !vt_row_length(row, "values") &&
           vt_row_count(row, "new") - vt_row_count(row, "old") ==
               vt_row_count(first, "new") - vt_row_count(first, "old");
}

/* A run of such callers takes one line. Returns the index of the row after it. */
static size_t print_callers(const struct vt_table *table, size_t first, struct vt_out *out)
{
    const json_object *row = vt_table_row(table, first);
    size_t next = first + 1;

    for (; passes_on(row, row) && next < vt_table_length(table) &&
           passes_on(vt_table_row(table, next), row);
         next++) {
        g_autofree char *name =
            vt_table_format(table, vt_table_row(table, next), "function", VT_COLUMN_NAME);

        if (next == first + 1)
            vt_print(out, VT_STYLE_DIM, "%*sand as much in %s", DETAIL_INDENT, "", name);
        else
            vt_print(out, VT_STYLE_DIM, ", %s", name);
    }
    if (next > first + 1)
        vt_print(out, VT_STYLE_PLAIN, "\n");
    return next;
}

void vt_diff_print(struct vt_table *table, enum vt_column_kind kind, struct vt_out *out)
{
    const json_object *whole = json_object_object_get(table->document, "whole");

    vt_print(out, VT_STYLE_DIM, "%10s%*s%*s  %s, with callees\n", "change", CELL_WIDTH, "old",
             CELL_WIDTH, "new", kind == VT_COLUMN_TIME ? "time" : "instructions");
    print_figures(table, whole, kind, out);
    vt_print(out, VT_STYLE_BOLD, "%s\n", vt_row_text(whole, "function"));
    print_spread(table, whole, kind, out);
    vt_print(out, VT_STYLE_PLAIN, "\n");
    if (!vt_table_length(table))
        vt_print(out, VT_STYLE_PLAIN, "No function changed.\n");
    for (size_t i = 0; i < vt_table_length(table); i = print_callers(table, i, out))
        print_function(table, vt_table_row(table, i), kind, out);
    if (vt_row_length(table->document, "syscalls"))
        vt_print(out, VT_STYLE_PLAIN, "\n");
    for (size_t i = 0; i < MIN(vt_row_length(table->document, "syscalls"), SHOWN_SYSCALLS); i++) {
        const json_object *row = vt_row_item(table->document, "syscalls", i);

        print_figures(table, row, VT_COLUMN_COUNT, out);
        vt_print(out, VT_STYLE_PLAIN, "system calls: %s\n", vt_row_text(row, "syscall"));
    }
    vt_table_print_notes(table, out);
}
