#include <string.h>

#include "cli/table/table.h"
#include "lib/base/units.h"

/* One long C++ name should not push every other row's columns off the screen. */
#define MAX_PADDED_WIDTH 48
#define BELOW_INDENT 10

static char *format_share(double share)
{
    if (share > 0 && share < 0.0005)
        return g_strdup("<0.1%");
    return g_strdup_printf("%.1f%%", 100 * share);
}

char *vt_short_name(const char *name)
{
    if (strlen(name) <= MAX_PADDED_WIDTH)
        return g_strdup(name);

    GString *text = g_string_new(NULL);
    unsigned depth = 0;

    while (*name) {
        size_t length = g_str_has_prefix(name, "operator") ? 8 + strspn(name + 8, "<>-=") : 1;

        if (*name == '>' && depth)
            depth--;
        if (!depth)
            g_string_append_len(text, name, (gssize)length);
        if (*name == '<' && !depth++)
            g_string_append(text, "…");
        name += length;
    }
    return g_string_free(text, FALSE);
}

char *vt_table_format(const struct vt_table *table, const json_object *row, const char *field,
                      enum vt_column_kind kind)
{
    if (!json_object_object_get(row, field))
        return g_strdup("");
    switch (kind) {
    case VT_COLUMN_COUNT: {
        g_autofree char *count = vt_format_count(vt_row_count(row, field));

        return g_strconcat(table->estimated ? "~" : "", count, NULL);
    }
    case VT_COLUMN_TIME:
        return vt_format_time(vt_row_count(row, field));
    case VT_COLUMN_SHARE:
        return format_share(vt_row_real(row, field));
    case VT_COLUMN_NAME:
        return vt_short_name(vt_row_text(row, field));
    default:
        return g_strdup(vt_row_text(row, field));
    }
}

struct layout {
    const struct vt_column *column;
    unsigned width;
};

static GArray *lay_out(const struct vt_table *table)
{
    GArray *layouts = g_array_new(FALSE, FALSE, sizeof(struct layout));

    for (const struct vt_column *column = table->columns; column->field; column++) {
        struct layout layout = {column};

        for (size_t i = 0; column->heading && i < vt_table_length(table); i++) {
            g_autofree char *cell =
                vt_table_format(table, vt_table_row(table, i), column->field, column->kind);

            layout.width = MAX(layout.width, vt_text_width(cell));
        }
        if (!layout.width)
            continue;
        layout.width = MAX(MIN(layout.width, MAX_PADDED_WIDTH), vt_text_width(column->heading));
        g_array_append_val(layouts, layout);
    }
    return layouts;
}

static enum vt_style cell_style(const struct vt_column *column, const json_object *row)
{
    if (!row)
        return VT_STYLE_DIM;
    if (column->kind == VT_COLUMN_SHARE && vt_row_real(row, column->field) >= 0.1)
        return VT_STYLE_BOLD;
    return VT_STYLE_PLAIN;
}

/* Prints the headings if @row is NULL. */
static void print_line(const struct vt_table *table, const GArray *layouts, const json_object *row,
                       struct vt_out *out)
{
    int start = 0, printed = 0;

    for (guint i = 0; i < layouts->len; i++) {
        const struct layout *layout = &g_array_index(layouts, struct layout, i);
        const struct vt_column *column = layout->column;
        g_autofree char *cell = row ? vt_table_format(table, row, column->field, column->kind)
                                    : g_strdup(column->heading);
        int at = start + 2;

        if (column->kind != VT_COLUMN_TEXT && column->kind != VT_COLUMN_NAME)
            at += (int)layout->width - (int)vt_text_width(cell);
        if (*cell) {
            printed += fprintf(out->file, "%*s", MAX(at - printed, 2), "");
            printed += vt_print(out, cell_style(column, row), "%s", cell);
        }
        start += 2 + layout->width;
    }
    fputc('\n', out->file);
}

void vt_table_print_rows(const struct vt_table *table, vt_detail_fn *detail, struct vt_out *out)
{
    g_autoptr(GArray) layouts = lay_out(table);

    if (vt_table_length(table))
        print_line(table, layouts, NULL, out);
    else
        vt_print(out, VT_STYLE_PLAIN, "None.\n");
    for (size_t i = 0; i < vt_table_length(table); i++) {
        print_line(table, layouts, vt_table_row(table, i), out);
        for (size_t j = 0; j < vt_row_length(vt_table_row(table, i), "below"); j++)
            vt_print(out, VT_STYLE_VALUE, "%*s%s\n", BELOW_INDENT, "",
                     json_object_get_string(vt_row_item(vt_table_row(table, i), "below", j)));
        if (detail)
            detail(table, vt_table_row(table, i), out);
    }
}

void vt_table_print_notes(const struct vt_table *table, struct vt_out *out)
{
    g_autofree char *omitted = vt_format_count(table->omitted);

    if (table->omitted)
        vt_print(out, VT_STYLE_DIM,
                 "  … and %s more: --top N shows N rows, and --top all every one\n", omitted);
    for (size_t i = 0; i < vt_row_length(table->document, "notes"); i++) {
        if (i == 0 && vt_table_length(table))
            fputc('\n', out->file);
        vt_print(out, table->exact ? VT_STYLE_DIM : VT_STYLE_WARNING, "Note: %s.\n",
                 json_object_get_string(vt_row_item(table->document, "notes", i)));
    }
}
