/* Builds expressions and statements, and checks their types. */
#include "lib/metrics/builder.h"
#include "lib/probe/field.h"

#define MAX_VALUES 256

static struct vt_node *keep_node(struct vt_builder *builder, struct vt_node node)
{
    return vt_build_keep(builder->program, g_memdup2(&node, sizeof(node)));
}

struct vt_node *vt_build_literal(struct vt_builder *builder, struct vt_datum datum,
                                 struct vt_locus where)
{
    return keep_node(builder,
                     (struct vt_node){VT_OP_LITERAL, datum.type, .literal = datum, .where = where});
}

struct vt_node *vt_build_value(struct vt_builder *builder, const char *text, struct vt_locus where)
{
    GPtrArray *values = builder->program->values;
    g_autoptr(GError) error = NULL;
    g_autoptr(vt_expression) expression = vt_expression_parse(text, &error);
    struct vt_node *node =
        keep_node(builder, (struct vt_node){VT_OP_VALUE, VT_TYPE_NUMBER, .where = where});

    if (!expression) {
        vt_build_fail(builder, where, "%s", error->message);
        return node;
    }
    if (expression->type)
        node->type = expression->type == VT_FIELD_STRING ? VT_TYPE_STRING : VT_TYPE_INT;
    if (!strcmp(expression->root, "return") && builder->edge != VT_AT_RETURN)
        vt_build_fail(builder, where, "$return can be read only at a return");
    if (builder->edge == VT_AT_RETURN && g_regex_match_simple("^arg\\d+$", expression->root, 0, 0))
        vt_build_fail(builder, where,
                      "arguments are gone by the return: keep this in a `call` variable");
    while (node->index < values->len &&
           strcmp(((struct vt_expression *)values->pdata[node->index])->text, text))
        node->index++;
    if (node->index == MAX_VALUES)
        vt_build_fail(builder, where, "there may be at most %d different values", MAX_VALUES);
    if (node->index == values->len)
        g_ptr_array_add(values, g_steal_pointer(&expression));
    g_ptr_array_add(builder->block->values[builder->edge], node);
    return node;
}

static bool find_built_in(const char *name, struct vt_node *node)
{
    static const char *const names[] = {"tid", "now", "elapsed"};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (!strcmp(name, names[i]))
            node->op = VT_OP_TID + i;
    return node->op != VT_OP_LITERAL;
}

void vt_build_variable(struct vt_builder *builder, bool per_call, const char *type,
                       const char *name, struct vt_locus where)
{
    struct vt_node node = {per_call ? VT_OP_CALL_VARIABLE : VT_OP_THREAD_VARIABLE,
                           strcmp(type, "float") ? VT_TYPE_INT : VT_TYPE_FLOAT,
                           builder->variable_counts[per_call]++};

    if (node.type == VT_TYPE_INT && strcmp(type, "int"))
        vt_build_fail(builder, where, "a variable is an int or a float");
    if (node.index == VT_MAX_VARIABLES)
        vt_build_fail(builder, where, "there may be at most %d variables of each kind",
                      VT_MAX_VARIABLES);
    if (find_built_in(name, &(struct vt_node){0}) ||
        !g_hash_table_insert(builder->variables, (void *)name, keep_node(builder, node)))
        vt_build_fail(builder, where, "the name %s is taken", name);
}

struct vt_node *vt_build_name(struct vt_builder *builder, const char *name, struct vt_locus where)
{
    const struct vt_node *known = g_hash_table_lookup(builder->variables, name);
    struct vt_node node = known ? *known : (struct vt_node){0};

    if (!known && !find_built_in(name, &node))
        vt_build_fail(builder, where,
                      "there is no variable called %s: declare it, as in `thread int %s;`, or "
                      "write $%s for the program's own",
                      name, name, name);
    builder->program->reads_clock |= node.op == VT_OP_NOW;
    if (node.op == VT_OP_CALL_VARIABLE || node.op == VT_OP_ELAPSED) {
        builder->block->framed = true;
        if (!builder->item)
            vt_build_fail(builder, where, "%s belongs to a call, so it needs a foreach", name);
    }
    node.where = where;
    return keep_node(builder, node);
}

