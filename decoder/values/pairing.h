/*
 * Pairs uprobes' hits with the traps that they left in a hardware trace.
 *
 * Within unbroken trace, a thread's traps at a site and its hits there advance together, so one
 * known pair gives all that follow. Time finds that first pair, and only where it leaves no doubt:
 * at a moment that lies in a pause between traps, and also well inside a pause between hits.
 */
#pragma once

#include "decoder/model.h"
#include "lib/probe/hit.h"

/* Timestamps that the trace really holds, with no interpolation. */
struct vt_trap {
    uint32_t tid;
    uint32_t site;
    uint64_t since_ns;    /* the thread's first since its trace was last cut, or UINT64_MAX */
    uint64_t earliest_ns; /* its last before the trap */
    uint64_t latest_ns;   /* its first after the trap, or UINT64_MAX */
};

/* Takes a hit that has a sample and no trap. The sample's bytes follow @hit. */
typedef void vt_unpaired_fn(uint32_t tid, const struct vt_hit *hit, void *data);

struct vt_pairing;

struct vt_pairing *vt_pairing_new(const struct vt_model *model, vt_unpaired_fn *unpaired,
                                  void *data);
void vt_pairing_free(struct vt_pairing *pairing);

/* The hit of @trap, if it has a sample and is certain. It lasts until the site's next trap. */
const struct vt_hit *vt_pairing_trap(struct vt_pairing *pairing, const struct vt_trap *trap);

/* Traps of @tid may have been missed. */
void vt_pairing_cut(struct vt_pairing *pairing, uint32_t tid);

/* Gives up on every hit that is left. */
void vt_pairing_finish(struct vt_pairing *pairing);
