/*
 * What a view produces: rows in rank order, which a renderer then shows as text, JSON, CSV or
 * HTML. A view never knows which.
 */
#pragma once

#include "cli/base/out.h"
#include "cli/table/row.h"
#include "lib/base/auto.h"

enum vt_column_kind {
    VT_COLUMN_TEXT,
    VT_COLUMN_NUMBER, /* an id or a line */
    VT_COLUMN_COUNT,  /* with separators, and marked if counts are estimates */
    VT_COLUMN_TIME,   /* nanoseconds */
    VT_COLUMN_SHARE,  /* 0 to 1, shown as a percentage */
    VT_COLUMN_NAME,   /* a function's: see vt_short_name() */
};

/* A list ends with {0}. It names every field, since it is also the header of the CSV. */
struct vt_column {
    const char *field;
    const char *heading; /* NULL leaves it out of the text */
    enum vt_column_kind kind;
};

struct vt_table {
    const char *name;
    const struct vt_column *columns;
    json_object *document; /* "rows", "notes", and any facts that the view adds for all its rows */
    json_object *rows;
    size_t limit;
    size_t omitted; /* rows that came past the limit */
    bool exact;
    bool estimated; /* counts are scaled up from bursts */
    /* If set, it is given the rows in batches, and they are then dropped. */
    void (*drain)(struct vt_table *table, void *data);
    void *drain_data;
    size_t drained;
};

/* A @limit of 0 keeps every row. The table starts exact. */
struct vt_table *vt_table_new(const char *name, const struct vt_column *columns, size_t limit);
void vt_table_free(struct vt_table *table);
VT_DEFINE_AUTO(vt_table, vt_table_free)

/* A new row to fill, or NULL once the table is full. Keep calling, so that it counts the rest. */
json_object *vt_table_add(struct vt_table *table);

size_t vt_table_length(const struct vt_table *table);
json_object *vt_table_row(const struct vt_table *table, size_t index);

/* Something that a reader of the figures must know. Every renderer shows it, once. */
void vt_table_note(struct vt_table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* For output that has no place for them: to standard error. */
void vt_table_say_notes(const struct vt_table *table);

/* The JSON is what any number of calls of the first print, and then one of the second. */
void vt_table_print_json_rows(const struct vt_table *table, struct vt_out *out);
void vt_table_print_json(const struct vt_table *table, struct vt_out *out);

/* Lists are cells of JSON. Each row ends with `exact`. It may be called for each batch. */
void vt_table_print_csv(const struct vt_table *table, struct vt_out *out);

/* Prints more lines below a row. */
typedef void vt_detail_fn(const struct vt_table *table, const json_object *row, struct vt_out *out);

/*
 * Aligned columns under their headings, and under each row the lines in its "below". A column with
 * no value is left out. @detail may be NULL.
 */
void vt_table_print_rows(const struct vt_table *table, vt_detail_fn *detail, struct vt_out *out);

/* What ends any text: how many rows were left out, and the notes. */
void vt_table_print_notes(const struct vt_table *table, struct vt_out *out);

/* @name with its template arguments folded, if it is long: "map<…>::find". Free it with g_free().
 */
char *vt_short_name(const char *name);

/* A field as the text shows it. Free it with g_free(). */
char *vt_table_format(const struct vt_table *table, const json_object *row, const char *field,
                      enum vt_column_kind kind);
