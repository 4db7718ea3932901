#include "decoder/flow/flow.h"

#include <inttypes.h>

#include "decoder/flow/cells.h"
#include "decoder/flow/frames.h"
#include "decoder/flow/pool.h"
#include "decoder/flow/recover.h"
#include "decoder/flow/results.h"
#include "decoder/flow/resume.h"
#include "decoder/jvm/projector.h"
#include "decoder/space.h"

/* Unless the tree is wanted, it is started afresh when it has grown by this many contexts. */
#define PRUNE_CONTEXTS 200000

/* Trace before a window of time gives it whole stacks. Up to this much is decoded for that. */
#define SEEK_BYTES (32U << 20)

char *vt_call_id_format(struct vt_call_id id)
{
    return g_strdup_printf("%" PRIu32 ":%" PRIu64, id.tid, id.instruction);
}

bool vt_call_id_parse(const char *text, struct vt_call_id *id, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", 2);
    guint64 tid;

    if (g_strv_length(parts) != 2 ||
        !g_ascii_string_to_unsigned(parts[0], 10, 1, UINT32_MAX, &tid, NULL) ||
        !g_ascii_string_to_unsigned(parts[1], 10, 0, UINT64_MAX, &id->instruction, NULL))
        return vt_fail(
            error, VT_ERROR_USAGE,
            "'%s' is not the id of a call, such as 4711:120345: `vtrace report calls` lists them",
            text);
    id->tid = tid;
    return true;
}

struct vt_flow *vt_flow_new(const struct vt_model *model, const struct vt_flow_options *options)
{
    struct vt_engine *engine = g_new0(struct vt_engine, 1);
    struct vt_flow *flow = &engine->flow;

    engine->options = *options;
    engine->options.tid = options->call.tid ?: options->tid;
    engine->from_ns = options->from_ns ? model->start.time_ns + options->from_ns : 0;
    engine->until_ns = options->until_ns && options->until_ns < UINT64_MAX - model->start.time_ns
                           ? model->start.time_ns + options->until_ns
                           : UINT64_MAX;
    engine->scout.atlas = engine->atlas = vt_atlas_new();
    engine->runners = g_ptr_array_new_with_free_func(g_free);
    engine->runners_by_tid = g_hash_table_new(NULL, NULL);
    engine->stream_runners = g_new0(struct vt_runner *, model->streams->len);
    engine->bridge = vt_course_new();
    engine->history = options->recover ? vt_history_new() : NULL;
    flow->model = model;
    flow->routines = g_ptr_array_new();
    flow->threads = g_array_new(FALSE, FALSE, sizeof(struct vt_thread_cost));
    flow->gaps = g_array_new(FALSE, FALSE, sizeof(struct vt_gap));
    flow->edges = g_array_new(FALSE, FALSE, sizeof(struct vt_edge));
    vt_tree_init(&engine->tree, flow->routines, options->under);
    vt_paths_init(&engine->paths, &engine->scout);
    flow->paths = engine->paths.paths;
    flow->loops = engine->paths.loops;
    return flow;
}

void vt_flow_free(struct vt_flow *flow)
{
    struct vt_engine *engine = (struct vt_engine *)flow;

    vt_paths_clear(&engine->paths);
    vt_tree_clear(&engine->tree);
    g_ptr_array_unref(flow->routines);
    g_array_unref(flow->threads);
    g_array_unref(flow->gaps);
    g_array_unref(flow->edges);
    vt_course_free(engine->bridge);
    g_clear_pointer(&engine->projector, vt_projector_free);
    vt_history_free(engine->history);
    g_free(engine->stream_runners);
    g_hash_table_unref(engine->runners_by_tid);
    g_ptr_array_unref(engine->runners);
    vt_cells_free(engine);
    vt_dict_clear(&engine->edges);
    vt_arena_clear(&engine->arena);
    vt_arena_clear(&engine->cold_arena);
    vt_scout_clear(&engine->scout);
    vt_atlas_free(engine->atlas);
    g_free(engine);
}

static void enlist(struct vt_profile **list, struct vt_profile *profile, bool has_callback)
{
    while (*list)
        list++;
    *list = has_callback ? profile : NULL;
}

