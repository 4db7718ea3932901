/*
 * The places at which translated code takes samples, for all the spaces of one recording.
 *
 * A default site costs no DWARF when it is translated: it takes snapshots, and only its first
 * sample makes vtrace find out, off the target's path, which parts of them are arguments.
 */
#pragma once

#include <wire.h>

#include "collector/session.h"

#define VT_SITES_PER_PLACE 4

struct vt_soft_site {
    const struct vt_stored_file *file;
    uint64_t file_offset;
    enum vt_site_kind kind;
    const struct vt_function *function;
    struct vt_probe probe;
    const struct vt_plan *plan; /* NULL for a default site */
    uint32_t id;                /* 0 if it only stamps the time */
    bool paired;                /* its spares are kept if their call turns out costly */
    unsigned roles;             /* a marker's, which takes no values */
    uint64_t semaphore;         /* as in struct vt_site */

    bool anchors; /* it samples the bytecode pointer: see java.h */
    struct vt_jvm_values *java_values;

    /* A default site's, once vt_site_describe() has looked. */
    bool described;
    struct vt_site *found;
};

struct vt_sites;
struct vt_file_sites;

struct vt_sites *vt_sites_new(struct vt_session *session);
void vt_sites_free(struct vt_sites *sites);

/* NULL if nothing in @file is sampled. Any thread may call this and the next three. */
struct vt_file_sites *vt_sites_of_file(struct vt_sites *sites, const struct vt_stored_file *file);

/* An empty set for one space's generated code, whose lock guards it. Its offsets are addresses. */
struct vt_file_sites *vt_sites_of_generated(struct vt_sites *all);
void vt_sites_put(struct vt_file_sites *sites, uint64_t address, const struct vt_soft_site *site);
void vt_sites_remove(struct vt_file_sites *sites, struct vt_range range);

/* Whether any is VT_SITE_INSIDE, and so has to be looked for at every instruction. */
bool vt_sites_are_inside(const struct vt_file_sites *sites);

/* The sites that were asked for by name, and the markers, in no order. */
GList *vt_sites_named(const struct vt_file_sites *sites);

/* Returns how many sites of @kind are at @file_offset, which is in @function or in none. */
unsigned vt_sites_at(struct vt_file_sites *sites, enum vt_site_kind kind, uint64_t file_offset,
                     const struct vt_function *function,
                     struct vt_soft_site *found[VT_SITES_PER_PLACE]);

/* The plan that picks a default site's values out of a snapshot, or NULL. One thread only. */
const struct vt_plan *vt_site_describe(struct vt_soft_site *site, struct vt_session *session);
