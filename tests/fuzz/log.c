/*
 * The soft source's log, which a target can forge. Each part is a byte that says what the
 * supervisor does next, and then a stretch of log.
 */
#include <fcntl.h>

#include "collector/soft/effect.h"
#include "collector/soft/encoder.h"
#include "collector/soft/events.h"
#include "collector/soft/sites.h"
#include "tests/fuzz/fuzz.h"

/* seeds.py knows these two: the probes' words come first. */
#define PROBES 5
#define WORDS 64
/* The last are those of shortcuts. */
#define CHAINS 4
#define CHAIN_WORDS 6

#define RING_SIZE VT_SEGMENT_SIZE
#define SEED 1
/* The walk may look this far past the end of the log, which the ring's mapping allows. */
#define LOOKAHEAD_WORDS 1024 /* the page that follows the ring */

static struct {
    struct vt_record_options options;
    struct vt_session session;
    struct vt_stored_file file;
    struct vt_plan plan;
    struct vt_soft_site sites[PROBES];
    struct vt_word words[WORDS];
    struct vt_cache cache;
    struct vt_finisher *finisher;
} fixture;

/* The linker puts these in the place of the threads that compress and write. */
struct vt_piece *new_piece(struct vt_output *output) __asm__("__wrap_vt_output_new_piece");
GByteArray *new_operands(struct vt_output *output) __asm__("__wrap_vt_output_new_operands");
void add_piece(struct vt_output *output, struct vt_piece *piece) __asm__("__wrap_vt_output_add");

struct vt_piece *new_piece(G_GNUC_UNUSED struct vt_output *output)
{
    struct vt_piece *piece = g_new0(struct vt_piece, 1);

    piece->trace = g_byte_array_new_take(g_malloc(RING_SIZE), RING_SIZE);
    piece->events.bytes = g_byte_array_new();
    return piece;
}

GByteArray *new_operands(G_GNUC_UNUSED struct vt_output *output)
{
    return g_byte_array_new();
}

void add_piece(G_GNUC_UNUSED struct vt_output *output, struct vt_piece *piece)
{
    if (piece->unfinished)
        vt_finisher_run(fixture.finisher, piece);
    g_byte_array_unref(piece->events.bytes);
    g_byte_array_unref(piece->trace);
    g_clear_pointer(&piece->operands, g_byte_array_unref);
    g_free(piece);
}

/* A default site, a named one, an entry and a return that keep spares, and a marker. */
static void make_sites(void)
{
    g_autoptr(GPtrArray) found = vt_image_find_functions(fixture.file.image, "weigh");
    const struct vt_function *function = found->pdata[0];

    fixture.plan = (struct vt_plan){1, 8, {{.size = 8}}};
    for (unsigned i = 0; i < PROBES; i++) {
        fixture.sites[i] = (struct vt_soft_site){&fixture.file,
                                                 function->entry,
                                                 i == 3 ? VT_SITE_RETURN : VT_SITE_ENTRY,
                                                 function,
                                                 .probe.spares = i == 2 || i == 3,
                                                 .plan = i ? &fixture.plan : NULL,
                                                 .roles = i == 4};
        fixture.words[i].kind = VT_WORD_PROBE;
        fixture.words[i].site = &fixture.sites[i];
    }
}

/* Each has a word that only arrives, and then paths that end in any way but by leaving the cache.
 */
static void make_chains(GRand *random)
{
    const uint32_t first = WORDS - CHAINS * CHAIN_WORDS;

    fixture.cache.effects = g_new0(const struct vt_effect *, VT_MAX_WORDS);
    fixture.cache.effect_blocks = g_ptr_array_new();
    for (uint32_t id = first; id < WORDS; id++) {
        struct vt_word *word = &fixture.words[id];
        unsigned place = (id - first) % CHAIN_WORDS;

        word->replaced_ns = id >= WORDS - CHAIN_WORDS ? INT64_MAX : 0;
        word->source_branches = 0;
        if (!place) {
            *word = (struct vt_word){word->address, .kind = VT_WORD_ARRIVED,
                                     .replaced_ns = word->replaced_ns};
            continue;
        }
        word->chained_to = 1;
        word->remaining.branches = g_rand_int_range(random, 1, 4);
        word->remaining.end = g_rand_int_range(random, VT_END_JUMP, VT_END_CYCLE);
        word->lengthens = (int16_t)(word[-1].lengthens + word->remaining.instructions);
        if (place == 1)
            word->kind = VT_WORD_ARRIVED;
        if (place >= CHAIN_WORDS / 2)
            vt_effect_learn_chain(&fixture.cache, id);
    }
}

