/* The uprobes of each file: sites as the kernel can run them, described to it and to the recording.
 */
#pragma once

#include "collector/bpf/program.h"
#include "collector/session.h"

struct vt_catalog;

struct vt_catalog *vt_catalog_new(struct vt_session *session, struct vt_bpf *bpf);

/* Also tells the user of requested probes that could not be placed. */
void vt_catalog_free(struct vt_catalog *catalog);

/* The struct vt_uprobe that `--value` asks for in @file. */
GArray *vt_catalog_requested(struct vt_catalog *catalog, const struct vt_stored_file *file);

/* The struct vt_uprobe for the default values of @function. */
GArray *vt_catalog_defaults(struct vt_catalog *catalog, const struct vt_stored_file *file,
                            const struct vt_function *function);

/* Appends the struct vt_uprobe for @site to @probes, and sets its cost. False if it can take none.
 */
bool vt_catalog_add(struct vt_catalog *catalog, const struct vt_stored_file *file,
                    struct vt_site *site, GArray *probes);

/* Moves @site to where a uprobe sees the same for less. Returns a hit's cost, or 0 if none is safe.
 */
uint32_t vt_catalog_place(struct vt_image *image, struct vt_site *site);
