#include "decoder/values/why.h"

#include <math.h>

#include "decoder/values/examples.h"
#include "decoder/values/growth.h"

/* What a condition must reach on held-out calls. A G statistic of 12 is p = 0.0005. */
#define MIN_CORRELATION 0.75
#define MIN_G 12

#define MIN_COST_RATIO 1.25 /* below this, calls cost about the same */
#define ROUTES_SUFFICE 0.7  /* of the variance that a split by cost would explain */
#define MAX_CONDITIONS 3
#define MIN_REMAINING_COST 0.1
#define ONE_LAW_FIT 0.98
#define MIN_SLOW_GAP 1.5
#define MIN_DIVERGENCE 0.05
#define MAX_DIVERGENCES 5

struct analysis {
    struct vt_explanation *explanation;
    struct vt_features features;
    GPtrArray *examples;
    double calls;
    double cost;
    struct vt_growth growth; /* of all calls */
};

/* Held-out calls, by whether they meet the condition and whether they are in the class. */
struct outcome {
    double weights[2][2];
    double counts[2][2];
};

static struct outcome measure(const struct analysis *analysis, const struct vt_condition *condition,
                              const GPtrArray *examples)
{
    struct outcome outcome = {0};

    for (guint i = 0; i < examples->len; i++) {
        const struct vt_example *example = examples->pdata[i];
        bool meets = vt_condition_holds(&analysis->features, condition, example);

        outcome.weights[meets][example->positive] += example->held_out ? example->weight : 0;
        outcome.counts[meets][example->positive] += example->held_out;
    }
    return outcome;
}

/* Matthews' coefficient. */
static double correlation(const double n[2][2])
{
    double margins =
        (n[0][0] + n[0][1]) * (n[1][0] + n[1][1]) * (n[0][0] + n[1][0]) * (n[0][1] + n[1][1]);

    return margins > 0 ? (n[1][1] * n[0][0] - n[1][0] * n[0][1]) / sqrt(margins) : 0;
}

static bool is_convincing(const struct outcome *outcome)
{
    const double(*n)[2] = outcome->counts;
    double all = n[0][0] + n[0][1] + n[1][0] + n[1][1];
    double g = 0;

    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 2; j++) {
            if (n[i][j] > 0)
                g += 2 * n[i][j] * log(n[i][j] * all / ((n[i][0] + n[i][1]) * (n[0][j] + n[1][j])));
        }
    }
    return g >= MIN_G && n[1][1] >= 2 && n[0][0] >= 2 && correlation(n) >= MIN_CORRELATION &&
           correlation(outcome->weights) >= MIN_CORRELATION;
}

static void add_shares(const struct analysis *analysis, const GPtrArray *examples, double *calls,
                       double *cost)
{
    for (guint i = 0; i < examples->len; i++) {
        const struct vt_example *example = examples->pdata[i];

        *calls += example->weight / analysis->calls;
        *cost += example->weight * example->call->cost / analysis->cost;
    }
}

/* Takes over @condition. @side is 1 for the calls that meet what @outcome measured, or else 0. */
static void add_finding(struct analysis *analysis, char *condition, const GPtrArray *examples,
                        const struct outcome *outcome, int side)
{
    const double(*n)[2] = outcome->weights;
    struct vt_growth growth = analysis->growth.fit >= ONE_LAW_FIT
                                  ? analysis->growth
                                  : vt_growth_fit(&analysis->features, examples);
    struct vt_finding finding = {
        .condition = condition,
        .precision = n[side][side] / (n[side][0] + n[side][1]),
        .recall = n[side][side] / (n[0][side] + n[1][side]),
        .growth = growth.law ? g_strjoin(" in ", growth.law,
                                         analysis->features.list[growth.feature].name, NULL)
                             : NULL,
        .calls = vt_typical_calls(examples),
    };

    add_shares(analysis, examples, &finding.share_of_calls, &finding.share_of_cost);
    g_array_append_val(analysis->explanation->findings, finding);
}

/* Moves the examples that meet @condition from @rest to the result. */
static GPtrArray *take_meeting(const struct analysis *analysis,
                               const struct vt_condition *condition, GPtrArray *rest)
{
    GPtrArray *meeting = g_ptr_array_new();
    guint kept = 0;

    for (guint i = 0; i < rest->len; i++) {
        if (vt_condition_holds(&analysis->features, condition, rest->pdata[i]))
            g_ptr_array_add(meeting, rest->pdata[i]);
        else
            rest->pdata[kept++] = rest->pdata[i];
    }
    g_ptr_array_set_size(rest, (int)kept);
    return meeting;
}

struct rule {
    struct vt_condition condition;
    struct outcome outcome;
};

