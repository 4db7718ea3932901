#include "decoder/flow/clock.h"

#include "decoder/flow/frames.h"

static void rebase(struct vt_runner *runner)
{
    struct vt_clock *clock = &runner->clock;
    uint64_t instructions = runner->strand.cost.instructions;

    vt_frames_date(runner);
    clock->ticks += (instructions - clock->instruction) * clock->rate;
    clock->instruction = instructions;
    clock->now_ns = runner->strand.now_ns;
}

void vt_clock_set(struct vt_runner *runner, uint64_t now_ns, uint64_t rate)
{
    runner->strand.now_ns = now_ns;
    rebase(runner);
    runner->clock.rate = rate;
    vt_frames_weigh(runner);
}

static void open_if(struct vt_runner *runner, bool in_window)
{
    uint32_t tid = runner->engine->options.tid;

    vt_frames_open(runner, in_window && runner->strand.quality != VT_QUALITY_INFERRED &&
                               (!tid || tid == runner->strand.tid));
}

uint64_t vt_clock_check(struct vt_runner *runner)
{
    const struct vt_engine *engine = runner->engine;
    const struct vt_clock *clock = &runner->clock;
    uint64_t now_ns = runner->strand.now_ns;
    uint64_t boundary = now_ns < engine->from_ns ? engine->from_ns : engine->until_ns;

    open_if(runner, now_ns >= engine->from_ns && now_ns < engine->until_ns);
    if (now_ns >= boundary || !clock->rate || (boundary - clock->now_ns) >> (63 - VT_TICK_BITS))
        return UINT64_MAX;

    uint64_t from_base =
        (((boundary - clock->now_ns) << VT_TICK_BITS) + clock->rate - 1) / clock->rate;

    return MAX(from_base - (runner->strand.cost.instructions - clock->instruction), 1);
}

void vt_runner_tell(struct vt_runner *runner, struct vt_flow_event *event)
{
    event->hidden = !runner->units;
    if (event->hidden && event->kind != VT_FLOW_EVENT_TRAP) {
        for (VT_EACH_PROFILE(runner->engine, profile, window))
            profile->event(profile, &runner->strand, event);
        return;
    }
    vt_frames_show(runner);
    for (VT_EACH_PROFILE(runner->engine, profile, event))
        profile->event(profile, &runner->strand, event);
    vt_frames_hide(runner);
}

static void charge(struct vt_runner *runner, uint64_t time_ns, enum vt_lump kind)
{
    struct vt_engine *engine = runner->engine;
    uint64_t units = time_ns * runner->units;
    struct vt_cost cost = {0};

    if (kind == VT_LUMP_STALLED || !runner->stack.top->context.depth) {
        runner->totals.stall_ns += kind == VT_LUMP_STALLED && units ? time_ns : 0;
        return;
    }
    if (kind == VT_LUMP_BLOCKED) {
        cost.wait_ns = units;
        runner->strand.cost.wait_ns += time_ns;
    } else {
        cost.ns = units << (VT_TICK_BITS - VT_UNIT_BITS);
    }
    runner->clock.lump_ns += time_ns;
    vt_cost_add(&runner->stack.top->context.self, cost);
    vt_cost_add(&runner->totals.cost, cost);
    if (engine->keeps_edges && runner->last && units) {
        struct vt_edge *edge = vt_engine_edge(engine, runner->last, runner->last_next);

        edge->ns += cost.ns;
        edge->wait_ns += cost.wait_ns;
    }
}

static void skip_to(struct vt_runner *runner, uint64_t now_ns)
{
    runner->clock.now_ns = now_ns;
    vt_runner_seek(runner, runner->strand.cost.instructions);
}

void vt_clock_pass(struct vt_runner *runner, uint64_t time_ns, enum vt_lump kind,
                   struct vt_flow_event *event)
{
    const struct vt_engine *engine = runner->engine;
    uint64_t start = runner->strand.now_ns;
    uint64_t end = start + MIN(time_ns, UINT64_MAX - start);
    uint64_t from = MAX(start, engine->from_ns);
    uint64_t until = MIN(end, engine->until_ns);

    rebase(runner);
    if (from <= until && from < engine->until_ns) {
        skip_to(runner, from);
        open_if(runner, true);
        if (event) {
            event->duration_ns = until - from;
            vt_runner_tell(runner, event);
        }
        charge(runner, until - from, kind);
        skip_to(runner, until);
        vt_clock_check(runner);
    }
    skip_to(runner, end);
}
