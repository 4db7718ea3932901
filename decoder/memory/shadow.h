/*
 * What an analysis remembers about the target's memory: zeroed pages of its own, each of which
 * stands for one stretch of an owner's addresses. At its limit, the analysis clears it all.
 */
#pragma once

#include "decoder/flow/dict.h"

struct vt_shadow {
    size_t page_size;
    size_t limit; /* in bytes */
    struct vt_dict pages;
    struct vt_arena arena;
};

static inline void *vt_shadow_find(const struct vt_shadow *shadow, uint64_t owner, uint64_t number)
{
    return vt_dict_get(&shadow->pages, owner, number);
}

/* Makes a page that is not there. It is aligned to a cache line if its size is a multiple of one.
 */
void *vt_shadow_add(struct vt_shadow *shadow, uint64_t owner, uint64_t number);

static inline void *vt_shadow_page(struct vt_shadow *shadow, uint64_t owner, uint64_t number)
{
    return vt_shadow_find(shadow, owner, number) ?: vt_shadow_add(shadow, owner, number);
}

static inline bool vt_shadow_is_full(const struct vt_shadow *shadow)
{
    return shadow->arena.size >= shadow->limit;
}

void vt_shadow_clear(struct vt_shadow *shadow);
