/* Runs a block's code: its expressions, and its effects on a thread's cells and latches. */
#include <fnmatch.h>
#include <math.h>

#include "decoder/metrics/state.h"

#define INTEGER(value) ((struct vt_datum){.integer = (int64_t)(value)})
#define REAL(value) ((struct vt_datum){VT_TYPE_FLOAT, .real = (value)})

static double real_of(struct vt_datum datum)
{
    return datum.type == VT_TYPE_FLOAT ? datum.real : (double)datum.integer;
}

static int64_t integer_of(struct vt_datum datum)
{
    if (datum.type != VT_TYPE_FLOAT)
        return datum.integer;
    return fabs(datum.real) < 0x1p63 ? (int64_t)datum.real : datum.real < 0 ? INT64_MIN : INT64_MAX;
}

static bool is_true(struct vt_datum datum)
{
    return datum.type == VT_TYPE_FLOAT ? datum.real != 0 : datum.integer != 0;
}

static struct vt_metric_doubts *doubts_of(const struct vt_activation *run)
{
    return &run->evaluator->doubts[run->frame->block->metric->index];
}

static struct vt_datum fail(struct vt_activation *run, uint64_t *count)
{
    *count += !run->failed;
    run->failed = true;
    return INTEGER(0);
}

static struct vt_datum read_value(struct vt_activation *run, const struct vt_node *node)
{
    const struct vt_field *field = run->probe->values[node->index];
    struct vt_value value =
        field ? vt_field_read(field, run->hit->bytes, run->hit->size, run->hit->unreadable)
              : (struct vt_value){.state = VT_VALUE_UNAVAILABLE};

    if (value.state > VT_VALUE_NULL_TEXT)
        return fail(run, &doubts_of(run)->unreadable);
    if (node->type == VT_TYPE_STRING)
        return (struct vt_datum){VT_TYPE_STRING, value.length, .text = value.text ?: ""};
    return (struct vt_datum){field->type == VT_FIELD_FLOAT ? VT_TYPE_FLOAT : VT_TYPE_INT,
                             .integer = (int64_t)value.bits};
}

static int64_t *variable(const struct vt_activation *run, const struct vt_node *node)
{
    return node->op == VT_OP_CALL_VARIABLE
               ? &run->frame->variables[node->index]
               : &run->thread->variables[run->frame->block->metric->index][node->index];
}

static bool compare_text(enum vt_op op, struct vt_datum a, struct vt_datum b)
{
    if (op != VT_OP_MATCH)
        return (a.length == b.length && !memcmp(a.text, b.text, a.length)) == (op == VT_OP_EQUAL);

    g_autofree char *text = g_strndup(a.text, a.length);

    return !fnmatch(b.text, text, 0);
}

#define COMPARISONS(a, b)                                                                          \
    case VT_OP_EQUAL:                                                                              \
        return INTEGER((a) == (b));                                                                \
    case VT_OP_UNEQUAL:                                                                            \
        return INTEGER((a) != (b));                                                                \
    case VT_OP_LESS:                                                                               \
        return INTEGER((a) < (b));                                                                 \
    case VT_OP_LESS_OR_EQUAL:                                                                      \
        return INTEGER((a) <= (b));                                                                \
    case VT_OP_GREATER:                                                                            \
        return INTEGER((a) > (b));                                                                 \
    case VT_OP_GREATER_OR_EQUAL:                                                                   \
        return INTEGER((a) >= (b))

static struct vt_datum on_reals(struct vt_activation *run, enum vt_op op, double a, double b)
{
    switch (op) {
        COMPARISONS(a, b);
    case VT_OP_PLUS:
        return REAL(a + b);
    case VT_OP_MINUS:
        return REAL(a - b);
    case VT_OP_TIMES:
        return REAL(a * b);
    default:
        return b == 0 ? fail(run, &doubts_of(run)->divisions) : REAL(a / b);
    }
}

/* Integers wrap. */
static struct vt_datum on_integers(struct vt_activation *run, enum vt_op op, int64_t a, int64_t b)
{
    uint64_t x = a, y = b;

