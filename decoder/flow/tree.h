/*
 * The tree of calling contexts, and the regular rules by which a move changes a stack.
 *
 * A context is a stack of routines without their call sites, so plain recursion adds only one for
 * each level. The regular rules look at nothing but the context and the move, which is what lets
 * their outcome be memoised. stack.h has the rules for everything else.
 */
#pragma once

#include "decoder/flow/atlas.h"
#include "decoder/flow/flow.h"

/*
 * While a flow runs, counts are in units of 1/256 so that spans can have weights, and the time of
 * running code is in ticks. These are whole numbers, so no total depends on the order of its terms.
 */
#define VT_UNIT_BITS 8
#define VT_TICK_BITS 16

static inline uint64_t vt_count_of(uint64_t units)
{
    return (units + (1U << (VT_UNIT_BITS - 1))) >> VT_UNIT_BITS;
}

/* From units of instructions, ticks, and units of nanoseconds blocked. */
static inline struct vt_cost vt_cost_of(struct vt_cost raw)
{
    uint64_t wait_ns = vt_count_of(raw.wait_ns);

    return (struct vt_cost){vt_count_of(raw.instructions),
                            ((raw.ns + (1U << (VT_TICK_BITS - 1))) >> VT_TICK_BITS) + wait_ns,
                            wait_ns};
}

static inline void vt_cost_add(struct vt_cost *sum, struct vt_cost cost)
{
    sum->instructions += cost.instructions;
    sum->ns += cost.ns;
    sum->wait_ns += cost.wait_ns;
}

/* Deeper than any real stack: calls that never return would otherwise pile up without end. */
#define VT_MAX_DEPTH (1U << 19)

struct vt_node {
    struct vt_context context;
    struct vt_node *bottom; /* of its chain of tail calls: the frame that has the return address */
    struct vt_node *namesake; /* the previous context of the same routine */
    uint32_t sites;           /* the return addresses on its stack */
    bool passing; /* it only passes control on: it binds a symbol, or is inside a retpoline */
    bool beneath; /* the filter on callers lets it through */
};

static inline struct vt_node *vt_node(const struct vt_context *context)
{
    return (struct vt_node *)context;
}

static inline struct vt_node *vt_parent(const struct vt_node *node)
{
    return vt_node(node->context.parent);
}

/* The frames of @node, outermost first. Free the array with g_free(). */
struct vt_node **vt_node_chain(struct vt_node *node);

struct vt_tree {
    struct vt_arena arena;
    struct vt_dict children;
    struct vt_node *root;
    GPtrArray *routines; /* those that have had a context */
    uint32_t most_sites;
    const char *under;
};

void vt_tree_init(struct vt_tree *tree, GPtrArray *routines, const char *under);
void vt_tree_clear(struct vt_tree *tree);

struct vt_node *vt_tree_child(struct vt_tree *tree, struct vt_node *parent,
                              const struct vt_routine *routine, enum vt_link link, bool passing);

/* Frames above @kept go. If @next is not the same, it is a new frame on top of that. */
struct vt_change {
    struct vt_node *kept;
    struct vt_node *next;
    bool call; /* the new frame counts as one */
};

/* False if no regular rule covers @move from @top. */
bool vt_tree_apply(struct vt_tree *tree, struct vt_node *top, const struct vt_move *move,
                   struct vt_change *change);

/* Turns raw counts into results, and adds them to the routines'. Nothing may be counted after. */
void vt_tree_settle(struct vt_tree *tree);
