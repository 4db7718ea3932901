#include "decoder/values/series.h"

/* How many distinct values each kind of profile counts exactly. */
#define SERIES_LIMIT 4096
#define PATH_LIMIT 256
#define CONTEXT_LIMIT 32

static void series_free(void *data)
{
    struct vt_series *series = data;

    vt_distribution_free(series->all);
    g_clear_pointer(&series->by_context, g_hash_table_unref);
    g_ptr_array_unref(series->routines);
    g_free(series);
}

struct vt_series_set *vt_series_set_new(void)
{
    struct vt_series_set *set = g_new(struct vt_series_set, 1);

    set->series = g_ptr_array_new_with_free_func(series_free);
    set->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    set->by_site = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    set->by_path = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return set;
}

void vt_series_set_free(struct vt_series_set *set)
{
    g_hash_table_unref(set->by_path);
    g_hash_table_unref(set->by_site);
    g_hash_table_unref(set->by_name);
    g_ptr_array_unref(set->series);
    g_free(set);
}

static struct vt_series *series_of(struct vt_series_set *set, const struct vt_recorded_site *where,
                                   const struct vt_field *field)
{
    g_autofree char *key = g_strdup_printf("%s\n%s\n%s\n%d", where->file->name, field->scope,
                                           field->name, field->type);
    struct vt_series *series = g_hash_table_lookup(set->by_name, key);

    if (!series) {
        series = g_new(struct vt_series, 1);
        *series = (struct vt_series){set->series->len,
                                     where->file,
                                     where->site,
                                     field,
                                     .all = vt_distribution_new(field, SERIES_LIMIT),
                                     .routines = g_ptr_array_new()};
        g_ptr_array_add(set->series, series);
        g_hash_table_insert(set->by_name, g_steal_pointer(&key), series);
    }
    if (series->field->unavailable)
        series->all->field = series->field = field;
    if (field->unavailable)
        series->unavailable = field->unavailable;
    return series;
}

struct vt_series **vt_series_of_site(struct vt_series_set *set,
                                     const struct vt_recorded_site *where)
{
    struct vt_series **list = g_hash_table_lookup(set->by_site, where);

    if (list)
        return list;
    list = g_new0(struct vt_series *, where->site->fields->len + 1);
    for (guint i = 0; i < where->site->fields->len; i++)
        list[i] = series_of(set, where, vt_site_field(where->site, i));
    g_hash_table_insert(set->by_site, (void *)where, list);
    return list;
}

void vt_series_add_in_context(struct vt_series *series, const struct vt_context *context,
                              struct vt_value value, double weight)
{
    if (!series->by_context)
        series->by_context =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vt_distribution_free);

    struct vt_distribution *distribution = g_hash_table_lookup(series->by_context, context);

    if (!distribution) {
        distribution = vt_distribution_new(series->field, CONTEXT_LIMIT);
        g_hash_table_insert(series->by_context, (void *)context, distribution);
    }
    distribution->field = series->field;
    vt_distribution_add(distribution, value, weight);
}

static void share_clear(void *share)
{
    vt_distribution_free(((struct vt_series_share *)share)->distribution);
}

static GArray *shares_new(void)
{
    GArray *shares = g_array_new(FALSE, FALSE, sizeof(struct vt_series_share));

    g_array_set_clear_func(shares, share_clear);
    return shares;
}

static struct vt_distribution *share_of(GArray *shares, const struct vt_series *series)
{
    const struct vt_series_share *all = (const struct vt_series_share *)shares->data;
    guint place = 0;

    while (place < shares->len && all[place].series->index < series->index)
        place++;
    if (place == shares->len || all[place].series != series) {
        struct vt_series_share share = {series, vt_distribution_new(series->field, PATH_LIMIT)};

        g_array_insert_val(shares, place, share);
    }
    return g_array_index(shares, struct vt_series_share, place).distribution;
}

void vt_series_add_on_path(struct vt_series_set *set, const struct vt_series *series,
                           const struct vt_path *path, struct vt_value value, double weight)
{
    GArray *shares = g_hash_table_lookup(set->by_path, path);

    if (!shares) {
        shares = shares_new();
        g_hash_table_insert(set->by_path, (void *)path, shares);
    }
    vt_distribution_add(share_of(shares, series), value, weight);
}

GArray *vt_series_on_paths(const struct vt_series_set *set, const struct vt_path *const *paths,
                           size_t count)
{
    GArray *merged = shares_new();

    for (size_t i = 0; i < count; i++) {
        GArray *shares = g_hash_table_lookup(set->by_path, paths[i]);

        for (guint j = 0; shares && j < shares->len; j++) {
            const struct vt_series_share *share = &g_array_index(shares, struct vt_series_share, j);

            vt_distribution_merge(share_of(merged, share->series), share->distribution);
        }
    }
    return merged;
}