void vt_flow_add(struct vt_flow *flow, struct vt_profile *profile)
{
    struct vt_engine *engine = (struct vt_engine *)flow;

    g_assert(engine->profile_count < VT_MAX_PROFILES);
    profile->slot = engine->profile_count;
    profile->due = UINT64_MAX;
    engine->profiles[engine->profile_count++] = profile;
    enlist(engine->with_watch, profile, profile->watch);
    enlist(engine->with_enter, profile, profile->enter);
    enlist(engine->with_leave, profile, profile->leave);
    enlist(engine->with_path, profile, profile->path);
    enlist(engine->with_event, profile, profile->event);
    enlist(engine->with_run, profile, profile->run && !profile->piece);
    enlist(engine->with_window, profile, profile->piece);
    enlist(engine->with_cut, profile, profile->cut);
}

void vt_flow_need(struct vt_flow *flow, unsigned needs)
{
    ((struct vt_engine *)flow)->options.needs |= needs;
}

void vt_flow_stop(struct vt_flow *flow)
{
    ((struct vt_engine *)flow)->stopped = true;
}

struct vt_runner *vt_engine_runner(struct vt_engine *engine, uint32_t tid)
{
    struct vt_runner *runner = g_hash_table_lookup(engine->runners_by_tid, GUINT_TO_POINTER(tid));

    if (runner)
        return runner;

    const struct vt_thread *thread = vt_model_thread(engine->flow.model, tid);
    uint32_t pid = thread ? thread->pid : tid;

    runner = g_new(struct vt_runner, 1);
    *runner = (struct vt_runner){
        .strand = {engine->runners->len, pid, tid, .context = &engine->tree.root->context},
        .engine = engine,
        .stack.top = engine->tree.root,
        .totals = {pid, tid, thread ? thread->name : ""},
        .since_ns = UINT64_MAX,
    };
    g_ptr_array_add(engine->runners, runner);
    g_hash_table_insert(engine->runners_by_tid, GUINT_TO_POINTER(tid), runner);
    return runner;
}

static bool has_probes(const struct vt_model *model)
{
    const unsigned probe_kinds = 0x200;

    for (guint i = 0; i < model->records->len; i++)
        if ((g_array_index(model->records, struct vt_record, i).kind & ~0xffU) == probe_kinds)
            return true;
    for (guint i = 0; i < model->files->len; i++)
        if (!strcmp(((const struct vt_file *)model->files->pdata[i])->name, "[uprobes]"))
            return true;
    return false;
}

static bool can_preview(const struct vt_engine *engine)
{
    for (VT_EACH_PROFILE(engine, profile, window))
        if (!profile->preview)
            return false;
    return !engine->follows_stack && !engine->from_ns && engine->until_ns == UINT64_MAX;
}

static void choose_work(struct vt_engine *engine)
{
    struct vt_flow_options *options = &engine->options;

    for (unsigned i = 0; i < engine->profile_count; i++) {
        const struct vt_profile *profile = engine->profiles[i];

        options->needs |= profile->needs | (profile->enter || profile->leave ? VT_NEED_FRAMES : 0);
        engine->tells_paths |= profile->path != NULL;
        engine->tells_events |= profile->event != NULL;
        engine->listing |= profile->piece ? VT_LIST_WINDOWS : profile->run ? VT_LIST_ALL : 0;
    }
    engine->keeps_loops = options->needs & VT_NEED_LOOPS;
    engine->keeps_edges = options->needs & VT_NEED_EDGES || engine->keeps_loops;
    engine->keeps_paths =
        options->needs & VT_NEED_PATHS || engine->keeps_loops || engine->tells_paths;
    engine->keeps_frames =
        options->needs & VT_NEED_FRAMES || engine->keeps_paths || options->call.tid;
    if (engine->flow.model->java && !(options->needs & VT_NEED_MACHINE_CODE) &&
        !(engine->listing & VT_LIST_WINDOWS))
        engine->projector = vt_projector_new(engine->flow.model, &engine->scout);
    engine->probed = has_probes(engine->flow.model);
    vt_frames_note_least(engine);
    engine->follows_stack = options->under || options->call.tid;
    if (engine->listing == VT_LIST_WINDOWS && can_preview(engine))
        engine->listing |= VT_LIST_PREVIEWS;
}

