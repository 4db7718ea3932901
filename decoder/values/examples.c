#include "decoder/values/examples.h"

#include <math.h>

#include "lib/base/units.h"
#include "lib/image/image.h"

/* Fewer calls than this with a requested value, and the default values are the better basis. */
#define ENOUGH_REQUESTED 12
#define LOWEST_ADDRESS (1ULL << 32)
#define HIGHEST_ADDRESS (1ULL << 48)

struct candidate {
    const struct vt_series *series;
    guint calls;
};

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    bool a_requested = a->series->site->requested && a->calls >= ENOUGH_REQUESTED;
    bool b_requested = b->series->site->requested && b->calls >= ENOUGH_REQUESTED;

    if (a_requested != b_requested)
        return b_requested - a_requested;
    if (a->calls != b->calls)
        return a->calls < b->calls ? 1 : -1;
    return a->series->index < b->series->index ? -1 : 1;
}

static GArray *list_candidates(const GPtrArray *calls)
{
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));

    for (guint i = 0; i < calls->len; i++) {
        const struct vt_observed_call *call = calls->pdata[i];

        for (unsigned j = 0; j < call->value_count; j++) {
            struct candidate fresh = {call->values[j].series};
            guint place = 0;

            while (place < candidates->len &&
                   g_array_index(candidates, struct candidate, place).series != fresh.series)
                place++;
            if (place == candidates->len)
                g_array_append_val(candidates, fresh);
            g_array_index(candidates, struct candidate, place).calls +=
                call->values[j].value.state != VT_VALUE_UNAVAILABLE;
        }
    }
    g_array_sort(candidates, compare_candidates);
    return candidates;
}

/* Integers and untyped registers can hold addresses too. */
static bool holds_addresses(const struct vt_series *series, const GPtrArray *examples)
{
    enum vt_field_type type = series->field->type;
    bool some = false;
    bool all = true;

    if (type == VT_FIELD_POINTER || type == VT_FIELD_FLOAT || vt_field_is_text(series->field))
        return type == VT_FIELD_POINTER;
    for (guint i = 0; i < examples->len; i++) {
        const struct vt_call_value *value =
            vt_call_value(((const struct vt_example *)examples->pdata[i])->call, series);
        uint64_t bits = value ? value->value.bits : 0;
        bool like =
            bits >= LOWEST_ADDRESS << (type == VT_FIELD_WORD ? 0 : 14) && bits < HIGHEST_ADDRESS;

        some |= like;
        all &= like || !bits;
    }
    return type == VT_FIELD_WORD ? some : some && all;
}

static void add_feature(struct vt_features *features, const struct vt_series *series,
                        const char *name, GPtrArray *examples)
{
    const char *scope = series->field->scope;
    guint present = 0;

    for (guint i = 0; i < examples->len; i++) {
        struct vt_example *example = examples->pdata[i];
        const struct vt_call_value *value = vt_call_value(example->call, series);

        example->values[features->count] = value ? &value->value : NULL;
        present += value && value->value.state != VT_VALUE_UNAVAILABLE;
    }
    if (!present || 2 * present < examples->len)
        return;

    bool own = strlen(scope) == vt_name_without_clone(name) && g_str_has_prefix(name, scope);

    features->list[features->count++] = (struct vt_feature){
        series,
        own || !strcmp(scope, name) ? g_strdup(series->field->name)
                                    : g_strjoin(":", scope, series->field->name, NULL),
        holds_addresses(series, examples)};
}

int vt_example_compare_cost(const void *left, const void *right)
{
    double a = (*(const struct vt_example *const *)left)->call->cost;
    double b = (*(const struct vt_example *const *)right)->call->cost;

    return (a > b) - (a < b);
}

GPtrArray *vt_examples_new(const GPtrArray *calls, const char *name, struct vt_features *features)
{
    GPtrArray *examples = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) candidates = list_candidates(calls);
    const struct candidate *list = (const struct candidate *)candidates->data;

    *features = (struct vt_features){0};
    for (guint i = 0; candidates->len && i < calls->len; i++) {
        const struct vt_observed_call *call = calls->pdata[i];
        const struct vt_call_value *basis = vt_call_value(call, list->series);
        struct vt_example example = {call, .weight = basis ? call->scale * basis->weight : 0};

        if (basis)
            g_ptr_array_add(examples, g_memdup2(&example, sizeof(example)));
    }
    for (guint i = 0; i < candidates->len && features->count < VT_MAX_FEATURES; i++)
        add_feature(features, list[i].series, name, examples);
    /* Every third by cost, so that even a rare class has its share on each side. */
    g_ptr_array_sort(examples, vt_example_compare_cost);
    for (guint i = 0; i < examples->len; i++)
        ((struct vt_example *)examples->pdata[i])->held_out = (examples->len - i) % 3 == 2;
    return examples;
}

/* A call that was kept for being slow has no weight of its own. */
static double relative_weight(const struct vt_example *example)
{
    return example->weight > 0 ? example->weight : example->call->scale;
}

