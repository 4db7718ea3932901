#include "decoder/flow/resume.h"

#include <inttypes.h>
#include <math.h>

#include "decoder/flow/clock.h"
#include "decoder/flow/frames.h"
#include "decoder/flow/recover.h"
#include "decoder/flow/stack.h"

/* An interruption that lasts this long is no mere fault or tick: the thread was not running. */
#define OFF_CPU_NS 100000

#define MAX_CALLERS 4096

void vt_runner_cut(struct vt_runner *runner, const struct vt_gap *gap)
{
    bool ran = runner->stack.top->context.depth;

    if (ran)
        runner->loss = (struct vt_loss){
            gap && runner->on ? runner->upcoming : NULL, runner->strand.now_ns,
            runner->engine->history ? vt_history_add(runner->engine->history, NULL) : 0};
    vt_stack_cut(runner);
    runner->on = runner->stepped = runner->within_call = false;
    runner->block = runner->last = NULL;
    runner->since_ns = UINT64_MAX;
    for (VT_EACH_PROFILE(runner->engine, profile, cut))
        if (ran || gap)
            profile->cut(profile, &runner->strand, gap);
}

void vt_runner_end(struct vt_runner *runner)
{
    vt_runner_cut(runner, NULL);
    vt_stack_forget(runner);
    runner->loss.from = NULL;
}

void vt_resume_gap(struct vt_replay *replay, const char *cause)
{
    struct vt_runner *runner = replay->runner;
    struct vt_gap gap = {replay->now_ns, runner ? runner->strand.tid : 0,
                         replay->course->piece->stream->record.id, cause};

    if (runner && runner->last_gap == cause &&
        runner->last_gap_instruction == runner->strand.cost.instructions) {
        vt_runner_cut(runner, NULL);
        return;
    }
    vt_engine_add_gap(replay->engine, &gap);
    if (runner) {
        runner->last_gap = cause;
        runner->last_gap_instruction = runner->strand.cost.instructions;
        vt_runner_cut(runner, &gap);
    }
}

/* The recorded gap that the replay's piece follows, or NULL. */
static const struct vt_gap *recorded_gap(const struct vt_replay *replay)
{
    const GArray *gaps = replay->engine->flow.model->gaps;
    const struct vt_piece *piece = replay->course->piece;
    const struct vt_stream_record *stream = &piece->stream->record;
    bool first = piece == (const struct vt_piece *)piece->stream->pieces->data;

    for (guint i = gaps->len; i-- && !first;) {
        const struct vt_gap *gap = &g_array_index(gaps, struct vt_gap, i);

        if ((gap->stream ? gap->stream == stream->id : gap->tid && gap->tid == stream->tid) &&
            gap->time_ns >= piece[-1].trace->header.start_ns &&
            gap->time_ns <= piece->trace->header.end_ns)
            return gap;
    }
    return NULL;
}

static void attach(struct vt_replay *replay, struct vt_runner *runner)
{
    const struct vt_piece *piece = replay->course->piece;
    struct vt_strand *strand = &runner->strand;

    if (replay->engine->history && replay->engine->attached != runner)
        vt_history_add(replay->engine->history, NULL);
    replay->runner = replay->engine->attached =
        replay->engine->stream_runners[piece->stream->index] = runner;
    strand->stream = piece->stream;
    strand->quality = piece->span ? piece->span->record.quality : VT_QUALITY_EXACT;
    strand->weight = strand->quality == VT_QUALITY_ESTIMATED ? piece->span->record.weight : 1;
    runner->weight_units = MAX(llround(ldexp(strand->weight, VT_UNIT_BITS)), 1);
    replay->engine->flow.estimated |= strand->quality == VT_QUALITY_ESTIMATED;
    vt_frames_weigh(runner);
}