/* A piece, and the earliest time at which it can be next in its stream. */
struct turn {
    uint64_t time_ns;
    const struct vt_piece *piece;
};

static bool ends_before(const struct vt_piece *piece, uint64_t time_ns)
{
    return piece->trace->header.end_ns && piece->trace->header.end_ns < time_ns;
}

static GArray *list_turns(const struct vt_engine *engine)
{
    const GPtrArray *streams = engine->flow.model->streams;
    GArray *turns = g_array_new(FALSE, FALSE, sizeof(struct turn));

    for (guint i = 0; i < streams->len; i++) {
        const struct vt_stream *stream = streams->pdata[i];
        struct turn turn = {0};

        if (engine->options.tid && stream->record.tid && stream->record.tid != engine->options.tid)
            continue;
        for (guint j = 0; j < stream->pieces->len; j++) {
            turn.piece = &g_array_index(stream->pieces, struct vt_piece, j);
            turn.time_ns = MAX(turn.time_ns, turn.piece->trace->header.start_ns);
            if (turn.time_ns < engine->until_ns)
                g_array_append_val(turns, turn);
        }
    }
    g_array_sort(turns, vt_compare_keys);
    return turns;
}

/* Leaves out the pieces before the window of time, if they are many. */
static void seek(struct vt_engine *engine, GArray *turns)
{
    struct turn *list = (struct turn *)turns->data;
    g_autofree bool *reached = g_new0(bool, engine->flow.model->streams->len);
    uint64_t before = 0;
    guint kept = 0;

    for (guint i = 0; i < turns->len; i++)
        before +=
            ends_before(list[i].piece, engine->from_ns) ? list[i].piece->trace->header.size : 0;
    if (before <= SEEK_BYTES || engine->follows_stack)
        return;
    for (guint i = 0; i < turns->len; i++) {
        const struct vt_piece *piece = list[i].piece;
        const struct vt_stream *stream = piece->stream;

        reached[stream->index] |= !ends_before(piece, engine->from_ns);
        if (reached[stream->index]) {
            list[kept++] = list[i];
        } else if (stream->record.tid) {
            struct vt_runner *runner = vt_engine_runner(engine, stream->record.tid);

            /* Calls keep their ids. */
            runner->strand.cost.instructions += piece->trace->header.count;
        }
    }
    g_array_set_size(turns, kept);
    engine->flow.inferred_frames++;
}

struct schedule {
    struct vt_engine *engine;
    struct vt_pool *pool;
    GPtrArray *open; /* struct vt_replay: pieces of CPUs' streams that take turns by time */
    uint64_t done;
    uint64_t total;
    size_t contexts_kept;
};

static void finish(struct schedule *schedule, struct vt_replay *replay)
{
    struct vt_engine *engine = schedule->engine;
    const struct vt_piece *piece = replay->course->piece;
    const GArray *pieces = piece->stream->pieces;

    if (piece == &g_array_index(pieces, struct vt_piece, pieces->len - 1))
        vt_resume_last(replay);
    schedule->done += piece->trace->header.size;
    if (engine->options.progress)
        engine->options.progress(schedule->done, schedule->total, engine->options.progress_data);
    vt_pool_give_back(schedule->pool, replay->course);
    g_ptr_array_remove(schedule->open, replay);
    if (!(engine->options.needs & VT_NEED_CONTEXTS) &&
        engine->tree.children.count > 2 * schedule->contexts_kept + PRUNE_CONTEXTS) {
        vt_results_prune(engine);
        schedule->contexts_kept = engine->tree.children.count;
    }
}

/* Runs the open piece that is earliest. False if @next, which may be NULL, should be opened first.
 */
