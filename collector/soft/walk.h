/*
 * The encoder's hot loop: from words to packets.
 *
 * Programs repeat themselves, so it remembers what each group of words that it has met came to.
 */
#pragma once

#include "collector/soft/cache.h"
#include "lib/pt/packets.h"

/* The most that one word writes. */
#define VT_WORD_MAX_BYTES 64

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

    struct vt_group_memo *memos; /* NULL until the thread proves busy */
    size_t memo_count;           /* a power of two */
    uint64_t misses;
    int64_t credit;
    int64_t rest; /* words to take without the memos */
    unsigned rests;
};

void vt_walk_clear(struct vt_walk *walk);

void vt_walk_forget_returns(struct vt_walk *walk);

/* Writes the rest of the last word's path, which ended by going to @address. */
void vt_walk_end_path(struct vt_walk *walk, uint64_t address);

/* Encodes up to @end, to a record, to code that is newer than the piece, or to where a filter
 * disables tracing. Returns where it stopped. */
const uint32_t *vt_walk_words(struct vt_walk *walk, const uint32_t *log, const uint32_t *end);
