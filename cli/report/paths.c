#include "cli/report/paths.h"

#include "cli/reading/route.h"
#include "cli/report/view.h"
#include "decoder/views/place.h"
#include "lib/base/units.h"

#define SHOWN_VALUES 6
#define SHOWN_COMMONEST 3
#define VALUE_INDENT 11

static const struct vt_column columns[] = {
    {"share", "share", VT_COLUMN_SHARE},
    {"count", "count", VT_COLUMN_COUNT},
    {"instructions", "instructions", VT_COLUMN_COUNT},
    {"time_ns", "time", VT_COLUMN_TIME},
    {"function", "function", VT_COLUMN_NAME},
    {"route", "path"},
    {"module"},
    {"file"},
    {"function_line"},
    {"lines"},
    {"from"},
    {"to"},
    {"values"},
    {0},
};

void vt_paths_need(struct vt_reading *reading)
{
    vt_reading_need(reading,
                    VT_NEED_PATHS |
                        (reading->options.ranking == VT_BY_INSTRUCTIONS ? 0 : VT_NEED_EDGES));
}

struct vt_merged_paths *vt_paths_rank(struct vt_reading *reading)
{
    g_autoptr(vt_counts) counts =
        reading->options.ranking == VT_BY_INSTRUCTIONS ? NULL : vt_counts_new(reading->functions);

    return vt_merged_paths_new(reading->functions, counts, reading->options.ranking);
}

void vt_row_set_path(json_object *row, const struct vt_reading *reading,
                     const struct vt_merged_path *merged, struct vt_path_values *values)
{
    static const char *const starts[] = {"entry", "loop", "middle"};
    static const char *const ends[] = {"return", "loop", "cut"};
    const struct vt_path *path = merged->copies[0];
    struct vt_source_frame entry = vt_file_outer_frame(path->routine->file, path->routine->entry);
    g_autoptr(GArray) steps = vt_path_steps(path);
    g_autofree char *route = vt_route_with_end(path, steps);

    vt_row_set_text(row, "function", vt_routine_name(path->routine));
    vt_row_set_text(row, "module", path->routine->file->name);
    vt_row_set_count(row, "count", merged->count);
    vt_row_set_count(row, "instructions", merged->cost.instructions);
    vt_row_set_real(row, "share", vt_reading_share(reading, merged->cost));
    if (reading->options.ranking != VT_BY_INSTRUCTIONS)
        vt_row_set_count(row, "time_ns", vt_reading_rank(reading, merged->cost));
    vt_row_set_text(row, "file", entry.file);
    vt_row_set(row, "function_line", entry.line ? json_object_new_uint64(entry.line) : NULL);
    vt_list_add_lines(vt_row_add_list(row, "lines"), steps);
    vt_row_set_text(row, "from", starts[path->start]);
    vt_row_set_text(row, "to", ends[path->end]);
    vt_row_set_text(row, "route", route);
    vt_path_values_set(values, merged->copies, merged->copy_count, row);
}

void vt_paths_add_rows(struct vt_reading *reading, struct vt_path_values *values,
                       struct vt_table *table)
{
    g_autoptr(vt_merged_paths) paths = vt_paths_rank(reading);

    for (guint i = 0; i < paths->list->len; i++) {
        const struct vt_merged_path *path = &g_array_index(paths->list, struct vt_merged_path, i);
        json_object *row =
            vt_reading_selects(reading, path->function->routine) ? vt_table_add(table) : NULL;

        if (row)
            vt_row_set_path(row, reading, path, values);
    }
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    g_autoptr(vt_path_values) values = vt_path_values_new(reading);

    vt_paths_need(reading);
    if (!vt_reading_run(reading, error))
        return false;
    vt_paths_add_rows(reading, values, table);
    return true;
}

static void print_value(const json_object *value, struct vt_out *out)
{
    uint64_t samples = vt_row_count(value, "samples");
    g_autofree char *count = vt_format_count(samples);
    bool constant = vt_row_length(value, "top") == 1;

    if (constant)
        vt_print(out, VT_STYLE_VALUE, "%s = %s", vt_row_text(value, "name"),
                 vt_row_text(vt_row_item(value, "top", 0), "value"));
    else
        vt_print(out, VT_STYLE_VALUE, "%s = %s … %s", vt_row_text(value, "name"),
                 vt_row_text(value, "min"), vt_row_text(value, "max"));
    vt_print(out, VT_STYLE_DIM, "  (%s %s", count, samples == 1 ? "sample" : "samples");
    for (size_t i = 0; !constant && i < MIN(vt_row_length(value, "top"), SHOWN_COMMONEST); i++) {
        const json_object *top = vt_row_item(value, "top", i);

        if (vt_row_real(top, "share") >= 0.1 && vt_row_count(top, "count") > 1)
            vt_print(out, VT_STYLE_DIM, "%s %.0f%% are %s", i ? "," : ";",
                     100 * vt_row_real(top, "share"), vt_row_text(top, "value"));
    }
    vt_print(out, VT_STYLE_DIM, ")\n");
}

void vt_print_values(const json_object *row, unsigned indent, size_t most, struct vt_out *out)
{
    size_t count = vt_row_length(row, "values");

    for (size_t i = 0; i < count; i++) {
        vt_print(out, VT_STYLE_PLAIN, "%*s", (int)indent, "");
        if (i == most && count > most + 1) {
            vt_print(out, VT_STYLE_DIM, "… and %zu more values\n", count - most);
            break;
        }
        print_value(vt_row_item(row, "values", i), out);
    }
}

static void print_path_values(G_GNUC_UNUSED const struct vt_table *table, const json_object *row,
                              struct vt_out *out)
{
    vt_print_values(row, VALUE_INDENT, SHOWN_VALUES, out);
}

static void print(const struct vt_table *table, struct vt_out *out)
{
    vt_table_print_rows(table, print_path_values, out);
}

const struct vt_view vt_paths_view = {
    "paths",        "The hottest paths through each function, with the values seen on them",
    columns,        20,
    build,          print,
    .streams = true};
