#include "collector/soft/walk.h"

#define GROUP_WORDS 8
/* A decoder keeps 64 return addresses, and a memo leaves out the calls that end within its group.
 */
#define RETURN_DEPTH (64 - GROUP_WORDS / 2)
#define PREFETCH_WORDS 512
#define MEMO_BYTES 48
/* Learning takes as long again as encoding, so code that seldom repeats is seldom learnt. */
#define MISSES_PER_LESSON 8
/* A miss wastes what this many hits save. Where they do not make up for it, the memos get a rest.
 */
#define MISS_COST 3
#define MAX_CREDIT 2048
/* Each rest in a row is twice as long as the last. */
#define FIRST_REST_WORDS 32768
#define MAX_RESTS 4
#define RESTING_STRIDE 128

#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef uint64_t two_pairs __attribute__((vector_size(16), aligned(4)));

union __attribute__((packed, aligned(4), may_alias)) group {
    uint32_t words[GROUP_WORDS];
    uint64_t pairs[GROUP_WORDS / 2];
    two_pairs vectors[GROUP_WORDS / 4];
};

struct vt_group_memo {
    union group group;
    const struct vt_word *before;
    const struct vt_word *after;
    uint32_t first_branches; /* those before the first address, if there is one */
    int32_t lengthens;
    uint8_t first_count;
    uint8_t pops, pushes;
    uint8_t size;
    uint32_t last_bits; /* as the packet writer holds them after the last address */
    uint64_t first_ip, last_ip;
    uint8_t bytes[MEMO_BYTES];     /* what follows the first address's packet */
    uint64_t returns[GROUP_WORDS]; /* those that it pops, and then those that it pushes */
} __attribute__((aligned(64)));

typedef void put_ip_fn(struct vt_pt_writer *, enum vt_pt_ip_packet, uint64_t);

void vt_walk_clear(struct vt_walk *walk)
{
    g_clear_pointer(&walk->memos, g_aligned_free);
}

void vt_walk_forget_returns(struct vt_walk *walk)
{
    walk->returns[walk->at.return_top] = 0;
}

ALWAYS_INLINE uint64_t *return_at(struct vt_walk *walk, uint8_t index)
{
    return &walk->returns[index];
}

ALWAYS_INLINE void push_return(struct vt_walk *walk, struct vt_walk_state *at, uint64_t address)
{
    *return_at(walk, ++at->return_top) = address;
    *return_at(walk, at->return_top - RETURN_DEPTH) = 0;
}

ALWAYS_INLINE void end_path(struct vt_walk *walk, struct vt_walk_state *at, uint64_t address,
                            put_ip_fn *put_ip)
{
    uint8_t end = at->word->remaining.end, branches = at->word->remaining.branches;

    if (end == VT_END_RETURN) {
        if (G_LIKELY(*return_at(walk, at->return_top) == address && address)) {
            at->return_top--;
            vt_pt_branches(&at->pt, branches + 1, 1);
            return;
        }
        /* Decoders differ on whether such a return pops; with an empty stack it cannot matter. */
        *return_at(walk, at->return_top) = 0;
    }
    vt_pt_branches(&at->pt, branches, 0);
    if (end == VT_END_CALL || end == VT_END_INDIRECT_CALL)
        push_return(walk, at, at->word->end_address);
    if (end <= VT_END_CALL)
        return;
    if (G_LIKELY(end < VT_END_CYCLE)) {
        put_ip(&at->pt, VT_PT_TIP, address);
        return;
    }
    /* A decoder stops when it first comes to the address, so it is taken up to the jump first. */
    if (end == VT_END_CYCLE) {
        put_ip(&at->pt, VT_PT_FUP, at->word->end_address);
        vt_pt_disable(&at->pt);
        put_ip(&at->pt, VT_PT_TIP_PGE, at->word->end_address);
        put_ip(&at->pt, VT_PT_TIP_PGD, address);
    }
    put_ip(&at->pt, VT_PT_TIP_PGE, address);
}

