/* How well accesses use caches: misses, reuse distances, spatial locality, strides, working sets.
 */
#pragma once

#include "decoder/memory/cache.h"
#include "decoder/memory/objects.h"
#include "decoder/memory/votes.h"

/* Bucket 0 is for 0, and bucket N for 2^(N-1) up to 2^N - 1. The last has the rest. */
#define VT_REUSE_BUCKETS 24
#define VT_SPATIAL_BUCKETS 14
/* Spatial locality is the distance to the nearest of this many accesses before. */
#define VT_SPATIAL_ACCESSES 8
#define VT_WORKING_SET_BITS 8

/* Counts are weighted. */
struct vt_locality {
    double accesses;
    double writes;
    double misses[VT_MAX_HIERARCHIES][VT_CACHE_LEVELS];
    double reuse[VT_REUSE_BUCKETS]; /* the last has first uses */
    double spatial[VT_SPATIAL_BUCKETS];
    struct vt_votes strides; /* between one instruction's successive addresses */
    struct vt_votes objects; /* struct vt_object */
    uint8_t lines[1 << VT_WORKING_SET_BITS];
};

void vt_locality_merge(struct vt_locality *into, const struct vt_locality *from);

/* The bytes of the distinct lines that it touched. */
uint64_t vt_locality_working_set(const struct vt_locality *locality);

struct vt_locality_site {
    struct vt_data_insn insn;
    uint64_t last_addresses[2];   /* read and written */
    struct vt_locality *locality; /* NULL until it counts an access of its own */
    struct vt_sampler sampler;
};

struct vt_locality_options {
    const struct vt_hierarchy *hierarchies;
    size_t hierarchy_count;
    /* If set, the accesses of the routines that it picks are counted by object, and not by site. */
    bool (*by_object)(const void *data, const struct vt_routine *routine);
    const void *data;
    unsigned jobs; /* as the flow has it */
};

struct vt_localities {
    struct vt_accesses accesses; /* whose insns are each a struct vt_locality_site */
    struct vt_objects *objects;
    GPtrArray *by_object; /* a struct vt_locality or NULL, by the object's number */
    uint64_t forgotten;   /* the times that a thread's lines passed VT_REUSE_MAX_LINES */
};

/* Before @flow runs. Use it before the flow goes. */
struct vt_localities *vt_localities_new(struct vt_flow *flow, struct vt_locality_options options);
void vt_localities_free(struct vt_localities *localities);

/* Once the flow has run, this waits for the counts to be complete. */
void vt_localities_settle(struct vt_localities *localities);
