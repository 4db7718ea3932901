/* Where an object is at one instruction, in terms that a capture plan can run. */
#pragma once

#include <capture.h>

#define VT_MAX_FRAGMENTS 12

/* x = base + offsets[0]; then for i from 1 to @loads, x = *x + offsets[i]. */
struct vt_term {
    uint8_t base;
    uint8_t loads;
    int64_t offsets[VT_PLAN_MAX_LOADS];
};

/* Bytes of an object, which are at the address @term or else are the low bytes of @term. */
struct vt_fragment {
    uint32_t offset;
    uint32_t size;
    bool in_memory;
    struct vt_term term;
};

/* What no fragment covers is unavailable. */
struct vt_place {
    unsigned count;
    struct vt_fragment fragments[VT_MAX_FRAGMENTS];
    const char *why; /* the reason for that, or NULL for "optimised out" */
};

static inline struct vt_term vt_term(unsigned base, int64_t offset)
{
    return (struct vt_term){.base = base, .offsets = {offset}};
}

static inline void vt_term_add(struct vt_term *term, int64_t offset)
{
    term->offsets[term->loads] = (int64_t)((uint64_t)term->offsets[term->loads] + offset);
}

/* Leaves room for the load that reads the operand itself. */
static inline bool vt_term_load(struct vt_term *term)
{
    if (term->loads + 1 >= VT_PLAN_MAX_LOADS)
        return false;
    term->offsets[++term->loads] = 0;
    return true;
}

static inline void vt_place_add(struct vt_place *place, uint32_t offset, uint32_t size,
                                bool in_memory, struct vt_term term)
{
    if (place->count < VT_MAX_FRAGMENTS)
        place->fragments[place->count++] = (struct vt_fragment){offset, size, in_memory, term};
}

static inline struct vt_place vt_place_whole(bool in_memory, struct vt_term term)
{
    return (struct vt_place){.count = 1, .fragments = {{0, UINT32_MAX, in_memory, term}}};
}

static inline struct vt_place vt_place_nowhere(const char *why)
{
    return (struct vt_place){.why = why};
}