void vt_resume_piece(struct vt_replay *replay)
{
    struct vt_engine *engine = replay->engine;
    const struct vt_piece *piece = replay->course->piece;
    uint32_t tid = piece->stream->record.tid;
    struct vt_runner *runner =
        tid ? vt_engine_runner(engine, tid) : engine->stream_runners[piece->stream->index];

    replay->now_ns = piece->trace->header.start_ns;
    replay->anchored = !piece->starts_span;
    replay->runner = runner;
    if (piece->follows_hole)
        vt_resume_gap(replay, "the recording lacks a piece of trace");
    if (!runner)
        return;
    if (piece->starts_span)
        vt_runner_cut(runner, recorded_gap(replay));
    attach(replay, runner);
}

void vt_resume_last(struct vt_replay *replay)
{
    if (replay->soft && replay->runner)
        vt_runner_end(replay->runner);
}

static GPtrArray *anchor(const struct vt_replay *replay)
{
    const struct vt_runner *runner = replay->runner;
    const struct vt_space *space = vt_model_space(replay->engine->flow.model, runner->space);
    struct vt_cursor returns = replay->course->piece->span->returns;
    GPtrArray *callers = g_ptr_array_new();
    struct vt_mapping mapping;

    while (vt_cursor_left(&returns) >= sizeof(uint64_t) && callers->len < MAX_CALLERS) {
        uint64_t address = vt_cursor_uint(&returns, sizeof(address));

        if (!vt_space_find(space, address - 1, replay->now_ns, &mapping))
            break;
        g_ptr_array_add(callers, (void *)vt_atlas_site(replay->engine->atlas, mapping.file,
                                                       address - mapping.bias));
    }
    return callers;
}

/* The position up to which the replay's thread runs with no gap, and enters no handler. */
static uint64_t unbroken_until(const struct vt_replay *replay)
{
    const GArray *marks = replay->course->marks;

    for (guint i = replay->agenda.mark; i < marks->len; i++) {
        const struct vt_mark *mark = &g_array_index(marks, struct vt_mark, i);

        if (mark->kind == VT_MARK_GAP || mark->kind == VT_MARK_MISSING ||
            mark->kind == VT_MARK_THREAD ||
            (mark->kind == VT_MARK_BEGIN && mark->block->offset == mark->block->routine->entry) ||
            mark->kind == VT_MARK_INTERRUPT)
            return mark->instruction;
    }
    return replay->course->instructions;
}

/* The block that @move, which is one of @step's, goes to. */
static const struct vt_block *target_of(const struct vt_step *step, const struct vt_move *move)
{
    unsigned i = 0;

    for (unsigned position = 0; position < move->position;)
        position += step->blocks[i++]->instructions;
    return step->blocks[i];
}

/* The callers that the rest of the piece returns to without having called, innermost first. */
static GPtrArray *look_ahead(const struct vt_replay *replay)
{
    GPtrArray *callers = g_ptr_array_new();
    uint64_t until = unbroken_until(replay);
    uint64_t position = replay->position;
    uint64_t depth = 0;

    for (const uint32_t *id = replay->next_step; position < until; id++) {
        const struct vt_step *step = vt_engine_step(replay->engine, *id);

        for (const struct vt_move *move = step->moves; move < step->moves + step->move_count;
             move++) {
            if (move->flags & VT_MOVE_SWITCHES || callers->len == MAX_CALLERS ||
                (move->kind == VT_MOVE_RETURN && move->flags & VT_MOVE_TO_ENTRY))
                return callers;
            if (move->kind == VT_MOVE_CALL) {
                depth++;
            } else if (move->kind == VT_MOVE_RETURN && depth) {
                depth--;
            } else if (move->kind == VT_MOVE_RETURN) {
                const struct vt_block *to = target_of(step, move);

                g_ptr_array_add(callers,
                                (void *)vt_atlas_site(replay->engine->atlas, to->file, to->offset));
            }
        }
        position += step->instructions;
    }
    return callers;
}

