/*
 * Reads the operands that translated code cannot: it has no register to spare for a mask's worth,
 * and must not touch what the instruction will not.
 */
#include "runtime.h"

#define DIRECTION_FLAG 0x400

static void copy(uint8_t *to, uint64_t address, uint64_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(address), "+c"(size) : : "memory");
}

void vt_peek_lanes(struct vt_area *area, uint32_t word)
{
    union {
        uint32_t bits;
        struct vt_lanes lanes;
    } point = {vt_shared(area)->points[word].probe};
    struct vt_lanes lanes = point.lanes;
    uint8_t *record = (uint8_t *)area->log + sizeof(uint32_t);
    uint64_t selected = vt_lanes_selected(lanes, record);
    volatile uint8_t *values = record + 8 * lanes.values_word;

    for (unsigned lane = 0; lane < lanes.count; lane++) {
        const uint8_t *element =
            selected >> lane & 1 ? (const uint8_t *)vt_lane_address(lanes, record, lane) : NULL;

        for (unsigned i = 0; i < lanes.element; i++)
            *values++ = selected >> lane & 1 ? element[i] : 0;
    }
}

static bool log_bytes(struct vt_area *area, uint32_t key, uint64_t address, uint64_t size)
{
    for (uint64_t done = 0; done < size; done += VT_STRING_STEP) {
        uint32_t step = size - done < VT_STRING_STEP ? size - done : VT_STRING_STEP;
        uint32_t words = (step + 7) / 8;
        uint8_t *record = vt_log_begin(area, vt_operands_tag(key, words), 8 * words);

        if (!record)
            return false;
        copy(record, address + done, step);
        vt_log_commit(area, record + 8 * words);
    }
    return true;
}

bool vt_peek_string(struct vt_area *area, uint32_t word)
{
    const struct vt_point *point = &vt_shared(area)->points[word];
    uint64_t from = area->registers[VT_RSI], to = area->registers[VT_RDI];
    uint64_t count = area->registers[VT_RCX], size = count * (point->probe & ~VT_STRING_COPIES);
    uint32_t key = vt_operands_key(point->address);
    bool copies = point->probe & VT_STRING_COPIES;

    if (count > VT_STRING_MAX_SIZE || size > VT_STRING_MAX_SIZE || area->flags & DIRECTION_FLAG ||
        (copies && (to - from < size || from - to < size)))
        size = 0;
    return log_bytes(area, key, (uint64_t)&size, sizeof(size)) &&
           log_bytes(area, key, from, copies ? size : 0) && log_bytes(area, key, to, size);
}
