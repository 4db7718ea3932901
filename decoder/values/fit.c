/* Learns a condition as FOIL does: it adds the test with the most information gain, while that
 * pays. */
#include <math.h>

#include "decoder/values/condition.h"

/* What another test or term must take off the error rate. */
#define MIN_IMPROVEMENT 0.05
/* The factors by which a less obvious kind of test must beat a plainer one. */
#define PLAIN 1.0
#define UNUSUAL 1.02
#define FAR_FETCHED 1.25
#define MIN_VALUES_FOR_BITS 8

struct count {
    unsigned positives;
    unsigned all;
};

struct search {
    const struct vt_features *features;
    GPtrArray *examples;
    struct count total;
    struct vt_test best;
    double best_gain;
    /* Those with a known value of @feature, sorted by it, and the counts before each. */
    unsigned feature;
    GPtrArray *sorted;
    struct count *before;
};

static void count_in(struct count *count, const struct vt_example *example)
{
    count->positives += example->positive;
    count->all++;
}

static struct count minus(struct count a, struct count b)
{
    return (struct count){a.positives - b.positives, a.all - b.all};
}

static double gain_of(const struct search *search, struct count covered)
{
    if (!covered.positives)
        return 0;
    return covered.positives * (log((double)covered.positives / covered.all) -
                                log((double)search->total.positives / search->total.all));
}

static bool consider(struct search *search, struct vt_test test, struct count covered,
                     double factor)
{
    double gain = gain_of(search, covered) / factor;

    if (gain <= search->best_gain + 1e-9)
        return false;
    search->best = test;
    search->best_gain = gain;
    return true;
}

/* Weighs a test and its negation by trying them on every example. */
static void consider_both(struct search *search, struct vt_test test, double factor)
{
    for (int negated = 0; negated < 2; negated++) {
        struct count covered = {0};

        test.negated = negated;
        for (guint i = 0; i < search->examples->len; i++) {
            if (vt_test_holds(search->features, &test, search->examples->pdata[i]))
                count_in(&covered, search->examples->pdata[i]);
        }
        consider(search, test, covered, factor + negated * 1e-6);
    }
}

static const struct vt_field *field_of(const struct search *search)
{
    return search->features->list[search->feature].series->field;
}

static struct vt_value value_at(const struct search *search, guint index)
{
    return *((const struct vt_example *)search->sorted->pdata[index])->values[search->feature];
}

static int compare_examples(const void *left, const void *right, void *data)
{
    const struct search *search = data;

    return vt_value_compare(field_of(search),
                            *(*(const struct vt_example *const *)left)->values[search->feature],
                            *(*(const struct vt_example *const *)right)->values[search->feature]);
}

static void sort_by_feature(struct search *search)
{
    g_ptr_array_set_size(search->sorted, 0);
    for (guint i = 0; i < search->examples->len; i++) {
        const struct vt_example *example = search->examples->pdata[i];

        if (example->values[search->feature] && !example->values[search->feature]->state)
            g_ptr_array_add(search->sorted, (void *)example);
    }
    g_ptr_array_sort_with_data(search->sorted, compare_examples, search);
    search->before[0] = (struct count){0};
    for (guint i = 0; i < search->sorted->len; i++) {
        search->before[i + 1] = search->before[i];
        count_in(&search->before[i + 1], search->sorted->pdata[i]);
    }
}

static void try_equalities(struct search *search, bool negated)
{
    for (guint first = 0, end = 0; first < search->sorted->len; first = end) {
        struct vt_test test = {VT_TEST_EQUAL, negated, search->feature,
                               .constant = value_at(search, first)};

        while (end < search->sorted->len && value_at(search, end).bits == test.constant.bits)
            end++;

        struct count equal = minus(search->before[end], search->before[first]);

        if (equal.all > 1)
            consider(search, test, negated ? minus(search->total, equal) : equal, PLAIN);
    }
}

/* The multiple of the highest power of 2 or 10 from @low to @high: people write such thresholds. */
static double roundest(double low, double high, double finest)
{
    double best = low;
    double best_unit = 0;

    if (low <= 0 && high >= 0)
        return 0;
    for (int base = 2; base <= 10; base += 8) {
        int power = (int)ceil(log(MAX(fabs(low), fabs(high))) / log(base));

        for (; pow(base, power) >= finest && pow(base, power) > best_unit; power--) {
            double unit = pow(base, abs(power));
            double multiple = power < 0 ? ceil(low * unit) / unit : ceil(low / unit) * unit;

            if (multiple <= high) {
                best = multiple;
                best_unit = pow(base, power);
            }
        }
    }
    return best;
}

