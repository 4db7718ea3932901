/*
 * What the grammar's actions call to build and check a program. For lib/metrics alone.
 *
 * The first error sticks and ends the input, and every function still returns something usable.
 */
#pragma once

#include "lib/metrics/program.h"

struct vt_statements {
    struct vt_node *first;
    struct vt_node *last;
};

struct vt_builder {
    struct vt_metric_program *program;
    const struct vt_metric_file *file;
    GError *error;
    uint32_t offset; /* the lexer's */

    /* What is being defined. */
    struct vt_metric *metric;
    struct vt_locus units;
    GHashTable *variables; /* from a name to a node that reads it */
    unsigned variable_counts[2];
    struct vt_metric_block *block;
    const char *item; /* what the `foreach` calls its function */
    enum vt_edge_kind edge;
};

/* Returns @memory, which is now the program's to free. */
void *vt_build_keep(struct vt_metric_program *program, void *memory);
bool vt_build_file(struct vt_metric_program *program, const struct vt_metric_file *file,
                   GError **error);
void vt_build_fail(struct vt_builder *builder, struct vt_locus where, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

GArray *vt_build_list(struct vt_builder *builder, const char *function, GArray *strings,
                      struct vt_locus where);
GArray *vt_build_string(struct vt_builder *builder, GArray *strings, const char *text,
                        struct vt_locus where);
GArray *vt_build_join(struct vt_builder *builder, GArray *left, GArray *right, bool excludes);
GArray *vt_build_list_name(struct vt_builder *builder, const char *name, struct vt_locus where);
void vt_build_define_list(struct vt_builder *builder, const char *name, GArray *list,
                          struct vt_locus where);

void vt_build_metric(struct vt_builder *builder, const char *name, bool constraint,
                     struct vt_locus where);
void vt_build_setting(struct vt_builder *builder, const char *name, const char *value,
                      struct vt_locus where);
void vt_build_variable(struct vt_builder *builder, bool per_call, const char *type,
                       const char *name, struct vt_locus where);
void vt_build_end_metric(struct vt_builder *builder);

void vt_build_foreach(struct vt_builder *builder, const char *item, GArray *list,
                      struct vt_locus where);
void vt_build_line(struct vt_builder *builder, const char *place, struct vt_locus where);
void vt_build_at(struct vt_builder *builder, const char *item, const char *edge,
                 struct vt_locus where);
void vt_build_code(struct vt_builder *builder, struct vt_statements code);

struct vt_node *vt_build_literal(struct vt_builder *builder, struct vt_datum datum,
                                 struct vt_locus where);
struct vt_node *vt_build_value(struct vt_builder *builder, const char *text, struct vt_locus where);
struct vt_node *vt_build_name(struct vt_builder *builder, const char *name, struct vt_locus where);
struct vt_node *vt_build_node(struct vt_builder *builder, enum vt_op op, struct vt_locus where,
                              struct vt_node *a, struct vt_node *b, struct vt_node *c);

/* `start` or `stop` of @clock; or with none, `enter` or `leave`. */
struct vt_node *vt_build_switch(struct vt_builder *builder, enum vt_op op, const char *clock,
                                struct vt_locus where);
