#include "decoder/pt/memo.h"

#define FIRST_BITS 14
#define MAX_BITS 18
#define MAX_PLACES (1U << 19)
#define SEEN_BITS 16

/* Steps stay in the atlas for good, so past these sizes it gets no more of each kind. */
#define WIDE_STEP_BYTES (48U << 20)
#define STEP_BYTES (80U << 20)

/*
 * A tag is the number of a place and how it is looked up: its level, which chooses the width, and
 * whether each of the two newest return addresses goes into the hash.
 */
#define LEVELS 7U
#define BY_CALLER 8U
#define BY_SECOND_CALLER 16U
#define PLACE_SHIFT 5

#define MAX_WIDTH 16
/* Only its first packet takes a step through more frames, which the flow layer is slow at. */
#define USUAL_RETURNS 4

/* A window always holds at least its first packet. */
static const uint8_t widths[LEVELS + 1] = {0, 2, 3, 4, 6, 8, 12, MAX_WIDTH};

typedef uint64_t window __attribute__((vector_size(MAX_WIDTH)));

/* One cache line. */
struct entry {
    window bytes;
    uint32_t tag; /* 0 if it is free */
    uint32_t next;
    uint32_t step;
    uint16_t instructions;
    uint8_t size;
    uint8_t pops : 4;
    uint8_t pushes : 4;
    vt_top popped; /* 0 where any entry will do */
    vt_top pushed;
};

struct place {
    const struct vt_block *block;
    uint64_t address;
    uint64_t last_ip;
    uint32_t visits;   /* estimated, as is @heat */
    uint32_t retry_at; /* the visits before which it does not widen */
    uint32_t heat;     /* the visits and misses at this level */
    uint16_t misses;
    uint8_t manner; /* the low bits of its tag */
};

struct vt_memo {
    struct entry *entries;
    unsigned bits;
    size_t count;
    window masks[MAX_WIDTH + 1];
    uint8_t width[LEVELS + 1][256]; /* by level and first byte */
    struct vt_dict settings;        /* a number for each view, instruction set and last IP */
    struct vt_dict numbers;         /* of places, by address and setting */
    GArray *places;
    uint32_t random;
    uint16_t seen[1 << SEEN_BITS]; /* for windows with no entry: a hash, and a count in 4 bits */
};

/* A walk while it runs from the memo. */
struct lane {
    window bytes;
    struct entry *slot; /* the first to try for @bytes */
    const uint8_t *at;
    const uint8_t *limit;
    uint16_t *top;
    uint32_t *out;
    uint64_t instructions;
    struct entry *last; /* the entry that led here, or NULL */
    uint32_t tag;
    struct vt_pt_walk *walk;
};

struct vt_memo *vt_memo_new(void)
{
    struct vt_memo *memo = g_new0(struct vt_memo, 1);

    memo->bits = FIRST_BITS;
    memo->entries = vt_zeroed_new(sizeof(struct entry) << memo->bits);
    memo->places = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct place)), 1);
    for (unsigned width = 0; width <= MAX_WIDTH; width++)
        memset(&memo->masks[width], 0xff, width);
    for (unsigned level = 0; level <= LEVELS; level++)
        for (unsigned byte = 0; byte < 256; byte++)
            memo->width[level][byte] = MAX(MAX(widths[level], vt_pt_branch_size(byte)), 1);
    return memo;
}

void vt_memo_free(struct vt_memo *memo)
{
    vt_zeroed_free(memo->entries, sizeof(struct entry) << memo->bits);
    vt_dict_clear(&memo->settings);
    vt_dict_clear(&memo->numbers);
    g_array_unref(memo->places);
    g_free(memo);
}

static bool has_room(const struct vt_memo *memo)
{
    return memo->count < (3U << MAX_BITS) / 4;
}

bool vt_memo_is_full(const struct vt_memo *memo)
{
    return !has_room(memo) || memo->places->len > MAX_PLACES;
}

static struct place *place_of(const struct vt_memo *memo, uint32_t tag)
{
    return &g_array_index(memo->places, struct place, tag >> PLACE_SHIFT);
}

static uint32_t current_tag(const struct vt_memo *memo, uint32_t tag)
{
    return tag >> PLACE_SHIFT << PLACE_SHIFT | place_of(memo, tag)->manner;
}