static bool run_earliest(struct schedule *schedule, const struct turn *next)
{
    struct vt_replay *earliest = NULL;
    uint64_t limit_ns = UINT64_MAX;

    for (guint i = 0; i < schedule->open->len; i++) {
        struct vt_replay *replay = schedule->open->pdata[i];

        if (next && (replay->course->piece->stream == next->piece->stream ||
                     replay->course->piece->stream->record.tid))
            next = NULL;
        if (!earliest || replay->now_ns < earliest->now_ns) {
            limit_ns = earliest ? earliest->now_ns : limit_ns;
            earliest = replay;
        } else {
            limit_ns = MIN(limit_ns, replay->now_ns);
        }
    }
    if (!earliest || (next && next->time_ns < earliest->now_ns))
        return false;
    if (vt_replay_run(earliest, next ? MIN(limit_ns, next->time_ns) : limit_ns))
        finish(schedule, earliest);
    return true;
}

static void run_turns(struct vt_engine *engine, const GArray *turns)
{
    g_autoptr(GPtrArray) pieces = g_ptr_array_sized_new(turns->len);
    g_autoptr(GPtrArray) open = g_ptr_array_new_with_free_func(g_free);
    struct schedule schedule = {engine, .open = open};

    for (guint i = 0; i < turns->len; i++) {
        const struct vt_piece *piece = g_array_index(turns, struct turn, i).piece;

        g_ptr_array_add(pieces, (void *)piece);
        schedule.total += piece->trace->header.size;
    }

    g_autoptr(vt_pool) pool = schedule.pool =
        vt_pool_new(engine->flow.model, engine->atlas, pieces, &engine->options, engine->listing);

    /* Its pages take a while to come, in which the other jobs can get on. */
    vt_cells_init(engine);
    for (guint i = 0; open->len || (i < turns->len && !engine->stopped);) {
        bool more = i < turns->len && !engine->stopped;

        if (run_earliest(&schedule, more ? &g_array_index(turns, struct turn, i) : NULL))
            continue;

        struct vt_replay *replay = g_new(struct vt_replay, 1);
        struct vt_course *course = vt_pool_take(pool);

        if (engine->projector)
            vt_projector_run(engine->projector, course);
        vt_replay_open(replay, engine, course);
        g_ptr_array_add(open, replay);
        i++;
    }
}

static bool check_inputs(const struct vt_engine *engine, GError **error)
{
    const struct vt_model *model = engine->flow.model;
    uint32_t tid = engine->options.tid;
    bool known = !tid || vt_model_thread(model, tid);

    for (guint i = 0; i < model->streams->len; i++) {
        const struct vt_stream *stream = model->streams->pdata[i];

        known |= stream->record.tid == tid || !stream->record.tid;
        if (stream->pieces->len && !vt_pool_decoder(stream, engine->options.reference))
            return vt_fail(error, VT_ERROR_UNSUPPORTED,
                           "this build has no %sdecoder for %s trace: %s",
                           engine->options.reference ? "reference " : "",
                           vt_source_name(stream->record.source),
                           engine->options.reference ? "leave out --decoder" : "upgrade vtrace");
    }
    return known ||
           vt_fail(error, VT_ERROR_FAILED,
                   "the recording has no thread %" PRIu32 ": `vtrace report threads` lists them",
                   tid);
}

static bool check_filters(const struct vt_engine *engine, GError **error)
{
    const struct vt_flow_options *options = &engine->options;
    bool ran = !options->under;

    for (guint i = 0; i < engine->flow.routines->len; i++)
        ran |= vt_info(engine->flow.routines->pdata[i])->chosen;
    if (!ran)
        return vt_fail(
            error, VT_ERROR_FAILED,
            "no function that matches '%s' ran: `vtrace report functions` lists those that did",
            options->under);
    if (options->call.tid && !engine->call_found) {
        g_autofree char *id = vt_call_id_format(options->call);

        return vt_fail(error, VT_ERROR_FAILED,
                       "the recording has no call %s: `vtrace report calls` lists them", id);
    }
    return true;
}

bool vt_flow_run(struct vt_flow *flow, GError **error)
{
    struct vt_engine *engine = (struct vt_engine *)flow;

    if (!check_inputs(engine, error))
        return false;
    choose_work(engine);

    g_autoptr(GArray) turns = list_turns(engine);

    seek(engine, turns);
    run_turns(engine, turns);
    for (guint i = 0; i < engine->runners->len; i++)
        vt_runner_end(engine->runners->pdata[i]);
    vt_results_settle(engine);
    return check_filters(engine, error);
}