/* Any threshold between two neighbouring values fits equally well. */
static void place_threshold(const struct vt_field *field, struct vt_test *test,
                            struct vt_value below, struct vt_value above)
{
    double low = vt_value_number(field, below);
    double high = vt_value_number(field, above);
    bool real = field->type == VT_FIELD_FLOAT;

    if (!(fabs(low) < 0x1p52 && fabs(high) < 0x1p52))
        return;

    double threshold = roundest(low, high, real ? (high - low) / 100 : 1);

    test->kind = threshold == high && (real || high - low > 1 || high >= 8 || !high)
                     ? VT_TEST_AT_LEAST
                     : VT_TEST_ABOVE;
    if (real)
        memcpy(&test->constant.bits, &threshold, sizeof(threshold));
    else if (threshold < high || test->kind == VT_TEST_AT_LEAST)
        test->constant.bits = (int64_t)threshold;
}

static void try_thresholds(struct search *search)
{
    struct count known = search->before[search->sorted->len];
    guint split = 0;

    for (guint i = 1; i < search->sorted->len; i++) {
        struct vt_test test = {VT_TEST_ABOVE, false, search->feature,
                               .constant = value_at(search, i - 1)};

        if (!vt_value_compare(field_of(search), test.constant, value_at(search, i)))
            continue;
        if (consider(search, test, minus(known, search->before[i]), PLAIN))
            split = i;
        test.negated = true;
        if (consider(search, test, search->before[i], PLAIN))
            split = i;
    }
    if (split)
        place_threshold(field_of(search), &search->best, value_at(search, split - 1),
                        value_at(search, split));
}

/* Among a few distinct values, some bit will happen to match almost any division of them. */
static bool has_many_values(const struct search *search)
{
    unsigned distinct = 1;

    for (guint i = 1; i < search->sorted->len; i++)
        distinct += value_at(search, i).bits != value_at(search, i - 1).bits;
    return distinct >= MIN_VALUES_FOR_BITS;
}

static void try_bits(struct search *search)
{
    struct count known = search->before[search->sorted->len];
    struct count set[64] = {0};

    for (guint i = 0; i < search->sorted->len; i++) {
        for (uint64_t bits = value_at(search, i).bits; bits; bits &= bits - 1)
            count_in(&set[__builtin_ctzll(bits)], search->sorted->pdata[i]);
    }
    for (unsigned bit = 0; bit < 64; bit++) {
        struct vt_test test = {VT_TEST_BIT, false, search->feature, .constant.bits = 1ULL << bit};

        consider(search, test, set[bit], FAR_FETCHED);
        test.negated = true;
        consider(search, test, minus(known, set[bit]), FAR_FETCHED);
    }
}

static unsigned common_length(struct vt_value a, struct vt_value b)
{
    unsigned length = 0;

    while (length < MIN(a.length, b.length) && a.text[length] == b.text[length])
        length++;
    return length;
}

/* Of the prefixes from @shortest to @text's length, which fit alike, the last to end a word. */
static struct vt_value natural_prefix(struct vt_value text, unsigned shortest)
{
    unsigned length = text.length;

    while (length >= shortest && g_ascii_isalnum(text.text[length - 1]))
        length--;
    if (length < shortest) {
        for (length = text.length; length > shortest && g_ascii_isdigit(text.text[length - 1]);)
            length--;
    }
    text.length = length;
    text.truncated = false;
    return text;
}

/* The examples from @first to @end have the same first @depth bytes. */
static void try_prefixes(struct search *search, guint first, guint end, unsigned depth)
{
    for (guint next = first; first < end; first = next) {
        struct vt_value text = value_at(search, first);

        for (next++; next < end && common_length(text, value_at(search, next)) > depth;)
            next++;
        if (next - first < 2 || text.length <= depth)
            continue;
        text.length = common_length(text, value_at(search, next - 1));

        struct vt_test test = {VT_TEST_PREFIX, false, search->feature,
                               .constant = natural_prefix(text, depth + 1)};
        struct count covered = minus(search->before[next], search->before[first]);

        consider(search, test, covered, PLAIN);
        test.negated = true;
        consider(search, test, minus(search->total, covered), UNUSUAL);
        try_prefixes(search, first, next, text.length);
    }
}

