/* Builds the definitions: lists, metrics and their blocks. */
#include "lib/metrics/builder.h"

#define MAX_TERMS 1024

void *vt_build_keep(struct vt_metric_program *program, void *memory)
{
    g_ptr_array_add(program->pool, memory);
    return memory;
}

void vt_build_fail(struct vt_builder *builder, struct vt_locus where, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    if (!builder->error)
        vt_fail_at(&builder->error, where, "%s", message);
}

static GArray *new_list(struct vt_builder *builder)
{
    GArray *list = g_array_new(FALSE, TRUE, sizeof(struct vt_list_term));

    g_ptr_array_add(builder->program->arrays, list);
    return list;
}

static struct vt_list_term *term_at(const GArray *list, guint index)
{
    return &g_array_index(list, struct vt_list_term, index);
}

static void add_term(struct vt_builder *builder, GArray *list, struct vt_list_term term)
{
    if (list->len == MAX_TERMS)
        vt_build_fail(builder, term.where, "a list may have at most %d names", MAX_TERMS);
    else
        g_array_append_val(list, term);
}

GArray *vt_build_string(struct vt_builder *builder, GArray *strings, const char *text,
                        struct vt_locus where)
{
    strings = strings ?: new_list(builder);
    if (!*text)
        vt_build_fail(builder, where, "this name is empty");
    add_term(builder, strings, (struct vt_list_term){.glob = text, .where = where});
    return strings;
}

/* A single colon ends a module's name; two are C++'s. */
static void split_module(struct vt_builder *builder, struct vt_list_term *term)
{
    const char *colon = strchr(term->glob, ':');

    if (!colon || colon[1] == ':')
        return;
    term->module = vt_build_keep(builder->program, g_strndup(term->glob, colon - term->glob));
    term->glob = colon + 1;
}

static GArray *call_sites(struct vt_builder *builder, GArray *strings)
{
    GArray *list = new_list(builder);
    struct vt_list_term term = *term_at(strings, 0);

    term.kind = VT_TERM_CALLS;
    split_module(builder, &term);
    for (guint i = 1; i < MAX(strings->len, 2); i++) {
        term.callee = i < strings->len ? term_at(strings, i)->glob : "*";
        add_term(builder, list, term);
    }
    return list;
}

GArray *vt_build_list(struct vt_builder *builder, const char *function, GArray *strings,
                      struct vt_locus where)
{
    static const char *const known[] = {"functions", "module", "callees", "calls", "program", NULL};
    bool program = !strcmp(function, "program");

    if (!g_strv_contains(known, function))
        vt_build_fail(builder, where,
                      "%s() makes no list: use functions, module, program, callees or calls",
                      function);
    else if (program == (strings != NULL))
        vt_build_fail(builder, where, "%s() takes %s", function,
                      program ? "no names" : "one or more names, in quotes");
    if (!strings) {
        strings = vt_build_string(builder, NULL, "*", where);
        term_at(strings, 0)->kind = VT_TERM_PROGRAM;
        return strings;
    }
    if (!strcmp(function, "calls"))
        return call_sites(builder, strings);
    for (guint i = 0; i < strings->len; i++) {
        struct vt_list_term *term = term_at(strings, i);

        if (!strcmp(function, "module"))
            *term = (struct vt_list_term){.module = term->glob, .glob = "*", .where = term->where};
        else
            split_module(builder, term);
        term->kind = strcmp(function, "callees") ? VT_TERM_FUNCTIONS : VT_TERM_CALLEES;
    }
    return strings;
}

GArray *vt_build_join(struct vt_builder *builder, GArray *left, GArray *right, bool excludes)
{
    if ((term_at(left, 0)->kind == VT_TERM_CALLS) != (term_at(right, 0)->kind == VT_TERM_CALLS))
        vt_build_fail(builder, term_at(right, 0)->where,
                      "a list holds either functions or call sites, and not both");
    for (guint i = 0; i < right->len; i++) {
        struct vt_list_term term = *term_at(right, i);

        if (term.excludes)
            vt_build_fail(builder, term.where,
                          "a list that leaves something out has to come first in another");
        term.excludes = excludes;
        add_term(builder, left, term);
    }
    return left;
}

GArray *vt_build_list_name(struct vt_builder *builder, const char *name, struct vt_locus where)
{
    GArray *known = g_hash_table_lookup(builder->program->lists, name);

    if (known)
        return g_array_append_vals(new_list(builder), known->data, known->len);
    vt_build_fail(builder, where,
                  "there is no list called %s: define it above, or write functions(\"%s\")", name,
                  name);
    return vt_build_string(builder, NULL, name, where);
}

void vt_build_define_list(struct vt_builder *builder, const char *name, GArray *list,
                          struct vt_locus where)
{
    if (!g_hash_table_insert(builder->program->lists, (void *)name, list))
        vt_build_fail(builder, where, "there is already a list called %s", name);
}

void vt_build_metric(struct vt_builder *builder, const char *name, bool constraint,
                     struct vt_locus where)
{
    struct vt_metric_program *program = builder->program;
    struct vt_metric *metric = g_new(struct vt_metric, 1);