void vt_walk_end_path(struct vt_walk *walk, uint64_t address)
{
    end_path(walk, &walk->at, address, vt_pt_ip);
}

static bool is_excluded(const struct vt_word *word)
{
    return word->remaining.end == VT_END_DISABLED;
}

/*
 * Takes branches, jumps, calls and matching returns, up to any other word or to a packet's worth of
 * outcomes. It treats them all alike, since the processor cannot predict which comes next.
 */
static G_GNUC_NO_INLINE const uint32_t *encode_plain(struct vt_walk *walk, const uint32_t *log,
                                                     const uint32_t *end)
{
    const struct vt_word *words = walk->cache->words, *last = walk->at.word;
    uint32_t word_count = __atomic_load_n(&walk->cache->word_count, __ATOMIC_ACQUIRE);
    uint64_t bits = walk->at.pt.bits, path_end = walk->at.path_end;
    uint8_t top = walk->at.return_top;

    for (; log < end && bits <= UINT32_MAX; log++) {
        uint32_t id = __atomic_load_n(log, __ATOMIC_RELAXED);
        const struct vt_word *word = &words[id];

        if (G_UNLIKELY(id >= word_count || word->replaced_ns || is_excluded(word)))
            break;

        uint64_t ends = last->remaining.end & word->kind, returns = ends / VT_END_RETURN;

        if (G_UNLIKELY(ends > VT_END_RETURN || (walk->returns[top] ^ word->address) & -returns))
            break;
        bits <<= (last->remaining.branches - word->source_branches + returns) & 31;
        bits |= word->kind / VT_WORD_TAKEN | returns;
        walk->returns[(uint8_t)(top + 1)] = last->end_address;
        top += ends - 3 * returns;
        walk->returns[(uint8_t)(top - RETURN_DEPTH)] = 0;
        path_end += word->lengthens;
        last = word;
    }
    walk->at =
        (struct vt_walk_state){{walk->at.pt.out, walk->at.pt.last_ip, bits}, last, path_end, top};
    vt_pt_branches(&walk->at.pt, 0, 0);
    return log;
}

/* False if the walk stops at this word. */
static bool encode_one(struct vt_walk *walk, uint32_t id)
{
    struct vt_walk_state *at = &walk->at;

    if (id >= __atomic_load_n(&walk->cache->word_count, __ATOMIC_ACQUIRE))
        return false;

    const struct vt_word *word = &walk->cache->words[id];

    if (word->kind == VT_WORD_TAKEN)
        vt_pt_branches(&at->pt, at->word->remaining.branches - word->source_branches, 1);
    else if (G_LIKELY(word->replaced_ns <= walk->start_ns && !is_excluded(word)))
        end_path(walk, at, word->address, vt_pt_user_ip);
    else if (word->replaced_ns > walk->start_ns || !is_excluded(at->word))
        return false;
    at->path_end += word->lengthens;
    at->word = word;
    return true;
}

/* Returns where it stopped. */
static const uint32_t *encode(struct vt_walk *walk, const uint32_t *log, const uint32_t *end)
{
    while ((log = encode_plain(walk, log, end)) < end &&
           encode_one(walk, __atomic_load_n(log, __ATOMIC_RELAXED)))
        log++;
    return log;
}

/* What a group comes to when no branches are pending before it. */
struct lesson {
    struct vt_walk walk;
    struct vt_group_memo memo;
    uint64_t first_bits;
    uint8_t bytes[GROUP_WORDS * VT_WORD_MAX_BYTES + VT_PT_SLACK];
    bool usable;
};

/* The first address is written afresh each time, as its packets depend on what came before. */
static void note_first_ip(struct lesson *lesson, const struct vt_walk_state *before)
{
    struct vt_walk_state *at = &lesson->walk.at;
    uint8_t branches = before->word->remaining.branches;

    lesson->usable &= before->pt.out == lesson->bytes && before->pt.bits <= UINT32_MAX;
    lesson->first_bits = before->pt.bits << branches;
    lesson->memo.first_ip = at->word->address;
    at->pt.out = lesson->bytes;
}