    switch (op) {
        COMPARISONS(a, b);
    case VT_OP_PLUS:
        return INTEGER(x + y);
    case VT_OP_MINUS:
        return INTEGER(x - y);
    case VT_OP_TIMES:
        return INTEGER(x * y);
    case VT_OP_BIT_AND:
        return INTEGER(x & y);
    case VT_OP_BIT_OR:
        return INTEGER(x | y);
    case VT_OP_BIT_XOR:
        return INTEGER(x ^ y);
    case VT_OP_LEFT:
        return INTEGER(y < 64 ? x << y : 0);
    case VT_OP_RIGHT:
        return INTEGER(a >> MIN(y, 63));
    default:
        if (!b)
            return fail(run, &doubts_of(run)->divisions);
        if (b == -1)
            return INTEGER(op == VT_OP_DIVIDE ? -x : 0);
        return INTEGER(op == VT_OP_DIVIDE ? a / b : a % b);
    }
}

static struct vt_datum evaluate(struct vt_activation *run, const struct vt_node *node);

static struct vt_datum operate(struct vt_activation *run, const struct vt_node *node)
{
    struct vt_datum a = evaluate(run, node->operands[0]), b = evaluate(run, node->operands[1]);

    if (run->failed)
        return INTEGER(0);
    if (a.type == VT_TYPE_STRING)
        return INTEGER(compare_text(node->op, a, b));
    if ((a.type == VT_TYPE_FLOAT || b.type == VT_TYPE_FLOAT) && node->op < VT_OP_REMAINDER)
        return on_reals(run, node->op, real_of(a), real_of(b));
    return on_integers(run, node->op, integer_of(a), integer_of(b));
}

static bool holds(struct vt_activation *run, const struct vt_node *node)
{
    return is_true(evaluate(run, node));
}

static struct vt_datum evaluate(struct vt_activation *run, const struct vt_node *node)
{
    struct vt_node *const *operands = node->operands;
    struct vt_datum chosen;

    switch (node->op) {
    case VT_OP_LITERAL:
        return node->literal;
    case VT_OP_VALUE:
        return read_value(run, node);
    case VT_OP_THREAD_VARIABLE:
    case VT_OP_CALL_VARIABLE:
        return (struct vt_datum){node->type, .integer = *variable(run, node)};
    case VT_OP_TID:
        return INTEGER(run->thread->tid);
    case VT_OP_NOW:
        return INTEGER(run->thread->now.time_ns);
    case VT_OP_ELAPSED:
        return INTEGER(run->thread->now.wall_ns - run->frame->start_wall_ns);
    case VT_OP_NOT:
        return INTEGER(!holds(run, operands[0]));
    case VT_OP_AND:
        return INTEGER(holds(run, operands[0]) && holds(run, operands[1]));
    case VT_OP_OR:
        return INTEGER(holds(run, operands[0]) || holds(run, operands[1]));
    case VT_OP_CHOOSE:
        chosen = evaluate(run, operands[holds(run, operands[0]) ? 1 : 2]);
        return node->type == VT_TYPE_FLOAT ? REAL(real_of(chosen)) : chosen;
    default:
        return operate(run, node);
    }
}

/* Adds @amount, which accrued from @from_ns until now, to each row whose focus holds. */
static void accrue(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                   struct vt_gauge *gauge, double amount, uint64_t from_ns)
{
    struct vt_cell *cells = vt_cells_of(evaluator, thread, gauge);

    for (uint32_t foci = thread->foci; foci; foci &= foci - 1) {
        unsigned focus = __builtin_ctz(foci);
        struct vt_gauge_row *row = &gauge->rows[focus];

        cells[focus] = (struct vt_cell){cells[focus].value + amount * thread->weight, true};
        if (!gauge->function) {
            row->series = row->series ?: vt_time_series_new();
            vt_time_series_add(row->series, from_ns, thread->now.time_ns, amount * thread->weight);
        }
        if (gauge->metric->kind == VT_METRIC_HISTOGRAM) {
            row->histogram = row->histogram ?: g_new0(struct vt_power_histogram, 1);
            vt_power_histogram_add(row->histogram, amount, thread->weight);
        }
    }
}

