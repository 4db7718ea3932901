/*
 * What PT packets mean: the walk that takes one packet at a time and moves a track.
 *
 * It never runs past the last decision that it was given, since an interrupt may come next.
 */
#pragma once

#include "decoder/flow/course.h"
#include "decoder/pt/packet.h"

/* The top of the return stack: more entries than one short TNT packet can pop. */
#define VT_TOP_RETURNS 8
typedef uint16_t vt_top __attribute__((vector_size(2 * VT_TOP_RETURNS), aligned(2), may_alias));

#define VT_PT_OVERFLOW "the processor made trace faster than it could write it"

#define VT_RETURNS_SIZE 8192
#define VT_RETURNS_MARGIN 2048

/* What stands for any address once the numbers have run out. No step depends on one. */
#define VT_UNNUMBERED UINT16_MAX

/* Starts zeroed. Walks that share a memo share these too. */
struct vt_return_numbers {
    struct vt_dict by_address;
    GArray *addresses;
};

void vt_return_numbers_clear(struct vt_return_numbers *numbers);

/* The stack of return compression. It holds numbers for addresses, and 0 below what is known. */
struct vt_returns {
    uint16_t stack[VT_RETURNS_SIZE];
    uint64_t unnumbered[VT_RETURNS_SIZE]; /* the addresses, where it has VT_UNNUMBERED */
    uint16_t *top;                        /* past the newest entry */
    struct vt_return_numbers *numbers;
    /* Since they were last set: the lowest top, and the entries below @base that were relied on. */
    uint16_t *base;
    uint16_t *lowest;
    vt_top used;
};

void vt_returns_empty(struct vt_returns *returns);

/* Moves the stack, if need be, so that VT_RETURNS_MARGIN entries are free above and below. */
bool vt_returns_make_room(struct vt_returns *returns);

/* What the next FUP or TIP means, if it is not the usual. */
enum vt_pt_expect {
    VT_PT_EXPECT_ANY,
    VT_PT_EXPECT_PLACE,   /* a FUP that only locates the packet before it */
    VT_PT_EXPECT_ABORT,   /* a FUP where a transaction aborts, and then a TIP */
    VT_PT_EXPECT_HANDLER, /* the TIP or TIP.PGD of an interrupt */
    VT_PT_EXPECT_RESTART, /* the TIP of an abort */
    VT_PT_EXPECT_PSBEND,
};

/* Starts zeroed. */
struct vt_pt_walk {
    struct vt_track *track;
    const uint8_t *at;
    const uint8_t *limit; /* where to pause */
    const uint8_t *end;
    uint64_t last_ip;
    uint64_t sync_ip; /* from the FUP of this PSB+, or 0 */
    uint64_t bits;    /* decisions that wait for a deferred TIP, the next one highest */
    unsigned bit_count;
    enum vt_pt_expect expect;
    unsigned mode;    /* the width of the code at the next address, or 0 for no change */
    bool compresses;  /* returns */
    bool filtered;    /* tracing may stop and start at any branch */
    bool interrupted; /* tracing is off, and stopped between instructions */
    bool unsure;   /* it resumed at a TIP that may have been deferred behind bits that it skipped */
    bool confused; /* the packets did not fit the code, or may be an erratum */
    struct vt_returns returns;
};

/* Gets ready for packets that start with a PSB. */
void vt_pt_walk_reset(struct vt_pt_walk *walk, struct vt_return_numbers *numbers);

/* Takes the packet at @walk->at, and may skip some after it. */
void vt_pt_walk_packet(struct vt_pt_walk *walk);

/* Whether the place in the code, the last IP and the return stack are all the state that it has. */
static inline bool vt_pt_walk_is_plain(const struct vt_pt_walk *walk)
{
    return walk->track->block && !walk->bit_count && !walk->expect && !walk->mode && !walk->unsure;
}

/* The shared meaning of a TIP.PGD, whose address is @target or, if it has none, 0. */
bool vt_pt_disable(struct vt_track *track, struct vt_returns *returns, uint64_t target,
                   bool filtered);
