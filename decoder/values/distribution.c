#include "decoder/values/distribution.h"

#include <math.h>

#define REGISTER_BITS 10
#define REGISTERS (1 << REGISTER_BITS)
#define ZERO_BUCKET 64
#define BUCKETS (2 * ZERO_BUCKET + 1)

struct vt_sketch {
    uint8_t ranks[REGISTERS];
    double forgotten[BUCKETS]; /* the histogram of what is in no tally */
    double credit;
};

static uint64_t hash_value(struct vt_value value)
{
    return vt_mix(value.bits + 0x9e3779b97f4a7c15 * (value.state + 1));
}

static void set_copy(struct vt_value *copy, struct vt_value value)
{
    g_free((char *)copy->text);
    *copy = vt_value_copy(value);
}

struct vt_distribution *vt_distribution_new(const struct vt_field *field, uint32_t limit)
{
    struct vt_distribution *distribution = g_new0(struct vt_distribution, 1);

    distribution->field = field;
    distribution->limit = limit;
    distribution->capacity = 4;
    distribution->tallies = g_new0(struct vt_tally, distribution->capacity);
    return distribution;
}

void vt_distribution_free(struct vt_distribution *distribution)
{
    for (uint32_t i = 0; i < distribution->capacity; i++)
        g_free((char *)distribution->tallies[i].value.text);
    g_free((char *)distribution->min.text);
    g_free((char *)distribution->max.text);
    g_free(distribution->tallies);
    g_free(distribution->sketch);
    g_free(distribution);
}

static struct vt_tally *find_slot(const struct vt_distribution *distribution, struct vt_value value)
{
    for (uint64_t i = hash_value(value);; i++) {
        struct vt_tally *tally = &distribution->tallies[i & (distribution->capacity - 1)];

        if (!tally->count || (tally->value.bits == value.bits && tally->value.state == value.state))
            return tally;
    }
}

static void add_to_histogram(const struct vt_field *field, double *buckets,
                             const struct vt_tally *tally)
{
    if (tally->value.state != VT_VALUE_KNOWN)
        return;

    double number =
        vt_field_is_text(field) ? tally->value.length : vt_value_number(field, tally->value);
    int bits = fabs(number) >= 1 ? MIN(ilogb(number), ZERO_BUCKET - 1) + 1 : 0;

    buckets[ZERO_BUCKET + (number < 0 ? -bits : bits)] += tally->weight;
}

static void sketch_value(struct vt_sketch *sketch, struct vt_value value)
{
    vt_distinct_add(sketch->ranks, REGISTER_BITS, hash_value(value));
}