static struct vt_latch *latch_at(const struct vt_metric_thread *thread, guint index)
{
    return &g_array_index(thread->latches, struct vt_latch, index);
}

static void read_timer(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                       struct vt_latch *latch)
{
    const struct vt_metric *metric = latch->gauge->metric;
    uint64_t elapsed_ns = metric->kind == VT_METRIC_CPU
                              ? thread->now.cpu_ns - latch->since.cpu_ns
                              : thread->now.wall_ns - latch->since.wall_ns;

    if (!metric->focus)
        accrue(evaluator, thread, latch->gauge, (double)elapsed_ns * metric->per_ns,
               latch->since.time_ns);
    latch->since = thread->now;
}

static void set_foci(struct vt_evaluator *evaluator, struct vt_metric_thread *thread, uint32_t foci)
{
    for (guint i = 0; i < thread->latches->len; i++)
        read_timer(evaluator, thread, latch_at(thread, i));
    thread->foci = foci;
}

void vt_release_latches(struct vt_evaluator *evaluator, struct vt_metric_thread *thread)
{
    set_foci(evaluator, thread, 1);
    g_array_set_size(thread->latches, 0);
}

/* Starts nest, so that only the outermost one and its stop count. */
static void turn_latch(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                       struct vt_gauge *gauge, bool on)
{
    for (guint i = 0; i < thread->latches->len; i++) {
        struct vt_latch *latch = latch_at(thread, i);

        if (latch->gauge != gauge)
            continue;
        if (on ? ++latch->depth : --latch->depth)
            return;
        if (gauge->metric->focus)
            set_foci(evaluator, thread, thread->foci & ~(1U << gauge->metric->focus));
        else
            read_timer(evaluator, thread, latch);
        g_array_remove_index_fast(thread->latches, i);
        return;
    }
    if (on && gauge->metric->focus)
        set_foci(evaluator, thread, thread->foci | 1U << gauge->metric->focus);
    if (on)
        g_array_append_vals(thread->latches, &(struct vt_latch){gauge, 1, thread->now}, 1);
}

static struct vt_gauge *whole_gauge(const struct vt_evaluator *evaluator,
                                    const struct vt_metric_frame *frame)
{
    return evaluator->gauges->pdata[frame->block->metric->index];
}

static void turn(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                 struct vt_metric_frame *frame, bool on)
{
    if (frame->block->paired) {
        if (!on && !frame->starts)
            return;
        frame->starts += on ? 1 : -1;
    }
    turn_latch(evaluator, thread, whole_gauge(evaluator, frame), on);
    if (frame->part && frame->block->paired)
        turn_latch(evaluator, thread, frame->part, on);
}

void vt_abandon(struct vt_evaluator *evaluator, struct vt_metric_thread *thread,
                struct vt_metric_frame *frame)
{
    while (frame->starts)
        turn(evaluator, thread, frame, false);
}

static void count(struct vt_activation *run, double amount)
{
    struct vt_metric_thread *thread = run->thread;

    if (!isfinite(amount)) {
        fail(run, &doubts_of(run)->unreadable);
        return;
    }
    accrue(run->evaluator, thread, whole_gauge(run->evaluator, run->frame), amount,
           thread->now.time_ns);
    if (run->frame->part)
        accrue(run->evaluator, thread, run->frame->part, amount, thread->now.time_ns);
}

void vt_interpret(struct vt_activation *activation, const struct vt_node *code)
{
    for (; code; code = code->next) {
        if (code->op >= VT_OP_START) {
            turn(activation->evaluator, activation->thread, activation->frame,
                 code->op == VT_OP_START);
            continue;
        }
        activation->failed = false;

        struct vt_datum datum = evaluate(activation, code->operands[code->op == VT_OP_ASSIGN]);

        if (activation->failed)
            continue;
        if (code->op == VT_OP_IF)
            vt_interpret(activation, code->operands[is_true(datum) ? 1 : 2]);
        else if (code->op == VT_OP_ASSIGN)
            *variable(activation, code->operands[0]) = code->operands[0]->type == VT_TYPE_FLOAT
                                                           ? REAL(real_of(datum)).integer
                                                           : integer_of(datum);
        else
            count(activation, real_of(datum));
    }
}
