/*
 * Records of accesses that only the runtime can read safely, and that the decoder reads back.
 * docs/format/memory.md specifies them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * A masked, packed or scattered access. Its record starts with the mask, which any indexes follow.
 * It fits in a vt_point.
 */
struct vt_lanes {
    uint32_t count : 7;
    uint32_t element : 4;
    uint32_t index_size : 4; /* 0 if the elements lie side by side */
    uint32_t scale : 4;
    uint32_t packed : 1;         /* the mask only says how many */
    uint32_t mask_is_vector : 1; /* whose elements' signs count */
    uint32_t address_word : 5;
    uint32_t values_word : 5; /* where the runtime is to put them */
};

static inline uint64_t vt_lanes_number(const uint8_t *bytes, unsigned size)
{
    uint64_t number = 0;

    while (size--)
        number = number << 8 | bytes[size];
    return number;
}

/* A bit for each element that is accessed. */
static inline uint64_t vt_lanes_selected(struct vt_lanes lanes, const uint8_t *record)
{
    uint64_t selected = 0;

    for (unsigned i = 0; i < lanes.count; i++) {
        uint64_t on = lanes.mask_is_vector ? record[(i + 1) * lanes.element - 1] >> 7
                                           : record[i / 8] >> i % 8 & 1;

        selected = lanes.packed ? selected << on | on : selected | on << i;
    }
    return selected;
}

static inline uint64_t vt_lane_address(struct vt_lanes lanes, const uint8_t *record, unsigned lane)
{
    uint64_t base = vt_lanes_number(record + 8 * lanes.address_word, 8);

    if (!lanes.index_size)
        return base + (uint64_t)lane * lanes.element;

    const uint8_t *indexes = record + (lanes.mask_is_vector ? lanes.count * lanes.element : 8);
    uint64_t index = vt_lanes_number(indexes + lane * lanes.index_size, lanes.index_size);

    return base + (lanes.index_size == 4 ? (uint64_t)(int32_t)index : index) * lanes.scale;
}

/*
 * The record of `rep movs` or `rep stos` follows a preface: one word with a number of bytes, and
 * then that many of the source, if it has one, and of the destination, in records of
 * VT_STRING_STEP.
 */
#define VT_STRING_STEP 128
#define VT_STRING_MAX_SIZE (256 << 10)
/* Beside the size of an element, in a vt_point. */
#define VT_STRING_COPIES 0x10

/* What predicts a record's words: a hash of its instruction's address. */
#define VT_KEY_BITS 22

static inline uint32_t vt_operands_key(uint64_t address)
{
    return (uint32_t)(address * 0x278dde6d) & ((1U << VT_KEY_BITS) - 1);
}