static struct vt_sketch *sketch_of(struct vt_distribution *distribution)
{
    if (!distribution->sketch)
        distribution->sketch = g_new0(struct vt_sketch, 1);
    return distribution->sketch;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median standing, from a sample: slots are in the order of a hash. */
static double median_standing(const struct vt_distribution *distribution)
{
    double standings[31];
    size_t count = 0;

    for (uint32_t i = 0; i < distribution->capacity && count < G_N_ELEMENTS(standings); i++) {
        if (distribution->tallies[i].count)
            standings[count++] = distribution->tallies[i].weight + distribution->tallies[i].credit;
    }
    qsort(standings, count, sizeof(*standings), compare_doubles);
    return standings[count / 2];
}

/* Doubles the table or, at the limit, forgets its lighter half. */
static void make_room(struct vt_distribution *distribution)
{
    g_autofree struct vt_tally *old = distribution->tallies;
    uint32_t old_capacity = distribution->capacity;
    bool full = distribution->used >= distribution->limit;
    double floor = full ? median_standing(distribution) : -1;

    distribution->capacity <<= !full;
    distribution->tallies = g_new0(struct vt_tally, distribution->capacity);
    if (full)
        sketch_of(distribution)->credit = MAX(sketch_of(distribution)->credit, floor);
    for (struct vt_tally *tally = old; tally < old + old_capacity; tally++) {
        if (tally->count && tally->weight + tally->credit > floor) {
            *find_slot(distribution, tally->value) = *tally;
        } else if (tally->count) {
            sketch_value(distribution->sketch, tally->value);
            add_to_histogram(distribution->field, distribution->sketch->forgotten, tally);
            g_free((char *)tally->value.text);
            distribution->used--;
        }
    }
}

static void widen_range(struct vt_distribution *distribution, struct vt_value value)
{
    if (value.state != VT_VALUE_KNOWN)
        return;
    if (!distribution->has_range ||
        vt_value_compare(distribution->field, value, distribution->min) < 0)
        set_copy(&distribution->min, value);
    if (!distribution->has_range ||
        vt_value_compare(distribution->field, value, distribution->max) > 0)
        set_copy(&distribution->max, value);
    distribution->has_range = true;
}

static void tally_up(struct vt_distribution *distribution, struct vt_value value, uint64_t count,
                     double weight)
{
    struct vt_tally *tally = find_slot(distribution, value);

    if (!tally->count) {
        if (2 * distribution->used >= distribution->capacity) {
            make_room(distribution);
            tally = find_slot(distribution, value);
        }
        distribution->used++;
        set_copy(&tally->value, value);
        tally->credit = distribution->sketch ? distribution->sketch->credit : 0;
        widen_range(distribution, value);
    }
    tally->count += count;
    tally->weight += weight;
}

void vt_distribution_add(struct vt_distribution *distribution, struct vt_value value, double weight)
{
    distribution->samples++;
    distribution->weight += weight;
    tally_up(distribution, value, 1, weight);
}

void vt_distribution_merge(struct vt_distribution *into, const struct vt_distribution *from)
{
    into->samples += from->samples;
    into->weight += from->weight;
    for (const struct vt_tally *tally = from->tallies; tally < from->tallies + from->capacity;
         tally++) {
        if (tally->count)
            tally_up(into, tally->value, tally->count, tally->weight);
    }
    if (from->has_range) {
        widen_range(into, from->min);
        widen_range(into, from->max);
    }
    if (from->sketch)
        vt_distinct_merge(sketch_of(into)->ranks, from->sketch->ranks, REGISTER_BITS);
    for (size_t i = 0; from->sketch && i < BUCKETS; i++)
        into->sketch->forgotten[i] += from->sketch->forgotten[i];
}

uint64_t vt_distribution_distinct(const struct vt_distribution *distribution)
{
    if (!distribution->sketch)
        return distribution->used;

    struct vt_sketch sketch = *distribution->sketch;

    for (uint32_t i = 0; i < distribution->capacity; i++) {
        if (distribution->tallies[i].count)
            sketch_value(&sketch, distribution->tallies[i].value);
    }
    return CLAMP(vt_distinct_count(sketch.ranks, REGISTER_BITS), distribution->used,
                 distribution->samples);
}

static int compare_tallies(const void *left, const void *right, void *field)
{
    const struct vt_tally *a = *(const struct vt_tally *const *)left;
    const struct vt_tally *b = *(const struct vt_tally *const *)right;

    if (a->weight != b->weight)
        return a->weight < b->weight ? 1 : -1;
    if (a->value.state || b->value.state)
        return a->value.state - b->value.state;
    return vt_value_compare(field, a->value, b->value);
}

GPtrArray *vt_distribution_top(const struct vt_distribution *distribution, guint count)
{
    GPtrArray *top = g_ptr_array_sized_new(distribution->used);

    for (uint32_t i = 0; i < distribution->capacity; i++) {
        if (distribution->tallies[i].count)
            g_ptr_array_add(top, &distribution->tallies[i]);
    }
    g_ptr_array_sort_with_data(top, compare_tallies, (void *)distribution->field);
    g_ptr_array_set_size(top, (int)MIN(top->len, count));
    return top;
}

GArray *vt_distribution_histogram(const struct vt_distribution *distribution)
{
    GArray *histogram = g_array_new(FALSE, FALSE, sizeof(struct vt_bucket));
    double buckets[BUCKETS] = {0};

    if (distribution->sketch)
        memcpy(buckets, distribution->sketch->forgotten, sizeof(buckets));
    for (uint32_t i = 0; i < distribution->capacity; i++) {
        if (distribution->tallies[i].count)
            add_to_histogram(distribution->field, buckets, &distribution->tallies[i]);
    }
    for (int i = 0; i < BUCKETS; i++) {
        int bits = abs(i - ZERO_BUCKET);
        double near = bits ? ldexp(1, bits - 1) : 0;
        double far = ldexp(1, bits) - 1;
        struct vt_bucket bucket = {i < ZERO_BUCKET ? -far : near, i < ZERO_BUCKET ? -near : far,
                                   buckets[i]};

        if (bucket.weight > 0)
            g_array_append_val(histogram, bucket);
    }
    return histogram;
}
