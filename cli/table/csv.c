#include <string.h>

#include "cli/table/table.h"

/* A spreadsheet would run such text as a formula. */
static bool looks_like_formula(const char *text)
{
    char *end;

    text += strspn(text, " ");
    if (!*text || !strchr("=+-@", *text))
        return false;
    g_ascii_strtod(text, &end);
    return *end;
}

static void print_cell(json_object *value, FILE *file)
{
    if (!value)
        return;

    bool is_text = json_object_is_type(value, json_type_string);
    const char *text = is_text ? json_object_get_string(value) : vt_row_json(value);
    const char *quote = strpbrk(text, ",;\"") ? "\"" : "";

    fprintf(file, "%s%s", quote, looks_like_formula(text) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            fputc_unlocked('"', file);
        fputc_unlocked(*text, file);
    }
    fputs(quote, file);
}

void vt_table_print_csv(const struct vt_table *table, struct vt_out *out)
{
    if (!table->drained) {
        for (const struct vt_column *column = table->columns; column->field; column++)
            fprintf(out->file, "%s,", column->field);
        fputs("exact\n", out->file);
    }
    for (size_t i = 0; i < vt_table_length(table); i++) {
        for (const struct vt_column *column = table->columns; column->field; column++) {
            print_cell(json_object_object_get(vt_table_row(table, i), column->field), out->file);
            fputc(',', out->file);
        }
        fputs(table->exact ? "true\n" : "false\n", out->file);
    }
}
