#include "decoder/metrics/replay.h"

#include "decoder/flow/dict.h"

/* A made-up stack, with room between frames for the calls that they make. */
#define STACK_TOP (1ULL << 62)
#define FRAME_SIZE 2

struct place {
    struct vt_metric_probe *entry;
    struct vt_metric_probe *exit;
    struct vt_metric_probe *inside;
};

struct vt_metric_replay {
    struct vt_profile profile;
    struct vt_evaluator *evaluator;
    GHashTable *places;     /* by key() */
    struct vt_dict watched; /* the place of each such routine */
    uint32_t tid;
    struct vt_metric_thread *thread; /* that one's, or NULL */
};

static void *key(const struct vt_file *file, uint64_t file_offset)
{
    return (void *)((uint64_t)file->index << 40 | file_offset);
}

static struct vt_metric_replay *replay_of(struct vt_profile *profile)
{
    return (struct vt_metric_replay *)profile;
}

static const struct place *place_of(struct vt_profile *profile, const struct vt_routine *routine)
{
    return vt_dict_get(&replay_of(profile)->watched, routine, 0);
}

static bool watch(struct vt_profile *profile, const struct vt_routine *routine)
{
    struct vt_metric_replay *replay = replay_of(profile);
    const struct place *place =
        g_hash_table_lookup(replay->places, key(routine->file, routine->entry));

    return place && place->entry && vt_dict_put(&replay->watched, routine, 0, place);
}

static struct vt_metric_thread *thread_of(struct vt_metric_replay *replay,
                                          const struct vt_strand *strand)
{
    if (!replay->thread || replay->tid != strand->tid)
        replay->thread = vt_evaluator_thread(replay->evaluator, replay->tid = strand->tid);
    return replay->thread;
}

static struct vt_metric_hit hit_of(const struct vt_strand *strand, bool inside)
{
    return (struct vt_metric_hit){
        .time_ns = strand->now_ns,
        .weight = strand->weight,
        .stack = STACK_TOP - FRAME_SIZE * strand->context->depth - inside,
        .cpu_ns = strand->cost.ns - strand->cost.wait_ns,
    };
}

static void fire(struct vt_profile *profile, const struct vt_strand *strand,
                 struct vt_metric_probe *probe, bool inside)
{
    struct vt_evaluator *evaluator = replay_of(profile)->evaluator;
    struct vt_metric_thread *thread = thread_of(replay_of(profile), strand);
    struct vt_metric_hit hit = hit_of(strand, inside);

    if (strand->quality == VT_QUALITY_INFERRED)
        return;
    if (probe)
        vt_evaluator_hit(evaluator, thread, probe, &hit);
    else
        vt_evaluator_unwind(evaluator, thread, &hit);
}

static void enter(struct vt_profile *profile, struct vt_strand *strand, enum vt_enter how)
{
    if (how == VT_ENTER_CALL)
        fire(profile, strand, place_of(profile, strand->context->routine)->entry, false);
}

static void leave(struct vt_profile *profile, struct vt_strand *strand, enum vt_leave how)
{
    const struct place *place = place_of(profile, strand->context->routine);

    fire(profile, strand, how == VT_LEAVE_RETURN && place ? place->exit : NULL, false);
}

static void run(struct vt_profile *profile, struct vt_strand *strand, const struct vt_run *ran)
{
    uint64_t offset = ran->block->offset;

    for (unsigned i = 0; i < ran->first + ran->count; offset += ran->block->sizes[i++]) {
        const struct place *place =
            g_hash_table_lookup(replay_of(profile)->places, key(ran->block->file, offset));

        if (i >= ran->first && place && place->inside)
            fire(profile, strand, place->inside, true);
    }
}

static void cut(struct vt_profile *profile, struct vt_strand *strand,
                G_GNUC_UNUSED const struct vt_gap *gap)
{
    struct vt_evaluator *evaluator = replay_of(profile)->evaluator;

    vt_evaluator_cut(evaluator, vt_evaluator_thread(evaluator, strand->tid), 0);
}

static struct vt_site *return_site(const struct vt_site *entry)
{
    struct vt_site *site = vt_site_new(VT_SITE_RETURN, entry->file_offset);

    site->uses = g_array_copy(entry->uses);
    for (guint i = 0; i < site->uses->len; i++)
        g_array_index(site->uses, struct vt_site_use, i).flags = VT_USE_POP;
    return site;
}

static void add_site(struct vt_metric_replay *replay, const struct vt_file *file,
                     struct vt_site *site)
{
    struct place *place = g_hash_table_lookup(replay->places, key(file, site->file_offset));
    struct vt_metric_probe *probe = vt_evaluator_add_probe(replay->evaluator, 0, site);

    if (!place)
        g_hash_table_insert(replay->places, key(file, site->file_offset),
                            place = g_new0(struct place, 1));
    if (site->kind == VT_SITE_INSIDE) {
        place->inside = probe;
        replay->profile.run = run;
    } else {
        place->entry = probe;
        if (probe->flags & VT_USE_PUSH)
            place->exit = vt_evaluator_add_probe(replay->evaluator, 0, return_site(site));
    }
}

static bool refuse_values(const struct vt_metric_program *program, GError **error)
{
    for (guint i = 0; i < program->blocks->len; i++) {
        const struct vt_metric_block *block = program->blocks->pdata[i];

        for (int edge = 0; edge < VT_EDGES; edge++)
            if (block->values[edge]->len)
                return vt_fail_at(error, ((struct vt_node *)block->values[edge]->pdata[0])->where,
                                  "a trace holds no such value: record with `--metrics %s`",
                                  block->where.file->name);
    }
    return true;
}

/* The executable is the first file that is no library. */
static GPtrArray *images_of(const struct vt_model *model)
{
    GPtrArray *images = g_ptr_array_new();
    bool found = false;

    for (guint i = 0; i < model->files->len; i++) {
        const struct vt_file *file = model->files->pdata[i];
        bool first = !found && !strstr(file->name, ".so") && !strstr(file->name, ".debug") &&
                     *file->name != '[';

        g_ptr_array_insert(images, first ? 0 : -1, file->image);
        found |= first;
    }
    return images;
}

struct vt_metric_replay *vt_metric_replay_new(struct vt_places *places, struct vt_flow *flow,
                                              struct vt_evaluator *evaluator, GError **error)
{
    g_autoptr(GPtrArray) images = images_of(flow->model);

    if (!refuse_values(vt_places_program(places), error) || !vt_places_bind(places, images, error))
        return NULL;

    struct vt_metric_replay *replay = g_new(struct vt_metric_replay, 1);

    *replay = (struct vt_metric_replay){
        {.watch = watch, .enter = enter, .leave = leave, .cut = cut},
        evaluator,
        g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    for (guint i = 0; i < flow->model->files->len; i++) {
        const struct vt_file *file = flow->model->files->pdata[i];
        g_autoptr(GPtrArray) sites = g_ptr_array_new();

        vt_places_add_sites(places, file->image, sites);
        for (guint j = 0; j < sites->len; j++)
            add_site(replay, file, sites->pdata[j]);
    }
    vt_flow_add(flow, &replay->profile);
    return replay;
}

void vt_metric_replay_free(struct vt_metric_replay *replay)
{
    g_hash_table_unref(replay->places);
    vt_dict_clear(&replay->watched);
    g_free(replay);
}
