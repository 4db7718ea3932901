/*
 * The elements of an ETM trace, and the queue that resolves speculation.
 *
 * A trace unit may trace instructions before it knows that they will retire, and later commit or
 * cancel them. Only P0 elements, which stand for executed code, count towards either.
 */
#pragma once

#include "decoder/etm/walk.h"

enum vt_etm_element_kind {
    VT_ETM_ADDRESS,
    VT_ETM_CONTEXT,
    VT_ETM_TRACE_ON,
    VT_ETM_ABANDON,
    VT_ETM_TIMESTAMP,
    /* P0 elements. */
    VT_ETM_ATOM,
    VT_ETM_SOURCE,
    VT_ETM_EXCEPTION,
    VT_ETM_UNTRACED,
    VT_ETM_TRANSACTION,
};

struct vt_etm_element {
    enum vt_etm_element_kind kind;
    union {
        uint64_t value; /* an address, an offset, a timestamp, or whether an atom is taken */
        struct vt_etm_context context;
        struct vt_etm_exception exception;
    };
};

struct vt_etm_queue {
    struct vt_etm_walk *walk;
    uint32_t max_depth; /* 0 if the unit does not speculate, and nothing waits */
    uint32_t depth;
    uint32_t unseen; /* P0 elements that wait, but came before the piece */
    GQueue elements;
};

void vt_etm_queue_add(struct vt_etm_queue *queue, struct vt_etm_element element);
void vt_etm_queue_commit(struct vt_etm_queue *queue, uint32_t count);
void vt_etm_queue_cancel(struct vt_etm_queue *queue, uint32_t count);

/* The newest atom was the wrong way round. */
void vt_etm_queue_mispredict(struct vt_etm_queue *queue);

/* Drops all that waits. */
void vt_etm_queue_discard(struct vt_etm_queue *queue);
