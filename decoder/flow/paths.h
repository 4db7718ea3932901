/*
 * Paths and loops, as a memoised automaton over the blocks that one frame runs.
 *
 * A trail is the path that a frame has walked so far. A turn is what some more blocks do to a
 * trail: the paths that they finish, and the trail that they leave. A path that ends in a back edge
 * is finished when control arrives at the header. Counts are raw (tree.h) until they are settled.
 */
#pragma once

#include "decoder/flow/tree.h"

/* Trails go by number, from this one: that of a frame that has run nothing yet. */
#define VT_TRAIL_FRESH 1

struct vt_lap {
    struct vt_path *path;
    uint64_t repeats;
};

/* Back edges of one loop in a row, by any paths. */
struct vt_tour {
    const struct vt_loop *loop;
    uint32_t back_edges;
    bool enters; /* the first of them is the first since the loop was entered */
};

static inline struct vt_tour vt_tour_of(const struct vt_lap *lap)
{
    return (struct vt_tour){lap->path->loop, lap->repeats, lap->path->enters_loop};
}

struct vt_turn {
    struct vt_turn *older;
    const struct vt_leg *leg;
    uint32_t next;
    const struct vt_lap *laps;
    uint64_t hits[2]; /* as the frame goes on, and as it returns */
    uint32_t lap_count;
    uint32_t tour_count;
    struct vt_tour tours[];
};

/* Blocks that one frame runs in a row, its calls aside. */
struct vt_leg {
    const struct vt_block *const *blocks;
    size_t count;
};

/* A recent turn. With its trail beside it, the next look-up does not wait for the turn to load. */
struct vt_recent_turn {
    uint32_t trail;
    uint32_t next;
    const struct vt_leg *leg;
    struct vt_turn *turn;
};

#define VT_RECENT_TURN_BITS 15

struct vt_paths {
    struct vt_scout *scout;
    struct vt_arena arena;
    struct vt_dict trails;
    struct vt_dict legs;
    struct vt_dict turns;
    struct vt_dict loops_by_header;
    struct vt_dict trips; /* a count for each loop and number of back edges */
    struct vt_recent_turn *recent_turns;
    struct vt_turn *newest_turn;
    GPtrArray *numbered; /* trails */
    const struct vt_trail *empty[VT_PATH_FROM_MIDDLE + 1];
    GPtrArray *paths;
    GPtrArray *loops;
    GArray *laps; /* what the last extension finished */
};

void vt_paths_init(struct vt_paths *paths, struct vt_scout *scout);
void vt_paths_clear(struct vt_paths *paths);

struct vt_leg *vt_paths_leg(struct vt_paths *paths, const struct vt_block *const *blocks,
                            size_t count);

/* @trail with instructions @first to before @past of @block. */
uint32_t vt_paths_extend(struct vt_paths *paths, uint32_t trail, const struct vt_block *block,
                         unsigned first, unsigned past);

struct vt_turn *vt_paths_turn(struct vt_paths *paths, uint32_t number, const struct vt_leg *leg);

/* The same, for the hot loop. The result is good until the next call. */
static inline const struct vt_recent_turn *vt_paths_follow(struct vt_paths *paths, uint32_t trail,
                                                           const struct vt_leg *leg)
{
    uint64_t hash = trail * 0x9e3779b97f4a7c15 + (uintptr_t)leg * 0xd6e8feb86659fd93;
    struct vt_recent_turn *recent = &paths->recent_turns[hash >> (64 - VT_RECENT_TURN_BITS)];

    if (G_UNLIKELY(recent->trail != trail || recent->leg != leg)) {
        struct vt_turn *turn = vt_paths_turn(paths, trail, leg);

        *recent = (struct vt_recent_turn){trail, turn->next, leg, turn};
    }
    return recent;
}

/* The path that the trail @number is if it ends here, or NULL if it is empty. */
struct vt_path *vt_paths_end(struct vt_paths *paths, uint32_t number, enum vt_path_end end);

/* Adds the hits of turns to their paths, and leaves in @paths->paths those that ran, in order. */
void vt_paths_settle(struct vt_paths *paths);

/* Whether @path comes to @header by a forward edge. */
bool vt_path_reaches(const struct vt_path *path, uint64_t header);
