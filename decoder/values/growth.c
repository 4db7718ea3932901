#include "decoder/values/growth.h"

#include <math.h>

#define MIN_DISTINCT 8
#define MIN_HELD_OUT 5
#define MIN_SPREAD 2
#define MIN_FIT 0.9
/* A later law must leave at most this much of the error of an earlier, more common one. */
#define BETTER 0.6

enum law {
    LINEAR,
    QUADRATIC,
    N_LOG_N,
    LOGARITHMIC,
    CUBIC,
    EXPONENTIAL,
    LAW_COUNT,
};

struct point {
    double n;
    double cost;
    bool held_out;
};

static double term_of(enum law law, double n)
{
    switch (law) {
    case QUADRATIC:
        return n * n;
    case N_LOG_N:
        return n * log2(n + 1);
    case LOGARITHMIC:
        return log2(n + 1);
    case CUBIC:
        return n * n * n;
    default:
        return n;
    }
}

struct errors {
    double training;
    double held_out;
};

/* Fits cost = a + b * term by relative error, so that small inputs count as much as large ones. */
static struct errors fit_law(enum law law, const struct point *points, guint count)
{
    double w = 0, x = 0, y = 0, xx = 0, xy = 0;
    struct errors errors = {0};

    for (const struct point *point = points; point < points + count; point++) {
        double weight = point->held_out      ? 0
                        : law == EXPONENTIAL ? 1
                                             : 1 / (point->cost * point->cost);
        double term = term_of(law, point->n);
        double cost = law == EXPONENTIAL ? log(point->cost) : point->cost;

        w += weight;
        x += weight * term;
        y += weight * cost;
        xx += weight * term * term;
        xy += weight * term * cost;
    }

    double slope = (w * xy - x * y) / (w * xx - x * x);
    double intercept = (y - slope * x) / w;

    if (!(slope > 0))
        return (struct errors){INFINITY, INFINITY};
    for (const struct point *point = points; point < points + count; point++) {
        double predicted = intercept + slope * term_of(law, point->n);
        double miss = (law == EXPONENTIAL ? predicted : log(MAX(predicted, 1))) - log(point->cost);

        *(point->held_out ? &errors.held_out : &errors.training) += miss * miss;
    }
    return errors;
}

/* The sum of squares of held-out log costs about their mean, or 0 if there is too little to fit. */
static double variation(const struct point *points, guint count)
{
    g_autoptr(GHashTable) distinct = g_hash_table_new(g_double_hash, g_double_equal);
    double sum = 0, squares = 0, low = INFINITY, high = 0;
    unsigned held_out = 0;

    for (const struct point *point = points; point < points + count; point++) {
        if (g_hash_table_size(distinct) < MIN_DISTINCT)
            g_hash_table_add(distinct, (void *)&point->n);
        if (!point->held_out)
            continue;
        held_out++;
        sum += log(point->cost);
        squares += log(point->cost) * log(point->cost);
        low = MIN(low, point->cost);
        high = MAX(high, point->cost);
    }
    if (g_hash_table_size(distinct) < MIN_DISTINCT || held_out < MIN_HELD_OUT ||
        high < MIN_SPREAD * low)
        return 0;
    return squares - sum * sum / held_out;
}

static guint collect(const struct vt_features *features, unsigned feature,
                     const GPtrArray *examples, struct point *points)
{
    guint count = 0;

    for (guint i = 0; i < examples->len; i++) {
        const struct vt_example *example = examples->pdata[i];
        const struct vt_value *value = example->values[feature];

        if (value && !value->state)
            points[count++] = (struct point){
                MAX(vt_value_number(features->list[feature].series->field, *value), 0),
                MAX(example->call->cost, 1), example->held_out};
    }
    return count;
}

struct vt_growth vt_growth_fit(const struct vt_features *features, const GPtrArray *examples)
{
    static const char *const names[] = {"linear",      "quadratic", "n log n",
                                        "logarithmic", "cubic",     "exponential"};
    g_autofree struct point *points = g_new(struct point, examples->len);
    struct vt_growth best = {0};
    double best_error = INFINITY;

    for (unsigned feature = 0; feature < features->count; feature++) {
        guint count = vt_feature_is_ordered(&features->list[feature])
                          ? collect(features, feature, examples, points)
                          : 0;
        double total = variation(points, count);

        for (enum law law = 0; total > 0 && law < LAW_COUNT; law++) {
            struct errors errors = fit_law(law, points, count);

            if (errors.training / count < BETTER * best_error) {
                best_error = errors.training / count;
                best = (struct vt_growth){names[law], feature, 1 - errors.held_out / total};
            }
        }
    }
    return best.fit >= MIN_FIT ? best : (struct vt_growth){0};
}
