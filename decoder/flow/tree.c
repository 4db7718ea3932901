#include "decoder/flow/tree.h"

#define MAX_TAIL_CALLS 8

void vt_tree_init(struct vt_tree *tree, GPtrArray *routines, const char *under)
{
    *tree = (struct vt_tree){.routines = routines, .under = under};
    tree->root = vt_arena_alloc(&tree->arena, sizeof(*tree->root));
    tree->root->bottom = tree->root;
    tree->root->beneath = !under;
    for (guint i = 0; i < routines->len; i++)
        vt_info(routines->pdata[i])->newest_context = NULL;
}

void vt_tree_clear(struct vt_tree *tree)
{
    vt_dict_clear(&tree->children);
    vt_arena_clear(&tree->arena);
}

struct vt_node **vt_node_chain(struct vt_node *node)
{
    struct vt_node **chain = g_new(struct vt_node *, node->context.depth);

    for (; node->context.depth; node = vt_parent(node))
        chain[node->context.depth - 1] = node;
    return chain;
}

static void introduce(struct vt_tree *tree, struct vt_routine_info *info)
{
    g_ptr_array_add(tree->routines, info);
    info->routine.index = tree->routines->len;
    info->chosen = tree->under && vt_routine_matches(&info->routine, tree->under);
}

struct vt_node *vt_tree_child(struct vt_tree *tree, struct vt_node *parent,
                              const struct vt_routine *routine, enum vt_link link, bool passing)
{
    uintptr_t key = (uintptr_t)routine | link << 1 | passing;
    struct vt_node *node = vt_dict_get(&tree->children, parent, key);
    struct vt_routine_info *info = vt_info(routine);

    if (node)
        return node;
    if (!routine->index)
        introduce(tree, info);
    node = vt_arena_alloc(&tree->arena, sizeof(*node));
    node->context = (struct vt_context){
        .parent = &parent->context,
        .routine = routine,
        .next_sibling = parent->context.first_child,
        .depth = parent->context.depth + 1,
        .link = link,
    };
    node->bottom = link == VT_LINK_TAIL ? parent->bottom : node;
    node->namesake = info->newest_context;
    node->sites = parent->sites + (link != VT_LINK_TAIL);
    node->passing = passing;
    node->beneath = parent->beneath || info->chosen;
    parent->context.first_child = &node->context;
    info->newest_context = node;
    tree->most_sites = MAX(tree->most_sites, node->sites);
    return vt_dict_put(&tree->children, parent, key, node);
}

/* The innermost frame of @routine from @top down to @last, or NULL. */
static struct vt_node *find(struct vt_node *top, const struct vt_node *last,
                            const struct vt_routine *routine)
{
    while (top->context.routine != routine) {
        if (top == last)
            return NULL;
        top = vt_parent(top);
    }
    return top;
}

static bool apply_jump(struct vt_tree *tree, struct vt_node *top, const struct vt_move *move,
                       struct vt_change *change)
{
    bool indirect = move->flags & VT_MOVE_INDIRECT;
    bool from_stub = vt_info(top->context.routine)->stub || move->flags & VT_MOVE_BINDS;
    bool enters = move->flags & VT_MOVE_TO_ENTRY;
    struct vt_node *replaced = find(top, top->bottom, move->to);

    if (indirect && move->flags & VT_MOVE_SWITCHES)
        return false;
    if (replaced && !enters) {
        *change = (struct vt_change){replaced, replaced};
        return true;
    }
    enters |= vt_info(move->to)->shapeless || from_stub;
    if (indirect && !enters && find(top, tree->root, move->to))
        return false;

    /* Handlers that dispatch to each other take turns in one frame, or the stack would grow. */
    if (!replaced && (from_stub || (indirect && (top->passing || top != top->bottom)) ||
                      top->context.depth - top->bottom->context.depth >= MAX_TAIL_CALLS))
        replaced = top;
    change->kept = replaced ? vt_parent(replaced) : top;
    change->next = vt_tree_child(tree, change->kept, move->to,
                                 replaced ? replaced->context.link : VT_LINK_TAIL,
                                 move->flags & VT_MOVE_BINDS);
    change->call = enters;
    return true;
}

bool vt_tree_apply(struct vt_tree *tree, struct vt_node *top, const struct vt_move *move,
                   struct vt_change *change)
{
    if (move->kind == VT_MOVE_CALL) {
        bool inside = move->to == top->context.routine && !(move->flags & VT_MOVE_TO_ENTRY) &&
                      move->to->function;

        if (top->context.depth >= VT_MAX_DEPTH)
            return false;
        *change = (struct vt_change){top, vt_tree_child(tree, top, move->to, VT_LINK_CALL, inside),
                                     !inside};
        return true;
    }
    if (move->kind == VT_MOVE_RETURN) {
        struct vt_node *caller = vt_parent(top->bottom);

        *change = (struct vt_change){caller, caller};
        return top->bottom->context.link == VT_LINK_CALL && caller->context.routine == move->to;
    }
    return move->kind == VT_MOVE_JUMP && apply_jump(tree, top, move, change);
}

static void settle_entry(struct vt_context *context)
{
    struct vt_routine_info *info = vt_info(context->routine);

    context->calls = vt_count_of(context->calls);
    context->total = context->self = vt_cost_of(context->self);
    info->routine.calls += context->calls;
    vt_cost_add(&info->routine.self, context->self);
    info->active++;
}

static void settle_exit(const struct vt_context *context)
{
    struct vt_routine_info *info = vt_info(context->routine);

    if (!--info->active)
        vt_cost_add(&info->routine.total, context->total);
    vt_cost_add(&vt_node(context->parent)->context.total, context->total);
}

void vt_tree_settle(struct vt_tree *tree)
{
    const struct vt_context *context = tree->root->context.first_child;

    while (context) {
        settle_entry(&vt_node(context)->context);
        if (context->first_child) {
            context = context->first_child;
            continue;
        }
        for (; context->parent; context = context->parent) {
            settle_exit(context);
            if (context->next_sibling)
                break;
        }
        context = context->next_sibling;
    }
}
