/*
 * The memoised walk. It remembers what the walk did with a window of packet bytes at a place in the
 * code, and when the same bytes come there again it does it all in one look-up, with no parsing.
 *
 * Each place has its own width of window, from one packet to 16 bytes. It widens while the place is
 * hot and its windows repeat, and narrows when they do not. An entry that returns from frames older
 * than itself also names the return addresses that it relied on.
 *
 * Each look-up needs the result of the one before, and often misses the processor's cache. So
 * several walks take turns, and each prefetches its next entry. One thread owns a memo.
 */
#pragma once

#include "decoder/pt/walk.h"

struct vt_memo;

struct vt_memo *vt_memo_new(void);
void vt_memo_free(struct vt_memo *memo);

/* Whether it has grown so large that it should be replaced, along with the walks' numbers. */
bool vt_memo_is_full(const struct vt_memo *memo);

/* Takes each of @count walks, at most VT_BATCH_PIECES, up to its limit. */
void vt_memo_run(struct vt_memo *memo, struct vt_pt_walk *walks, unsigned count);