static void find_stack(struct vt_replay *replay, const struct vt_block *block)
{
    struct vt_runner *runner = replay->runner;
    bool anchored = !replay->anchored && vt_cursor_left(&replay->course->piece->span->returns);
    bool born =
        !runner->strand.cost.instructions && block->offset == block->routine->entry && replay->soft;
    g_autoptr(GPtrArray) callers = anchored ? anchor(replay)
                                   : born   ? g_ptr_array_new()
                                            : look_ahead(replay);

    if (runner->loss.from && !runner->within_call)
        vt_fill_gap(replay, block);
    vt_stack_find(runner, block, callers, anchored, runner->within_call);
}

/* Walks from where the last piece ended to @address, if no decision lies between. */
static bool bridge(struct vt_replay *replay, const struct vt_mark *mark)
{
    struct vt_engine *engine = replay->engine;
    struct vt_runner *runner = replay->runner;
    struct vt_course *course = engine->bridge;
    struct vt_track track;

    vt_track_open(&track, engine->flow.model, &engine->scout, course, replay->course->piece);
    track.time_ns = replay->now_ns;
    vt_track_thread(&track, runner->strand.tid);
    vt_track_sync(&track, runner->address);
    if (!track.block || track.block->routine != runner->block->routine ||
        !vt_track_run_to(&track, mark->value))
        return false;
    for (size_t i = 0; i < course->step_count; i++) {
        const struct vt_step *step = vt_engine_step(engine, course->steps[i]);

        vt_replay_block(runner, step->blocks[0], step->blocks[1], NULL);
    }
    return true;
}

/* Puts back the instruction that a uprobe took out of the trace, if that is what happened. */
static bool undo_probe(struct vt_replay *replay, const struct vt_mark *mark)
{
    struct vt_runner *runner = replay->runner;
    const struct vt_block *probed = vt_scout_head(&replay->engine->scout, runner->block, 1);
    uint64_t offset = mark->value - runner->address + probed->offset;
    bool direct = probed->kind == VT_INSN_BRANCH || probed->kind == VT_INSN_JUMP ||
                  probed->kind == VT_INSN_CALL;
    bool emulated = offset == probed->offset + probed->size || (direct && offset == probed->target);

    if (!runner->stepped && !(emulated && replay->engine->probed))
        return false;

    struct vt_flow_event trap = {
        .kind = VT_FLOW_EVENT_TRAP,
        .file = probed->file,
        .offset = probed->offset,
        .earliest_ns = runner->stopped_ns,
        .latest_ns = replay->next_stamp_ns,
        .since_ns = runner->since_ns,
    };

    runner->bias = runner->address - probed->offset;
    vt_replay_block(runner, probed, mark->block, &trap);
    return true;
}

/* Accounts for the time for which hardware trace was off. */
static void catch_up(struct vt_replay *replay)
{
    struct vt_runner *runner = replay->runner;
    const struct vt_block *last = runner->block ? NULL : runner->last;
    uint64_t absent_ns = MAX(replay->now_ns, runner->strand.now_ns) - runner->strand.now_ns;
    bool called = last && last->kind == VT_INSN_SYSCALL;
    struct vt_flow_event event = {called ? VT_EVENT_SYSCALL : VT_FLOW_EVENT_OFF_CPU};

    if (called) {
        event.file = last->file;
        event.offset = vt_block_last(last);
        event.value = VT_SYSCALL_UNKNOWN;
    }
    if (called || (runner->block && absent_ns >= OFF_CPU_NS))
        vt_clock_pass(runner, absent_ns, VT_LUMP_BLOCKED, &event);
    else
        vt_clock_pass(runner, absent_ns, VT_LUMP_RUNNING, NULL);
}

/* Whether @block is where the system call that @runner made returns to, or is restarted from. */
static bool follows_syscall(const struct vt_runner *runner, const struct vt_block *block)
{
    const struct vt_block *last = runner->last;

    if (runner->stack.top->bottom->context.link == VT_LINK_RESTORER || last->file != block->file ||
        (last->kind != VT_INSN_SYSCALL && last->kind != VT_INSN_FAR))
        return false;
    return block->offset == last->offset + last->size || block->offset == vt_block_last(last);
}

