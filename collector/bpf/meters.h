/*
 * The uprobes of metrics. They stay attached, and so are exact, unless a budget forbids it. The
 * budget is then shared out evenly, and those that need more than their share are attached in
 * spells.
 */
#pragma once

#include "collector/bpf/catalog.h"
#include "collector/bpf/family.h"

struct vt_meters;

struct vt_meters *vt_meters_new(struct vt_session *session, struct vt_bpf *bpf,
                                struct vt_catalog *catalog);
void vt_meters_free(struct vt_meters *meters);

/* Attaches to whatever is new in @family. */
void vt_meters_cover(struct vt_meters *meters, const struct vt_family *family);

/* For each hit, of any site. */
void vt_meters_count(struct vt_meters *meters, uint32_t site);

/* Holds the budget. Call it every few milliseconds, and every one while they are pressed. */
void vt_meters_pace(struct vt_meters *meters, const struct vt_family *family);
bool vt_meters_are_pressed(const struct vt_meters *meters);
