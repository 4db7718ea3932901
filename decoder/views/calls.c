#include "decoder/views/calls.h"

/* A probe in a loop may fire any number of times in one call. */
#define MAX_INNER_VALUES 32

/* What the few frames with values, or with a late start, carry. */
struct extra {
    GArray *values;
    uint64_t weight;
    bool late;
    uint64_t since_ns;
    uint64_t since_instruction;
};

static void clear_value(void *value)
{
    g_free(((struct vt_named_value *)value)->text);
}

GArray *vt_named_values_new(void)
{
    GArray *values = g_array_new(FALSE, FALSE, sizeof(struct vt_named_value));

    g_array_set_clear_func(values, clear_value);
    return values;
}

void vt_named_values_add(GArray *values, const struct vt_sample *sample)
{
    for (size_t i = 0; i < vt_sample_count(sample); i++) {
        struct vt_named_value value = {g_intern_string(vt_sample_field(sample, i)->name),
                                       vt_sample_text(sample, i), sample->where->site->kind};

        g_array_append_val(values, value);
    }
}

static struct extra *extra_of(const struct vt_profile *profile, struct vt_strand *strand)
{
    void **data = &strand->frame->data[profile->slot];

    if (!*data)
        *data = g_new0(struct extra, 1);
    return *data;
}

static bool on_watch(struct vt_profile *profile, const struct vt_routine *routine)
{
    struct vt_call_follower *follower = (struct vt_call_follower *)profile;

    return follower->wants(follower, routine);
}

static void on_enter(struct vt_profile *profile, struct vt_strand *strand, enum vt_enter how)
{
    if (how == VT_ENTER_CALL)
        return;

    struct extra *extra = extra_of(profile, strand);

    extra->late = true;
    extra->since_ns = strand->now_ns;
    extra->since_instruction = strand->cost.instructions;
}

static void on_leave(struct vt_profile *profile, struct vt_strand *strand, enum vt_leave how)
{
    struct vt_call_follower *follower = (struct vt_call_follower *)profile;
    struct vt_frame *frame = strand->frame;
    struct extra *extra = frame->data[profile->slot];
    struct vt_call call = {
        .strand = strand,
        .how = how,
        .cost = {strand->cost.instructions - frame->start.instructions,
                 strand->cost.ns - frame->start.ns, strand->cost.wait_ns - frame->start.wait_ns},
        .since_ns = extra && extra->late ? extra->since_ns : frame->start_ns,
        .since_instruction =
            extra && extra->late ? extra->since_instruction : frame->start.instructions,
        .values = extra ? extra->values : NULL,
        .weight = extra ? extra->weight : 0,
    };

    follower->ended(follower, &call);
    if (extra && how != VT_LEAVE_SUSPENDED) {
        g_clear_pointer(&extra->values, g_array_unref);
        g_clear_pointer(&frame->data[profile->slot], g_free);
    }
}

static void on_event(struct vt_profile *profile, struct vt_strand *strand,
                     const struct vt_flow_event *event)
{
    struct vt_call_follower *follower = (struct vt_call_follower *)profile;
    struct vt_sample samples[VT_MAX_SAMPLES_AT_EVENT];
    size_t count =
        follower->samples ? vt_samples_take(follower->samples, strand, event, samples) : 0;

    for (size_t i = 0; strand->frame && i < count; i++) {
        struct extra *extra = extra_of(profile, strand);

        if (!extra->values) {
            extra->values = vt_named_values_new();
            extra->weight = samples[i].weight;
        }
        if (samples[i].where->site->kind != VT_SITE_INSIDE || extra->values->len < MAX_INNER_VALUES)
            vt_named_values_add(extra->values, &samples[i]);
    }
    if (follower->event)
        follower->event(follower, strand, event);
}

static void on_cut(struct vt_profile *profile, struct vt_strand *strand,
                   G_GNUC_UNUSED const struct vt_gap *gap)
{
    struct vt_call_follower *follower = (struct vt_call_follower *)profile;

    if (follower->samples)
        vt_samples_cut(follower->samples, strand);
}

void vt_call_follower_start(struct vt_call_follower *follower, struct vt_flow *flow,
                            bool with_values)
{
    follower->profile = (struct vt_profile){
        .least_instructions = follower->least_instructions,
        .watch = follower->wants ? on_watch : NULL,
        .enter = on_enter,
        .leave = on_leave,
        .event = on_event,
        .cut = on_cut,
    };
    follower->samples = with_values ? vt_samples_new(flow->model) : NULL;
    vt_flow_add(flow, &follower->profile);
}

void vt_call_follower_clear(struct vt_call_follower *follower)
{
    g_clear_pointer(&follower->samples, vt_samples_free);
}