void vt_examples_calibrate(const GPtrArray *examples, const struct vt_census *census)
{
    double sampled[VT_CENSUS_SIZE] = {0};

    for (guint i = 0; i < examples->len; i++) {
        const struct vt_example *example = examples->pdata[i];

        sampled[vt_census_class(example->call->cost)] += relative_weight(example);
    }
    for (guint i = 0; i < examples->len; i++) {
        struct vt_example *example = examples->pdata[i];
        unsigned class = vt_census_class(example->call->cost);

        if (census->calls[class] > 0)
            example->weight = relative_weight(example) * census->calls[class] / sampled[class];
    }
}

/* Calls that go together: those on one route, or of one cost. */
struct group {
    uint64_t key;
    double weight;
    double log_cost; /* their mean, once complete */
    double calls;
    bool positive;
};

static int compare_groups(const void *left, const void *right)
{
    double a = (*(const struct group *const *)left)->log_cost;
    double b = (*(const struct group *const *)right)->log_cost;

    return (a > b) - (a < b);
}

static uint64_t key_of(const struct vt_example *example, bool by_route)
{
    return by_route ? vt_call_route(example->call) : vt_whole(example->call->cost);
}

struct grouping {
    GPtrArray *groups; /* by cost */
    GHashTable *by_key;
    double weight;
    double mean;
    double variance;
};

static void grouping_clear(struct grouping *grouping)
{
    g_hash_table_unref(grouping->by_key);
    g_ptr_array_unref(grouping->groups);
}

/* A call counts by the root of its cost, so that rare costly ones stand out. */
static struct grouping group_examples(const GPtrArray *examples, bool by_route)
{
    struct grouping grouping = {g_ptr_array_new_with_free_func(g_free),
                                g_hash_table_new(g_int64_hash, g_int64_equal)};

    for (guint i = 0; i < examples->len; i++) {
        const struct vt_example *example = examples->pdata[i];
        uint64_t key = key_of(example, by_route);
        struct group *group = g_hash_table_lookup(grouping.by_key, &key);
        double weight = example->weight * sqrt(example->call->cost + 1);
        double log_cost = log(example->call->cost + 1);

        if (!group) {
            group = g_memdup2(&(struct group){key}, sizeof(*group));
            g_ptr_array_add(grouping.groups, group);
            g_hash_table_add(grouping.by_key, group);
        }
        group->calls += example->weight;
        group->weight += weight;
        group->log_cost += weight * log_cost;
        grouping.weight += weight;
        grouping.mean += weight * log_cost;
        grouping.variance += weight * log_cost * log_cost;
    }
    for (guint i = 0; i < grouping.groups->len; i++) {
        struct group *group = grouping.groups->pdata[i];

        group->log_cost = group->weight > 0 ? group->log_cost / group->weight : 0;
    }
    grouping.mean /= grouping.weight;
    grouping.variance = grouping.variance / grouping.weight - grouping.mean * grouping.mean;
    g_ptr_array_sort(grouping.groups, compare_groups);
    return grouping;
}

/* Otsu's method, over the groups in order of cost. */
static struct vt_split split(const GPtrArray *examples, bool by_route)
{
    __attribute__((cleanup(grouping_clear))) struct grouping grouping =
        group_examples(examples, by_route);
    struct group **groups = (struct group **)grouping.groups->pdata;
    struct vt_split best = {0};
    guint first_costly = grouping.groups->len;
    double best_between = -1;
    double below = 0;
    double sum_below = 0;

    for (guint i = 1; i < grouping.groups->len; i++) {
        below += groups[i - 1]->weight / grouping.weight;
        sum_below += groups[i - 1]->weight / grouping.weight * groups[i - 1]->log_cost;

        double distance = (grouping.mean - sum_below) / (1 - below) - sum_below / below;
        double between = below * (1 - below) * distance * distance;

        if (between > best_between) {
            best_between = between;
            best = (struct vt_split){grouping.variance > 1e-12 ? between / grouping.variance : 1,
                                     exp(distance)};
            first_costly = i;
        }
    }
    for (guint i = first_costly; i < grouping.groups->len; i++)
        groups[i]->positive = true;
    for (guint i = 0; i < examples->len; i++) {
        struct vt_example *example = examples->pdata[i];
        uint64_t key = key_of(example, by_route);

        example->positive = ((struct group *)g_hash_table_lookup(grouping.by_key, &key))->positive;
    }
    return best;
}

struct vt_split vt_split_by_cost(const GPtrArray *examples)
{
    return split(examples, false);
}

struct vt_split vt_split_by_route(const GPtrArray *examples)
{
    return split(examples, true);
}

GPtrArray *vt_typical_calls(const GPtrArray *examples)
{
    __attribute__((cleanup(grouping_clear))) struct grouping grouping =
        group_examples(examples, true);
    const struct group *commonest = NULL;
    GPtrArray *calls = g_ptr_array_new();

    for (guint i = 0; i < grouping.groups->len; i++) {
        const struct group *group = grouping.groups->pdata[i];

        if (!commonest || group->calls > commonest->calls)
            commonest = group;
    }
    for (guint i = 0; commonest && i < examples->len; i++) {
        const struct vt_example *example = examples->pdata[i];

        if (key_of(example, true) == commonest->key)
            g_ptr_array_add(calls, (void *)example->call);
    }
    return calls;
}