static void study(struct lesson *lesson, const uint32_t *id)
{
    struct vt_walk *walk = &lesson->walk;
    struct vt_group_memo *memo = &lesson->memo;
    struct vt_walk_state before = walk->at;

    lesson->usable &= encode_one(walk, *id);

    uint8_t end = walk->at.word->kind == VT_WORD_TAKEN || is_excluded(walk->at.word)
                      ? VT_END_JUMP
                      : before.word->remaining.end;
    bool popped = walk->at.return_top == (uint8_t)(before.return_top - 1);

    lesson->usable &= end < VT_END_CYCLE && (end != VT_END_RETURN || popped);
    if (end == VT_END_CALL || end == VT_END_INDIRECT_CALL)
        memo->returns[memo->pops + memo->pushes++] = before.word->end_address;
    else if (popped && memo->pushes)
        memo->pushes--;
    else if (popped)
        memo->returns[memo->pops++] = walk->at.word->address;
    if (!memo->first_ip && (end == VT_END_INDIRECT_JUMP || end == VT_END_INDIRECT_CALL))
        note_first_ip(lesson, &before);
}

static void learn(const struct vt_walk *walk, const union group *group, struct vt_group_memo *slot)
{
    struct lesson lesson;
    struct vt_group_memo *memo = &lesson.memo;
    struct vt_walk_state *at = &lesson.walk.at;

    lesson.walk.at = walk->at;
    lesson.walk.cache = walk->cache;
    lesson.walk.start_ns = walk->start_ns;
    for (uint8_t i = 0, top = at->return_top; i <= GROUP_WORDS; i++, top--)
        lesson.walk.returns[top] = walk->returns[top];
    lesson.memo = (struct vt_group_memo){*group, walk->at.word};
    lesson.usable = true;
    at->pt = (struct vt_pt_writer){lesson.bytes, .bits = 1};
    for (size_t i = 0; i < GROUP_WORDS && lesson.usable; i++)
        study(&lesson, &group->words[i]);

    uint64_t first_bits = memo->first_ip ? lesson.first_bits : at->pt.bits;
    size_t size = at->pt.out - lesson.bytes;

    if (!lesson.usable || size > (memo->first_ip ? MEMO_BYTES : 0) || !first_bits ||
        (first_bits | at->pt.bits) > UINT32_MAX)
        return;
    memo->after = at->word;
    memo->first_count = g_bit_storage(first_bits) - 1;
    memo->first_branches = first_bits ^ 1U << memo->first_count;
    memo->lengthens = (int32_t)(at->path_end - walk->at.path_end);
    memo->size = size;
    memo->last_bits = at->pt.bits;
    memo->last_ip = at->pt.last_ip;
    memcpy(memo->bytes, lesson.bytes, size);
    *slot = *memo;
}

/* The word before @log is part of the key. */
ALWAYS_INLINE struct vt_group_memo *slot_for(const struct vt_walk *walk, const uint32_t *log)
{
    const union group *group = (const union group *)log;
    uint64_t hash = log[-1];

#pragma GCC unroll 8
    for (size_t i = 0; i < G_N_ELEMENTS(group->pairs); i++)
        hash = (hash + group->pairs[i]) * 0x9e3779b97f4a7c15;
    return &walk->memos[(hash >> 48) & (walk->memo_count - 1)];
}

ALWAYS_INLINE bool differ(const union group *a, const union group *b)
{
    two_pairs bits = {0};

#pragma GCC unroll 8
    for (size_t i = 0; i < G_N_ELEMENTS(a->vectors); i++)
        bits |= a->vectors[i] ^ b->vectors[i];
    return bits[0] | bits[1];
}