static void measure(struct vt_builder *builder, enum vt_metric_kind kind, struct vt_locus where)
{
    static const char *const kinds[] = {NULL,           "a counter",   "a histogram",
                                        "a wall timer", "a CPU timer", "a constraint"};
    struct vt_metric *metric = builder->metric;

    if (metric->kind ? metric->kind != kind : kind == VT_METRIC_CONSTRAINT)
        vt_build_fail(builder, where, "this belongs in %s, and %s is %s", kinds[kind], metric->name,
                      kinds[metric->kind] ?: "a metric");
    metric->kind = kind;
}

struct vt_node *vt_build_switch(struct vt_builder *builder, enum vt_op op, const char *clock,
                                struct vt_locus where)
{
    bool cpu = !g_strcmp0(clock, "cpu");

    if (clock && !cpu && strcmp(clock, "wall"))
        vt_build_fail(builder, where, "the clocks are wall and cpu");
    builder->program->uses_cpu_clock |= cpu;
    measure(builder, cpu ? VT_METRIC_CPU : clock ? VT_METRIC_WALL : VT_METRIC_CONSTRAINT, where);
    return keep_node(builder, (struct vt_node){op, .where = where});
}

static void need_number(struct vt_builder *builder, const struct vt_node *node)
{
    if (node && node->type == VT_TYPE_STRING)
        vt_build_fail(builder, node->where, "this is a string, and a number is needed here");
}

static void need_string(struct vt_builder *builder, const struct vt_node *node)
{
    if (node->type != VT_TYPE_STRING)
        vt_build_fail(builder, node->where, "this is a number, and a string is needed here%s",
                      node->op == VT_OP_VALUE ? ": put /str after it" : "");
}

static enum vt_type wider(const struct vt_node *a, const struct vt_node *b)
{
    return a->type == VT_TYPE_FLOAT || b->type == VT_TYPE_FLOAT ? VT_TYPE_FLOAT
                                                                : MAX(a->type, b->type);
}

static enum vt_type check_types(struct vt_builder *builder, const struct vt_node *node)
{
    const struct vt_node *a = node->operands[0], *b = node->operands[1], *c = node->operands[2];
    enum vt_op op = node->op;

    if (op == VT_OP_MATCH || ((op == VT_OP_EQUAL || op == VT_OP_UNEQUAL) &&
                              (a->type == VT_TYPE_STRING || b->type == VT_TYPE_STRING))) {
        need_string(builder, a);
        need_string(builder, b);
        if (op == VT_OP_MATCH && b->op != VT_OP_LITERAL)
            vt_build_fail(builder, b->where, "a pattern is written in quotes");
        return VT_TYPE_INT;
    }
    for (int i = 0; i < 3; i++)
        need_number(builder, node->operands[i]);
    if ((op == VT_OP_DIVIDE || op == VT_OP_REMAINDER) && b->op == VT_OP_LITERAL &&
        !b->literal.integer)
        vt_build_fail(builder, b->where, "this divides by zero");
    if (op >= VT_OP_REMAINDER && op <= VT_OP_RIGHT && wider(a, b) == VT_TYPE_FLOAT)
        vt_build_fail(builder, node->where, "this operator takes integers");
    if (op == VT_OP_ASSIGN && a->op != VT_OP_THREAD_VARIABLE && a->op != VT_OP_CALL_VARIABLE)
        vt_build_fail(builder, a->where, "only a variable can be assigned to");
    if (op == VT_OP_CHOOSE)
        return wider(b, c);
    return op >= VT_OP_PLUS && op <= VT_OP_DIVIDE ? wider(a, b) : VT_TYPE_INT;
}

struct vt_node *vt_build_node(struct vt_builder *builder, enum vt_op op, struct vt_locus where,
                              struct vt_node *a, struct vt_node *b, struct vt_node *c)
{
    struct vt_node node = {op, .operands = {a, b, c}, .where = where};

    for (int i = 0; i < 3; i++)
        for (const struct vt_node *part = node.operands[i]; part; part = part->next)
            node.depth = MAX(node.depth, part->depth + 1);
    if (node.depth > VT_MAX_NESTING)
        vt_build_fail(builder, where, "this is nested more than %d deep", VT_MAX_NESTING);
    node.type = check_types(builder, &node);
    if (op == VT_OP_ADD || op == VT_OP_HIST)
        measure(builder, op == VT_OP_ADD ? VT_METRIC_COUNTER : VT_METRIC_HISTOGRAM, where);
    return keep_node(builder, node);
}
