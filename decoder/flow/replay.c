#include "decoder/flow/replay.h"

#include "decoder/flow/cells.h"
#include "decoder/flow/clock.h"
#include "decoder/flow/frames.h"
#include "decoder/flow/recover.h"
#include "decoder/flow/resume.h"
#include "decoder/flow/stack.h"

#define NEW_VISITS 32

/* Adds instructions @first to before @past of @block to the top frame's path. */
static void trace(struct vt_runner *runner, const struct vt_block *block, unsigned first,
                  unsigned past)
{
    struct vt_paths *paths = &runner->engine->paths;

    if (!runner->engine->keeps_paths || first >= past)
        return;

    struct vt_pace *pace = vt_top_pace(runner);
    struct vt_block_info *info = vt_block_info(block);

    /* Mostly only new code goes block by block, which is not worth remembering. */
    if (past - first == block->instructions && (info->leg || ++info->visits > NEW_VISITS)) {
        const struct vt_leg **leg = &info->leg;
        const struct vt_turn *turn =
            vt_paths_follow(paths, pace->trail, *leg ?: (*leg = vt_paths_leg(paths, &block, 1)))
                ->turn;

        pace->trail = turn->next;
        if (turn->lap_count)
            vt_frames_lap(runner, turn->laps, turn->lap_count);
        return;
    }
    pace->trail = vt_paths_extend(paths, pace->trail, block, first, past);
    if (paths->laps->len)
        vt_frames_lap(runner, (const struct vt_lap *)paths->laps->data, paths->laps->len);
}

static void list(struct vt_runner *runner, const struct vt_run *run)
{
    struct vt_engine *engine = runner->engine;

    if (runner->in_window)
        for (VT_EACH_PROFILE(engine, profile, window))
            profile->run(profile, &runner->strand, run);
    if (run->hidden || !(engine->listing & VT_LIST_ALL))
        return;
    if (engine->keeps_frames)
        vt_frames_show(runner);
    for (VT_EACH_PROFILE(engine, profile, run))
        profile->run(profile, &runner->strand, run);
}

static void run_part(struct vt_runner *runner, const struct vt_block *block,
                     const struct vt_block *next, unsigned first, unsigned count)
{
    struct vt_engine *engine = runner->engine;
    struct vt_cost *self = &runner->stack.top->context.self;
    bool ends = first + count == block->instructions;

    if (engine->listing)
        list(runner, &(struct vt_run){block, block->offset + runner->bias, first, count, next,
                                      next ? next->offset + runner->next_bias : 0, !runner->units});
    self->instructions += count * runner->units;
    self->ns += count * runner->ticks;
    if (engine->keeps_edges && runner->units) {
        struct vt_edge *edge = vt_engine_edge(engine, block, next);

        edge->count += ends ? runner->units : 0;
        edge->ns += count * runner->ticks;
    }
    vt_runner_count(runner, runner->strand.cost.instructions, count);
    if (ends) {
        if (engine->history)
            vt_history_add(engine->history, block);
        runner->last = block;
        runner->upcoming = runner->last_next = next;
        runner->bias = runner->next_bias;
        vt_stack_move(runner, block, next);
    }
}

void vt_replay_block(struct vt_runner *runner, const struct vt_block *block,
                     const struct vt_block *next, struct vt_flow_event *before)
{
    trace(runner, block, 0, block->instructions);
    if (before)
        vt_runner_tell(runner, before);
    run_part(runner, block, next, 0, block->instructions);
}

/* Starts on the next step block by block, unless one is under way. False if there is none. */
static bool split(struct vt_replay *replay)
{
    const struct vt_course *course = replay->course;

    if (!replay->split && replay->next_step < course->steps + course->step_count) {
        replay->split = vt_engine_step(replay->engine, *replay->next_step++);
        replay->block = replay->done = replay->traced = 0;
    }
    return replay->split;
}

