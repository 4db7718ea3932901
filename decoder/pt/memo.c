#include "decoder/pt/memo.h"

#define FIRST_BITS 13
#define MAX_BITS 19
#define MAX_PLACES (1U << 19)
#define SEEN_BITS 17

/* Steps stay in the atlas for good, so past these sizes it gets no more of each kind. */
#define WIDE_STEP_BYTES (64U << 20)
#define STEP_BYTES (96U << 20)

/* A tag is the number of a place, and in its low bits a level, which chooses the width. */
#define LEVEL_BITS 3
#define TOP_LEVEL 7U

static const uint8_t widths[TOP_LEVEL + 1] = {0, 2, 3, 4, 6, 8, 12, 16};

struct window {
    uint64_t low;
    uint64_t high;
};

/* One cache line. */
struct entry {
    struct window window;
    uint32_t tag; /* 0 if it is free */
    uint32_t next;
    uint32_t step;
    uint16_t instructions;
    uint8_t size;
    uint8_t pops : 4;
    uint8_t pushes : 4;
    vt_quad popped; /* 0 where any entry will do */
    vt_quad pushed;
};

struct place {
    const struct vt_block *block;
    uint64_t address;
    uint64_t last_ip;
    uint32_t visits;   /* estimated, as is @heat */
    uint32_t retry_at; /* the visits before which it does not widen */
    uint32_t heat;     /* the visits and misses at this level */
    uint16_t misses;
    uint8_t level;
};

struct vt_memo {
    struct entry *entries;
    unsigned bits;
    size_t count;
    struct window masks[TOP_LEVEL + 1];
    struct vt_table settings; /* a number for each view, instruction set and last IP */
    struct vt_table numbers;  /* of places, by address and setting */
    GArray *places;
    uint32_t random;
    uint16_t seen[1 << SEEN_BITS]; /* a window is worth an entry when it comes a second time */
};

static struct window mask_of(unsigned size)
{
    return (struct window){size < 8 ? (1ULL << 8 * size) - 1 : UINT64_MAX,
                           size <= 8 ? 0 : UINT64_MAX >> 8 * (16 - size)};
}

struct vt_memo *vt_memo_new(void)
{
    struct vt_memo *memo = g_new0(struct vt_memo, 1);

    memo->bits = FIRST_BITS;
    memo->entries = vt_zeroed_new(sizeof(struct entry) << memo->bits);
    memo->places = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct place)), 1);
    for (unsigned level = 0; level <= TOP_LEVEL; level++)
        memo->masks[level] = mask_of(widths[level]);
    return memo;
}

void vt_memo_free(struct vt_memo *memo)
{
    vt_zeroed_free(memo->entries, sizeof(struct entry) << memo->bits);
    vt_table_clear(&memo->settings);
    vt_table_clear(&memo->numbers);
    g_array_unref(memo->places);
    g_free(memo);
}

static bool has_room(const struct vt_memo *memo)
{
    return memo->count < (5U << MAX_BITS) / 8;
}

bool vt_memo_is_full(const struct vt_memo *memo)
{
    return !has_room(memo) || memo->places->len > MAX_PLACES;
}

static struct place *place_of(const struct vt_memo *memo, uint32_t tag)
{
    return &g_array_index(memo->places, struct place, tag >> LEVEL_BITS);
}

static uint32_t current_tag(const struct vt_memo *memo, uint32_t tag)
{
    return (tag & ~TOP_LEVEL) | place_of(memo, tag)->level;
}

static uint32_t tag_of(struct vt_memo *memo, const struct vt_track *track,
                       const struct place *place)
{
    /* Every address packet replaces at least the low 16 bits. */
    uint64_t rest = place->last_ip >> 16 << 16 | track->isa;
    uintptr_t setting = (uintptr_t)(vt_table_get(&memo->settings, track->view, rest)
                                        ?: vt_table_put(&memo->settings, track->view, rest,
                                                        memo->settings.count + 1));
    uintptr_t number = (uintptr_t)vt_table_get(&memo->numbers, place->address, setting);

    if (!number) {
        number = memo->places->len;
        vt_table_put(&memo->numbers, place->address, setting, number);
        g_array_append_vals(memo->places, place, 1);
    }
    return current_tag(memo, number << LEVEL_BITS);
}

static inline struct window window_at(const uint8_t *at, struct window mask)
{
    struct window window;

    memcpy(&window.low, at, 8);
    memcpy(&window.high, at + 8, 8);
    return (struct window){window.low & mask.low, window.high & mask.high};
}

/* Its high bits are the good ones. */
static inline uint64_t hash_of(uint32_t tag, struct window window)
{
    return window.low * 0x9e3779b97f4a7c15 + window.high * 0xd6e8feb86659fd93 +
           tag * 0xc2b2ae3d27d4eb4f;
}

