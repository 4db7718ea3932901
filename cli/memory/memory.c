/* `vtrace report memory`. */
#include <inttypes.h>
#include <math.h>

#include "cli/memory/common.h"
#include "cli/reading/route.h"
#include "cli/report/view.h"
#include "decoder/memory/locality.h"
#include "decoder/memory/reuse.h"

/* For a recording from a machine that did not tell of its caches. */
#define COMMON_CACHES "32K:8:64,1M:16:64,32M:16:64"
#define MIN_STRIDE_SHARE 0.25
/* In the ranking, a miss counts this many times as much as one in the level before. */
#define LEVEL_COST 4

static const struct vt_column columns[] = {
    {"accesses", "accesses", VT_COLUMN_COUNT},
    {"rates", "misses by level"},
    {"typical_reuse", "reuse", VT_COLUMN_NUMBER},
    {"stride", "stride", VT_COLUMN_NUMBER},
    {"touched", "working set", VT_COLUMN_NUMBER},
    {"place", "where"},
    {"function", "function", VT_COLUMN_NAME},
    {"object", "object"},
    {"file"},
    {"line"},
    {"address"},
    {"writes"},
    {"misses"},
    {"caches"},
    {"reuse"},
    {"spatial"},
    {"stride_share"},
    {"working_set"},
    {0},
};

struct group {
    const struct vt_routine *routine; /* NULL for an object */
    const struct vt_file *file;
    uint64_t offset;
    const struct vt_loop *loop;
    struct vt_locality locality;
};

struct survey {
    struct vt_reading *reading;
    const char *names[VT_MAX_HIERARCHIES];
    struct vt_hierarchy hierarchies[VT_MAX_HIERARCHIES];
    size_t count;
    GHashTable *by_key;
    GPtrArray *groups;
    struct vt_locality total;
};

static bool choose_caches(struct survey *survey, GError **error)
{
    const GPtrArray *given = survey->reading->options.caches;
    const char *recorded = vt_model_property(survey->reading->inputs->model, "caches");

    if (given->len > VT_MAX_HIERARCHIES)
        return vt_fail(error, VT_ERROR_USAGE, "--cache: give at most %d", VT_MAX_HIERARCHIES);
    if (!recorded || !vt_hierarchy_parse(recorded, survey->hierarchies, NULL))
        recorded = COMMON_CACHES;
    for (survey->count = 0; survey->count < MAX(given->len, 1); survey->count++) {
        survey->names[survey->count] = given->len ? given->pdata[survey->count] : recorded;
        if (!vt_hierarchy_parse(survey->names[survey->count], &survey->hierarchies[survey->count],
                                error)) {
            g_prefix_error(error, "--cache: ");
            return false;
        }
    }
    return true;
}

/* Takes over @key. */
static void add(struct survey *survey, char *key, struct group place,
                const struct vt_locality *locality)
{
    struct group *group = g_hash_table_lookup(survey->by_key, key);

    if (group) {
        g_free(key);
    } else {
        g_hash_table_insert(survey->by_key, key, group = g_memdup2(&place, sizeof(place)));
        g_ptr_array_add(survey->groups, group);
    }
    vt_locality_merge(&group->locality, locality);
}

/* By routine and offset, each instruction's innermost loop. */
static void map_loops(const struct vt_flow *flow, struct vt_dict *loops)
{
    for (guint i = 0; i < flow->loops->len; i++) {
        struct vt_loop *loop = flow->loops->pdata[i];

        for (guint j = 0; j < loop->body->len; j++) {
            uint64_t offset = g_array_index(loop->body, uint64_t, j);
            const struct vt_loop *known = vt_dict_get(loops, loop->routine, offset);

            if (!known)
                vt_dict_put(loops, loop->routine, offset, loop);
            else if (known->depth < loop->depth)
                vt_dict_slot(loops, (uintptr_t)loop->routine, offset)->value = loop;
        }
    }
}

static void add_site(struct survey *survey, const struct vt_locality_site *site,
                     const struct vt_dict *loops)
{
    struct vt_reading *reading = survey->reading;
    const struct vt_data_insn *insn = &site->insn;
    struct group place = {insn->routine, insn->file, insn->offset,
                          vt_dict_get(loops, insn->routine, insn->offset)};

    vt_locality_merge(&survey->total, site->locality);
    if (reading->options.grouping == VT_BY_LINE) {
        add(survey, vt_line_key(reading, insn), place, site->locality);
    } else if (place.loop || reading->options.grouping == VT_BY_FUNCTION) {
        place.offset = place.loop ? place.loop->header : insn->routine->entry;
        add(survey,
            g_strdup_printf("%u %" PRIu64, vt_reading_function(reading, insn->routine)->index,
                            place.offset),
            place, site->locality);
    }
}

static void add_object(struct survey *survey, const struct vt_locality *locality)
{
    vt_locality_merge(&survey->total, locality);
    add(survey,
        vt_format_object((const struct vt_object *)locality->objects.keys[0]) ?: g_strdup(""),
        (struct group){0}, locality);
}

