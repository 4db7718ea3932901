/* Follows each thread's calls, and decides which code a hit runs. */
#include "decoder/metrics/state.h"

#define MAX_FRAMES (1 << 20)
#define MAX_JUMP_BUFFERS 65536

struct step {
    const struct vt_metric_block *block;
    struct vt_gauge *part;
    unsigned flags;
};

static void gauge_free(struct vt_gauge *gauge, unsigned foci)
{
    for (unsigned i = 0; i < foci; i++) {
        g_free(gauge->rows[i].series);
        g_free(gauge->rows[i].histogram);
    }
    g_free(gauge->function);
    g_free(gauge);
}

static void probe_free(void *data)
{
    struct vt_metric_probe *probe = data;

    vt_site_free(probe->site);
    g_array_unref(probe->steps);
    g_free(probe->values);
    g_free(probe);
}

static void thread_free(void *data)
{
    struct vt_metric_thread *thread = data;

    g_array_unref(thread->cells);
    g_array_unref(thread->latches);
    g_array_unref(thread->frames);
    g_hash_table_unref(thread->jump_buffers);
    g_free(thread->variables);
    g_free(thread);
}

struct vt_gauge *vt_gauge_get(struct vt_evaluator *evaluator, const struct vt_metric *metric,
                              const char *function)
{
    g_autofree char *key = g_strjoin(" ", metric->name, function, NULL);
    struct vt_gauge *gauge = g_hash_table_lookup(evaluator->named_gauges, key);

    if (!gauge) {
        gauge = g_malloc0(sizeof(*gauge) + evaluator->foci * sizeof(*gauge->rows));
        *gauge = (struct vt_gauge){evaluator->gauges->len, metric, g_strdup(function)};
        g_ptr_array_add(evaluator->gauges, gauge);
        g_hash_table_insert(evaluator->named_gauges, g_steal_pointer(&key), gauge);
    }
    return gauge;
}

struct vt_evaluator *vt_evaluator_new(const struct vt_metric_program *program, uint64_t start_ns)
{
    struct vt_evaluator *evaluator = g_new(struct vt_evaluator, 1);

    *evaluator = (struct vt_evaluator){
        program,
        start_ns,
        1 + program->constraint_count,
        g_ptr_array_new(),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        g_ptr_array_new_with_free_func(probe_free),
        g_hash_table_new_full(NULL, NULL, NULL, thread_free),
    };
    for (guint i = 0; i < program->metrics->len; i++)
        vt_gauge_get(evaluator, program->metrics->pdata[i], NULL);
    return evaluator;
}

void vt_evaluator_free(struct vt_evaluator *evaluator)
{
    for (guint i = 0; i < evaluator->gauges->len; i++)
        gauge_free(evaluator->gauges->pdata[i], evaluator->foci);
    g_ptr_array_unref(evaluator->gauges);
    g_hash_table_unref(evaluator->named_gauges);
    g_ptr_array_unref(evaluator->probes);
    g_hash_table_unref(evaluator->threads);
    g_free(evaluator);
}

static void add_steps(struct vt_evaluator *evaluator, struct vt_metric_probe *probe, unsigned flags,
                      bool constraints)
{
    const GPtrArray *blocks = evaluator->program->blocks;

    for (guint i = 0; i < probe->site->uses->len; i++) {
        struct vt_site_use use = g_array_index(probe->site->uses, struct vt_site_use, i);
        struct step step = {use.block < blocks->len ? blocks->pdata[use.block] : NULL,
                            .flags = use.flags & flags};
        const struct vt_metric *metric = step.block ? step.block->metric : NULL;

        probe->flags |= use.flags;
        if (!metric || !step.flags || !!metric->focus != constraints)
            continue;
        if (metric->per_function && step.flags != VT_USE_POP)
            step.part = vt_gauge_get(evaluator, metric, probe->site->name);
        g_array_append_val(probe->steps, step);
    }
}

struct vt_metric_probe *vt_evaluator_add_probe(struct vt_evaluator *evaluator, uint32_t id,
                                               struct vt_site *site)
{
    const GPtrArray *values = evaluator->program->values;
    struct vt_metric_probe *probe = g_new(struct vt_metric_probe, 1);
    unsigned returns = VT_USE_POP | VT_USE_RETURN;
    unsigned entries = VT_USE_ENTRY | VT_USE_PUSH | VT_USE_TAILS;

