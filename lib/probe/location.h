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

/* Where @variable is. Sets *@listed if its location says so for this address in particular. */
struct vt_place vt_locate(const struct vt_position *position, Dwarf_Die *variable, bool *listed);
