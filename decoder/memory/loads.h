/* The values that hot loads return. */
#pragma once

#include "decoder/memory/accesses.h"
#include "decoder/memory/votes.h"
#include "decoder/values/distribution.h"

struct vt_load_site {
    struct vt_data_insn insn;
    double loads; /* weighted */
    uint32_t seen;
    struct vt_sampler sampler;
    struct vt_field field;
    struct vt_distribution *values; /* of its first element; NULL until it proves hot */
};

struct vt_loads {
    struct vt_accesses accesses; /* whose insns are each a struct vt_load_site */
    uint32_t random;
};

/* Before @flow runs. Use it before the flow goes. */
struct vt_loads *vt_loads_new(struct vt_flow *flow);
void vt_loads_free(struct vt_loads *loads);

/* How to show an element of @size bytes. */
struct vt_field vt_element_field(bool is_float, unsigned size);
struct vt_value vt_element_value(const struct vt_field *field, uint64_t bits);