static void start(void)
{
    const int most_branches = 15;
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);

    for (struct vt_word *word = fixture.words; word < fixture.words + WORDS; word++) {
        unsigned index = word - fixture.words;

        *word = (struct vt_word){
            .address = 1ULL << g_rand_int_range(random, 12, 47),
            .end_address = 1ULL << g_rand_int_range(random, 12, 47),
            .remaining = {g_rand_int_range(random, 16, 99),
                          g_rand_int_range(random, 0, most_branches + 1), index / 2 % 8},
            .lengthens = (int16_t)g_rand_int_range(random, -9, 99),
            .source_branches = g_rand_int_range(random, 0, most_branches),
            .kind = index % 2 ? VT_WORD_ARRIVED : VT_WORD_TAKEN,
            .replaced_ns = index == WORDS / 2 ? INT64_MAX : 0,
        };
    }
    fixture.options.keep_slowest = 2;
    fixture.session.options = &fixture.options;
    fixture.session.writer = vt_writer_new(open("/dev/null", O_WRONLY | O_CLOEXEC), 0, NULL, NULL);
    fixture.file = (struct vt_stored_file){1, vt_image_open("fixtures/specimen-x86_64", NULL)};
    fixture.cache.words = fixture.words;
    fixture.cache.word_count = WORDS;
    fixture.cache.replaced_ns = INT64_MAX;
    make_sites();
    make_chains(random);
}

static void entered(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const struct vt_word *probe,
                    G_GNUC_UNUSED unsigned nested, G_GNUC_UNUSED uint64_t time_ns)
{
}

static void returned(G_GNUC_UNUSED void *data, G_GNUC_UNUSED enum vt_watch_kind kind,
                     G_GNUC_UNUSED uint64_t address, G_GNUC_UNUSED uint64_t time_ns)
{
}

static void supervise(struct vt_encoder *encoder, uint8_t action)
{
    const struct vt_word *word = &fixture.words[action / 8];

    switch (action % 8) {
    case 1:
        vt_encoder_stop(encoder, vt_position_at(word));
        break;
    case 2:
        vt_encoder_mute(encoder, action & 8 ? word->address : 0);
        break;
    case 3:
        if (encoder->muted)
            vt_encoder_unmute(encoder);
        break;
    case 4:
        vt_encoder_flush(encoder);
        break;
    case 5:
        vt_encoder_cut_soon(encoder);
        break;
    case 6:
        /* As if the thread had long been busy, so that groups of words are memoised. */
        encoder->memos.rest = 0;
        break;
    default:
        break;
    }
}

static void run(struct vt_cursor input)
{
    struct vt_encoder encoder;
    struct vt_cursor part;

    fixture.finisher = vt_finisher_new(&fixture.session);
    vt_encoder_init(&encoder, &fixture.cache, NULL, 1, RING_SIZE);
    encoder.hooks = (struct vt_encoder_hooks){entered, returned};
    while (vt_fuzz_part(&input, &part)) {
        uint8_t action = vt_cursor_uint(&part, 1);
        size_t count = vt_cursor_left(&part) / sizeof(uint32_t);
        g_autofree uint32_t *ring = g_new0(uint32_t, 1 + count + LOOKAHEAD_WORDS);

        memcpy(ring + 1, part.at, count * sizeof(uint32_t));
        supervise(&encoder, action);
        /* Repeating it fills pieces from a small input. */
        for (unsigned rounds = action % 8 == 7 ? action / 8 + 1 : 1; rounds; rounds--)
            vt_encoder_add(&encoder, ring + 1, count, SIZE_MAX);
    }
    vt_encoder_mute(&encoder, 0);
    if (encoder.piece)
        add_piece(NULL, encoder.piece);
    vt_memos_clear(&encoder.memos);
    vt_window_clear(&encoder.window);
    vt_finisher_free(fixture.finisher);
}

const struct vt_fuzz_target vt_log_target = {run, start};