static uint32_t tag_of(struct vt_memo *memo, const struct vt_track *track,
                       const struct place *place)
{
    /* Every address packet replaces at least the low 16 bits. */
    uint64_t rest = place->last_ip >> 16 << 16 | track->isa;
    uintptr_t setting = (uintptr_t)(vt_dict_get(&memo->settings, track->view, rest)
                                        ?: vt_dict_put(&memo->settings, track->view, rest,
                                                       memo->settings.count + 1));
    uintptr_t number = (uintptr_t)vt_dict_get(&memo->numbers, place->address, setting);

    if (number)
        return current_tag(memo, number << PLACE_SHIFT);
    number = memo->places->len;
    vt_dict_put(&memo->numbers, place->address, setting, number);
    g_array_append_vals(memo->places, place, 1);
    return number << PLACE_SHIFT;
}

/* Its high bits are the good ones. */
static inline uint64_t hash_of(uint32_t tag, window bytes, const uint16_t *top)
{
    uint32_t callers, mask = (UINT16_MAX & -(tag / BY_SECOND_CALLER & 1)) | -(tag / BY_CALLER & 1)
                                                                                << 16;

    memcpy(&callers, top - 2, sizeof(callers));
    return bytes[0] * 0x9e3779b97f4a7c15 + bytes[1] * 0xd6e8feb86659fd93 +
           (tag + ((uint64_t)(callers & mask) << 24)) * 0xc2b2ae3d27d4eb4f;
}

static inline void aim(const struct vt_memo *memo, struct lane *lane)
{
    window bytes;

    memcpy(&bytes, lane->at, sizeof(bytes));
    lane->bytes = bytes & memo->masks[memo->width[lane->tag & LEVELS][*lane->at]];
    lane->slot = &memo->entries[hash_of(lane->tag, lane->bytes, lane->top) >> (64 - memo->bits)];
    __builtin_prefetch(lane->slot);
}

static inline bool matches(const struct entry *entry, uint32_t tag, window bytes,
                           const uint16_t *top)
{
    vt_top returns =
        (*(const vt_top *)(top - VT_TOP_RETURNS) ^ entry->popped) & (entry->popped != 0);
    window differ = (entry->bytes ^ bytes) | (window)returns;

    return !((entry->tag ^ tag) | differ[0] | differ[1]);
}

/* The entry from @slot on, or else a free slot for it. */
static struct entry *probe(const struct vt_memo *memo, struct entry *slot, uint32_t tag,
                           window bytes, const uint16_t *top)
{
    while (slot->tag && !matches(slot, tag, bytes, top))
        slot = &memo->entries[(slot - memo->entries + 1) & ((1U << memo->bits) - 1)];
    return slot;
}

/* What @entry pops, as the top of a stack. */
static const uint16_t *top_of(const struct entry *entry)
{
    return (const uint16_t *)&entry->popped + VT_TOP_RETURNS;
}

static void grow(struct vt_memo *memo)
{
    struct entry *old = memo->entries;
    size_t count = 1U << memo->bits;

    memo->bits += 2;
    memo->entries = vt_zeroed_new(sizeof(*old) << memo->bits);
    memo->count = 0;
    for (const struct entry *entry = old; entry < old + count; entry++) {
        const uint16_t *top = top_of(entry);

        /* One that was hashed by callers that it does not name is learnt again. */
        if (!entry->tag || (entry->tag & LEVELS && entry->tag != current_tag(memo, entry->tag)) ||
            (entry->tag & BY_CALLER && !top[-1]) || (entry->tag & BY_SECOND_CALLER && !top[-2]))
            continue;

        struct entry *first =
            &memo->entries[hash_of(entry->tag, entry->bytes, top) >> (64 - memo->bits)];
        struct entry *slot = probe(memo, first, entry->tag, entry->bytes, top);

        memo->count += !slot->tag;
        *slot = *entry;
    }
    vt_zeroed_free(old, count * sizeof(*old));
}

/*
 * Walks the packets in the lane's window, and remembers in @slot as many of them as make a step.
 * Returns with the walk after those or later.
 */
static void learn(struct vt_memo *memo, const struct lane *lane, struct entry *slot)
{
    struct vt_pt_walk *walk = lane->walk;
    struct vt_track *track = walk->track;
    struct vt_returns *returns = &walk->returns;
    const uint8_t *end = MIN(lane->at + memo->width[lane->tag & LEVELS][*lane->at], lane->limit);
    struct entry made = {lane->bytes, lane->tag};
    struct place after = {0};
    unsigned blocks = 0;

    track->holding = true;
    returns->base = returns->lowest = returns->top;
    returns->used = (vt_top){0};
    for (unsigned size; (size = vt_pt_branch_size(*walk->at)) && walk->at + size <= end;) {
        ptrdiff_t most = blocks ? USUAL_RETURNS : VT_TOP_RETURNS;

        vt_pt_walk_packet(walk);
        if (!track->holding || returns->base - returns->lowest > most ||
            returns->top - returns->lowest > most)
            break;
        if (walk->bit_count)
            continue;
        blocks = track->held_count;
        after = (struct place){track->block, track->address, walk->last_ip};
        made.size = walk->at - lane->at;
        made.pops = returns->base - returns->lowest;
        made.pushes = returns->top - returns->lowest;
        made.popped = returns->used;
        made.pushed = *(const vt_top *)returns->lowest;
    }

    const struct vt_step *step = vt_track_release(track, track->holding ? blocks : 0);

    if (!step)
        return;
    made.step = step->id;
    made.instructions = step->instructions;
    made.next = tag_of(memo, track, &after);
    *slot = made;
    memo->count++;
}

