/*
 * All the code that a decoding has met, shared by its threads: routines, blocks and steps.
 *
 * A step is a sequence of blocks and the block that follows it. Packet decoders turn trace into
 * steps, and the flow layer counts them. How a stretch of trace is cut into steps varies from run
 * to run, so no result may depend on that. Nothing here knows of addresses or of stacks, and
 * nothing changes once made, but for the fields that say so.
 */
#pragma once

#include <pthread.h>

#include "decoder/flow/code.h"
#include "decoder/flow/dict.h"
#include "lib/code/graph.h"
#include "lib/code/isa.h"

#define VT_BLOCK_MAX_INSTRUCTIONS 200
#define VT_STEP_MAX_BLOCKS 255

struct vt_routine_info {
    struct vt_routine routine;
    const char *name; /* unless its image names it */
    bool stub;
    bool shapeless; /* nothing says where it is entered */
    /* The rest is for the flow's own thread. */
    bool asked;
    bool chosen;      /* by the filter on callers */
    uint8_t watchers; /* a bit for each profile */
    uint32_t active;
    struct vt_graph *graph;
    struct vt_node *newest_context;
};

static inline struct vt_routine_info *vt_info(const struct vt_routine *routine)
{
    return (struct vt_routine_info *)routine;
}

/* Where a call returns to. */
struct vt_return_site {
    const struct vt_file *file;
    const struct vt_routine *routine;
    uint64_t offset;
    uint32_t id;
};

struct vt_block_info {
    struct vt_block block;
    /* As it falls through and as it branches: the next block, set atomically and last, and their
     * step. */
    const struct vt_block *next[2];
    uint32_t steps[2];
    uint32_t site; /* if it ends in a call */
    uint8_t isa;
    bool calls; /* and not merely to learn its own address */
    bool binds; /* it is the head of a PLT */
    /* For the flow's own thread: what its routine's graph has said. */
    bool straight; /* no back edge lies inside it */
    uint8_t
        leaves[2];  /* as it falls through and as it branches: 0, or 1 more than "is a back edge" */
    uint8_t visits; /* block by block, until it has a leg */
    const struct vt_leg *leg; /* of it alone, once that is needed */
};

static inline struct vt_block_info *vt_block_info(const struct vt_block *block)
{
    return (struct vt_block_info *)block;
}

/* Whether the trace has to say where @block goes. */
static inline bool vt_block_decides(const struct vt_block *block)
{
    return block->kind != VT_INSN_PLAIN && block->kind != VT_INSN_JUMP &&
           block->kind != VT_INSN_CALL;
}

enum vt_move_kind {
    VT_MOVE_CALL,
    VT_MOVE_RETURN,
    VT_MOVE_JUMP, /* to another routine */
    VT_MOVE_FAR,
};

enum vt_move_flag {
    VT_MOVE_TO_ENTRY = 1,
    VT_MOVE_INDIRECT = 2,
    VT_MOVE_BINDS = 4,
    VT_MOVE_SWITCHES = 8, /* its block loaded another stack pointer */
};

/* A transfer that may change the stack. */
struct vt_move {
    const struct vt_routine *to;
    uint32_t site;     /* that a call leaves on the stack */
    uint16_t position; /* the instructions of its step, up to and including it */
    uint8_t kind;
    uint8_t flags;
};

/* False if going from @from to @to, which may be NULL, leaves the stack alone. */
bool vt_move_between(const struct vt_block *from, const struct vt_block *to, struct vt_move *move);

struct vt_step {
    uint32_t id; /* from 1 */
    uint16_t instructions;
    uint8_t block_count;
    uint8_t move_count;
    const struct vt_block *const *blocks; /* and then the next one, or NULL */
    struct vt_move moves[];
};

/* Numbers what is added under a lock, for any thread to look up without one. */
struct vt_index {
    const void **pages[1 << 16];
    uint32_t count;
};

static inline const void *vt_index_get(const struct vt_index *index, uint32_t id)
{
    return index->pages[id >> 16][id & 0xffff];
}

struct vt_atlas {
    pthread_mutex_t lock; /* spins first: it is taken often, and held for very little */
    struct vt_arena arena;
    struct vt_dict routines;
    struct vt_dict blocks;
    struct vt_dict steps;
    struct vt_dict sites;
    GHashTable *causes;
    struct vt_index step_index;
    struct vt_index site_index;
    size_t step_bytes; /* read atomically */
};

struct vt_atlas *vt_atlas_new(void);
void vt_atlas_free(struct vt_atlas *atlas);

/* The highest id of a step so far. */
uint32_t vt_atlas_step_count(struct vt_atlas *atlas);

/* The one copy of the cause of a gap. */
const char *vt_atlas_cause(struct vt_atlas *atlas, const char *text);

/* One thread's way into an atlas, which remembers enough to seldom need the lock. */
struct vt_scout {
    struct vt_atlas *atlas;
    struct vt_dict blocks;
    struct vt_dict steps;
};

void vt_scout_clear(struct vt_scout *scout);

/* NULL if there is no instruction there. */
const struct vt_block *vt_scout_block(struct vt_scout *scout, const struct vt_file *file,
                                      uint64_t offset, enum vt_isa isa);

/* The first @instructions of @block. */
const struct vt_block *vt_scout_head(struct vt_scout *scout, const struct vt_block *block,
                                     unsigned instructions);

/* The id of the step of @from alone. */
uint32_t vt_scout_edge(struct vt_scout *scout, const struct vt_block *from,
                       const struct vt_block *to);

/* The step of @count @blocks, which the next one follows in the array. */
const struct vt_step *vt_atlas_step(struct vt_atlas *atlas, const struct vt_block *const *blocks,
                                    unsigned count);

/* A new block like @block, in a file that has no code. Each of its instructions takes one byte. */
const struct vt_block *vt_atlas_invent(struct vt_atlas *atlas, struct vt_block block);

/* The site of a call that returns to @offset. */
const struct vt_return_site *vt_atlas_site(struct vt_atlas *atlas, const struct vt_file *file,
                                           uint64_t offset);

/* How many instructions of @block start in its first @size bytes. *@exact if one starts there. */
unsigned vt_block_count_before(const struct vt_block *block, uint64_t size, bool *exact);

/* Whether an instruction of @block starts at @offset. */
bool vt_block_holds(const struct vt_block *block, uint64_t offset);

/* The file offset of instruction number @index of @block. */
uint64_t vt_block_offset(const struct vt_block *block, unsigned index);
