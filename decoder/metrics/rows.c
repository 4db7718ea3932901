/* Brings the threads' cells together into rows. */
#include "decoder/metrics/state.h"
#include "lib/base/units.h"

const struct vt_metric_program *vt_evaluator_program(const struct vt_evaluator *evaluator)
{
    return evaluator->program;
}

const struct vt_metric_doubts *vt_evaluator_doubts(const struct vt_evaluator *evaluator,
                                                   const struct vt_metric *metric)
{
    return &evaluator->doubts[metric->index];
}

static struct vt_gauge_row *row_of_cell(const struct vt_evaluator *evaluator, guint cell)
{
    struct vt_gauge *gauge = evaluator->gauges->pdata[cell / evaluator->foci];

    return &gauge->rows[cell % evaluator->foci];
}

void vt_evaluator_end_threads(struct vt_evaluator *evaluator,
                              uint64_t (*end_of)(uint32_t tid, void *data), void *data)
{
    struct vt_metric_thread *thread;
    GHashTableIter iterator;

    for (g_hash_table_iter_init(&iterator, evaluator->threads);
         g_hash_table_iter_next(&iterator, NULL, (void **)&thread);) {
        uint64_t end_ns = end_of(thread->tid, data);

        if (!end_ns)
            continue;
        vt_evaluator_cut(evaluator, thread, end_ns);
        for (guint i = 0; i < thread->cells->len; i++) {
            struct vt_cell cell = g_array_index(thread->cells, struct vt_cell, i);

            if (cell.used)
                vt_spread_add(&row_of_cell(evaluator, i)->ended, cell.value, 1);
        }
        g_hash_table_iter_remove(&iterator);
    }
}

static const struct vt_metric *find_twin(const struct vt_metric_program *program,
                                         const struct vt_metric *metric)
{
    for (guint i = 0; i < program->metrics->len; i++) {
        const struct vt_metric *twin = program->metrics->pdata[i];

        if (g_string_equal(twin->fingerprint, metric->fingerprint))
            return twin;
    }
    return NULL;
}

static void inherit_row(struct vt_evaluator *evaluator, struct vt_gauge *gauge, unsigned focus,
                        struct vt_evaluator *old, struct vt_gauge *old_gauge, unsigned old_focus)
{
    struct vt_metric_thread *thread;
    GHashTableIter iterator;

    gauge->rows[focus] = old_gauge->rows[old_focus];
    old_gauge->rows[old_focus] = (struct vt_gauge_row){0};
    for (g_hash_table_iter_init(&iterator, old->threads);
         g_hash_table_iter_next(&iterator, NULL, (void **)&thread);)
        vt_cells_of(evaluator, vt_evaluator_thread(evaluator, thread->tid), gauge)[focus] =
            vt_cells_of(old, thread, old_gauge)[old_focus];
}

void vt_evaluator_inherit(struct vt_evaluator *evaluator, struct vt_evaluator *old)
{
    const GPtrArray *metrics = old->program->metrics;

    for (guint i = 0; i < old->gauges->len; i++) {
        struct vt_gauge *old_gauge = old->gauges->pdata[i];
        const struct vt_metric *metric = find_twin(evaluator->program, old_gauge->metric);

        if (!metric)
            continue;

        struct vt_gauge *gauge = vt_gauge_get(evaluator, metric, old_gauge->function);

        evaluator->doubts[metric->index] = old->doubts[old_gauge->metric->index];
        evaluator->doubts[metric->index].interrupted = true;
        inherit_row(evaluator, gauge, 0, old, old_gauge, 0);
        for (guint j = 0; j < metrics->len; j++) {
            const struct vt_metric *constraint = metrics->pdata[j];
            const struct vt_metric *twin =
                constraint->focus ? find_twin(evaluator->program, constraint) : NULL;

            if (twin)
                inherit_row(evaluator, gauge, twin->focus, old, old_gauge, constraint->focus);
        }
    }
}

static struct vt_spread *spread_over_threads(const struct vt_evaluator *evaluator)
{
    guint count = evaluator->gauges->len * evaluator->foci;
    struct vt_spread *spreads = g_new(struct vt_spread, count);
    struct vt_metric_thread *thread;
    GHashTableIter iterator;

    for (guint i = 0; i < count; i++)
        spreads[i] = row_of_cell(evaluator, i)->ended;
    for (g_hash_table_iter_init(&iterator, evaluator->threads);
         g_hash_table_iter_next(&iterator, NULL, (void **)&thread);) {
        for (guint i = 0; i < thread->cells->len; i++) {
            struct vt_cell cell = g_array_index(thread->cells, struct vt_cell, i);

            if (cell.used)
                vt_spread_add(&spreads[i], cell.value, 1);
        }
    }
    return spreads;
}

static void add_doubts(struct vt_metric_row *row, const struct vt_metric_doubts *doubts)
{
    row->estimated |= doubts->sampled;
    row->exact &= !doubts->sampled && !doubts->interrupted && !doubts->unreadable &&
                  !doubts->divisions && !doubts->unended;
}

static struct vt_metric_row make_row(const struct vt_evaluator *evaluator,
                                     const struct vt_gauge *gauge,
                                     const struct vt_metric *constraint, struct vt_spread spread)
{
    const struct vt_gauge_row *totals = &gauge->rows[constraint ? constraint->focus : 0];
    double values[] = {spread.sum, spread.min, spread.max, spread.sum / MAX(spread.count, 1)};
    struct vt_metric_row row = {gauge->metric,          constraint ? constraint->name : "all",
                                gauge->function,        values[gauge->metric->aggregate],
                                vt_whole(spread.count), totals->series,
                                totals->histogram,      .exact = true};

    add_doubts(&row, &evaluator->doubts[gauge->metric->index]);
    if (constraint)
        add_doubts(&row, &evaluator->doubts[constraint->index]);
    return row;
}

static int compare_parts(const void *left, const void *right)
{
    const struct vt_metric_row *a = left, *b = right;

    return a->value != b->value ? (a->value < b->value ? 1 : -1) : strcmp(a->function, b->function);
}

static void add_rows(const struct vt_evaluator *evaluator, const struct vt_metric *metric,
                     const struct vt_metric *constraint, const struct vt_spread *spreads,
                     GArray *rows)
{
    guint first_part = rows->len + 1;

    for (guint i = 0; i < evaluator->gauges->len; i++) {
        const struct vt_gauge *gauge = evaluator->gauges->pdata[i];
        struct vt_spread spread =
            spreads[i * evaluator->foci + (constraint ? constraint->focus : 0)];

        if (gauge->metric == metric && (!gauge->function || spread.count)) {
            struct vt_metric_row row = make_row(evaluator, gauge, constraint, spread);

            g_array_append_val(rows, row);
        }
    }
    qsort(&g_array_index(rows, struct vt_metric_row, first_part), rows->len - first_part,
          sizeof(struct vt_metric_row), compare_parts);
}

GArray *vt_evaluator_rows(const struct vt_evaluator *evaluator)
{
    struct vt_metric **metrics = (struct vt_metric **)evaluator->program->metrics->pdata;
    guint count = evaluator->program->metrics->len;
    g_autofree struct vt_spread *spreads = spread_over_threads(evaluator);
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct vt_metric_row));

    for (guint i = 0; i < count; i++) {
        if (metrics[i]->focus)
            continue;
        add_rows(evaluator, metrics[i], NULL, spreads, rows);
        for (guint j = 0; j < count; j++)
            if (metrics[j]->focus)
                add_rows(evaluator, metrics[i], metrics[j], spreads, rows);
    }
    return rows;
}