/* An entry costs as much as hundreds of look-ups: to make, on every thread, and in cache. */
static void adapt(struct place *place, unsigned visits, unsigned misses)
{
    const unsigned most_misses = 1024;
    const unsigned visits_per_miss = 768;
    const unsigned hot = 2048;
    unsigned level = place->manner & LEVELS;
    unsigned next = level;

    if (place->visits < UINT32_MAX / 8) {
        place->visits += visits;
        place->heat += visits;
    }
    place->misses = MIN(place->misses + misses, UINT16_MAX);
    if (level && place->misses > 8 + MIN(place->visits / visits_per_miss, most_misses)) {
        next--;
        place->retry_at = place->visits * 4;
    } else if (place->visits >= place->retry_at &&
               place->heat >= hot + 2 * visits_per_miss * place->misses &&
               place->misses < most_misses / 4) {
        next = MIN(level + (place->retry_at ? 1 : level ? 2 : 3), LEVELS);
    }
    if (next != level) {
        place->manner += next - level;
        place->heat = place->misses = 0;
    }
}

static inline void take(const struct vt_memo *memo, struct lane *lane, struct entry *entry)
{
    uint16_t *top = lane->top - entry->pops;

    lane->top = top + entry->pushes;
    lane->at += entry->size;
    lane->instructions += entry->instructions;
    lane->tag = entry->next;
    lane->last = entry;
    *lane->out++ = entry->step;
    *(vt_top *)top = entry->pushed;
    aim(memo, lane);
}

/* The most entries that a lane takes between two calls of this. */
#define MAX_ROUNDS (VT_RETURNS_MARGIN / VT_TOP_RETURNS - 1)

static void make_room(struct lane *lane)
{
    struct vt_pt_walk *walk = lane->walk;

    vt_returns_make_room(&walk->returns);
    lane->top = walk->returns.top;
    lane->out = vt_course_reserve(walk->track->course, MAX_ROUNDS + 1);
}

static void save_counts(struct lane *lane)
{
    struct vt_course *course = lane->walk->track->course;

    lane->walk->returns.top = lane->top;
    course->step_count = lane->out - course->steps;
    course->instructions += lane->instructions;
    lane->instructions = 0;
}

static void leave_lane(const struct vt_memo *memo, struct lane *lane)
{
    const struct place *place = place_of(memo, lane->tag);
    struct vt_pt_walk *walk = lane->walk;

    save_counts(lane);
    walk->track->block = place->block;
    walk->track->address = place->address;
    walk->last_ip = place->last_ip;
    walk->at = lane->at;
}

/* Walks on to where the memo can take over. False if the limit comes first. */
static bool enter_lane(struct vt_memo *memo, struct lane *lane, struct vt_pt_walk *walk)
{
    const struct vt_track *track = walk->track;

    while (walk->at < walk->limit &&
           (!vt_pt_walk_is_plain(walk) || !vt_pt_branch_size(*walk->at) || track->course->listing))
        vt_pt_walk_packet(walk);
    if (walk->at >= walk->limit)
        return false;
    *lane = (struct lane){.at = walk->at, .limit = walk->limit, .walk = walk};
    lane->tag = tag_of(memo, track, &(struct place){track->block, track->address, walk->last_ip});
    make_room(lane);
    aim(memo, lane);
    return true;
}

/* Whether the lane's window has come often enough to be worth an entry. */
static bool seen_before(struct vt_memo *memo, const struct lane *lane)
{
    uint64_t hash = hash_of(lane->tag, lane->bytes, lane->top);
    uint16_t *slot = &memo->seen[hash >> (64 - SEEN_BITS)];
    unsigned name = hash >> 28 & 0xfff0;
    unsigned sightings = (*slot & 0xfff0) == name ? (*slot & 0xf) + 1 : 1;

    *slot = name | MIN(sightings, 0xf);
    return sightings >= (lane->tag & LEVELS ? 2 : 6);
}

