/*
 * A decoded piece, as it passes from a track (track.h) to the flow layer: steps, and marks between
 * them for everything else. Also the inside of a track, for the memoised walk.
 */
#pragma once

#include "decoder/flow/atlas.h"
#include "decoder/flow/track.h"

enum vt_mark_kind {
    VT_MARK_BEGIN,     /* tracing is on at @block, which is at address @value */
    VT_MARK_SYNC,      /* the same, and it may have been on before */
    VT_MARK_STOP,      /* before @block at @value; or after the last block, if @block is NULL */
    VT_MARK_INTERRUPT, /* to @block at @value */
    VT_MARK_DIVERT,    /* likewise */
    VT_MARK_END,       /* the piece ends while tracing is on, before @block at @value */
    VT_MARK_STEPPED,   /* a uprobe ran the instruction at which tracing stopped, out of line */
    VT_MARK_GAP,       /* for @cause */
    VT_MARK_MISSING,   /* the same, where the code at @value is not known */
    VT_MARK_TIME,      /* it is @value */
    VT_MARK_THREAD,    /* what follows is from thread @value */
    VT_MARK_VALUE,     /* the next instruction writes @value, of @size bytes */
    VT_MARK_BIAS,      /* in a listing: the block after the next is at its offset plus @value */
};

struct vt_mark {
    uint64_t instruction; /* how many of the piece's come before it */
    uint64_t value;
    union {
        const struct vt_block *block;
        const char *cause; /* the atlas's */
    };
    uint8_t kind;
    uint8_t size;
};

/* A bit for each kind of piece whose every instruction some profile is told of. */
enum vt_listing {
    VT_LIST_ALL = 1,
    VT_LIST_WINDOWS = 2,
    VT_LIST_PREVIEWS = 4, /* with the last: those may be told by whole steps */
};

struct vt_course {
    const struct vt_piece *piece;
    uint32_t *steps;
    size_t step_count;
    size_t step_capacity;
    uint64_t instructions;
    GArray *marks;
    GByteArray *events;
    GByteArray *operands; /* expanded; empty unless a profile wants them */
    bool listing;         /* every step is one block, and marks give their addresses */
};

struct vt_course *vt_course_new(void);
void vt_course_free(struct vt_course *course);

/* This many ids past the last step can be read, to prefetch by. */
#define VT_COURSE_SLACK 24

/* Makes room for @count more steps, and returns where they go. */
uint32_t *vt_course_reserve(struct vt_course *course, size_t count);

#define VT_TRACK_MAPPINGS 8

struct vt_track {
    const struct vt_model *model;
    struct vt_scout *scout;
    struct vt_course *course;
    const struct vt_block *block;
    uint64_t address;
    enum vt_isa isa;
    uint64_t time_ns;
    uint32_t tid;
    uint32_t announced;            /* the thread that the marks so far name */
    bool named;                    /* the trace tells the thread */
    bool lost;                     /* nothing has run since the last gap */
    bool fell;                     /* it has just come to that gap, and */
    bool was_on;                   /* was on until then */
    const struct vt_file *missing; /* whose code that gap lacks, if any */

    /* Addresses mean the same for as long as @view does. */
    uint64_t view;
    const struct vt_space *space;
    uint64_t view_ns;
    struct vt_mapping mapping; /* the one that was used last */
    struct vt_mapping recent[VT_TRACK_MAPPINGS];
    unsigned oldest;

    /* While it holds them, blocks that ran wait here to become one step. Any mark ends that. */
    bool holding;
    unsigned held_count;
    const struct vt_block *held[VT_STEP_MAX_BLOCKS + 1];
};

/* Empties @course and starts it on @piece. */
void vt_track_open(struct vt_track *track, const struct vt_model *model, struct vt_scout *scout,
                   struct vt_course *course, const struct vt_piece *piece);
void vt_track_close(struct vt_track *track);

void vt_track_mark(struct vt_track *track, struct vt_mark mark);

/* The block at @address, or NULL. It does not move the track. */
const struct vt_block *vt_track_look(struct vt_track *track, uint64_t address);

/* If the track has just found no code at @address, nothing ran there after all: that is no gap. */
bool vt_track_retract(struct vt_track *track, uint64_t address);

/* Runs up to just before @address if that is an instruction of the next block. */
bool vt_track_split(struct vt_track *track, uint64_t address);

/*
 * Stops holding. The first @count held blocks become the step that it returns, unless that is 0;
 * the rest become a step each.
 */
const struct vt_step *vt_track_release(struct vt_track *track, unsigned count);

/* Notices a walk that comes round to where it was, with no decision to end it. Starts zeroed. */
struct vt_cycle_guard {
    uint64_t address;
    uint64_t moves;
};

static inline bool vt_cycle_found(struct vt_cycle_guard *guard, uint64_t address)
{
    if (guard->moves && address == guard->address)
        return true;
    if (!(guard->moves & (guard->moves - 1)))
        guard->address = address;
    guard->moves++;
    return false;
}
