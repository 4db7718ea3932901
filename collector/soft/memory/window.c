#include "collector/soft/memory/window.h"

#include "lib/base/inline.h"
#include "lib/recording/memory.h"

#define PIECE_WORDS (640 << 10)
#define PREFETCH_WORDS 512
/* Of words that follow the last of the log's. One path may have very many. */
#define MAX_AHEAD (1 << 20)

/* Pages come as they are used. */
struct vt_packer {
    uint32_t words;
    uint32_t size;
    uint32_t waiting, settled; /* of @differences: all, and those before the last word */
    uint64_t slots[VT_SLOTS];
    uint32_t tags[MAX_AHEAD]; /* of the records that follow the last word */
    uint64_t differences[MAX_AHEAD];
    uint8_t codes[VT_MAX_PIECE_WORDS];
    uint8_t bytes[VT_MAX_PIECE_WORDS * sizeof(uint64_t) + VT_OPERANDS_PADDING];
};

void vt_window_clear(struct vt_window *window)
{
    g_clear_pointer(&window->packer, g_free);
}

bool vt_window_is_full(const struct vt_window *window)
{
    return window->packer && window->packer->words > PIECE_WORDS;
}

void vt_window_settle(struct vt_window *window)
{
    window->ahead = 0;
    if (window->packer)
        window->packer->settled = window->packer->waiting;
}

static void empty(struct vt_packer *packer)
{
    packer->words = packer->size = packer->waiting = packer->settled = 0;
    memset(packer->slots, 0, sizeof(packer->slots));
}

/* Puts the differences of a record of @count words at @out. Returns their end. */
VT_ALWAYS_INLINE uint64_t *subtract(uint64_t *slots, uint32_t tag, size_t count, const void *record,
                                    uint64_t *out)
{
    uint64_t *slot = slots + vt_first_slot(vt_tag_key(tag));

#pragma GCC unroll 3
    for (size_t i = 0; i < count; i++) {
        uint64_t word;

        memcpy(&word, (const uint64_t *)record + i, sizeof(word));
        out[i] = word - slot[i];
        slot[i] = word;
    }
    return out + count;
}

/* Takes back the last record, which has @tag, and stores its words in @record. */
static void take_back(struct vt_packer *packer, uint32_t tag, uint64_t *record)
{
    uint64_t *slot = packer->slots + vt_first_slot(vt_tag_key(tag));

    for (unsigned i = vt_tag_words(tag); i--;) {
        record[i] = slot[i];
        slot[i] -= packer->differences[--packer->waiting];
    }
}

static void pack_settled(struct vt_packer *packer)
{
    size_t count = packer->settled;
    uint8_t *out = vt_operands_pack(packer->differences, count, packer->codes + packer->words,
                                    packer->bytes + packer->size);

    packer->words += count;
    packer->size = out - packer->bytes;
    packer->waiting -= count;
    packer->settled = 0;
    memmove(packer->differences, packer->differences + count,
            packer->waiting * sizeof(*packer->differences));
}

struct records {
    const uint32_t *log;
    uint32_t *tags;
    uint64_t *differences;
};

/* The area goes on for a page past the ring, so a forged record may overshoot. */
VT_ALWAYS_INLINE void take_record(struct records *at, uint64_t *slots, uint32_t tag, size_t count)
{
    at->differences = subtract(slots, tag, count, at->log + 1, at->differences);
    *at->tags++ = tag;
    at->log += 1 + 2 * count;
}

/* With the common sizes apart, finding the next record does not wait for this one's tag. */
VT_ALWAYS_INLINE bool take_any_record(struct records *at, uint64_t *slots, uint32_t tag)
{
    uint32_t shape = tag & (VT_LOG_OPERANDS | VT_MAX_RECORD_WORDS);

    if (shape == vt_operands_tag(0, 2))
        take_record(at, slots, tag, 2);
    else if (shape == vt_operands_tag(0, 3))
        take_record(at, slots, tag, 3);
    else if (!(shape & VT_LOG_OPERANDS))
        return false;
    else if (shape == vt_operands_tag(0, 1))
        take_record(at, slots, tag, 1);
    else
        take_record(at, slots, tag, vt_tag_words(tag));
    return true;
}