    for (guint i = 0; i < program->metrics->len; i++)
        if (!strcmp(((struct vt_metric *)program->metrics->pdata[i])->name, name))
            vt_build_fail(builder, where, "%s is already defined", name);
    if (!strcmp(name, constraint ? "all" : VT_COST_METRIC))
        vt_build_fail(builder, where, "%s is built in: choose another name", name);
    *metric = (struct vt_metric){
        .name = name,
        .index = program->metrics->len,
        .focus = constraint ? ++program->constraint_count : 0,
        .kind = constraint ? VT_METRIC_CONSTRAINT : VT_METRIC_UNKNOWN,
        .fingerprint = g_string_new(name),
        .where = where,
    };
    g_ptr_array_add(program->metrics, builder->metric = metric);
    if (program->metrics->len > VT_MAX_METRICS || program->constraint_count > VT_MAX_CONSTRAINTS)
        vt_build_fail(builder, where, "there may be at most %d definitions, %d of them constraints",
                      VT_MAX_METRICS, VT_MAX_CONSTRAINTS);
    g_hash_table_remove_all(builder->variables);
    memset(builder->variable_counts, 0, sizeof(builder->variable_counts));
}

static int index_of(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (!strcmp(names[i], name))
            return i;
    return -1;
}

void vt_build_setting(struct vt_builder *builder, const char *name, const char *value,
                      struct vt_locus where)
{
    static const char *const aggregates[] = {"sum", "min", "max", "avg", NULL};
    struct vt_metric *metric = builder->metric;

    if (metric->focus) {
        vt_build_fail(builder, where, "`%s` is for a metric, and this is a constraint", name);
    } else if (!strcmp(name, "units")) {
        metric->units = value;
        builder->units = where;
    } else if (!strcmp(name, "per")) {
        metric->per_function = true;
        if (strcmp(value, "function"))
            vt_build_fail(builder, where, "write `per function`");
    } else if (g_strv_contains(aggregates, value)) {
        metric->aggregate = index_of(aggregates, value);
    } else {
        vt_build_fail(builder, where, "aggregate by sum, min, max or avg");
    }
}

void vt_build_end_metric(struct vt_builder *builder)
{
    static const char *const units[] = {"ns", "us", "ms", "s", NULL};
    static const double per_ns[] = {1, 1e-3, 1e-6, 1e-9};
    struct vt_metric *metric = g_steal_pointer(&builder->metric);

    if (metric->kind == VT_METRIC_UNKNOWN)
        vt_build_fail(builder, metric->where, "%s measures nothing: use add, hist, or a timer",
                      metric->name);
    if (metric->kind != VT_METRIC_WALL && metric->kind != VT_METRIC_CPU)
        return;
    metric->units = metric->units ?: "s";
    if (g_strv_contains(units, metric->units))
        metric->per_ns = per_ns[index_of(units, metric->units)];
    else
        vt_build_fail(builder, builder->units, "a timer's units are s, ms, us or ns");
}

void vt_build_foreach(struct vt_builder *builder, const char *item, GArray *list,
                      struct vt_locus where)
{
    GPtrArray *blocks = builder->program->blocks;

    builder->block = g_new(struct vt_metric_block, 1);
    *builder->block =
        (struct vt_metric_block){blocks->len, builder->metric, list,
                                 .values = {g_ptr_array_new(), g_ptr_array_new()}, .where = where};
    g_ptr_array_add(blocks, builder->block);
    builder->item = item;
    builder->edge = VT_AT_ENTRY;
    if (blocks->len > VT_MAX_BLOCKS)
        vt_build_fail(builder, where, "there may be at most %d blocks", VT_MAX_BLOCKS);
    for (const struct vt_list_term *term = term_at(list, 0); term < term_at(list, list->len);
         term++)
        g_string_append_printf(builder->metric->fingerprint, " %d %d %s %s %s", term->kind,
                               term->excludes, term->module ?: "", term->glob, term->callee ?: "");
}

void vt_build_line(struct vt_builder *builder, const char *place, struct vt_locus where)
{
    const char *colon = strrchr(place, ':');
    guint64 line = 0;

    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 1, INT32_MAX, &line, NULL))
        vt_build_fail(builder, where,
                      "name a line, as in \"cache.c:120\"; for a function, use foreach");

    char *file = vt_build_keep(builder->program, g_strndup(place, colon ? colon - place : 0));
    GArray *list = vt_build_string(builder, NULL, file, where);

    split_module(builder, term_at(list, 0));
    term_at(list, 0)->kind = VT_TERM_LINE;
    term_at(list, 0)->line = line;
    vt_build_foreach(builder, NULL, list, where);
}

void vt_build_at(struct vt_builder *builder, const char *item, const char *edge,
                 struct vt_locus where)
{
    builder->edge = strcmp(edge, "return") ? VT_AT_ENTRY : VT_AT_RETURN;
    if (strcmp(item, builder->item) || (builder->edge == VT_AT_ENTRY && strcmp(edge, "entry")))
        vt_build_fail(builder, where, "the points here are %s.entry and %s.return", builder->item,
                      builder->item);
    else if (builder->block->code[builder->edge])
        vt_build_fail(builder, where, "this foreach already has an `at %s.%s`", item, edge);
}

static bool contains(const struct vt_node *code, enum vt_op op)
{
    for (; code; code = code->next)
        if (code->op == op || (code->op == VT_OP_IF && (contains(code->operands[1], op) ||
                                                        contains(code->operands[2], op))))
            return true;
    return false;
}

void vt_build_code(struct vt_builder *builder, struct vt_statements code)
{
    struct vt_metric_block *block = builder->block;

    block->code[builder->edge] = code.first;
    block->paired = contains(block->code[VT_AT_ENTRY], VT_OP_START) &&
                    contains(block->code[VT_AT_RETURN], VT_OP_STOP);
    block->framed |= block->paired;
}
