/*
 * The consumer side of a perf event's two rings: records, and the trace in the AUX area.
 *
 * The kernel advances the heads and we advance the tails. Offsets count bytes since the event was
 * opened and never wrap. One thread at a time uses a ring.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "lib/base/auto.h"
#include "lib/base/error.h"

struct vt_ring;

/* Sizes are powers of two, and at least a page. */
struct vt_ring_shape {
    size_t data_size;
    size_t aux_size; /* or 0 */
    bool overwrite;  /* the trace goes round over its own oldest bytes, for snapshots */
};

/* Fails with a VT_EVENT_ERROR: ENOBUFS past the locked-memory limit. @fd stays the caller's. */
struct vt_ring *vt_ring_map(int fd, const struct vt_ring_shape *shape, GError **error);
void vt_ring_free(struct vt_ring *ring);
VT_DEFINE_AUTO(vt_ring, vt_ring_free)

const struct perf_event_mmap_page *vt_ring_page(const struct vt_ring *ring);

/* The next record, in one piece and valid until the next call; or NULL. */
const struct perf_event_header *vt_ring_next(struct vt_ring *ring);

/* How far the kernel has announced trace, and how far it has been taken. */
uint64_t vt_ring_aux_head(const struct vt_ring *ring);
uint64_t vt_ring_aux_tail(const struct vt_ring *ring);

/* Takes the trace from the tail up to offset @end, which gives the kernel that room back. */
GBytes *vt_ring_take(struct vt_ring *ring, uint64_t end);

/* What an overwriting ring holds, oldest byte first. Its events must be off. */
GBytes *vt_ring_snapshot(const struct vt_ring *ring);
