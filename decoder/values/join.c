#include "decoder/values/join.h"

/* Calls kept: for one routine, and about as many as this for all of them. */
#define CALLS_EACH 16384
#define CALLS_AT_LEAST 1024
#define CALLS_IN_ALL 300000

enum focus {
    UNDECIDED,
    IN_FOCUS,
    PASSED_OVER,
};

/* A frame that is being watched. */
struct watch {
    GArray *waiting; /* struct vt_call_value, whose path has not ended yet */
    unsigned waiting_samples;
    bool observed; /* it is to be offered as a call */
    struct vt_observed_call call;
    struct vt_call_value values[VT_CALL_MAX_VALUES];
    struct vt_call_step steps[VT_CALL_MAX_STEPS];
    struct vt_call_callee callees[VT_CALL_MAX_CALLEES];
    struct watch *caller;    /* these three only when dissecting */
    struct watch *dissected; /* the nearest such frame below */
    double in_callees;
};

struct follower {
    struct vt_profile profile;
    struct vt_join *join;
    const struct vt_model *model;
    struct vt_flow_options filters;
    struct vt_samples *samples;
    GPtrArray *watches;
    GPtrArray *idle;
    GByteArray *focus; /* enum focus, by routine */
    bool finished;
};

static void free_text(void *value)
{
    g_free((char *)((struct vt_call_value *)value)->value.text);
}

static void forget_values(struct watch *watch)
{
    while (watch->call.value_count)
        free_text(&watch->values[--watch->call.value_count]);
    g_array_set_size(watch->waiting, 0);
    watch->waiting_samples = 0;
}

static void watch_free(void *data)
{
    forget_values(data);
    g_array_unref(((struct watch *)data)->waiting);
    g_free(data);
}

static struct watch *watch_frame(struct follower *follower, struct vt_frame *frame)
{
    struct watch *watch = frame->data[follower->profile.slot];

    if (watch)
        return watch;
    if (follower->idle->len) {
        watch = g_ptr_array_remove_index(follower->idle, follower->idle->len - 1);
    } else {
        watch = g_new(struct watch, 1);
        watch->waiting = g_array_new(FALSE, FALSE, sizeof(struct vt_call_value));
        watch->waiting_samples = 0;
        g_array_set_clear_func(watch->waiting, free_text);
        g_ptr_array_add(follower->watches, watch);
    }
    watch->call = (struct vt_observed_call){
        .values = watch->values, .steps = watch->steps, .callees = watch->callees};
    watch->observed = false;
    watch->caller = watch->dissected = NULL;
    watch->in_callees = 0;
    frame->data[follower->profile.slot] = watch;
    return watch;
}

static void release(struct follower *follower, struct vt_frame *frame)
{
    struct watch *watch = g_steal_pointer(&frame->data[follower->profile.slot]);

    if (watch->call.value_count || watch->waiting_samples)
        forget_values(watch);
    g_ptr_array_add(follower->idle, watch);
}

static void add_to_call(struct watch *watch, struct vt_call_value value)
{
    if (watch->call.value_count == VT_CALL_MAX_VALUES || vt_call_value(&watch->call, value.series))
        return;
    value.value = vt_value_copy(value.value);
    watch->values[watch->call.value_count++] = value;
}

/* @strand is NULL for a sample that has no place. */
static void add_sample(struct follower *follower, struct vt_strand *strand,
                       const struct vt_sample *sample)
{
    struct vt_join *join = follower->join;
    struct vt_series **series = vt_series_of_site(join->set, sample->where);
    struct watch *watch = strand && strand->frame ? watch_frame(follower, strand->frame) : NULL;
    bool is_input = watch && join->options.calls && sample->where->site->kind != VT_SITE_RETURN;
    double weight = (double)sample->weight * (strand ? strand->weight : 1);

    join->samples++;
    for (size_t i = 0; series[i]; i++) {
        struct vt_call_value value = {series[i], vt_sample_value(sample, i), weight};

        if (is_input)
            add_to_call(watch, value);
        /* One that was kept for being slow would bias the profiles. */
        if (!sample->weight)
            continue;
        vt_distribution_add(series[i]->all, value.value, weight);
        if (!watch)
            continue;
        if (!g_ptr_array_find(series[i]->routines, strand->context->routine, NULL))
            g_ptr_array_add(series[i]->routines, (void *)strand->context->routine);
        if (join->options.contexts)
            vt_series_add_in_context(series[i], strand->context, value.value, weight);
        value.value = vt_value_copy(value.value);
        g_array_append_val(watch->waiting, value);
    }
    if (watch) {
        watch->waiting_samples++;
        watch->observed |= is_input && !join->options.dissect;
    }
}

