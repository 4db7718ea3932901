/*
 * Where calling conventions put arguments at a function's entry, and results at its returns.
 *
 * DWARF says nothing of results, and of unoptimised code only where arguments are after the
 * prologue. Once an argument's passing is in doubt, it and all that follow are unavailable.
 */
#pragma once

#include "lib/probe/place.h"
#include "lib/probe/types.h"

enum vt_convention {
    VT_CONVENTION_C,
    VT_CONVENTION_GO,
    VT_CONVENTION_RUST,
};

struct vt_abi {
    bool x86;
    enum vt_convention convention;
    unsigned integers; /* registers used so far */
    unsigned vectors;
    uint64_t stack_bytes;
    bool lost;
};

struct vt_abi vt_abi(enum vt_arch arch, enum vt_convention convention);

/* For C and Rust, before the arguments: the result may take one of their registers. */
struct vt_place vt_abi_result(struct vt_abi *abi, Dwarf_Die *type);

/* The next argument. A NULL type, here and above, is one register wide. */
struct vt_place vt_abi_argument(struct vt_abi *abi, Dwarf_Die *type);

/* For Go, after the arguments: results are then assigned as arguments are. */
void vt_abi_begin_results(struct vt_abi *abi);

bool vt_abi_passes_in(const struct vt_abi *abi, unsigned dwarf_register);