const uint32_t *vt_window_split(struct vt_window *window, const struct vt_walk *walk,
                                const uint32_t *log, const uint32_t *end, uint32_t *words,
                                size_t *count)
{
    uint32_t word_count = __atomic_load_n(&walk->cache->word_count, __ATOMIC_ACQUIRE);
    bool all_old = __atomic_load_n(&walk->cache->replaced_ns, __ATOMIC_RELAXED) <= walk->start_ns;
    struct vt_packer *packer = window->packer ?: (window->packer = g_new0(struct vt_packer, 1));

    /* The decoder will find records missing, and say so. */
    if (packer->words > VT_MAX_PIECE_WORDS - MAX_AHEAD ||
        MAX(packer->waiting, window->ahead) > MAX_AHEAD - VT_SEGMENT_SIZE) {
        empty(packer);
        vt_window_settle(window);
    }

    struct records at = {log, packer->tags + window->ahead, packer->differences + packer->waiting};
    uint64_t *settled = packer->differences + packer->settled;
    uint32_t *word = words, *last = words + *count;

    while (at.log < end) {
        uint32_t tag = __atomic_load_n(at.log, __ATOMIC_RELAXED);

        __builtin_prefetch(at.log + PREFETCH_WORDS);
        if (take_any_record(&at, packer->slots, tag))
            continue;
        if (tag >= word_count ||
            !(all_old || walk->cache->words[tag].replaced_ns <= walk->start_ns))
            break;
        *word++ = tag;
        at.tags = packer->tags;
        settled = at.differences;
        at.log++;
        if (word == last)
            break;
    }
    packer->waiting = at.differences - packer->differences;
    packer->settled = settled - packer->differences;
    pack_settled(packer);
    window->ahead = at.tags - packer->tags;
    *count = word - words;
    return MIN(at.log, end);
}

/* Leaves only the records that follow the last word, and gives the rest to @piece unless it is
 * NULL. */
static void restart(struct vt_window *window, struct vt_piece *piece)
{
    struct vt_packer *packer = window->packer;
    g_autofree uint64_t *records = g_new(uint64_t, packer->waiting + 1);

    for (size_t i = window->ahead; i--;)
        take_back(packer, packer->tags[i],
                  records + packer->waiting - vt_tag_words(packer->tags[i]));

    const uint64_t *record = records + packer->waiting;

    pack_settled(packer);
    if (piece) {
        struct vt_operands_header header = {packer->words, window->continues};

        g_byte_array_append(piece->operands, (const uint8_t *)&header, sizeof(header));
        g_byte_array_append(piece->operands, packer->codes, packer->words);
        g_byte_array_append(piece->operands, packer->bytes, packer->size);
    }
    empty(packer);
    for (size_t i = 0; i < window->ahead; record += vt_tag_words(packer->tags[i++]))
        packer->waiting = subtract(packer->slots, packer->tags[i], vt_tag_words(packer->tags[i]),
                                   record, packer->differences + packer->waiting) -
                          packer->differences;
    window->continues = piece;
}

void vt_window_discard(struct vt_window *window)
{
    if (window->packer && (window->packer->words || window->packer->waiting))
        restart(window, NULL);
    window->continues = false;
}

bool vt_window_stop(struct vt_window *window, uint64_t address)
{
    uint64_t record[VT_MAX_RECORD_WORDS];
    uint32_t ahead = window->ahead;

    while (ahead && vt_tag_key(window->packer->tags[ahead - 1]) == vt_operands_key(address))
        take_back(window->packer, window->packer->tags[--ahead], record);
    vt_window_settle(window);
    return ahead;
}

void vt_window_end_piece(struct vt_window *window, struct vt_piece *piece)
{
    window->packer = window->packer ?: g_new0(struct vt_packer, 1);
    restart(window, piece);
}