static void run_split(struct vt_replay *replay, uint64_t limit)
{
    const struct vt_block *const *blocks = replay->split->blocks + replay->block;
    unsigned first = replay->done;
    unsigned count = MIN(blocks[0]->instructions - first, limit);

    trace(replay->runner, blocks[0], replay->traced, first + count);
    run_part(replay->runner, blocks[0], blocks[1], first, count);
    replay->position += count;
    replay->traced = replay->done = first + count;
    if (replay->done == blocks[0]->instructions) {
        replay->done = replay->traced = 0;
        if (++replay->block == replay->split->block_count)
            replay->split = NULL;
    }
}

static void run_cells(struct vt_replay *replay, uint64_t limit)
{
    const struct vt_course *course = replay->course;
    struct vt_runner *runner = replay->runner;
    const uint32_t *first = replay->next_step;
    uint64_t before = runner->strand.cost.instructions;
    struct vt_call_id call = replay->engine->options.call;

    /* The filter on one call opens only block by block. */
    if (call.tid == runner->strand.tid && call.instruction > before)
        limit = MIN(limit, call.instruction - before - 1);
    replay->next_step = vt_cells_run(runner, first, course->steps + course->step_count, limit);
    replay->position += runner->strand.cost.instructions - before;
    for (const uint32_t *id = first; replay->engine->history && id < replay->next_step; id++) {
        const struct vt_step *step = vt_engine_step(replay->engine, *id);

        for (unsigned i = 0; i < step->block_count; i++)
            vt_history_add(replay->engine->history, step->blocks[i]);
    }
    if (replay->next_step > first) {
        const struct vt_step *step = vt_engine_step(replay->engine, replay->next_step[-1]);

        runner->last = step->blocks[step->block_count - 1];
        runner->upcoming = runner->last_next = step->blocks[step->block_count];
    }
}

static void run_to(struct vt_replay *replay, uint64_t goal)
{
    struct vt_runner *runner = replay->runner;

    while (replay->position < goal && !replay->engine->stopped) {
        uint64_t allowed = vt_clock_check(runner);
        uint64_t stop = replay->position + MIN(goal - replay->position, allowed);

        if (runner->units && !runner->totals.cost.instructions)
            runner->totals.first_ns = runner->strand.now_ns;
        while (replay->position < stop && !replay->engine->stopped) {
            if (!replay->split &&
                !(replay->course->listing && (runner->units || runner->in_window)))
                run_cells(replay, stop - replay->position);
            if (replay->position < stop && split(replay))
                run_split(replay, stop - replay->position);
        }
        if (runner->open)
            runner->totals.last_ns = runner->strand.now_ns;
        replay->now_ns = runner->strand.now_ns;
    }
}

/* Puts the next instruction on its frame's path, and returns its block; or NULL if none is next. */
static const struct vt_block *step_onto(struct vt_replay *replay)
{
    struct vt_runner *runner = replay->runner;

    vt_clock_check(runner);
    if (!runner->units || !runner->on || !split(replay))
        return NULL;

    const struct vt_block *block = replay->split->blocks[replay->block];

    trace(runner, block, replay->traced, replay->done + 1);
    replay->traced = replay->done + 1;
    return block;
}

static void preview(struct vt_replay *replay, uint64_t goal)
{
    const uint32_t *end = replay->course->steps + replay->course->step_count;

    for (uint64_t left = goal - replay->position; left;) {
        if (replay->preview.step + 2 < end)
            __builtin_prefetch(vt_engine_step(replay->engine, replay->preview.step[2]));

        const struct vt_step *step = vt_engine_step(replay->engine, *replay->preview.step);
        unsigned count = MIN(step->instructions - replay->preview.done, left);

        for (VT_EACH_PROFILE(replay->engine, profile, window))
            profile->preview(profile, step, replay->preview.done, count);
        left -= count;
        replay->preview.done += count;
        if (replay->preview.done == step->instructions) {
            replay->preview.done = 0;
            replay->preview.step++;
        }
    }
}

static struct vt_profile *first_due(const struct vt_engine *engine, uint64_t goal)
{
    struct vt_profile *first = NULL;

    for (VT_EACH_PROFILE(engine, profile, window))
        if (profile->due < (first ? first->due : goal))
            first = profile;
    return first;
}

