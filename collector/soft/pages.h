/*
 * What the recording says that each page of changeable code holds, so that only new bytes are
 * written to it, and the translations that rest on each page.
 */
#pragma once

#include "collector/soft/cache.h"
#include "lib/recording/writer.h"

#define VT_PAGE_SIZE 4096ULL

struct vt_pages;

struct vt_pages *vt_pages_new(struct vt_cache *cache, struct vt_writer *writer, uint32_t space);
void vt_pages_free(struct vt_pages *pages);

/* Notes a map record for @range. Returns whether it replaces other code. */
bool vt_pages_mapped(struct vt_pages *pages, struct vt_range range);

/*
 * Makes the recording show @bytes at @group's range, and drops the translations that it outdates.
 * @mapped is what a map record shows there, or NULL. Returns when this code replaced other code,
 * or 0.
 */
uint64_t vt_pages_pin(struct vt_pages *pages, struct vt_group *group, const uint8_t *bytes,
                      const uint8_t *mapped);

/* Drops the translations that overlap @range. */
void vt_pages_drop(struct vt_pages *pages, struct vt_range range);

/* The same, and whatever is pinned there next is recorded as new code, even if its bytes are not.
 */
void vt_pages_forget(struct vt_pages *pages, struct vt_range range);