static void go_on(struct vt_replay *replay, const struct vt_mark *mark)
{
    struct vt_runner *runner = replay->runner;
    const struct vt_block *block = mark->block;

    if (runner->block && runner->address == mark->value) {
        vt_stack_divert(runner, block);
    } else if (runner->on && mark->kind == VT_MARK_SYNC) {
        if (!bridge(replay, mark))
            vt_resume_gap(replay, "a piece of trace does not go on from the one before");
    } else if (!runner->block && (follows_syscall(runner, block) || mark->kind == VT_MARK_SYNC)) {
        vt_stack_move(
            runner, runner->last,
            follows_syscall(runner, block) && vt_block_jumps(runner->last, block) ? NULL : block);
    } else if (replay->soft || !runner->block || !undo_probe(replay, mark)) {
        vt_stack_resume(runner, block);
    }
}

static uint32_t space_now(const struct vt_replay *replay)
{
    const struct vt_thread *thread =
        vt_model_thread(replay->engine->flow.model, replay->runner->strand.tid);

    return replay->course->piece->stream->record.space
               ?: thread ? vt_thread_space(thread, replay->now_ns ?: UINT64_MAX)
                         : 0;
}

static void begin(struct vt_replay *replay, const struct vt_mark *mark)
{
    struct vt_runner *runner = replay->runner;
    uint32_t space = space_now(replay);

    if (space != runner->space)
        vt_runner_end(runner);
    runner->space = space;
    if (runner->stack.top->context.depth && !replay->soft && !runner->on)
        catch_up(replay);
    /* Instructions that the course does not count take no time. */
    vt_clock_set(runner, replay->now_ns, 0);
    vt_clock_check(runner);
    runner->next_bias = mark->value - mark->block->offset;
    if (runner->stack.top->context.depth)
        go_on(replay, mark);
    if (runner->stack.top->context.depth)
        vt_stack_divert(runner, mark->block);
    else
        find_stack(replay, mark->block);
    vt_clock_set(runner, replay->now_ns, replay->rate);
    runner->since_ns = MIN(runner->since_ns, replay->stamp_ns);
    runner->upcoming = mark->block;
    runner->bias = runner->next_bias;
    runner->on = replay->anchored = true;
    runner->stepped = false;
}

void vt_resume_mark(struct vt_replay *replay, const struct vt_mark *mark)
{
    struct vt_engine *engine = replay->engine;
    const struct vt_stream *stream = replay->course->piece->stream;

    if (mark->kind == VT_MARK_THREAD ||
        (mark->kind <= VT_MARK_SYNC && !replay->named && !stream->record.tid)) {
        attach(replay, vt_engine_runner(engine, mark->kind == VT_MARK_THREAD ? mark->value : 0));
        replay->named = true;
    }

    struct vt_runner *runner = replay->runner;

    switch (mark->kind) {
    case VT_MARK_BEGIN:
    case VT_MARK_SYNC:
        begin(replay, mark);
        break;
    case VT_MARK_STOP:
    case VT_MARK_END:
        runner->on = mark->kind == VT_MARK_END;
        runner->block = mark->block;
        runner->address = mark->value;
        runner->stopped_ns = replay->stamp_ns;
        break;
    case VT_MARK_INTERRUPT:
    case VT_MARK_DIVERT:
        runner->bias = runner->next_bias = mark->value - mark->block->offset;
        (mark->kind == VT_MARK_INTERRUPT ? vt_stack_interrupt : vt_stack_divert)(runner,
                                                                                 mark->block);
        break;
    case VT_MARK_STEPPED:
        runner->stepped = true;
        break;
    case VT_MARK_GAP:
    case VT_MARK_MISSING:
        vt_resume_gap(replay, mark->cause);
        if (runner)
            runner->within_call = mark->kind == VT_MARK_MISSING;
        break;
    default:
        break;
    }
}