static void survey_input(struct survey *survey, const struct vt_localities *localities,
                         const struct vt_flow *flow, struct vt_table *table)
{
    const GPtrArray *sites = localities->accesses.insns;
    uint64_t forgotten = localities->forgotten;
    struct vt_dict loops = {0};

    if (survey->reading->options.grouping == VT_BY_LOOP)
        map_loops(flow, &loops);
    for (guint i = 0; i < sites->len; i++) {
        const struct vt_locality_site *site = sites->pdata[i];

        if (site->locality && vt_reading_selects(survey->reading, site->insn.routine))
            add_site(survey, site, &loops);
    }
    vt_dict_clear(&loops);
    for (guint i = 0; i < localities->by_object->len; i++)
        if (localities->by_object->pdata[i])
            add_object(survey, localities->by_object->pdata[i]);
    vt_accesses_qualify(&localities->accesses, flow, table);
    table->exact &= !forgotten;
    if (forgotten)
        vt_table_note(table,
                      "a thread touched more than the %d MiB that can be followed at once, so its "
                      "earlier uses were dropped %" PRIu64 " times, and later ones count as first",
                      VT_REUSE_MAX_LINES >> (20 - VT_REUSE_LINE_BITS), forgotten);
    if (localities->accesses.estimated)
        vt_table_note(table, "caches see only the windows, so misses in large ones are too high, "
                             "and reuse across windows counts as a first use");
}

static double cost_of(const struct vt_locality *locality)
{
    double cost = 0;

    for (size_t level = VT_CACHE_LEVELS; level--;)
        cost = cost * LEVEL_COST + locality->misses[0][level];
    return cost + locality->accesses * 1e-9;
}

static int compare_groups(const void *left, const void *right)
{
    double a = cost_of(&(*(struct group *const *)left)->locality);
    double b = cost_of(&(*(struct group *const *)right)->locality);

    return (a < b) - (a > b);
}

/* The last bucket has no upper bound, and for reuse no lower one either. */
static void set_histogram(json_object *row, const char *field, const double *buckets, size_t count,
                          bool last_is_first_use)
{
    json_object *list = vt_row_add_list(row, field);

    for (size_t i = 0; i < count; i++) {
        json_object *item = buckets[i] > 0 ? vt_list_add_object(list) : NULL;
        bool last = i + 1 == count;

        if (!item)
            continue;
        vt_row_set(item, "from",
                   last && last_is_first_use ? NULL : json_object_new_uint64(1ULL << i >> 1));
        vt_row_set(item, "to", last ? NULL : json_object_new_uint64((1ULL << i) - 1));
        vt_row_set_count(item, "count", llround(buckets[i]));
    }
}

static void set_misses(json_object *row, const struct survey *survey,
                       const struct vt_locality *locality, size_t hierarchy)
{
    json_object *list = vt_row_add_list(row, "misses");

    for (unsigned level = 0; level < survey->hierarchies[hierarchy].count; level++)
        vt_list_add_count(list, llround(locality->misses[hierarchy][level]));
}

static void set_locality(json_object *row, const struct survey *survey,
                         struct vt_locality *locality)
{
    uint64_t stride;
    double share = vt_votes_take(&locality->strides, &stride);

    vt_row_set_count(row, "accesses", llround(locality->accesses));
    vt_row_set_count(row, "writes", llround(locality->writes));
    set_misses(row, survey, locality, 0);

    json_object *caches = vt_row_add_list(row, "caches");

    for (size_t i = 0; i < survey->count; i++) {
        json_object *item = vt_list_add_object(caches);

        vt_row_set_text(item, "cache", survey->names[i]);
        set_misses(item, survey, locality, i);
    }
    set_histogram(row, "reuse", locality->reuse, VT_REUSE_BUCKETS, true);
    set_histogram(row, "spatial", locality->spatial, VT_SPATIAL_BUCKETS, false);
    vt_row_set(row, "stride",
               share >= MIN_STRIDE_SHARE ? json_object_new_int64((int64_t)stride) : NULL);
    vt_row_set_real(row, "stride_share", share >= MIN_STRIDE_SHARE ? share : NAN);
    vt_row_set_count(row, "working_set", vt_locality_working_set(locality));
}

static void set_row(json_object *row, struct survey *survey, struct group *group)
{
    uint64_t key;

    vt_votes_take(&group->locality.objects, &key);

    g_autofree char *object = vt_format_object((const struct vt_object *)key);

    if (group->loop)
        vt_row_set_loop(row, survey->reading, group->loop);
    else if (group->routine)
        vt_row_set_code(row, group->routine, group->file, group->offset);
    vt_row_set_text(row, "object", object ?: group->routine ? NULL : "unknown");
    set_locality(row, survey, &group->locality);
}