static void advance(struct vt_replay *replay, uint64_t goal)
{
    struct vt_profile *profile;

    if (replay->preview.step && replay->position < goal)
        preview(replay, goal);
    while (replay->preview.step && (profile = first_due(replay->engine, goal))) {
        run_to(replay, profile->due);
        step_onto(replay);
        vt_frames_show(replay->runner);
        profile->arrive(profile, &replay->runner->strand);
        vt_frames_hide(replay->runner);
    }
    run_to(replay, goal);
}

static void next_event(struct vt_agenda *agenda, const struct vt_course *course)
{
    uint64_t previous = agenda->event.instruction;

    agenda->has_event = vt_event_next(&agenda->events, &agenda->event);
    agenda->event.instruction = CLAMP(agenda->event.instruction, previous, course->instructions);
}

static bool is_about_time(enum vt_event_kind kind)
{
    return kind == VT_EVENT_TIME || kind == VT_EVENT_SYSCALL || kind == VT_EVENT_STALL;
}

/*
 * The next mark, or NULL if an event or nothing comes first. Where tracing stops and starts again,
 * time passes in between, and other events belong to the instruction that follows.
 */
static const struct vt_mark *next_mark(const struct vt_agenda *agenda,
                                       const struct vt_course *course)
{
    if (agenda->mark == course->marks->len)
        return NULL;

    const struct vt_mark *mark = &g_array_index(course->marks, struct vt_mark, agenda->mark);

    if (!agenda->has_event || mark->instruction < agenda->event.instruction)
        return mark;
    return mark->instruction == agenda->event.instruction && mark->kind != VT_MARK_TIME &&
                   !is_about_time(agenda->event.kind)
               ? mark
               : NULL;
}

/* Of a system call or a stall, how long it took; of a timestamp, the time within its piece. */
static uint64_t time_in(const struct vt_event *event)
{
    struct vt_cursor body = event->body;

    if (event->kind == VT_EVENT_SYSCALL)
        vt_cursor_varint(&body);
    return is_about_time(event->kind) ? vt_cursor_varint(&body) : 0;
}

/* Looks ahead to the next timestamp, and spreads the time until then over the instructions. */
static void set_rate(struct vt_replay *replay)
{
    const struct vt_course *course = replay->course;
    struct vt_agenda ahead = replay->agenda;
    uint64_t busy_from_ns = replay->now_ns;
    uint64_t position = 0;

    replay->next_stamp_ns = UINT64_MAX;
    while (replay->next_stamp_ns == UINT64_MAX) {
        const struct vt_mark *mark = next_mark(&ahead, course);

        if (mark) {
            ahead.mark++;
            position = mark->instruction;
            if (mark->kind == VT_MARK_TIME)
                replay->next_stamp_ns = mark->value;
        } else if (ahead.has_event) {
            position = ahead.event.instruction;
            if (ahead.event.kind == VT_EVENT_TIME)
                replay->next_stamp_ns =
                    course->piece->trace->header.start_ns + time_in(&ahead.event);
            else
                busy_from_ns += time_in(&ahead.event);
            next_event(&ahead, course);
        } else {
            position = 0;
            break;
        }
    }
    replay->rate = position > replay->position && replay->next_stamp_ns > busy_from_ns
                       ? ((replay->next_stamp_ns - busy_from_ns) << VT_TICK_BITS) /
                             (position - replay->position)
                       : 0;
}

static void take_time(struct vt_replay *replay, uint64_t time_ns)
{
    struct vt_runner *runner = replay->runner;
    bool spread = replay->rate;

    replay->stamp_ns = time_ns;
    replay->now_ns = MAX(replay->now_ns, time_ns);
    set_rate(replay);
    /* What passes while hardware trace is off is accounted for when it is on again. */
    if (!runner || (!replay->soft && !runner->on && !spread))
        return;
    if (!spread && replay->now_ns > runner->strand.now_ns && runner->stack.top->context.depth)
        vt_clock_pass(runner, replay->now_ns - runner->strand.now_ns,
                      replay->soft ? VT_LUMP_STALLED : VT_LUMP_RUNNING, NULL);
    runner->since_ns = MIN(runner->since_ns, time_ns);
    vt_clock_set(runner, replay->now_ns, replay->rate);
}

