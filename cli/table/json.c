#include "cli/table/table.h"

/* One row to a line, so that line-based tools can read it too. */
void vt_table_print_json_rows(const struct vt_table *table, struct vt_out *out)
{
    if (!table->drained)
        fprintf(out->file, "{\"format\": 1, \"view\": \"%s\", \"exact\": %s, \"rows\": [",
                table->name, table->exact ? "true" : "false");
    for (size_t i = 0; i < vt_table_length(table); i++) {
        fputs(table->drained + i ? ",\n" : "\n", out->file);
        fputs(vt_row_json(vt_table_row(table, i)), out->file);
    }
}

void vt_table_print_json(const struct vt_table *table, struct vt_out *out)
{
    struct json_object_iter field;

    vt_table_print_json_rows(table, out);
    fputs("\n]", out->file);
    if (table->omitted)
        fprintf(out->file, ", \"omitted\": %zu", table->omitted);
    json_object_object_foreachC(table->document, field)
    {
        if (field.val != table->rows)
            fprintf(out->file, ", \"%s\": %s", field.key, vt_row_json(field.val));
    }
    fputs("}\n", out->file);
}