ALWAYS_INLINE bool recall(struct vt_walk *walk, struct vt_walk_state *at, const union group *group,
                          const struct vt_group_memo *memo)
{
    if (memo->before != at->word || differ(&memo->group, group))
        return false;
    for (unsigned i = 0; i < memo->pops; i++)
        if (*return_at(walk, at->return_top - i) != memo->returns[i])
            return false;
    at->return_top -= memo->pops;
    for (unsigned i = 0; i < memo->pushes; i++)
        push_return(walk, at, memo->returns[memo->pops + i]);
    vt_pt_branches(&at->pt, memo->first_count, memo->first_branches);
    if (memo->first_ip) {
        vt_pt_user_ip(&at->pt, VT_PT_TIP, memo->first_ip);
        memcpy(at->pt.out, memo->bytes, MEMO_BYTES);
        at->pt = (struct vt_pt_writer){at->pt.out + memo->size, memo->last_ip, memo->last_bits};
    }
    at->path_end += memo->lengthens;
    at->word = memo->after;
    return true;
}

static G_GNUC_NO_INLINE const uint32_t *recall_groups(struct vt_walk *walk, const uint32_t *log,
                                                      const uint32_t *end)
{
    struct vt_walk_state at = walk->at;

    const struct vt_group_memo *next = slot_for(walk, log);

    for (; end - log >= GROUP_WORDS; log += GROUP_WORDS) {
        const struct vt_group_memo *memo = next;

        /* The log is in another core's cache, and the memos are too many for this one's first. */
        next = slot_for(walk, log + GROUP_WORDS);
        __builtin_prefetch(log + PREFETCH_WORDS);
        for (size_t line = 0; line < 3; line++)
            __builtin_prefetch((const char *)next + 64 * line);
        if (!recall(walk, &at, (const union group *)log, memo))
            break;
    }
    walk->at = at;
    return log;
}

/* Takes up to @count words the long way. Returns false if it stopped before that. */
static bool encode_some(struct vt_walk *walk, const uint32_t **log, const uint32_t *end,
                        size_t count)
{
    end = MIN(end, *log + count);
    for (size_t i = 0; i < count; i += 64 / sizeof(**log))
        __builtin_prefetch(*log + i + PREFETCH_WORDS);
    *log = encode(walk, *log, end);
    return *log == end;
}

/* Recalls groups, and takes the first that it does not know the long way. */
static bool try_memos(struct vt_walk *walk, const uint32_t **log, const uint32_t *end)
{
    const uint32_t *start = *log;

    *log = recall_groups(walk, start, end);
    walk->credit = MIN(walk->credit + (*log - start) / GROUP_WORDS - MISS_COST, MAX_CREDIT);
    if (walk->credit == MAX_CREDIT)
        walk->rests = 0;
    if (walk->credit < -MAX_CREDIT) {
        walk->credit = 0;
        walk->rest = FIRST_REST_WORDS << walk->rests;
        walk->rests += walk->rests < MAX_RESTS;
    }
    if (++walk->misses % MISSES_PER_LESSON == 0 && end - *log >= GROUP_WORDS) {
        union group group;

        /* The target could change a word between its check and its use. */
        memcpy(&group, *log, sizeof(group));
        learn(walk, &group, slot_for(walk, *log));
    }
    return encode_some(walk, log, end, GROUP_WORDS);
}

const uint32_t *vt_walk_words(struct vt_walk *walk, const uint32_t *log, const uint32_t *end)
{
    for (bool goes_on = true; goes_on && log < end;) {
        const uint32_t *start = log;

        if (walk->rest > 0) {
            goes_on = encode_some(walk, &log, end, RESTING_STRIDE);
            walk->rest -= log - start;
            continue;
        }
        if (!walk->memos)
            walk->memos = g_aligned_alloc0(walk->memo_count, sizeof(*walk->memos), 64);
        goes_on = try_memos(walk, &log, end);
    }
    return log;
}