static void on_event(struct vt_profile *profile, struct vt_strand *strand,
                     const struct vt_flow_event *event)
{
    struct follower *follower = (struct follower *)profile;
    struct vt_sample samples[VT_MAX_SAMPLES_AT_EVENT];
    size_t count = vt_samples_take(follower->samples, strand, event, samples);

    for (size_t i = 0; i < count; i++)
        add_sample(follower, strand, &samples[i]);
}

static void on_unplaced(const struct vt_sample *sample, uint32_t tid, uint64_t time_ns, void *data)
{
    struct follower *follower = data;
    const struct vt_flow_options *filters = &follower->filters;
    uint64_t since_ns = time_ns - MIN(time_ns, follower->model->start.time_ns);

    if (!filters->under && !filters->call.tid && (!filters->tid || filters->tid == tid) &&
        since_ns >= filters->from_ns && (!filters->until_ns || since_ns < filters->until_ns))
        add_sample(follower, NULL, sample);
}

static void add_step(struct vt_observed_call *call, const struct vt_path *path, uint64_t repeats)
{
    for (unsigned i = call->step_count; i--;) {
        if (call->steps[i].path == path) {
            call->steps[i].repeats += repeats;
            return;
        }
    }
    /* The last place is kept for the way out. */
    if (call->step_count < VT_CALL_MAX_STEPS - (path->end == VT_PATH_TO_BACK_EDGE)) {
        call->steps[call->step_count++] = (struct vt_call_step){path, repeats};
        return;
    }
    for (unsigned i = call->step_count; i--;) {
        if (call->steps[i].path->loop == path->loop) {
            call->steps[i].repeats += repeats;
            return;
        }
    }
}

static void on_path(struct vt_profile *profile, struct vt_strand *strand,
                    const struct vt_path *path, uint64_t repeats)
{
    struct follower *follower = (struct follower *)profile;
    struct watch *watch = strand->frame->data[profile->slot];

    if (!watch)
        return;
    if (watch->waiting_samples) {
        for (guint i = 0; i < watch->waiting->len; i++) {
            const struct vt_call_value *value =
                &g_array_index(watch->waiting, struct vt_call_value, i);

            vt_series_add_on_path(follower->join->set, value->series, path, value->value,
                                  value->weight);
        }
        follower->join->joined += watch->waiting_samples;
        g_array_set_size(watch->waiting, 0);
        watch->waiting_samples = 0;
    }
    if (watch->observed)
        add_step(&watch->call, path, repeats);
    else if (!follower->join->options.dissect)
        release(follower, strand->frame);
}

static bool has_requested_site(const struct follower *follower, const struct vt_routine *routine)
{
    const GPtrArray *sites = vt_samples_sites(follower->samples);

    for (guint i = 0; routine->function && i < sites->len; i++) {
        const struct vt_recorded_site *where = sites->pdata[i];

        if (where->site->requested && where->file == routine->file &&
            vt_image_function_at(where->file->image, where->site->file_offset).function ==
                routine->function)
            return true;
    }
    return false;
}

static bool is_in_focus(struct follower *follower, const struct vt_routine *routine)
{
    const struct vt_join_options *options = &follower->join->options;
    GByteArray *known = follower->focus;

    while (known->len <= routine->index)
        g_byte_array_append(known, &(guint8){UNDECIDED}, 1);
    if (known->data[routine->index] == UNDECIDED) {
        bool picked = options->focus && (options->focus(routine, options->data) ||
                                         has_requested_site(follower, routine));

        known->data[routine->index] = picked ? IN_FOCUS : PASSED_OVER;
    }
    return known->data[routine->index] == IN_FOCUS;
}

static bool wants_every_frame(struct vt_profile *profile, const struct vt_routine *routine)
{
    struct follower *follower = (struct follower *)profile;

    return follower->join->options.dissect || is_in_focus(follower, routine);
}

static void on_enter(struct vt_profile *profile, struct vt_strand *strand, enum vt_enter how)
{
    struct follower *follower = (struct follower *)profile;
    struct watch *watch = watch_frame(follower, strand->frame);
    struct watch *caller =
        strand->context->depth > 1 ? strand->frame[-1].data[profile->slot] : NULL;

    watch->caller = caller;
    watch->dissected = !caller || caller->observed ? caller : caller->dissected;
    if (how != VT_ENTER_RESUMED)
        watch->observed = is_in_focus(follower, strand->context->routine);
}

/* With no room left, it takes the place of the cheapest. */
static void add_callee(struct vt_observed_call *call, struct vt_call_callee callee)
{
    struct vt_call_callee *cheapest = call->callees;

    for (struct vt_call_callee *known = call->callees; known < call->callees + call->callee_count;
         known++) {
        if (known->routine == callee.routine) {
            known->cost += callee.cost;
            return;
        }
        if (known->cost < cheapest->cost)
            cheapest = known;
    }
    if (call->callee_count < VT_CALL_MAX_CALLEES)
        call->callees[call->callee_count++] = callee;
    else if (cheapest->cost < callee.cost)
        *cheapest = callee;
}

