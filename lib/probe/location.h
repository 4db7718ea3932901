/* DWARF's locations as places. The caller holds the DWARF's lock. */
#pragma once

#include "lib/image/debug_info.h"
#include "lib/probe/place.h"

struct vt_position {
    struct vt_image *image;
    uint64_t file_offset;
    /* Several statements can share an address: which of them, as GCC numbers its views. */
    uint64_t view;
    Dwarf_Die *function; /* the real one, for its frame base; or NULL */
    bool at_entry;       /* the prologue has not run, so the function's own frame holds nothing */
};

/* What a location says, even where that makes no place. */
struct vt_location_facts {
    bool listed;                 /* it is for this address in particular */
    unsigned __int128 registers; /* a bit for each that it mentions */
    bool in_slot;                /* it is simply at @slot from the frame base */
    int64_t slot;
};

struct vt_place vt_locate(const struct vt_position *position, Dwarf_Die *variable,
                          struct vt_location_facts *facts);