/* If only its callers keep the lane from its first slot, they go into the place's hash. */
static void tell_callers_apart(const struct vt_memo *memo, const struct lane *lane)
{
    const struct entry *first = lane->slot;
    const uint16_t *popped = top_of(first);
    window differ = first->bytes ^ lane->bytes;

    if (first->tag != lane->tag || differ[0] | differ[1])
        return;
    if (popped[-1] && popped[-1] != lane->top[-1])
        place_of(memo, lane->tag)->manner |= BY_CALLER;
    else if (popped[-2] && popped[-2] != lane->top[-2])
        place_of(memo, lane->tag)->manner |= BY_CALLER | BY_SECOND_CALLER;
}

static void retag(const struct vt_memo *memo, struct lane *lane, uint32_t tag)
{
    lane->tag = tag;
    aim(memo, lane);
}

/* The lane's first slot does not serve. False if its walk has reached the limit. */
static __attribute__((noinline)) bool stumble(struct vt_memo *memo, struct lane *lane)
{
    struct entry *entry = probe(memo, lane->slot, lane->tag, lane->bytes, lane->top);
    unsigned size = vt_pt_branch_size(*lane->at);
    bool wide = lane->tag & LEVELS;

    if (entry->tag && lane->at + entry->size <= lane->limit) {
        take(memo, lane, entry);
        return true;
    }
    if (lane->last && lane->last->next == lane->tag) {
        lane->last->next = current_tag(memo, lane->tag);
        if (lane->last->next != lane->tag) {
            retag(memo, lane, lane->last->next);
            return true;
        }
    }

    size_t step_bytes =
        __atomic_load_n(&lane->walk->track->scout->atlas->step_bytes, __ATOMIC_RELAXED);
    bool fits = size && lane->at + (wide ? MAX_WIDTH : size) <= lane->limit;
    bool learns = fits && has_room(memo) && step_bytes < (wide ? WIDE_STEP_BYTES : STEP_BYTES) &&
                  seen_before(memo, lane);

    if (fits)
        tell_callers_apart(memo, lane);
    if (fits && wide)
        adapt(place_of(memo, lane->tag), 1, 1);
    if (wide && size && !learns) {
        lane->last = NULL;
        retag(memo, lane, lane->tag & ~LEVELS);
        return true;
    }
    leave_lane(memo, lane);
    if (learns)
        learn(memo, lane, entry);
    else if (lane->at < lane->limit)
        vt_pt_walk_packet(lane->walk);
    return enter_lane(memo, lane, lane->walk);
}

/* The hot loop. Returns how many lanes are left after @rounds, or after one of them has ended. */
static unsigned race(struct vt_memo *memo, struct lane *lanes, unsigned count, unsigned rounds)
{
    while (rounds--) {
        for (struct lane *lane = lanes; lane < lanes + count; lane++) {
            struct entry *entry = lane->slot;

            if (G_LIKELY(matches(entry, lane->tag, lane->bytes, lane->top) &&
                         lane->at + entry->size <= lane->limit)) {
                take(memo, lane, entry);
            } else if (!stumble(memo, lane)) {
                *lane = lanes[count - 1];
                return count - 1;
            }
        }
    }
    return count;
}

/* The lane stands for @weight look-ups like its last. */
static void sample(struct vt_memo *memo, struct lane *lane, unsigned weight)
{
    struct entry *last = lane->last;

    if (!last)
        return;
    adapt(place_of(memo, last->tag), weight, 0);
    last->next = current_tag(memo, last->next);
}

void vt_memo_run(struct vt_memo *memo, struct vt_pt_walk *walks, unsigned count)
{
    struct lane lanes[VT_BATCH_PIECES];
    unsigned running = 0;

    for (unsigned i = 0; i < count; i++)
        running += enter_lane(memo, &lanes[running], &walks[i]);
    while (running) {
        /* Rounds of random number end at random places, which samples where the time goes. */
        memo->random = memo->random * 1664525 + 1013904223;

        unsigned rounds = MAX_ROUNDS - (memo->random >> 25);
        bool grows = memo->count > (1U << memo->bits) / 4 && memo->bits < MAX_BITS;

        running = race(memo, lanes, running, rounds);
        for (struct lane *lane = lanes; lane < lanes + running; lane++)
            sample(memo, lane, rounds);
        if (grows)
            grow(memo);
        for (struct lane *lane = lanes; lane < lanes + running; lane++) {
            save_counts(lane);
            make_room(lane);
            lane->last = grows ? NULL : lane->last;
            aim(memo, lane);
        }
    }
}
