#include "cli/values/profile.h"

#define TOP_IN_TEXT 3

static void set_value(json_object *row, const char *name, const struct vt_field *field,
                      const struct vt_value *value)
{
    g_autofree char *text = value ? vt_value_format(field, *value) : NULL;

    vt_row_set_text(row, name, text);
}

void vt_row_set_profile(json_object *row, const struct vt_field *field,
                        const struct vt_distribution *distribution, guint top)
{
    g_autoptr(GPtrArray) tallies = vt_distribution_top(distribution, top);
    const struct vt_tally *const *commonest = (const struct vt_tally *const *)tallies->pdata;

    vt_row_set_count(row, "samples", distribution->samples);
    vt_row_set_count(row, "distinct", vt_distribution_distinct(distribution));
    vt_row_set_real(row, "invariance",
                    tallies->len ? commonest[0]->weight / distribution->weight : 0);
    set_value(row, "min", field, distribution->has_range ? &distribution->min : NULL);
    set_value(row, "max", field, distribution->has_range ? &distribution->max : NULL);

    json_object *list = vt_row_add_list(row, "top");

    for (guint i = 0; i < tallies->len; i++) {
        json_object *item = vt_list_add_object(list);

        set_value(item, "value", field, &commonest[i]->value);
        vt_row_set_count(item, "count", commonest[i]->count);
        vt_row_set_real(item, "share", commonest[i]->weight / distribution->weight);
    }
}

void vt_row_set_commonest(json_object *row)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t i = 0; i < MIN(vt_row_length(row, "top"), TOP_IN_TEXT); i++) {
        const json_object *item = vt_row_item(row, "top", i);

        /* Among values that each came once, none is the commonest. */
        if (vt_row_count(item, "count") == 1 && vt_row_count(row, "distinct") > TOP_IN_TEXT)
            break;
        g_string_append_printf(text, "%s%s", i ? ", " : "", vt_row_text(item, "value"));
        if (vt_row_count(row, "distinct") > 1)
            g_string_append_printf(text, " (%.0f%%)", 100 * vt_row_real(item, "share"));
    }
    vt_row_set_text(row, "commonest", text->str);
}

void vt_row_set_histogram(json_object *row, const struct vt_distribution *distribution)
{
    json_object *list = vt_row_add_list(row, "histogram");

    if (distribution->field->type == VT_FIELD_POINTER)
        return;

    g_autoptr(GArray) buckets = vt_distribution_histogram(distribution);

    for (guint i = 0; i < buckets->len; i++) {
        const struct vt_bucket *bucket = &g_array_index(buckets, struct vt_bucket, i);
        json_object *item = vt_list_add_object(list);
        g_autofree char *from = g_strdup_printf("%.0f", bucket->low);
        g_autofree char *to = g_strdup_printf("%.0f", bucket->high);

        vt_row_set_text(item, "from", from);
        vt_row_set_text(item, "to", to);
        vt_row_set_real(item, "share", bucket->weight / distribution->weight);
    }
}

struct vt_join *vt_reading_join(struct vt_reading *reading, struct vt_join_options options)
{
    options.ranking = reading->options.ranking;

    struct vt_join *join = vt_join_new(&options);

    for (size_t i = 0; i < reading->input_count; i++)
        vt_join_follow(join, reading->inputs[i].flow, &reading->options.flow);
    return join;
}

GPtrArray *vt_join_calls_of(const struct vt_join *join, struct vt_reading *reading,
                            const struct vt_merged_function *function, struct vt_census *census)
{
    GPtrArray *calls = g_ptr_array_new();

    for (size_t i = 0; i < reading->input_count; i++) {
        GPtrArray *routines = reading->inputs[i].flow->routines;

        for (guint j = 0; j < routines->len; j++) {
            const struct vt_routine *routine = routines->pdata[j];
            const struct vt_call_set *set = routine->entry == function->routine->entry
                                                ? g_hash_table_lookup(join->calls, routine)
                                                : NULL;

            if (!set || vt_reading_function(reading, routine) != function)
                continue;
            g_ptr_array_extend(calls, set->calls, NULL, NULL);
            for (size_t k = 0; census && k < VT_CENSUS_SIZE; k++)
                census->calls[k] += set->census.calls[k];
        }
    }
    return calls;
}

static int compare_functions(const void *left, const void *right, void *reading)
{
    const struct vt_merged_function *a = *(const struct vt_merged_function *const *)left;
    const struct vt_merged_function *b = *(const struct vt_merged_function *const *)right;

    return vt_descending(vt_reading_rank(reading, a->total), vt_reading_rank(reading, b->total))
               ?: vt_descending(b->index, a->index);
}

GPtrArray *vt_costliest_functions(struct vt_reading *reading, double min_share)
{
    GPtrArray *functions = g_ptr_array_new();

    for (guint i = 0; i < reading->functions->list->len; i++) {
        const struct vt_merged_function *function = reading->functions->list->pdata[i];

        if (vt_reading_share(reading, function->total) >= min_share &&
            vt_reading_selects(reading, function->routine))
            g_ptr_array_add(functions, (void *)function);
    }
    g_ptr_array_sort_with_data(functions, compare_functions, reading);
    return functions;
}