    *probe = (struct vt_metric_probe){
        id,
        site,
        .steps = g_array_new(FALSE, FALSE, sizeof(struct step)),
        .values = g_new(const struct vt_field *, values->len),
        .stack = vt_site_find_field(site, VT_SCOPE_STACK, NULL),
        .cpu = vt_site_find_field(site, VT_SCOPE_CPU, NULL),
        .jump_buffer = vt_site_find_field(site, VT_SCOPE_JUMP_BUFFER, NULL),
    };
    for (guint i = 0; i < values->len; i++)
        probe->values[i] =
            vt_site_find_field(site, ((struct vt_expression *)values->pdata[i])->text, NULL);
    /* A constraint covers the metrics at its own entry and return. */
    add_steps(evaluator, probe, returns, false);
    add_steps(evaluator, probe, returns, true);
    add_steps(evaluator, probe, entries, true);
    add_steps(evaluator, probe, entries, false);
    g_ptr_array_add(evaluator->probes, probe);
    return probe;
}

void vt_evaluator_doubt(struct vt_evaluator *evaluator, const struct vt_metric_probe *probe)
{
    for (guint i = 0; probe && i < probe->steps->len; i++)
        evaluator->doubts[g_array_index(probe->steps, struct step, i).block->metric->index]
            .sampled = true;
}

const GPtrArray *vt_evaluator_probes(const struct vt_evaluator *evaluator)
{
    return evaluator->probes;
}

struct vt_metric_thread *vt_evaluator_thread(struct vt_evaluator *evaluator, uint32_t tid)
{
    struct vt_metric_thread *thread =
        g_hash_table_lookup(evaluator->threads, GUINT_TO_POINTER(tid));

    if (thread)
        return thread;
    thread = g_new(struct vt_metric_thread, 1);
    *thread = (struct vt_metric_thread){
        tid,
        .foci = 1,
        .weight = 1,
        .cells = g_array_new(FALSE, TRUE, sizeof(struct vt_cell)),
        .latches = g_array_new(FALSE, FALSE, sizeof(struct vt_latch)),
        .frames = g_array_new(FALSE, FALSE, sizeof(struct vt_metric_frame)),
        .jump_buffers = g_hash_table_new(NULL, NULL),
        .variables = g_malloc0_n(evaluator->program->metrics->len, sizeof(*thread->variables)),
    };
    g_hash_table_insert(evaluator->threads, GUINT_TO_POINTER(tid), thread);
    return thread;
}

static struct vt_metric_frame *frame_at(const struct vt_metric_thread *thread, guint index)
{
    return &g_array_index(thread->frames, struct vt_metric_frame, index);
}

static uint64_t read_word(const struct vt_field *field, const struct vt_metric_hit *hit,
                          uint64_t otherwise)
{
    return field ? vt_field_read(field, hit->bytes, hit->size, hit->unreadable).bits : otherwise;
}

static void advance(const struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                    const struct vt_metric_hit *hit, uint64_t cpu_ns)
{
    struct vt_moment *now = &thread->now;

    now->time_ns = MAX(now->time_ns, hit->time_ns - MIN(hit->time_ns, evaluator->start_ns));
    now->wall_ns = MAX(now->wall_ns, now->time_ns - MIN(now->time_ns, hit->stalled_ns));
    now->cpu_ns = MAX(now->cpu_ns, cpu_ns);
    thread->weight = hit->weight;
}

static void drop_top(struct vt_evaluator *evaluator, struct vt_metric_thread *thread)
{
    vt_abandon(evaluator, thread, frame_at(thread, thread->frames->len - 1));
    g_array_set_size(thread->frames, thread->frames->len - 1);
}

static void unwind_to(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                      uint64_t stack)
{
    while (thread->frames->len && frame_at(thread, thread->frames->len - 1)->stack <= stack)
        drop_top(evaluator, thread);
}

void vt_evaluator_unwind(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                         const struct vt_metric_hit *hit)
{
    advance(evaluator, thread, hit, hit->cpu_ns);
    unwind_to(evaluator, thread, hit->stack);
}