static inline bool matches(const struct entry *entry, uint32_t tag, struct window window,
                           const uint32_t *top)
{
    typedef uint64_t pair __attribute__((vector_size(16)));
    vt_quad differ = (*(const vt_quad *)(top - 4) ^ entry->popped) & (entry->popped != 0);

    return !((entry->tag ^ tag) | (entry->window.low ^ window.low) |
             (entry->window.high ^ window.high) | ((pair)differ)[0] | ((pair)differ)[1]);
}

/*
 * The entry, or else the free slot for it. The first slot depends only on the window. The others
 * depend on the return address too, so the many callers of one function do not make one long chain.
 */
static inline struct entry *probe(const struct vt_memo *memo, uint32_t tag, struct window window,
                                  const uint32_t *top)
{
    uint64_t hash = hash_of(tag, window);
    struct entry *entry = &memo->entries[hash >> (64 - memo->bits)];

    if (G_LIKELY(matches(entry, tag, window, top)) || !entry->tag)
        return entry;

    bool same =
        entry->tag == tag && entry->window.low == window.low && entry->window.high == window.high;
    size_t index = vt_hash(hash, same ? top[-1] : 0) >> (64 - memo->bits);

    for (;; index = (index + 1) & ((1U << memo->bits) - 1)) {
        entry = &memo->entries[index];
        if (matches(entry, tag, window, top) || !entry->tag)
            return entry;
    }
}

static void grow(struct vt_memo *memo)
{
    struct entry *old = memo->entries;
    size_t count = 1U << memo->bits;

    memo->bits += 2;
    memo->entries = vt_zeroed_new(sizeof(*old) << memo->bits);
    memo->count = 0;
    for (const struct entry *entry = old; entry < old + count; entry++) {
        if (!entry->tag || (entry->tag & TOP_LEVEL && entry->tag != current_tag(memo, entry->tag)))
            continue;

        struct entry *slot =
            probe(memo, entry->tag, entry->window, (const uint32_t *)&entry->popped + 4);

        memo->count += !slot->tag;
        *slot = *entry;
    }
    vt_zeroed_free(old, count * sizeof(*old));
}

/*
 * Walks the packets within @width bytes, and remembers as many of them as make a step. Returns with
 * the walk after those or later.
 */
static void learn(struct vt_memo *memo, struct vt_pt_walk *walk, struct entry *slot, uint32_t tag,
                  struct window window, unsigned width)
{
    struct vt_track *track = walk->track;
    struct vt_returns *returns = &walk->returns;
    const uint8_t *start = walk->at;
    struct entry made = {window, tag};
    struct place after = {0};
    unsigned blocks = 0;

    track->holding = true;
    returns->base = returns->lowest = returns->top;
    returns->used = (vt_quad){0};
    for (unsigned size;
         (size = vt_pt_branch_size(*walk->at)) && walk->at + size <= start + width;) {
        vt_pt_walk_packet(walk);
        if (!track->holding || returns->base - returns->lowest > 4 ||
            returns->top - returns->lowest > 4)
            break;
        if (walk->bit_count)
            continue;
        blocks = track->held_count;
        after = (struct place){track->block, track->address, walk->last_ip};
        made.size = walk->at - start;
        made.pops = returns->base - returns->lowest;
        made.pushes = returns->top - returns->lowest;
        made.popped = returns->used;
        made.pushed = *(const vt_quad *)returns->lowest;
    }

    const struct vt_step *step = vt_track_release(track, track->holding ? blocks : 0);

    if (!step)
        return;
    made.step = step->id;
    made.instructions = step->instructions;
    made.next = tag_of(memo, track, &after);
    *slot = made;
    if (++memo->count > (1U << memo->bits) / 4 && memo->bits < MAX_BITS)
        grow(memo);
}

static void adapt(struct place *place, unsigned visits, unsigned misses)
{
    const unsigned most_misses = 4096;
    unsigned level = place->level;

    if (place->visits < UINT32_MAX / 8) {
        place->visits += visits;
        place->heat += visits;
    }
    place->misses = MIN(place->misses + misses, UINT16_MAX);
    if (level && place->misses > 16 + MIN(place->visits / 32, most_misses)) {
        place->level--;
        place->retry_at = place->visits * 4;
    } else if (place->visits >= place->retry_at && place->heat >= 128 + 64U * place->misses &&
               place->misses < most_misses / 4) {
        place->level = MIN(level + (place->retry_at ? 1 : level ? 2 : 3), TOP_LEVEL);
    }
    if (place->level != level)
        place->heat = place->misses = 0;
}

/* The state of the walk while it runs from the memo. */
struct cursor {
    const uint8_t *at;
    uint32_t *top;
    uint32_t *out;
    uint64_t instructions;
    struct entry *last;
    uint32_t tag;
};

static inline void apply(struct cursor *cursor, struct entry *entry)
{
    cursor->top -= entry->pops;
    *(vt_quad *)cursor->top = entry->pushed;
    cursor->top += entry->pushes;
    *cursor->out++ = entry->step;
    cursor->at += entry->size;
    cursor->instructions += entry->instructions;
    cursor->tag = entry->next;
    cursor->last = entry;
}

