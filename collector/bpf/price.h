/* What a uprobe's hit costs the target, which differs tenfold between kernels and machines. */
#pragma once

#include "collector/bpf/program.h"
#include "lib/recording/writer.h"

/* On the high side: where the kernel emulates the instruction, and where it steps it. */
#define VT_EMULATED_NS 1000
#define VT_STEPPED_NS 7000

struct vt_prices {
    uint32_t emulated_ns;
    uint32_t stepped_ns;
};

/* Times probes on two functions of vtrace's own. Leaves @prices alone if it cannot. */
void vt_prices_measure(struct vt_prices *prices, struct vt_bpf *bpf, struct vt_writer *writer);