/* Tells of an event before the next instruction, once that instruction is on its frame's path. */
static void tell_before(struct vt_replay *replay, struct vt_flow_event *event)
{
    const struct vt_block *block = step_onto(replay);

    if (block) {
        event->file = block->file;
        event->offset = vt_block_offset(block, replay->done);
    }
    vt_runner_tell(replay->runner, event);
}

static void take_event(struct vt_replay *replay, const struct vt_event *event)
{
    struct vt_runner *runner = replay->runner;
    struct vt_flow_event told = {event->kind, .body = event->body};
    struct vt_cursor body = event->body;

    if (event->kind == VT_EVENT_TIME) {
        take_time(replay, replay->course->piece->trace->header.start_ns + time_in(event));
    } else if (is_about_time(event->kind)) {
        bool blocked = event->kind == VT_EVENT_SYSCALL;

        told.value = blocked ? vt_cursor_varint(&body) : 0;
        told.file = runner->last ? runner->last->file : NULL;
        told.offset = runner->last ? vt_block_last(runner->last) : 0;
        vt_clock_pass(runner, time_in(event), blocked ? VT_LUMP_BLOCKED : VT_LUMP_STALLED, &told);
        replay->now_ns = runner->strand.now_ns;
    } else if (replay->engine->tells_events) {
        tell_before(replay, &told);
    }
}

static void take_mark(struct vt_replay *replay, const struct vt_mark *mark)
{
    switch (mark->kind) {
    case VT_MARK_TIME:
        take_time(replay, mark->value);
        break;
    case VT_MARK_BIAS:
        replay->runner->next_bias = mark->value;
        break;
    case VT_MARK_VALUE:
        tell_before(replay, &(struct vt_flow_event){VT_FLOW_EVENT_PTWRITE, .value = mark->value,
                                                    .size = mark->size});
        break;
    default:
        vt_resume_mark(replay, mark);
    }
}

void vt_replay_open(struct vt_replay *replay, struct vt_engine *engine, struct vt_course *course)
{
    const struct vt_piece *piece = course->piece;

    *replay = (struct vt_replay){
        .engine = engine,
        .course = course,
        .soft = piece->stream->record.source == VT_SOURCE_SOFT,
        .agenda.events = vt_cursor(course->events->data, course->events->len),
        .next_step = course->steps,
    };
    next_event(&replay->agenda, course);
    vt_cells_reserve(engine);
    vt_resume_piece(replay);
    if (replay->soft && replay->runner) {
        replay->runner->in_window = course->operands->len && course->listing;
        replay->preview.step = course->operands->len && !course->listing ? course->steps : NULL;
        for (VT_EACH_PROFILE(engine, profile, window))
            profile->piece(profile, &replay->runner->strand, piece,
                           vt_cursor(course->operands->data, course->operands->len));
    }
    take_time(replay, piece->trace->header.start_ns);
}

bool vt_replay_run(struct vt_replay *replay, uint64_t limit_ns)
{
    struct vt_agenda *agenda = &replay->agenda;

    while (!replay->engine->stopped) {
        const struct vt_mark *mark = next_mark(agenda, replay->course);
        struct vt_event event = agenda->event;

        if (!mark && !agenda->has_event)
            break;
        advance(replay, mark ? mark->instruction : event.instruction);
        if (replay->engine->stopped)
            break;
        if (!mark) {
            next_event(agenda, replay->course);
            if (replay->runner)
                take_event(replay, &event);
        } else if (replay->now_ns > limit_ns &&
                   (mark->kind == VT_MARK_BEGIN || mark->kind == VT_MARK_THREAD)) {
            return false;
        } else {
            agenda->mark++;
            take_mark(replay, mark);
        }
    }
    advance(replay, replay->course->instructions);
    if (agenda->events.overrun)
        vt_resume_gap(replay, "the recording is damaged: an event is malformed");
    return true;
}