static void hand_down_cost(struct watch *watch, const struct vt_routine *routine)
{
    struct vt_call_callee own = {routine, watch->call.cost - watch->in_callees};

    if (watch->caller)
        watch->caller->in_callees += watch->call.cost;
    if (watch->observed)
        add_callee(&watch->call, own);
    if (!watch->dissected)
        return;
    if (!watch->observed)
        add_callee(&watch->dissected->call, own);
    for (unsigned i = 0; i < watch->call.callee_count; i++)
        add_callee(&watch->dissected->call, watch->callees[i]);
}

static struct vt_call_set *calls_of(struct vt_join *join, const struct vt_routine *routine)
{
    struct vt_call_set *set = g_hash_table_lookup(join->calls, routine);

    if (!set) {
        set = vt_call_set_new();
        g_hash_table_insert(join->calls, (void *)routine, set);
    }
    return set;
}

static void on_leave(struct vt_profile *profile, struct vt_strand *strand, enum vt_leave how)
{
    struct follower *follower = (struct follower *)profile;
    struct vt_join *join = follower->join;
    struct vt_frame *frame = strand->frame;
    const struct vt_routine *routine = frame->context->routine;
    struct watch *watch = frame->data[profile->slot];
    double cost = (double)(vt_cost_by(strand->cost, join->options.ranking) -
                           vt_cost_by(frame->start, join->options.ranking));
    bool complete = frame->whole && how != VT_LEAVE_CUT;

    if (how == VT_LEAVE_SUSPENDED)
        return;
    if (complete && is_in_focus(follower, routine))
        calls_of(join, routine)->census.calls[vt_census_class(cost)] += strand->weight;
    if (!watch)
        return;
    watch->call.cost = cost;
    if (join->options.dissect)
        hand_down_cost(watch, routine);
    if (watch->observed && complete) {
        struct vt_call_set *set = calls_of(join, routine);

        join->crowded += set->offered == CALLS_AT_LEAST;
        vt_call_set_offer(set, &watch->call,
                          CLAMP(CALLS_IN_ALL / (join->crowded + 1), CALLS_AT_LEAST, CALLS_EACH));
    }
    release(follower, frame);
}

static void on_cut(struct vt_profile *profile, struct vt_strand *strand,
                   G_GNUC_UNUSED const struct vt_gap *gap)
{
    vt_samples_cut(((struct follower *)profile)->samples, strand);
}

static void follower_free(void *data)
{
    struct follower *follower = data;

    g_ptr_array_unref(follower->watches);
    g_ptr_array_unref(follower->idle);
    g_byte_array_unref(follower->focus);
    vt_samples_free(follower->samples);
    g_free(follower);
}

struct vt_join *vt_join_new(const struct vt_join_options *options)
{
    struct vt_join *join = g_new0(struct vt_join, 1);

    join->options = *options;
    join->set = vt_series_set_new();
    join->calls = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vt_call_set_free);
    join->followers = g_ptr_array_new_with_free_func(follower_free);
    return join;
}

void vt_join_free(struct vt_join *join)
{
    g_hash_table_unref(join->calls);
    vt_series_set_free(join->set);
    g_ptr_array_unref(join->followers);
    g_free(join);
}

void vt_join_follow(struct vt_join *join, struct vt_flow *flow,
                    const struct vt_flow_options *filters)
{
    struct follower *follower = g_new(struct follower, 1);

    *follower = (struct follower){
        .profile = {.needs = join->options.contexts ? VT_NEED_CONTEXTS : 0,
                    .watch = wants_every_frame,
                    .enter = join->options.dissect ? on_enter : NULL,
                    .leave = on_leave,
                    .path = on_path,
                    .event = on_event,
                    .cut = on_cut},
        .join = join,
        .model = flow->model,
        .filters = *filters,
        .samples = vt_samples_new(flow->model),
        .watches = g_ptr_array_new_with_free_func(watch_free),
        .idle = g_ptr_array_new(),
        .focus = g_byte_array_new(),
    };
    g_ptr_array_add(join->followers, follower);
    vt_samples_on_unplaced(follower->samples, on_unplaced, follower);
    /* Following frames takes time. With no site, only hardware's PTWRITE can still give values. */
    if (vt_samples_sites(follower->samples)->len || join->options.dissect ||
        flow->model->start.source != VT_SOURCE_SOFT)
        vt_flow_add(flow, &follower->profile);
}

void vt_join_finish(struct vt_join *join)
{
    GHashTableIter iterator;
    void *set;

    for (guint i = 0; i < join->followers->len; i++) {
        struct follower *follower = join->followers->pdata[i];

        if (!follower->finished)
            join->lost += vt_samples_finish(follower->samples);
        follower->finished = true;
    }
    for (g_hash_table_iter_init(&iterator, join->calls);
         g_hash_table_iter_next(&iterator, NULL, &set);)
        vt_call_set_finish(set);
}
