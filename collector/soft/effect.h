/* What a run of words does to the encoder's walk, worked out once so that it can be done at a
 * stroke. */
#pragma once

#include "collector/soft/walk.h"
#include "lib/base/inline.h"

#define VT_EFFECT_MAX_WORDS 8
#define VT_EFFECT_COPY_STEP 32

struct vt_effect {
    uint64_t head; /* the first word's address */
    const struct vt_word *after;
    uint64_t first_ip, last_ip;
    uint32_t first_branches; /* those before the first address, if there is one */
    uint32_t last_bits;      /* as the packet writer holds them after the last address */
    int32_t lengthens;
    uint8_t first_count;
    uint8_t pops, pushes;
    uint8_t size;
    /* The returns that it pops and then pushes, and the bytes that follow the first address. */
    uint64_t tail[];
};

#define VT_EFFECT_MAX_SIZE                                                                         \
    (sizeof(struct vt_effect) + 8 * VT_EFFECT_RETURNS + UINT8_MAX + 1 + VT_EFFECT_COPY_STEP)

/*
 * Writes the effect of the @count words at @ids, coming after @walk's last. Returns its size, a
 * multiple of 8, or 0 if no effect can hold it. VT_EFFECT_COPY_STEP more bytes must be readable.
 */
size_t vt_effect_learn(struct vt_effect *effect, const struct vt_walk *walk, const uint32_t *ids,
                       size_t count);

/* Sets vt_cache.effects for the chain that ends with @id. */
void vt_effect_learn_chain(struct vt_cache *cache, uint32_t id);

/* False, with nothing done, if the walk lacks the calls that it returns from. */
VT_ALWAYS_INLINE bool vt_effect_apply(const struct vt_effect *effect, struct vt_walk *walk,
                                      struct vt_walk_state *at)
{
    const uint64_t *returns = effect->tail;
    unsigned pops = effect->pops, pushes = effect->pushes;

    for (unsigned i = 0; i < pops; i++)
        if (walk->returns[(uint8_t)(at->return_top - i)] != *returns++)
            return false;
    at->return_top -= pops;
    for (unsigned i = 0; i < pushes; i++)
        vt_walk_push_return(walk, at, *returns++);
    vt_pt_branches(&at->pt, effect->first_count, effect->first_branches);
    if (effect->first_ip) {
        size_t size = effect->size, done = 0;

        vt_pt_user_ip(&at->pt, VT_PT_TIP, effect->first_ip);
        do
            memcpy(at->pt.out + done, (const uint8_t *)returns + done, VT_EFFECT_COPY_STEP);
        while ((done += VT_EFFECT_COPY_STEP) < size);
        at->pt = (struct vt_pt_writer){at->pt.out + size, effect->last_ip, effect->last_bits};
    }
    at->path_end += effect->lengthens;
    at->word = effect->after;
    return true;
}
