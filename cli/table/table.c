#include "cli/table/table.h"

#include <string.h>

#define BATCH_ROWS 256

struct vt_table *vt_table_new(const char *name, const struct vt_column *columns, size_t limit)
{
    struct vt_table *table = g_new(struct vt_table, 1);

    *table =
        (struct vt_table){name, columns, json_object_new_object(), .limit = limit, .exact = true};
    vt_row_add_list(table->document, "notes");
    table->rows = vt_row_add_list(table->document, "rows");
    return table;
}

void vt_table_free(struct vt_table *table)
{
    json_object_put(table->document);
    g_free(table);
}

json_object *vt_table_add(struct vt_table *table)
{
    if (table->drain && vt_table_length(table) == BATCH_ROWS) {
        table->drain(table, table->drain_data);
        table->drained += BATCH_ROWS;
        json_object_array_del_idx(table->rows, 0, BATCH_ROWS);
    }
    if (!table->limit || table->drained + vt_table_length(table) < table->limit)
        return vt_list_add_object(table->rows);
    table->omitted++;
    return NULL;
}

size_t vt_table_length(const struct vt_table *table)
{
    return json_object_array_length(table->rows);
}

json_object *vt_table_row(const struct vt_table *table, size_t index)
{
    return json_object_array_get_idx(table->rows, index);
}

void vt_table_note(struct vt_table *table, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *note = g_strdup_vprintf(format, args);
    va_end(args);

    for (size_t i = 0; i < vt_row_length(table->document, "notes"); i++)
        if (!strcmp(note, json_object_get_string(vt_row_item(table->document, "notes", i))))
            return;
    vt_list_add_text(json_object_object_get(table->document, "notes"), note);
}

void vt_table_say_notes(const struct vt_table *table)
{
    for (size_t i = 0; i < vt_row_length(table->document, "notes"); i++)
        vt_say("%s", json_object_get_string(vt_row_item(table->document, "notes", i)));
}
