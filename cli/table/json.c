#include "cli/table/table.h"

/* One row to a line, so that line-based tools can read it too. */
void vt_table_print_json(struct vt_table *table, struct vt_out *out)
{
    struct json_object_iter field;

    vt_row_set(table->document, "exact", json_object_new_boolean(table->exact));
    fputc('{', out->file);
    json_object_object_foreachC(table->document, field)
    {
        if (field.val != table->rows)
            fprintf(out->file, "\"%s\": %s, ", field.key, vt_row_json(field.val));
    }
    fputs("\"rows\": [", out->file);
    for (size_t i = 0; i < vt_table_length(table); i++)
        fprintf(out->file, "%s\n%s", i ? "," : "", vt_row_json(vt_table_row(table, i)));
    fputs("\n]}\n", out->file);
}