static bool selects(const void *reading, const struct vt_routine *routine)
{
    return vt_reading_selects(reading, routine);
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)vt_localities_free);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GPtrArray) groups = g_ptr_array_new();
    struct survey survey = {reading, .by_key = by_key, .groups = groups};
    enum vt_grouping grouping = reading->options.grouping;

    if (!choose_caches(&survey, error) || !vt_reading_need_operands(reading, error))
        return false;
    for (size_t i = 0; i < reading->input_count; i++)
        g_ptr_array_add(all, vt_localities_new(reading->inputs[i].flow,
                                               (struct vt_locality_options){
                                                   survey.hierarchies, survey.count,
                                                   grouping == VT_BY_OBJECT ? selects : NULL,
                                                   reading, reading->options.flow.jobs}));
    vt_reading_need(reading, grouping == VT_BY_LOOP ? VT_NEED_LOOPS : 0);
    if (!(grouping == VT_BY_LOOP ? vt_reading_count : vt_reading_run)(reading, error))
        return false;
    for (size_t i = 0; i < reading->input_count; i++) {
        vt_localities_settle(all->pdata[i]);
        survey_input(&survey, all->pdata[i], reading->inputs[i].flow, table);
    }
    g_ptr_array_sort(groups, compare_groups);
    for (guint i = 0; i < groups->len; i++) {
        json_object *row = vt_table_add(table);

        if (row)
            set_row(row, &survey, groups->pdata[i]);
    }
    set_locality(vt_row_add_object(table->document, "total"), &survey, &survey.total);
    return true;
}

/* Each level's misses as a share of @accesses. */
static char *format_rates(const json_object *cache, uint64_t accesses)
{
    GString *text = g_string_new(NULL);

    for (size_t i = 0; i < vt_row_length(cache, "misses"); i++)
        g_string_append_printf(text, "%s%5.1f%%", i ? " " : "",
                               100 * json_object_get_double(vt_row_item(cache, "misses", i)) /
                                   (double)MAX(accesses, 1));
    return g_string_free(text, FALSE);
}

static char *format_bucket(const json_object *bucket)
{
    if (!json_object_object_get(bucket, "from"))
        return g_strdup("first");
    if (!json_object_object_get(bucket, "to"))
        return g_strdup_printf("≥%" PRIu64, vt_row_count(bucket, "from"));
    return g_strdup_printf("≤%" PRIu64, vt_row_count(bucket, "to"));
}

static void condense(json_object *row)
{
    uint64_t accesses = vt_row_count(row, "accesses"), seen = 0;
    g_autofree char *rates = format_rates(row, accesses), *median = NULL;
    g_autofree char *touched =
        g_format_size_full(vt_row_count(row, "working_set"), G_FORMAT_SIZE_IEC_UNITS);
    json_object *below = vt_row_add_list(row, "below");

    for (size_t i = 0; !median && i < vt_row_length(row, "reuse"); i++)
        if (2 * (seen += vt_row_count(vt_row_item(row, "reuse", i), "count")) >= accesses)
            median = format_bucket(vt_row_item(row, "reuse", i));
    vt_row_set_text(row, "rates", rates);
    vt_row_set_text(row, "typical_reuse", median);
    vt_row_set_text(row, "touched", touched);
    for (size_t i = 1; i < vt_row_length(row, "caches"); i++) {
        g_autofree char *other = format_rates(vt_row_item(row, "caches", i), accesses);
        g_autofree char *line = g_strdup_printf(
            "%s with %s", other, vt_row_text(vt_row_item(row, "caches", i), "cache"));

        vt_list_add_text(below, line);
    }
}

static void print_histogram(const json_object *total, const char *field, const char *title,
                            struct vt_out *out)
{
    vt_print(out, VT_STYLE_DIM, "  %s\n", title);
    for (size_t i = 0; i < vt_row_length(total, field); i++) {
        const json_object *bucket = vt_row_item(total, field, i);
        double share = vt_row_real(bucket, "count") / vt_row_real(total, "accesses");
        g_autofree char *name = format_bucket(bucket), *bar = g_strnfill(lround(60 * share), '#');

        if (share >= 0.001)
            vt_print(out, VT_STYLE_PLAIN, "  %*s%s %5.1f%% %s\n", 10 - (int)vt_text_width(name), "",
                     name, 100 * share, bar);
    }
    vt_print(out, VT_STYLE_PLAIN, "\n");
}

static void print(const struct vt_table *table, struct vt_out *out)
{
    const json_object *total = json_object_object_get(table->document, "total");
    g_autofree char *accesses = vt_table_format(table, total, "accesses", VT_COLUMN_COUNT);

    vt_print(out, VT_STYLE_BOLD, "%s accesses\n", accesses);
    for (size_t i = 0; i < vt_row_length(total, "caches"); i++) {
        const json_object *cache = vt_row_item(total, "caches", i);
        g_autofree char *rates = format_rates(cache, vt_row_count(total, "accesses"));

        vt_print(out, VT_STYLE_PLAIN, "  %s miss in %s\n", rates, vt_row_text(cache, "cache"));
    }
    vt_print(out, VT_STYLE_PLAIN, "\n");
    print_histogram(total, "reuse", "other lines used since the last use of the same line", out);
    print_histogram(total, "spatial", "bytes to the nearest of the 8 accesses before", out);
    vt_table_print_rows(table, NULL, out);
}

const struct vt_view vt_memory_view = {"memory",
                                       "Cache misses, reuse distances, strides and working sets",
                                       columns,
                                       20,
                                       build,
                                       print,
                                       .condense = condense};