/* A call that left in some way that has no probe ends where the thread was last seen. */
static void drop_stale_frames(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                              const struct vt_metric_probe *probe, uint64_t stack)
{
    while (thread->frames->len) {
        const struct vt_metric_frame *top = frame_at(thread, thread->frames->len - 1);
        bool replaced = probe->site->kind == VT_SITE_ENTRY && (!top->tails || top->probe == probe);

        if (top->stack > stack || (top->stack == stack && !replaced))
            return;
        evaluator->doubts[top->block->metric->index].unended++;
        drop_top(evaluator, thread);
    }
}

static void follow_jumps(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                         const struct vt_metric_probe *probe, const struct vt_metric_hit *hit,
                         uint64_t stack)
{
    void *buffer = (void *)read_word(probe->jump_buffer, hit, 0);

    if (probe->flags & VT_USE_SETJMP) {
        if (g_hash_table_size(thread->jump_buffers) == MAX_JUMP_BUFFERS)
            g_hash_table_remove_all(thread->jump_buffers);
        g_hash_table_insert(thread->jump_buffers, buffer, (void *)stack);
    } else if (probe->flags & VT_USE_LONGJMP) {
        unwind_to(evaluator, thread, (uint64_t)g_hash_table_lookup(thread->jump_buffers, buffer));
    } else {
        unwind_to(evaluator, thread, stack);
    }
}

/* After tail calls, one return ends several calls. */
static void pop(struct vt_activation *run, const struct vt_metric_block *block, uint64_t stack)
{
    struct vt_metric_thread *thread = run->thread;

    for (guint i = thread->frames->len; i-- && frame_at(thread, i)->stack == stack;) {
        run->frame = frame_at(thread, i);
        if (run->frame->block != block)
            continue;
        vt_interpret(run, block->code[VT_AT_RETURN]);
        g_array_remove_index(thread->frames, i);
    }
}

static void take_step(struct vt_activation *run, const struct step *step, uint64_t stack)
{
    struct vt_metric_thread *thread = run->thread;
    struct vt_metric_doubts *doubts = &run->evaluator->doubts[step->block->metric->index];

    doubts->sampled |= run->hit->weight != 1;
    if (step->flags & VT_USE_POP)
        pop(run, step->block, stack);
    if (step->flags == VT_USE_POP)
        return;
    if (step->flags & VT_USE_PUSH && thread->frames->len == MAX_FRAMES) {
        doubts->unended++;
        return;
    }

    struct vt_metric_frame frame = {run->probe,          step->block,
                                    step->part,          stack,
                                    thread->now.wall_ns, .tails = step->flags & VT_USE_TAILS};

    run->frame = &frame;
    vt_interpret(run, step->block->code[step->flags & VT_USE_ENTRY ? VT_AT_ENTRY : VT_AT_RETURN]);
    if (step->flags & VT_USE_PUSH)
        g_array_append_val(thread->frames, frame);
    run->frame = NULL;
}

void vt_evaluator_hit(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                      struct vt_metric_probe *probe, const struct vt_metric_hit *hit)
{
    struct vt_activation run = {evaluator, thread, probe, hit};
    uint64_t stack = read_word(probe->stack, hit, hit->stack);

    probe->samples++;
    probe->hits += hit->weight;
    if (stack && !(probe->flags & VT_USE_CATCH))
        drop_stale_frames(evaluator, thread, probe, stack);
    advance(evaluator, thread, hit, read_word(probe->cpu, hit, hit->cpu_ns));
    for (guint i = 0; i < probe->steps->len; i++)
        take_step(&run, &g_array_index(probe->steps, struct step, i), stack);
    if (probe->flags >= VT_USE_SETJMP)
        follow_jumps(evaluator, thread, probe, hit, stack);
}

void vt_evaluator_cut(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                      uint64_t time_ns)
{
    struct vt_metric_hit end = {time_ns, thread->now.time_ns - thread->now.wall_ns, thread->weight};

    advance(evaluator, thread, &end, 0);
    vt_release_latches(evaluator, thread);
    g_array_set_size(thread->frames, 0);
    if (thread->variables)
        memset(thread->variables, 0, evaluator->program->metrics->len * sizeof(*thread->variables));
}
