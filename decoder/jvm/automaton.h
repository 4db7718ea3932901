/*
 * Finds the bytecodes behind the templates that one interpreted call ran: an NFA over the methods'
 * control-flow graphs, whose live states are positions. An anchor leaves just one.
 */
#pragma once

#include "decoder/jvm/java.h"

enum vt_arrival {
    VT_ARRIVES_UNSEEN,
    VT_ARRIVES_NEXT, /* from the token before */
    VT_ARRIVES_AT_ENTRY,
    VT_ARRIVES_AT_HANDLER,
};

/* One run of a template, with what led up to it. */
struct vt_token {
    uint32_t next;      /* of the same call, or 0 */
    uint32_t caller;    /* of a method's first: the invocation that led straight here, or 0 */
    int16_t opcodes[2]; /* VT_NO_OPCODE until it has been dispatched */
    uint8_t arrival;    /* enum vt_arrival */
    bool taken;         /* if it is a conditional branch */
    bool solved;        /* in an earlier piece */
    bool doubtful;
    uint64_t anchor; /* the bytecode pointer, or 0 */

    struct vt_java_method *method; /* NULL while it is not known */
    uint16_t index;
    uint32_t used; /* of its slot */
};

struct vt_automaton *vt_automaton_new(struct vt_java *java);
void vt_automaton_free(struct vt_automaton *automaton);

/* Places the call that starts at @tokens[@first]. Its caller comes before it. */
void vt_automaton_solve(struct vt_automaton *automaton, struct vt_token *tokens, uint32_t first);