/* The hot loop. Takes up to @budget wide entries, and returns how much of that is left. */
static __attribute__((noinline)) unsigned race(const struct vt_memo *memo, struct cursor *shared,
                                               const uint8_t *limit, unsigned budget)
{
    struct cursor cursor = *shared;

    for (; budget && cursor.tag & TOP_LEVEL; budget--) {
        struct entry *entry =
            probe(memo, cursor.tag, window_at(cursor.at, memo->masks[cursor.tag & TOP_LEVEL]),
                  cursor.top);

        if (!entry->tag || cursor.at + entry->size > limit)
            break;
        apply(&cursor, entry);
    }
    *shared = cursor;
    return budget;
}

static bool seen_before(struct vt_memo *memo, uint32_t tag, struct window window)
{
    uint64_t hash = hash_of(tag, window);
    uint16_t *slot = &memo->seen[hash >> (64 - SEEN_BITS)];
    uint16_t before = *slot;

    *slot = hash >> 28;
    return before == *slot;
}

/* What to learn next: a width of 0 means nothing. */
struct lesson {
    struct entry *slot;
    struct window window;
    uint32_t tag;
    unsigned width;
};

/* Takes one packet where no wide entry serves. False if that is for the walk to do. */
static bool stroll(struct vt_memo *memo, struct cursor *cursor, const uint8_t *limit,
                   size_t step_bytes, struct lesson *lesson)
{
    struct place *place = place_of(memo, cursor->tag);
    unsigned size = vt_pt_branch_size(*cursor->at);
    unsigned level = cursor->tag & TOP_LEVEL;
    uint32_t tag = cursor->tag & ~TOP_LEVEL;

    if (!size || cursor->at + size > limit)
        return false;
    if (level && size <= widths[level] && cursor->at + widths[level] <= limit) {
        struct window window = window_at(cursor->at, memo->masks[level]);

        adapt(place, 1, 1);
        if (step_bytes < WIDE_STEP_BYTES && seen_before(memo, cursor->tag, window)) {
            *lesson = (struct lesson){probe(memo, cursor->tag, window, cursor->top), window,
                                      cursor->tag, widths[level]};
            return false;
        }
    }

    struct window window = window_at(cursor->at, mask_of(size));
    struct entry *entry = probe(memo, tag, window, cursor->top);

    if (!level)
        adapt(place, 1, 0);
    if (entry->tag)
        apply(cursor, entry);
    else if (step_bytes < STEP_BYTES)
        *lesson = (struct lesson){entry, window, tag, size};
    return entry->tag;
}

/* Runs a batch of entries. False if it ended early, at something that the memo does not hold. */
static bool run_batch(struct vt_memo *memo, struct cursor *cursor, const uint8_t *limit,
                      size_t step_bytes, struct lesson *lesson)
{
    /* Batches of random length end at random places, which samples where the time goes. */
    memo->random = memo->random * 1664525 + 1013904223;

    unsigned length = 64 + (memo->random >> 25);
    unsigned budget = length;

    while ((budget = race(memo, cursor, limit, budget))) {
        uint32_t tag = current_tag(memo, cursor->tag);

        budget--;
        if (tag != cursor->tag) {
            cursor->tag = tag;
            if (cursor->last)
                cursor->last->next = tag;
        } else if (!stroll(memo, cursor, limit, step_bytes, lesson)) {
            length -= budget;
            break;
        }
    }
    if (cursor->last) {
        if (cursor->last->tag & TOP_LEVEL)
            adapt(place_of(memo, cursor->last->tag), length, 0);
        cursor->last->next = current_tag(memo, cursor->last->next);
    }
    return !budget;
}

void vt_memo_run(struct vt_memo *memo, struct vt_pt_walk *walk, const uint8_t *limit)
{
    struct vt_track *track = walk->track;
    struct vt_course *course = track->course;
    struct lesson lesson;

    do {
        size_t step_bytes = __atomic_load_n(&track->scout->atlas->step_bytes, __ATOMIC_RELAXED);
        struct place start = {track->block, track->address, walk->last_ip};
        struct cursor cursor = {walk->at, .tag = tag_of(memo, track, &start)};

        lesson = (struct lesson){0};
        for (bool more = true; more;) {
            vt_returns_make_room(&walk->returns);
            cursor.top = walk->returns.top;
            cursor.out = vt_course_reserve(course, VT_RETURNS_MARGIN / 4);
            more = run_batch(memo, &cursor, limit, has_room(memo) ? step_bytes : SIZE_MAX, &lesson);
            walk->returns.top = cursor.top;
            course->step_count = cursor.out - course->steps;
        }

        const struct place *place = place_of(memo, cursor.tag);

        course->instructions += cursor.instructions;
        track->block = place->block;
        track->address = place->address;
        walk->last_ip = place->last_ip;
        walk->at = cursor.at;
        if (lesson.width)
            learn(memo, walk, lesson.slot, lesson.tag, lesson.window, lesson.width);
    } while (lesson.width && vt_pt_walk_is_plain(walk));
}
