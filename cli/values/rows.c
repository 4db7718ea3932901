#include "cli/values/rows.h"

#include "cli/values/profile.h"

#define TOP_VALUES 16

struct vt_path_values {
    struct vt_reading *reading;
    struct vt_join *join;
};

struct vt_path_values *vt_path_values_new(struct vt_reading *reading)
{
    struct vt_path_values *values = g_new(struct vt_path_values, 1);

    *values =
        (struct vt_path_values){reading, vt_reading_join(reading, (struct vt_join_options){0})};
    return values;
}

void vt_path_values_free(struct vt_path_values *values)
{
    vt_join_free(values->join);
    g_free(values);
}

static void add_item(json_object *list, const struct vt_series *series,
                     const struct vt_distribution *distribution)
{
    json_object *item = vt_list_add_object(list);

    vt_row_set_text(item, "function", series->field->scope);
    vt_row_set_text(item, "name", series->field->name);
    vt_row_set_profile(item, series->field, distribution, TOP_VALUES);
    vt_row_set_histogram(item, distribution);
}

void vt_path_values_set(struct vt_path_values *values, const struct vt_path *const *paths,
                        size_t count, json_object *row)
{
    g_autoptr(GArray) shares = vt_series_on_paths(values->join->set, paths, count);
    json_object *list = vt_row_add_list(row, "values");

    for (guint i = 0; i < shares->len; i++) {
        const struct vt_series_share *share = &g_array_index(shares, struct vt_series_share, i);

        add_item(list, share->series, share->distribution);
    }
}

void vt_function_values_set(struct vt_path_values *values,
                            const struct vt_merged_function *function, json_object *row)
{
    GPtrArray *all = values->join->set->series;
    json_object *list = vt_row_add_list(row, "values");

    for (guint i = 0; i < all->len; i++) {
        const struct vt_series *series = all->pdata[i];

        for (guint j = 0; j < series->routines->len; j++) {
            const struct vt_routine *routine = series->routines->pdata[j];

            if (routine->entry == function->routine->entry &&
                vt_reading_function(values->reading, routine) == function) {
                add_item(list, series, series->all);
                break;
            }
        }
    }
}

struct vt_value_totals vt_path_values_totals(struct vt_path_values *values)
{
    vt_join_finish(values->join);
    return (struct vt_value_totals){values->join->samples, values->join->joined,
                                    values->join->lost};
}
