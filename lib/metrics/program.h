/*
 * Metric files, parsed and checked: docs/metrics.md gives the language.
 *
 * A program is a tree with no loops and a bounded depth. Blocks are numbered in the order of the
 * text, which is how a recording's sites refer to them. Nothing in it changes once it is loaded.
 */
#pragma once

#include "lib/probe/expression.h"

#define VT_MAX_METRICS 64
#define VT_MAX_CONSTRAINTS 15
#define VT_MAX_BLOCKS 1024
#define VT_MAX_VARIABLES 8 /* of each kind, in one metric */
#define VT_MAX_NESTING 64
#define VT_MAX_METRIC_FILE (1 << 20)
#define VT_COST_METRIC "vtrace_cost"

struct vt_metric_file {
    char *name;
    char *text; /* UTF-8, with no byte-order mark and no carriage return */
    bool installed;
};

struct vt_locus {
    const struct vt_metric_file *file;
    uint32_t start; /* in bytes */
    uint32_t end;
};

enum vt_type {
    VT_TYPE_INT,
    VT_TYPE_FLOAT,
    VT_TYPE_STRING,
    VT_TYPE_NUMBER, /* a value of the target's, which DWARF may say is either */
};

enum vt_op {
    VT_OP_LITERAL,
    VT_OP_VALUE, /* @index is in vt_metric_program.values */
    VT_OP_THREAD_VARIABLE,
    VT_OP_CALL_VARIABLE,
    VT_OP_TID,
    VT_OP_NOW,
    VT_OP_ELAPSED,
    VT_OP_NOT,
    VT_OP_AND,
    VT_OP_OR,
    VT_OP_CHOOSE,
    VT_OP_MATCH,
    VT_OP_EQUAL,
    VT_OP_UNEQUAL,
    VT_OP_LESS,
    VT_OP_LESS_OR_EQUAL,
    VT_OP_GREATER,
    VT_OP_GREATER_OR_EQUAL,
    VT_OP_PLUS,
    VT_OP_MINUS,
    VT_OP_TIMES,
    VT_OP_DIVIDE,
    VT_OP_REMAINDER, /* from here to the statements, only integers will do */
    VT_OP_BIT_AND,
    VT_OP_BIT_OR,
    VT_OP_BIT_XOR,
    VT_OP_LEFT,
    VT_OP_RIGHT,

    VT_OP_IF,
    VT_OP_ASSIGN,
    VT_OP_ADD,
    VT_OP_HIST,
    VT_OP_START, /* a timer, or a constraint's `enter` */
    VT_OP_STOP,
};

struct vt_datum {
    enum vt_type type;
    uint32_t length; /* of @text */
    union {
        int64_t integer;
        double real;
        const char *text;
    };
};

struct vt_node {
    enum vt_op op;
    enum vt_type type;
    unsigned index;
    unsigned depth;
    struct vt_datum literal;
    struct vt_node *operands[3];
    struct vt_node *next; /* statement */
    struct vt_locus where;
};

enum vt_term_kind {
    VT_TERM_FUNCTIONS,
    VT_TERM_PROGRAM, /* the functions of the executable */
    VT_TERM_CALLEES,
    VT_TERM_CALLS,
    VT_TERM_LINE, /* @glob is the file */
};

/* A list is an array of these. Each adds to those before it, or takes away. */
struct vt_list_term {
    enum vt_term_kind kind;
    bool excludes;
    const char *module; /* or NULL */
    const char *glob;
    const char *callee; /* of VT_TERM_CALLS */
    unsigned line;
    struct vt_locus where;
};

enum vt_metric_kind {
    VT_METRIC_UNKNOWN,
    VT_METRIC_COUNTER,
    VT_METRIC_HISTOGRAM,
    VT_METRIC_WALL,
    VT_METRIC_CPU,
    VT_METRIC_CONSTRAINT,
};

enum vt_aggregate {
    VT_AGGREGATE_SUM,
    VT_AGGREGATE_MIN,
    VT_AGGREGATE_MAX,
    VT_AGGREGATE_AVG,
};

struct vt_metric {
    const char *name;
    const char *units;
    unsigned index;
    unsigned focus; /* a constraint's, from 1 */
    enum vt_metric_kind kind;
    enum vt_aggregate aggregate;
    bool per_function;
    double per_ns;        /* a timer's units in a nanosecond */
    GString *fingerprint; /* equal for equal definitions, however they are laid out */
    struct vt_locus where;
};

enum vt_edge_kind {
    VT_AT_ENTRY, /* or at a line */
    VT_AT_RETURN,
    VT_EDGES
};

/* One `foreach`, or one `at` of a line. */
struct vt_metric_block {
    unsigned index;
    const struct vt_metric *metric;
    GArray *list; /* struct vt_list_term */
    struct vt_node *code[VT_EDGES];
    GPtrArray *values[VT_EDGES]; /* the VT_OP_VALUE nodes of each */
    bool paired; /* it starts at the entry and stops at the return, so both are the call's own */
    bool framed; /* its return needs to have seen the entry */
    struct vt_locus where;
};

struct vt_metric_program {
    GPtrArray *files;
    GPtrArray *metrics; /* constraints too */
    GPtrArray *blocks;
    GPtrArray *values; /* struct vt_expression, each once */
    unsigned constraint_count;
    bool uses_cpu_clock;
    bool reads_clock; /* as `now` */

    GHashTable *lists; /* by name */
    GPtrArray *pool;   /* what the rest points to */
    GPtrArray *arrays;
};

struct vt_metric_program *vt_metric_program_new(void);
void vt_metric_program_free(struct vt_metric_program *program);
VT_DEFINE_AUTO(vt_metric_program, vt_metric_program_free)

/* Adds a file's @size bytes. After a failure the program is only fit to be freed. */
bool vt_metric_program_add(struct vt_metric_program *program, const char *name, const char *bytes,
                           size_t size, GError **error);

/* Each of @names is a path, or installed metrics' names with commas between them. */
struct vt_metric_program *vt_metric_program_load(const GPtrArray *names, GError **error);

static inline enum vt_term_kind vt_block_kind(const struct vt_metric_block *block)
{
    return g_array_index(block->list, struct vt_list_term, 0).kind;
}

/* Fails with "FILE:LINE:COLUMN: message", then that line and a caret under the place. */
bool vt_fail_at(GError **error, struct vt_locus where, const char *format, ...) G_GNUC_PRINTF(3, 4);
