/* The encoder's walk: from words to packets. */
#pragma once

#include "collector/soft/cache.h"
#include "lib/pt/packets.h"

/* The most that one word writes. */
#define VT_WORD_MAX_BYTES (64 + 8 * VT_SHORTCUT_DECISIONS)

/* A decoder keeps 64 return addresses, and an effect leaves out the calls that end within it. */
#define VT_EFFECT_RETURNS (VT_SHORTCUT_FRAMES + 1)
#define VT_RETURN_DEPTH (64 - VT_EFFECT_RETURNS)

/* What changes with each word, apart so that it can stay in registers. */
struct vt_walk_state {
    struct vt_pt_writer pt;
    const struct vt_word *word; /* the last one */
    uint64_t path_end;          /* the piece's instructions, once that word's path has ended */
    uint8_t return_top;
};

struct vt_walk {
    struct vt_walk_state at;
    const struct vt_cache *cache;
    uint64_t start_ns;               /* of the piece */
    uint64_t returns[UINT8_MAX + 1]; /* for return compression: circular, and down to a 0 */
};

/* As the last word, it says that a path has ended and that nothing is owed for it. */
extern const struct vt_word vt_between_paths;

static inline void vt_walk_push_return(struct vt_walk *walk, struct vt_walk_state *at,
                                       uint64_t address)
{
    walk->returns[++at->return_top] = address;
    walk->returns[(uint8_t)(at->return_top - VT_RETURN_DEPTH)] = 0;
}

void vt_walk_forget_returns(struct vt_walk *walk);

/* Writes the rest of the last word's path, which ended by going to @address. */
void vt_walk_end_path(struct vt_walk *walk, uint64_t address);

/* Whether the walk takes @word whatever came before: it is traced, and no newer than the piece. */
static inline bool vt_word_is_ordinary(const struct vt_word *word, uint64_t start_ns)
{
    return word->replaced_ns <= start_ns && !vt_word_is_excluded(word);
}

/* The word @id, or NULL if the walk stops there. */
const struct vt_word *vt_walk_accept(const struct vt_walk *walk, uint32_t id);

/* Writes what leads from the last word to @word, whatever that is chained to, and counts nothing.
 */
void vt_walk_step(struct vt_walk *walk, const struct vt_word *word);

/* Encodes up to @end, to a record, to code that is newer than the piece, or to where a filter
 * disables tracing. Returns where it stopped. It reads a little past @end. */
const uint32_t *vt_walk_words(struct vt_walk *walk, const uint32_t *log, const uint32_t *end);
