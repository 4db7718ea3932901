/*
 * The control-flow graph of one function, whose vertices are the offsets of instructions.
 *
 * It grows an edge at a time. An edge is a back edge if it would close a cycle of forward edges, so
 * those always form an acyclic graph. When edges are added along walks from the entry, these are
 * exactly the edges whose target dominates their source, in whatever order the walks come; only an
 * irreducible loop gets its header from that order. Calls that never return, jump tables and
 * generated code need no analysis.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/code/insn.h"

struct vt_graph;

struct vt_graph *vt_graph_new(void);
void vt_graph_free(struct vt_graph *graph);

bool vt_graph_has(const struct vt_graph *graph, uint64_t offset);

/* Adds the edge unless it is there, and tells whether it is a back edge. @kind is that of @from. */
bool vt_graph_add(struct vt_graph *graph, uint64_t from, enum vt_insn_kind kind, uint64_t to);

/*
 * Appends the offsets in the loop of @header to @body, an array of uint64_t. Returns whether the
 * loop tests before its body: the header's first branch can leave, and no branch closes the loop.
 */
bool vt_graph_loop(struct vt_graph *graph, uint64_t header, GArray *body);