static bool fit_class(const struct analysis *analysis, const GPtrArray *examples, struct rule *rule)
{
    struct rule fitted = {vt_condition_fit(&analysis->features, examples)};

    fitted.outcome = measure(analysis, &fitted.condition, examples);
    if (!is_convincing(&fitted.outcome))
        return false;
    *rule = fitted;
    return true;
}

/* A route that has little to do with the cost is worth explaining only if nothing else varies. */
static bool find_rule(struct analysis *analysis, const GPtrArray *examples, bool first,
                      struct rule *rule)
{
    struct vt_split by_cost = vt_split_by_cost(examples);
    struct vt_split by_route = vt_split_by_route(examples);
    bool flat = by_cost.ratio < MIN_COST_RATIO;

    if (first)
        analysis->explanation->uniform = flat && !by_route.ratio;
    if (by_route.ratio &&
        (flat ? first : by_route.explained >= ROUTES_SUFFICE * by_cost.explained) &&
        fit_class(analysis, examples, rule))
        return true;
    vt_split_by_cost(examples);
    return !flat && fit_class(analysis, examples, rule);
}

static bool is_worth_another_rule(const struct analysis *analysis, const GPtrArray *rest)
{
    double calls = 0;
    double cost = 0;

    add_shares(analysis, rest, &calls, &cost);
    return analysis->explanation->findings->len < MAX_CONDITIONS && cost >= MIN_REMAINING_COST &&
           !vt_growth_fit(&analysis->features, rest).law;
}

/* With @classified, the examples already have their classes, and only one rule is wanted. */
static void add_findings(struct analysis *analysis, bool classified)
{
    g_autoptr(GPtrArray) rest = g_ptr_array_new();
    GArray *findings = analysis->explanation->findings;
    struct rule rule;

    g_ptr_array_extend(rest, analysis->examples, NULL, NULL);
    for (guint i = 0; i < rest->len; i++) {
        const struct vt_example *example = rest->pdata[i];

        analysis->calls += example->weight;
        analysis->cost += example->weight * example->call->cost;
    }
    analysis->explanation->mean_cost = analysis->cost / analysis->calls;
    analysis->growth = vt_growth_fit(&analysis->features, rest);
    while (classified ? !findings->len && fit_class(analysis, rest, &rule)
                      : (!findings->len || is_worth_another_rule(analysis, rest)) &&
                            find_rule(analysis, rest, !findings->len, &rule)) {
        g_autoptr(GPtrArray) meeting = take_meeting(analysis, &rule.condition, rest);

        add_finding(analysis, vt_condition_format(&analysis->features, &rule.condition, false),
                    meeting, &rule.outcome, 1);
    }
    if (findings->len)
        add_finding(analysis,
                    findings->len == 1
                        ? vt_condition_format(&analysis->features, &rule.condition, true)
                        : g_strdup("otherwise"),
                    rest, &rule.outcome, 0);
    else if (analysis->growth.law)
        add_finding(analysis, g_strdup("always"), rest, &(struct outcome){0}, 1);
}

static struct vt_example *example_at(const GPtrArray *examples, guint index)
{
    return examples->pdata[index];
}

/* Where the slowest begin among @all: at the percentile, or at a clear step in cost near it. */
static guint first_slow(const GPtrArray *all, double share)
{
    double total = 0;
    double above = 0;
    double widest = MIN_SLOW_GAP;
    guint at_gap = 0;
    guint at_percentile = all->len;

    for (guint i = 0; i < all->len; i++)
        total += example_at(all, i)->weight;
    for (guint i = all->len - 1; i > 0; i--) {
        double gap =
            (example_at(all, i)->call->cost + 1) / (example_at(all, i - 1)->call->cost + 1);

        above += example_at(all, i)->weight / total;
        if (gap > 1 && (above <= share || at_percentile == all->len))
            at_percentile = i;
        if (gap > widest && above >= share / 3 && above <= share * 3) {
            widest = gap;
            at_gap = i;
        }
    }
    return at_gap ? at_gap : at_percentile;
}

static int compare_divergences(const void *left, const void *right)
{
    const struct vt_divergence *a = left;
    const struct vt_divergence *b = right;

    return (a->in_slow - a->in_others < b->in_slow - b->in_others) -
           (a->in_slow - a->in_others > b->in_slow - b->in_others);
}

