/*
 * Runs each thread's accesses through its caches, and measures their reuse distances and spatial
 * locality. It takes them in batches, on a thread of its own, while the flow goes on.
 */
#pragma once

#include "decoder/memory/locality.h"

struct vt_reference {
    uint64_t address;
    uint64_t locality : 48; /* the struct vt_locality that counts it, or 0 */
    uint64_t size : 14;
    uint64_t writes : 1;
    uint64_t new_line : 1; /* unless that locality surely has had its line */
};

struct vt_simulator {
    struct vt_reference *next, *end; /* of the batch that is being filled */
};

struct vt_simulator *vt_simulator_new(const struct vt_model *model,
                                      const struct vt_locality_options *options);
void vt_simulator_free(struct vt_simulator *simulator);

/* The references that follow are those of @piece. Unless it @continues, some have gone unseen. */
void vt_simulator_turn(struct vt_simulator *simulator, const struct vt_piece *piece, double weight,
                       bool continues);

/* Hands over the batch, and starts another. */
void vt_simulator_pass(struct vt_simulator *simulator);

static inline bool vt_simulator_has_room(const struct vt_simulator *simulator)
{
    return simulator->next < simulator->end;
}

/*
 * Waits until all are counted. Returns the times that a thread's lines passed VT_REUSE_MAX_LINES,
 * and were forgotten.
 */
uint64_t vt_simulator_finish(struct vt_simulator *simulator);
