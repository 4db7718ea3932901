#include "decoder/values/calls.h"

#define VALUE_IMPORTANCE 8

static void call_free(void *data)
{
    struct vt_observed_call *call = data;

    for (unsigned i = 0; i < call->value_count; i++)
        g_free((char *)call->values[i].value.text);
    g_free(call->values);
    g_free(call->steps);
    g_free(call->callees);
    g_free(call);
}

struct vt_call_set *vt_call_set_new(void)
{
    struct vt_call_set *set = g_new0(struct vt_call_set, 1);

    set->calls = g_ptr_array_new_with_free_func(call_free);
    return set;
}

void vt_call_set_free(struct vt_call_set *set)
{
    g_ptr_array_unref(set->calls);
    g_free(set);
}

static struct vt_observed_call *copy_call(const struct vt_observed_call *call)
{
    struct vt_observed_call *copy = g_memdup2(call, sizeof(*call));

    copy->values = g_memdup2(call->values, call->value_count * sizeof(*call->values));
    copy->steps = g_memdup2(call->steps, call->step_count * sizeof(*call->steps));
    copy->callees = g_memdup2(call->callees, call->callee_count * sizeof(*call->callees));
    for (unsigned i = 0; i < copy->value_count; i++)
        copy->values[i].value = vt_value_copy(copy->values[i].value);
    return copy;
}

static int compare_priorities(const void *left, const void *right)
{
    double a = (*(const struct vt_observed_call *const *)left)->priority;
    double b = (*(const struct vt_observed_call *const *)right)->priority;

    return (a < b) - (a > b);
}

void vt_call_set_offer(struct vt_call_set *set, const struct vt_observed_call *call, guint limit)
{
    set->mean_cost += (call->cost - set->mean_cost) / (double)++set->offered;

    double importance = 1 + call->cost / (set->mean_cost + 1);

    if (call->value_count)
        importance *= VALUE_IMPORTANCE * MAX(call->values[0].weight, 1);

    double priority = importance * 0x1p53 / (double)((vt_mix(set->offered) >> 11) + 1);

    if (priority <= set->threshold)
        return;

    struct vt_observed_call *copy = copy_call(call);

    copy->importance = importance;
    copy->priority = priority;
    g_ptr_array_add(set->calls, copy);
    if (set->calls->len < limit)
        return;
    g_ptr_array_sort(set->calls, compare_priorities);
    set->threshold = ((struct vt_observed_call *)set->calls->pdata[limit / 2])->priority;
    g_ptr_array_set_size(set->calls, (int)limit / 2);
}

void vt_call_set_finish(struct vt_call_set *set)
{
    for (guint i = 0; i < set->calls->len; i++) {
        struct vt_observed_call *call = set->calls->pdata[i];

        call->scale = MAX(1, set->threshold / call->importance);
    }
}

const struct vt_call_value *vt_call_value(const struct vt_observed_call *call,
                                          const struct vt_series *series)
{
    for (unsigned i = 0; i < call->value_count; i++) {
        if (call->values[i].series == series)
            return &call->values[i];
    }
    return NULL;
}

static bool repeats_earlier_loop(const struct vt_observed_call *call, unsigned index)
{
    for (unsigned i = 0; i < index; i++) {
        if (call->steps[i].path->loop == call->steps[index].path->loop)
            return true;
    }
    return false;
}

uint64_t vt_call_route(const struct vt_observed_call *call)
{
    uint64_t route = 0;

    /* By code rather than by pointer, so that it is the same in every run and every input. */
    for (unsigned i = 0; i < call->step_count; i++) {
        const struct vt_path *path = call->steps[i].path;

        if (path->loop && !repeats_earlier_loop(call, i))
            route += vt_mix(path->loop->header);
        for (uint32_t j = 0; !path->loop && j < path->range_count; j++)
            route += vt_mix(path->ranges[j].start << 24 ^ path->ranges[j].end);
    }
    return route;
}

static uint64_t hash_arguments(const struct vt_observed_call *call, bool *has_number)
{
    uint64_t hash = 0;

    for (unsigned i = 0; i < call->value_count; i++) {
        const struct vt_call_value *value = &call->values[i];

        hash = vt_mix(hash + value->series->index) + value->value.bits;
        *has_number |= value->series->field->type != VT_FIELD_POINTER && !value->value.state;
    }
    return hash;
}

double vt_calls_repeated_share(const GPtrArray *calls)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    bool has_number = false;
    double repeated = 0;
    double all = 0;

    for (guint i = 0; i < calls->len; i++) {
        const struct vt_observed_call *call = calls->pdata[i];
        double cost = call->value_count ? call->cost * call->scale * call->values[0].weight : 0;

        all += cost;
        /* Equal arguments on another route are not the same work. */
        if (!g_hash_table_add(
                seen, GSIZE_TO_POINTER(hash_arguments(call, &has_number) + vt_call_route(call))))
            repeated += cost;
    }
    return has_number && all > 0 ? repeated / all : 0;
}