static void try_feature(struct search *search)
{
    const struct vt_feature *feature = &search->features->list[search->feature];
    const struct vt_field *field = feature->series->field;
    struct vt_test null = {VT_TEST_EQUAL, .feature = search->feature};

    null.constant.state = vt_field_is_text(field) ? VT_VALUE_NULL_TEXT : VT_VALUE_KNOWN;
    if (feature->address || vt_field_is_text(field))
        consider_both(search, null, PLAIN);
    null.constant.state = VT_VALUE_UNREADABLE;
    consider_both(search, null, UNUSUAL);
    if (feature->address)
        return;
    sort_by_feature(search);
    try_equalities(search, false);
    if (vt_feature_is_ordered(feature))
        try_thresholds(search);
    if (vt_field_is_text(field))
        try_prefixes(search, 0, search->sorted->len, 0);
    try_equalities(search, true);
    if (vt_feature_is_ordered(feature) && field->type != VT_FIELD_FLOAT && has_many_values(search))
        try_bits(search);
}

static void try_pairs(struct search *search)
{
    const struct vt_feature *list = search->features->list;

    for (unsigned a = 0; a < search->features->count; a++) {
        for (unsigned b = 0; b < search->features->count; b++) {
            if (a == b || !vt_feature_is_ordered(&list[a]) || !vt_feature_is_ordered(&list[b]))
                continue;
            consider_both(search, (struct vt_test){VT_TEST_ABOVE_OTHER, false, a, b}, UNUSUAL);
            if (a < b && list[a].series->field->type == list[b].series->field->type)
                consider_both(search, (struct vt_test){VT_TEST_EQUAL_OTHER, false, a, b}, UNUSUAL);
        }
    }
}

struct fitter {
    const struct vt_features *features;
    GPtrArray *training;
    struct vt_condition condition; /* its last term is being built */
};

/* Chooses test @index of the last term, on the examples that all the rest leave to it. */
static bool choose_test(struct fitter *fitter, unsigned index)
{
    struct vt_condition earlier = fitter->condition;
    struct vt_conjunction *term = &fitter->condition.terms[--earlier.count];
    g_autoptr(GPtrArray) examples = g_ptr_array_new();
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    g_autofree struct count *before = g_new(struct count, fitter->training->len + 1);
    struct search search = {fitter->features, examples, .sorted = sorted, .before = before};

    for (guint i = 0; i < fitter->training->len; i++) {
        const struct vt_example *example = fitter->training->pdata[i];
        bool left = !vt_condition_holds(fitter->features, &earlier, example);

        for (unsigned j = 0; left && j < term->count; j++)
            left = j == index || vt_test_holds(fitter->features, &term->tests[j], example);
        if (left) {
            g_ptr_array_add(examples, (void *)example);
            count_in(&search.total, example);
        }
    }
    if (!search.total.positives || search.total.positives == search.total.all)
        return false;
    for (; search.feature < fitter->features->count; search.feature++)
        try_feature(&search);
    try_pairs(&search);
    if (search.best_gain <= 0)
        return false;
    term->tests[index] = search.best;
    term->count = MAX(term->count, index + 1);
    return true;
}

/* Mistakes, as a share of the smaller class. */
static double error_rate(const struct fitter *fitter)
{
    unsigned wrong = 0;
    unsigned positives = 0;

    for (guint i = 0; i < fitter->training->len; i++) {
        const struct vt_example *example = fitter->training->pdata[i];

        positives += example->positive;
        wrong +=
            example->positive != vt_condition_holds(fitter->features, &fitter->condition, example);
    }
    return (double)wrong / MAX(1, MIN(positives, fitter->training->len - positives));
}

/* Adds the best of the terms with one, two and three tests. Returns whether it paid. */
static bool add_term(struct fitter *fitter)
{
    struct vt_condition best = fitter->condition;
    double best_error = best.count ? error_rate(fitter) : INFINITY;
    unsigned terms = ++fitter->condition.count;

    for (unsigned i = 0; i < VT_MAX_TESTS && choose_test(fitter, i); i++) {
        /* Earlier tests were chosen without knowing of this one. */
        for (unsigned j = 0; j < i; j++)
            choose_test(fitter, j);

        double error = error_rate(fitter);

        if (error < best_error - MIN_IMPROVEMENT) {
            best = fitter->condition;
            best_error = error;
        }
    }
    fitter->condition = best;
    return best.count == terms;
}

struct vt_condition vt_condition_fit(const struct vt_features *features, const GPtrArray *examples)
{
    g_autoptr(GPtrArray) training = g_ptr_array_new();
    struct fitter fitter = {features, training};

    for (guint i = 0; i < examples->len; i++) {
        if (!((const struct vt_example *)examples->pdata[i])->held_out)
            g_ptr_array_add(training, examples->pdata[i]);
    }
    while (fitter.condition.count < VT_MAX_TERMS && add_term(&fitter))
        continue;
    return fitter.condition;
}
