#include <fcntl.h>
#include <unistd.h>

#include "lib/recording/events.h"
#include "lib/recording/memory.h"
#include "lib/recording/reader.h"
#include "lib/recording/records.h"
#include "lib/recording/writer.h"
#include "tests/support/run.h"

#define PIECES 8
#define PIECE_WORDS 4096

TestSuite(recording, .init = vt_enter_scratch, .fini = vt_leave_scratch);

static void fill_piece(uint32_t *words, uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);

    for (size_t i = 0; i < PIECE_WORDS; i++)
        words[i] = g_rand_int(random);
}

static bool write_pieces(uint64_t max_size, GError **error)
{
    struct vt_writer *writer = vt_writer_new(creat("file", 0600), max_size, NULL, NULL);
    uint32_t words[PIECE_WORDS];

    vt_writer_property(writer, "command", "true");
    for (uint32_t i = 0; i < PIECES; i++) {
        fill_piece(words, i);
        vt_writer_chunk(writer, (struct vt_chunk_header){VT_CHUNK_TRACE, 1, i}, words,
                        sizeof(words));
    }
    return vt_writer_close(writer, error);
}

/* How many pieces load, each of which must hold what was written. -1 if the file is refused. */
static int count_pieces(void)
{
    g_autoptr(vt_reader) reader = vt_reader_new(open("file", O_RDONLY), "file", NULL);
    uint32_t expected[PIECE_WORDS], words[PIECE_WORDS];
    size_t count = 0;
    int loaded = 0;

    if (!reader)
        return -1;

    const struct vt_chunk *chunks = vt_reader_chunks(reader, &count);

    for (size_t i = 0; i < count; i++) {
        if (chunks[i].header.kind != VT_CHUNK_TRACE ||
            !vt_reader_load(reader, &chunks[i], words, NULL))
            continue;
        fill_piece(expected, chunks[i].header.position);
        cr_assert_arr_eq(words, expected, sizeof(words));
        loaded++;
    }
    return loaded;
}

Test(recording, a_cut_file_reads_up_to_its_last_whole_chunk)
{
    cr_assert(write_pieces(0, NULL));
    cr_assert_eq(count_pieces(), PIECES);
    for (int whole = PIECES - 1; whole >= 0; whole--) {
        cr_assert_eq(truncate("file", (off_t)(whole + 1) * PIECE_WORDS * 4), 0);
        cr_assert_eq(count_pieces(), whole);
    }
    cr_assert_eq(truncate("file", 3), 0);
    cr_assert_eq(count_pieces(), -1);
}

Test(recording, a_flipped_bit_never_loads_as_other_data)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 50; round++) {
        char *bytes;
        gsize size;

        cr_assert(write_pieces(0, NULL) && g_file_get_contents("file", &bytes, &size, NULL));
        bytes[g_rand_int_range(random, 200, (gint32)size)] ^= 1 << (round % 8);
        cr_assert(g_file_set_contents_full("file", bytes, (gssize)size, 0, 0600, NULL));
        cr_assert_lt(count_pieces(), PIECES);
    }
}

Test(recording, the_size_limit_holds)
{
    GError *error = NULL;

    cr_assert_not(write_pieces(64 << 10, &error));
    cr_assert_eq(error->code, VT_ERROR_LIMIT);
    cr_assert_eq(count_pieces(), 2);
}

Test(recording, a_record_from_an_older_writer_is_zero_filled)
{
    GByteArray *bytes = g_byte_array_new();
    uint64_t time_ns = 7;
    struct vt_gap_record gap = {1, 2, 3};
    struct vt_record record;

    vt_record_put(bytes, VT_RECORD_GAP, &time_ns, sizeof(time_ns), "why", 3);

    struct vt_cursor records = vt_cursor(bytes->data, bytes->len);

    cr_assert(vt_record_next(&records, &record));
    vt_record_fixed(&record, &gap, sizeof(gap));
    cr_assert(gap.time_ns == 7 && gap.tid == 0 && gap.stream == 0);
    cr_assert_str_eq(vt_record_text(&record), "why");
    cr_assert_not(vt_record_next(&records, &record) || records.overrun);
}

Test(recording, events_keep_numbers_of_every_width)
{
    struct vt_event_writer writer = {g_byte_array_new()};
    struct vt_event event = {0};

    for (uint64_t bit = 0; bit < 64; bit++)
        vt_event_put(&writer, VT_EVENT_SAMPLE, 1ULL << bit, (uint64_t[]){(1ULL << bit) - 1, bit}, 2,
                     "ab", 2);

    struct vt_cursor events = vt_cursor(writer.bytes->data, writer.bytes->len);

    for (uint64_t bit = 0; bit < 64; bit++) {
        cr_assert(vt_event_next(&events, &event));
        cr_assert_eq(event.instruction, 1ULL << bit);
        cr_assert_eq(vt_cursor_varint(&event.body), (1ULL << bit) - 1);
        cr_assert_eq(vt_cursor_varint(&event.body), bit);
        cr_assert_eq(vt_cursor_left(&event.body), 2);
    }
    cr_assert_not(vt_event_next(&events, &event));
}

/* One word at a time, as docs/format/memory.md has it. */
static GByteArray *pack_by_the_format(const uint64_t *differences, uint32_t count)
{
    GByteArray *packed = g_byte_array_new();
    g_autoptr(GByteArray) bytes = g_byte_array_new();

    g_byte_array_append(packed, (const uint8_t *)(uint32_t[]){count, 0}, 8);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t folded = (int64_t)differences[i] < 0 ? ~(differences[i] * 2) : differences[i] * 2;
        uint8_t code = MIN(folded, 247);

        for (uint64_t rest = folded < 248 ? 0 : folded; rest; rest >>= 8, code++)
            g_byte_array_append(bytes, &(uint8_t){rest}, 1);
        g_byte_array_append(packed, &code, 1);
    }
    return g_byte_array_append(packed, bytes->data, bytes->len);
}

Test(recording, operands_of_any_size_and_number_are_packed_as_the_format_says)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(8);

    for (uint32_t count = 0; count < 200; count++) {
        uint64_t differences[200];
        uint8_t chunk[9 * G_N_ELEMENTS(differences) + VT_OPERANDS_PADDING];

        for (uint32_t i = 0; i < count; i++)
            differences[i] = (int64_t)((uint64_t)g_rand_int(random) << 32 | g_rand_int(random)) >>
                             g_rand_int_range(random, 0, 64);

        g_autoptr(GByteArray) expected = pack_by_the_format(differences, count);
        g_autoptr(GByteArray) expanded = g_byte_array_new();
        guint size = expected->len;

        cr_assert_eq(vt_operands_pack(differences, count, chunk, chunk + count) - chunk, size - 8);
        cr_assert(!memcmp(chunk, expected->data + 8, size - 8));
        g_byte_array_set_size(expected, size + VT_OPERANDS_PADDING);
        vt_operands_expand(g_byte_array_set_size(expected, size), expanded);
        cr_assert_eq(expanded->len, 8 + count * sizeof(*differences));
        cr_assert(!memcmp(expanded->data + 8, differences, count * sizeof(*differences)));
    }
}