static void add_callee_costs(GArray *divergences, GHashTable *places, const GPtrArray *examples,
                             bool slow)
{
    double total = 0;

    for (guint i = 0; i < examples->len; i++)
        total += example_at(examples, i)->weight;
    for (guint i = 0; i < examples->len; i++) {
        const struct vt_example *example = examples->pdata[i];

        for (unsigned j = 0; j < example->call->callee_count; j++) {
            const struct vt_call_callee *callee = &example->call->callees[j];
            /* By name, as each input has routines of its own. */
            const char *name = vt_routine_name(callee->routine);
            guint place = GPOINTER_TO_UINT(g_hash_table_lookup(places, name));

            if (!place) {
                place =
                    g_array_append_vals(divergences, &(struct vt_divergence){callee->routine}, 1)
                        ->len;
                g_hash_table_insert(places, (void *)name, GUINT_TO_POINTER(place));
            }

            struct vt_divergence *divergence =
                &g_array_index(divergences, struct vt_divergence, place - 1);

            *(slow ? &divergence->in_slow : &divergence->in_others) +=
                callee->cost * example->weight / total;
        }
    }
}

static void find_divergences(GArray *divergences, const GPtrArray *slow, const GPtrArray *others)
{
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    double excess = 0;
    guint kept = 0;

    add_callee_costs(divergences, places, slow, true);
    add_callee_costs(divergences, places, others, false);
    g_array_sort(divergences, compare_divergences);
    for (; kept < MIN(divergences->len, MAX_DIVERGENCES); kept++) {
        const struct vt_divergence *divergence =
            &g_array_index(divergences, struct vt_divergence, kept);

        if (divergence->in_slow - divergence->in_others <= MIN_DIVERGENCE * excess)
            break;
        excess += divergence->in_slow - divergence->in_others;
    }
    g_array_set_size(divergences, kept);
}

static void mark_slow(const GPtrArray *examples, double slow_cost)
{
    for (guint i = 0; i < examples->len; i++)
        example_at(examples, i)->positive = example_at(examples, i)->call->cost >= slow_cost;
}

static bool contrast(struct vt_explanation *explanation, const GPtrArray *calls, double share)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) slow = g_ptr_array_new();
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    double total = 0;

    for (guint i = 0; i < calls->len; i++) {
        const struct vt_observed_call *call = calls->pdata[i];
        struct vt_example example = {call, .weight = call->scale};

        g_ptr_array_add(all, g_memdup2(&example, sizeof(example)));
        total += call->scale;
    }
    g_ptr_array_sort(all, vt_example_compare_cost);

    guint first = all->len ? first_slow(all, share) : 0;

    explanation->uniform = first == all->len;
    if (explanation->uniform)
        return false;
    for (guint i = 0; i < all->len; i++) {
        g_ptr_array_add(i >= first ? slow : others, all->pdata[i]);
        explanation->slow_share += i >= first ? example_at(all, i)->weight / total : 0;
    }
    explanation->slow_cost = example_at(all, first)->call->cost;
    explanation->slow_calls = vt_typical_calls(slow);
    explanation->other_calls = vt_typical_calls(others);
    find_divergences(explanation->divergences, slow, others);
    return true;
}

static void finding_clear(void *data)
{
    struct vt_finding *finding = data;

    g_free(finding->condition);
    g_free(finding->growth);
    g_ptr_array_unref(finding->calls);
}

struct vt_explanation *vt_explain(const GPtrArray *calls, const struct vt_census *census,
                                  const char *name, double slowest_percent)
{
    struct vt_explanation *explanation = g_new0(struct vt_explanation, 1);
    struct analysis analysis = {explanation};
    g_autoptr(GPtrArray) examples = analysis.examples =
        vt_examples_new(calls, name, &analysis.features);
    char *names[VT_MAX_FEATURES + 1] = {0};

    /* A value from inside the function is only in the calls that get that far. */
    if (analysis.features.count && analysis.features.list[0].series->site->kind == VT_SITE_ENTRY)
        vt_examples_calibrate(examples, census);
    explanation->sampled = examples->len;
    explanation->findings = g_array_new(FALSE, FALSE, sizeof(struct vt_finding));
    explanation->divergences = g_array_new(FALSE, FALSE, sizeof(struct vt_divergence));
    g_array_set_clear_func(explanation->findings, finding_clear);
    if (slowest_percent > 0 && contrast(explanation, calls, slowest_percent / 100)) {
        mark_slow(examples, explanation->slow_cost);
        add_findings(&analysis, true);
    } else if (slowest_percent <= 0 && examples->len) {
        add_findings(&analysis, false);
    }
    for (unsigned i = 0; i < analysis.features.count; i++)
        names[i] = analysis.features.list[i].name;
    explanation->tried = *names ? g_strjoinv(", ", names) : NULL;
    for (char **each = names; *each; each++)
        g_free(*each);
    return explanation;
}

void vt_explanation_free(struct vt_explanation *explanation)
{
    g_array_unref(explanation->findings);
    g_array_unref(explanation->divergences);
    g_clear_pointer(&explanation->slow_calls, g_ptr_array_unref);
    g_clear_pointer(&explanation->other_calls, g_ptr_array_unref);
    g_free(explanation->tried);
    g_free(explanation);
}
