#include "decoder/flow/guess.h"

#include "decoder/flow/frames.h"

#define MAX_CANDIDATES 1024

struct vt_node *vt_shared_part(struct vt_node *a, struct vt_node *b)
{
    while (a != b) {
        if (a->context.depth > b->context.depth)
            a = vt_parent(a);
        else
            b = vt_parent(b);
    }
    return a;
}

static bool is_called_by(const struct vt_node *node, const struct vt_return_site *const *callers,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        node = vt_parent(node->bottom);
        if (node->context.routine != callers[i]->routine)
            return false;
    }
    return true;
}

struct choice {
    struct vt_node *node;
    uint32_t shared_sites;
    uint32_t distance;
};

static void consider(struct choice *best, struct vt_node *node, struct vt_node *near)
{
    const struct vt_node *shared = vt_shared_part(node, near);
    uint32_t distance = node->context.depth + near->context.depth - 2 * shared->context.depth;

    if (shared->context.depth && distance <= best->distance)
        *best = (struct choice){node, shared->sites, distance};
}

struct vt_node *vt_guess_context(struct vt_runner *runner, struct vt_node *near,
                                 const struct vt_routine *routine,
                                 const struct vt_return_site *const *callers, size_t count)
{
    struct vt_node *node = vt_info(routine)->newest_context;
    struct choice best = {.distance = UINT32_MAX};

    for (unsigned i = 0; node && i < MAX_CANDIDATES; i++, node = node->namesake)
        if (is_called_by(node, callers, count))
            consider(&best, node, near);
    if (best.node) {
        vt_stack_reserve(runner, 0);
        memset(runner->stack.sites + best.shared_sites, 0,
               (best.node->sites - best.shared_sites) * sizeof(uint32_t));
    }
    return best.node;
}
