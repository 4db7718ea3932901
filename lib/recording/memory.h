/* What `record --memory` adds to a recording, as docs/format/memory.md specifies it. */
#pragma once

#include <lanes.h>

#include "lib/recording/events.h"

/* A heap block's address and size, and the address that its allocator returned to. */
#define VT_EVENT_ALLOCATION ((enum vt_event_kind)0x11)

/* Starts a VT_CHUNK_OPERANDS. A code for each word follows, and then the bytes that codes call for.
 */
struct vt_operands_header {
    uint32_t words;
    uint32_t continues; /* 1 if no instruction is missing between the piece before and this one */
};

/* A word is stored as its difference from the last in its slot, with the sign in the lowest bit. */
#define VT_SLOT_BITS 14
#define VT_MAX_RECORD_WORDS 31
#define VT_SLOTS ((1 << VT_SLOT_BITS) + VT_MAX_RECORD_WORDS)
/* A code below this is the difference itself. One from here on stands for 1 to 8 bytes of it. */
#define VT_LONG_CODE 248

static inline uint32_t vt_first_slot(uint32_t key)
{
    return key >> (VT_KEY_BITS - VT_SLOT_BITS);
}

#define VT_MAX_PIECE_WORDS (4 << 20)

/* How far past the end of packed bytes these may go, and a reader past their result. */
#define VT_OPERANDS_PADDING 256

/* Writes @count @codes, and their @bytes. Returns the end of those. */
uint8_t *vt_operands_pack(const uint64_t *differences, size_t count, uint8_t *codes,
                          uint8_t *bytes);

/* Sets @out to the header of the chunk @packed, and then each difference whole; none if it is
 * damaged. */
void vt_operands_expand(const GByteArray *packed, GByteArray *out);
