/* What vtrace and its BPF program share, through maps. */
#pragma once

#include <capture.h>

#include "lib/probe/hit.h"

#define VT_BPF_MAX_SITES 65536
#define VT_BPF_RING_SIZE (16 << 20)

/* A register that the kernel does not save at a trap. */
#define VT_BPF_NO_REGISTER (VT_BASE_ZERO - 1)

/* By site id, which is the low half of a probe's cookie. */
struct vt_bpf_site {
    struct vt_plan plan; /* registers are numbered by their places in struct pt_regs */
    uint64_t link_address;
    uint32_t period; /* 0 to adapt */
    uint32_t cost_ns;
};

/* One spell of being attached, by the high half of the cookie. Without it, hits do not count. */
struct vt_bpf_window {
    uint64_t quiet_ns; /* every trap since then has been counted; UINT64_MAX if not yet */
    uint32_t weight;
    uint32_t anchors; /* whether there is a trace to pair hits with */
};

/* For each CPU. */
struct vt_bpf_totals {
    uint64_t cost_ns;
    uint64_t lost;
};

/* In the ring. With site 0 it is a tick of the CPU clock, and its ordinal is where that fell. */
struct vt_bpf_event {
    uint32_t pid;
    uint32_t tid;
    struct vt_hit hit;
};
