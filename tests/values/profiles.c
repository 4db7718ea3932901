/* Seeded properties of value profiles, and of the pairing of hits with traps. */
#include <fcntl.h>

#include "decoder/values/distribution.h"
#include "decoder/values/pairing.h"
#include "lib/recording/writer.h"
#include "tests/support/run.h"

TestSuite(profiles, .init = vt_enter_scratch, .fini = vt_leave_scratch);

Test(profiles, a_long_stream_keeps_its_commonest_values_in_bounded_memory)
{
    enum {
        SAMPLES = 300000,
        LIMIT = 256
    };
    const struct vt_field field = {.type = VT_FIELD_SIGNED};
    struct vt_distribution *distribution = vt_distribution_new(&field, LIMIT);
    GRand *random = g_rand_new_with_seed(7);
    uint64_t common = 0;
    double in_histogram = 0;

    /* The common value only starts once the table has been full many times. */
    for (int i = 0; i < SAMPLES; i++) {
        bool is_common = i > SAMPLES / 2 && !g_rand_int_range(random, 0, 10);

        common += is_common;
        vt_distribution_add(distribution, (struct vt_value){is_common ? (uint64_t)-5 : (uint64_t)i},
                            1);
    }

    const struct vt_tally *top = vt_distribution_top(distribution, 1)->pdata[0];
    GArray *histogram = vt_distribution_histogram(distribution);

    for (guint i = 0; i < histogram->len; i++)
        in_histogram += g_array_index(histogram, struct vt_bucket, i).weight;
    cr_assert_leq(distribution->capacity, 2 * LIMIT);
    cr_assert_eq((int64_t)top->value.bits, -5);
    cr_assert(top->count <= common && top->count > common - 20);
    cr_assert_float_eq((double)vt_distribution_distinct(distribution), SAMPLES - (double)common,
                       0.1 * SAMPLES);
    cr_assert_eq((int64_t)distribution->min.bits, -5);
    cr_assert_eq(in_histogram, SAMPLES);
    cr_assert_eq(g_array_index(histogram, struct vt_bucket, 0).weight, common);
}

enum {
    TRAPS = 20000,
    TID = 7,
    STAMP_NS = 3000
};

struct tagged_hit {
    struct vt_hit hit;
    uint64_t trap;
};

/* Traps a microsecond or so apart with pauses now and then, of which a third have samples. */
static struct vt_model *record_hits(GRand *random, uint64_t *times, int64_t skew_ns)
{
    struct vt_writer *writer = vt_writer_new(creat("data", 0600), 0, NULL, NULL);
    GArray *hits = g_array_new(FALSE, FALSE, sizeof(struct tagged_hit));
    uint64_t now_ns = 1000000;

    vt_writer_record(writer, VT_RECORD_START, &(struct vt_start_record){0},
                     sizeof(struct vt_start_record), NULL, 0);
    for (uint64_t i = 0; i < TRAPS; i++) {
        struct tagged_hit hit = {{.quiet_ns = now_ns + skew_ns, .ordinal = i, .site = 1, .size = 8},
                                 i};

        now_ns += g_rand_int_range(random, 400, g_rand_int_range(random, 0, 50) ? 2000 : 60000);
        times[i] = now_ns;
        hit.hit.time_ns = now_ns + skew_ns;
        if (!g_rand_int_range(random, 0, 3))
            g_array_append_val(hits, hit);
        if (hits->len == 500 || i + 1 == TRAPS) {
            vt_writer_chunk(writer, (struct vt_chunk_header){VT_CHUNK_HITS, TID}, hits->data,
                            hits->len * sizeof(hit));
            g_array_set_size(hits, 0);
        }
    }
    cr_assert(vt_writer_close(writer, NULL));
    return vt_model_new(vt_reader_new(open("data", O_RDONLY), "data", NULL), NULL);
}

static void count_unpaired(G_GNUC_UNUSED uint32_t tid, G_GNUC_UNUSED const struct vt_hit *hit,
                           void *count)
{
    ++*(unsigned *)count;
}

Test(profiles, dense_hits_on_a_skewed_clock_are_never_paired_wrongly)
{
    static uint64_t times[TRAPS];

    for (guint32 seed = 0; seed < 20; seed++) {
        GRand *random = g_rand_new_with_seed(seed);
        int64_t skew_ns =
            g_rand_int_range(random, -VT_HIT_CLOCK_SLACK_NS + 1, VT_HIT_CLOCK_SLACK_NS);
        unsigned paired = 0;
        unsigned unpaired = 0;
        struct vt_pairing *pairing =
            vt_pairing_new(record_hits(random, times, skew_ns), count_unpaired, &unpaired);
        struct vt_trap trap = {TID, 1};

        for (uint64_t i = 0; i < TRAPS; i++) {
            trap.earliest_ns = times[i] / STAMP_NS * STAMP_NS;
            trap.latest_ns = trap.earliest_ns + STAMP_NS;

            const struct tagged_hit *hit =
                (const struct tagged_hit *)vt_pairing_trap(pairing, &trap);

            cr_assert(!hit || hit->trap == i, "seed %u", seed);
            paired += hit != NULL;
            if (!g_rand_int_range(random, 0, 1000) && i + 20 < TRAPS) {
                i += g_rand_int_range(random, 0, 10);
                vt_pairing_cut(pairing, TID);
                trap.since_ns = times[i] / STAMP_NS * STAMP_NS + STAMP_NS;
            }
        }
        vt_pairing_finish(pairing);
        cr_assert(paired > 2 * unpaired && unpaired > 0, "%u paired and %u not", paired, unpaired);
    }
}
