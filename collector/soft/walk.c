#include "collector/soft/walk.h"

#include "collector/soft/effect.h"

#define LOOKAHEAD_WORDS 20
/* The branches of a path, and a return. */
#define MAX_WORD_BITS 16

typedef void put_ip_fn(struct vt_pt_writer *, enum vt_pt_ip_packet, uint64_t);

const struct vt_word vt_between_paths;

void vt_walk_forget_returns(struct vt_walk *walk)
{
    walk->returns[walk->at.return_top] = 0;
}

VT_ALWAYS_INLINE void end_path(struct vt_walk *walk, struct vt_walk_state *at, uint64_t address,
                               put_ip_fn *put_ip)
{
    uint8_t end = at->word->remaining.end, branches = at->word->remaining.branches;

    if (end == VT_END_RETURN) {
        if (G_LIKELY(walk->returns[at->return_top] == address && address)) {
            at->return_top--;
            vt_pt_branches(&at->pt, branches + 1, 1);
            return;
        }
        /* Decoders differ on whether such a return pops; with an empty stack it cannot matter. */
        walk->returns[at->return_top] = 0;
    }
    vt_pt_branches(&at->pt, branches, 0);
    if (end == VT_END_CALL || end == VT_END_INDIRECT_CALL)
        vt_walk_push_return(walk, at, at->word->end_address);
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

/*
 * Takes branches, jumps, calls and matching returns, up to any other word. It treats them all
 * alike, since the processor cannot predict which comes next.
 */
static G_GNUC_NO_INLINE const uint32_t *encode_plain(struct vt_walk *walk, const uint32_t *log,
                                                     const uint32_t *end)
{
    const struct vt_word *words = walk->cache->words, *last = walk->at.word;
    uint32_t word_count = __atomic_load_n(&walk->cache->word_count, __ATOMIC_ACQUIRE);
    uint64_t bits = walk->at.pt.bits, path_end = walk->at.path_end;
    uint8_t top = walk->at.return_top;

    for (; log < end; log++) {
        uint32_t id = __atomic_load_n(log, __ATOMIC_RELAXED);
        const struct vt_word *word = &words[id];

        /* A large program's words are too many for the processor's caches. */
        __builtin_prefetch(&words[log[LOOKAHEAD_WORDS] % VT_MAX_WORDS]);
        if (G_UNLIKELY(id >= word_count || !vt_word_is_ordinary(word, walk->start_ns) ||
                       word->chained_to))
            break;

        uint64_t ends = last->remaining.end & word->kind, returns = ends / VT_END_RETURN;

        if (G_UNLIKELY(ends > VT_END_RETURN || (walk->returns[top] ^ word->address) & -returns))
            break;
        bits <<= ((last->remaining.branches - word->source_branches) & 15) + returns;
        bits |= word->kind / VT_WORD_TAKEN | returns;
        walk->returns[(uint8_t)(top + 1)] = last->end_address;
        top += ends - 3 * returns;
        walk->returns[(uint8_t)(top - VT_RETURN_DEPTH)] = 0;
        path_end += word->lengthens;
        last = word;
        if (G_UNLIKELY(bits >> (64 - MAX_WORD_BITS))) {
            walk->at.pt.bits = bits;
            vt_pt_branches(&walk->at.pt, 0, 0);
            bits = walk->at.pt.bits;
        }
    }
    walk->at =
        (struct vt_walk_state){{walk->at.pt.out, walk->at.pt.last_ip, bits}, last, path_end, top};
    vt_pt_branches(&walk->at.pt, 0, 0);
    return log;
}

void vt_walk_step(struct vt_walk *walk, const struct vt_word *word)
{
    struct vt_walk_state *at = &walk->at;
    enum vt_word_kind kind = word->kind;

    if (kind == VT_WORD_TAKEN || kind == VT_WORD_PASSED)
        vt_pt_branches(&at->pt, (at->word->remaining.branches - word->source_branches) & 15,
                       kind == VT_WORD_TAKEN);
    else if (!vt_word_is_excluded(word))
        end_path(walk, at, word->address, vt_pt_user_ip);
    at->word = word;
}

static void encode_chain(struct vt_walk *walk, const struct vt_word *word)
{
    if (vt_word_before(word))
        encode_chain(walk, vt_word_before(word));
    vt_walk_step(walk, word);
}

const struct vt_word *vt_walk_accept(const struct vt_walk *walk, uint32_t id)
{
    const struct vt_word *word = vt_cache_find_word(walk->cache, id);

    return word && word->replaced_ns <= walk->start_ns &&
                   (!vt_word_is_excluded(word) || vt_word_is_excluded(walk->at.word))
               ? word
               : NULL;
}

static inline const struct vt_effect *effect_of(const struct vt_effect *const *effects, uint32_t id)
{
    return id < VT_MAX_WORDS ? __atomic_load_n(&effects[id], __ATOMIC_ACQUIRE) : NULL;
}

/* Takes the words of shortcuts. */
static G_GNUC_NO_INLINE const uint32_t *encode_chains(struct vt_walk *walk, const uint32_t *log,
                                                      const uint32_t *end)
{
    const struct vt_effect *const *effects = walk->cache->effects, *effect;
    struct vt_walk_state at = walk->at;

    for (; log < end && (effect = effect_of(effects, __atomic_load_n(log, __ATOMIC_RELAXED)));
         log++) {
        if (G_UNLIKELY(effect->after->replaced_ns > walk->start_ns))
            break;
        if (at.word->remaining.branches | at.word->remaining.end)
            end_path(walk, &at, effect->head, vt_pt_user_ip);
        if (G_LIKELY(vt_effect_apply(effect, walk, &at)))
            continue;
        at.word = &vt_between_paths;
        at.path_end += effect->lengthens;
        walk->at = at;
        encode_chain(walk, effect->after);
        at = walk->at;
    }
    walk->at = at;
    return log;
}

const uint32_t *vt_walk_words(struct vt_walk *walk, const uint32_t *log, const uint32_t *end)
{
    while ((log = encode_plain(walk, log, end)) < end) {
        uint32_t id = __atomic_load_n(log, __ATOMIC_RELAXED);
        const struct vt_word *word = vt_walk_accept(walk, id);

        if (!word)
            break;
        if (vt_word_before(word) && effect_of(walk->cache->effects, id)) {
            log = encode_chains(walk, log, end);
        } else {
            encode_chain(walk, word);
            walk->at.path_end += word->lengthens;
            log++;
        }
    }
    return log;
}
