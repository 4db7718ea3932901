/* The call tree of several flows as one, in which a node's children are distinct functions. */
#pragma once

#include "decoder/views/functions.h"

struct vt_tree_node {
    const struct vt_merged_function *function;
    uint64_t calls;
    struct vt_cost self;
    struct vt_cost total;
};

/* @stack runs from an outermost function to the node that is visited, @stack[@depth]. */
typedef void vt_tree_visit_fn(const struct vt_tree_node *stack, size_t depth, void *data);

/* Every stack of a deep recursion, written whole, would take the square of its depth. */
#define VT_STACK_ENDS 512

/* The index after @index in a stack that is written with at most that many frames at each end. */
static inline size_t vt_stack_next(size_t index, size_t depth)
{
    return index + 1 == VT_STACK_ENDS && depth >= 2 * VT_STACK_ENDS ? depth + 1 - VT_STACK_ENDS
                                                                    : index + 1;
}

/*
 * Visits the nodes whose total is at least @least, callers first and the costlier sibling first.
 * The flows of @functions must have run with VT_NEED_CONTEXTS.
 */
void vt_tree_walk(struct vt_functions *functions, enum vt_ranking ranking, uint64_t least,
                  vt_tree_visit_fn *visit, void *data);

/* The total of the @count-th costliest node, or 1 if there are fewer. */
uint64_t vt_tree_threshold(struct vt_functions *functions, enum vt_ranking ranking, size_t count);
