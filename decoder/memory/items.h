/* The hot loop of accesses.h, for an analysis to build its own callbacks into. */
#pragma once

#include "decoder/memory/accesses.h"
#include "lib/base/inline.h"

/*
 * But for the last, a record holds just an address and integers, or two integers. Loads and stores
 * have a shape for each size, by its logarithm, so that all that follows from it is constant.
 */
enum vt_item_shape {
    VT_ITEM_LOAD,
    VT_ITEM_STORE = VT_ITEM_LOAD + 4,
    VT_ITEM_UPDATE = VT_ITEM_STORE + 4,
    VT_ITEM_CALL = VT_ITEM_UPDATE + 4,
    VT_ITEM_RETURN,
    VT_ITEM_ARITHMETIC,
    VT_ITEM_OTHER,
};

/* An instruction that has operands, at one address. */
struct vt_item {
    struct vt_data_insn *insn;
    uint64_t *record; /* its slots */
    uint8_t shape;
    bool on_stack;
    uint64_t next_address;
};

static inline const struct vt_item *vt_item_of(vt_item_ref ref)
{
    return (const struct vt_item *)(ref >> 16);
}

/* These take the commonest cases, and return false, with nothing done, to get the usual callback.
 */
typedef bool vt_quick_access_fn(struct vt_accesses *accesses, const struct vt_access *access);
typedef bool vt_quick_arithmetic_fn(struct vt_accesses *accesses, struct vt_data_insn *insn,
                                    const uint8_t *record);

/* Takes an item of any shape; and one of the others whose record is up to date. */
void vt_item_take(struct vt_accesses *accesses, vt_item_ref ref);
void vt_item_tell(struct vt_accesses *accesses, vt_item_ref ref);

VT_ALWAYS_INLINE void vt_record_update(uint64_t *restrict record, const uint64_t **differences,
                                       unsigned words)
{
#pragma GCC unroll 3
    for (unsigned i = 0; i < words; i++)
        record[i] += *(*differences)++;
}

VT_ALWAYS_INLINE bool vt_item_access(struct vt_accesses *accesses, const struct vt_item *item,
                                     const uint64_t **differences, unsigned words, unsigned flags,
                                     unsigned size, vt_quick_access_fn *quick)
{
    uint64_t *record = item->record;

    vt_record_update(record, differences, words);

    struct vt_access access = {item->insn,
                               record[0],
                               size,
                               flags | item->on_stack * VT_ACCESS_STACK,
                               size,
                               words > 1,
                               words > 1 ? (const uint8_t *)&record[1] : NULL,
                               words > 2 ? (const uint8_t *)&record[2] : NULL};

    accesses->last_addresses[item->on_stack] = access.address;
    return quick(accesses, &access);
}

#define VT_CASES_OF_SIZE(log)                                                                      \
    case VT_ITEM_LOAD + (log):                                                                     \
        return vt_item_access(accesses, item, differences, 2, VT_ACCESS_READS, 1 << (log),         \
                              access);                                                             \
    case VT_ITEM_STORE + (log):                                                                    \
        return vt_item_access(accesses, item, differences, 3, VT_ACCESS_WRITES, 1 << (log),        \
                              access);                                                             \
    case VT_ITEM_UPDATE + (log):                                                                   \
        return vt_item_access(accesses, item, differences, 3, VT_ACCESS_READS | VT_ACCESS_WRITES,  \
                              1 << (log), access)

/* False if that is left to do. */
VT_ALWAYS_INLINE bool vt_item_take_quickly(struct vt_accesses *accesses, const struct vt_item *item,
                                           const uint64_t **differences, vt_quick_access_fn *access,
                                           vt_quick_arithmetic_fn *arithmetic)
{
    switch (item->shape) {
        VT_CASES_OF_SIZE(0);
        VT_CASES_OF_SIZE(1);
        VT_CASES_OF_SIZE(2);
        VT_CASES_OF_SIZE(3);
    case VT_ITEM_CALL:
        return vt_item_access(accesses, item, differences, 1, VT_ACCESS_WRITES, 8, access);
    case VT_ITEM_RETURN:
        return vt_item_access(accesses, item, differences, 1, VT_ACCESS_READS, 8, access);
    case VT_ITEM_ARITHMETIC:
        vt_record_update(item->record, differences, 2);
        return !arithmetic || arithmetic(accesses, item->insn, (const uint8_t *)item->record);
    default:
        return false;
    }
}

/* Takes the items up to @end, or until the differences run out. */
VT_ALWAYS_INLINE void vt_items_scan(struct vt_accesses *accesses, const vt_item_ref *ref,
                                    const vt_item_ref *end, vt_quick_access_fn *access,
                                    vt_quick_arithmetic_fn *arithmetic)
{
    const uint64_t *differences = accesses->differences;

    for (; ref < end && differences <= accesses->differences_end; ref++) {
        /* They are in another core's cache. */
        __builtin_prefetch(differences + 128, 0, 0);
        if (G_LIKELY(
                vt_item_take_quickly(accesses, vt_item_of(*ref), &differences, access, arithmetic)))
            continue;
        accesses->differences = differences;
        (vt_item_of(*ref)->shape == VT_ITEM_OTHER ? vt_item_take : vt_item_tell)(accesses, *ref);
        differences = accesses->differences;
    }
    accesses->differences = differences;
}
