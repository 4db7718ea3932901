/*
 * What hardware trace adds to a recording, as docs/format/hardware.md specifies it.
 *
 * A hardware stream holds the plain packets of one trace unit, with no CoreSight frames, and each
 * of its pieces starts at a PSB or an A-sync. Its record's space is 0: thread records tell the
 * space at each time. Its time_mult is 0 if its timestamps cannot be converted, and then the
 * pieces' time ranges are all that dates it. A loss is a gap record that names the stream, and a
 * span record for the piece that follows.
 */
#pragma once

#include "lib/recording/format.h"

enum vt_hardware_record_kind {
    VT_RECORD_SWITCH = 0x100,
};

/* From @time_ns, @cpu runs thread @tid or, if that is 0, none that is traced. */
struct vt_switch_record {
    uint64_t time_ns;
    uint32_t cpu;
    uint32_t tid;
};

/* The tail of an Intel PT stream's record. A field that is not known is 0. */
struct vt_pt_config {
    uint64_t control;         /* perf_event_attr.config, whose bits are those of IA32_RTIT_CTL */
    uint32_t tsc_denominator; /* CPUID 0x15 EAX: TSC ticks per crystal tick, as a fraction */
    uint32_t tsc_numerator;   /* CPUID 0x15 EBX */
    uint16_t family;
    uint8_t model;
    uint8_t stepping;
    uint8_t mtc_period;
    uint8_t nominal_ratio; /* max_nonturbo_ratio */
    uint16_t flags;
};

#define VT_PT_CONTROL_TSC (1U << 10) /* in @control: the trace has timestamps */

#define VT_PT_KERNEL 1   /* kernel mode was traced too */
#define VT_PT_FILTERED 2 /* address filters were set */

/* The tail of a CoreSight stream's record: registers of its ETMv4 or ETE. */
struct vt_etm_config {
    uint32_t configr;
    uint32_t idr0;
    uint32_t idr1;
    uint32_t idr2;
    uint32_t idr8;
    uint32_t devarch; /* 0 for an ETMv4 */
    uint32_t flags;
    uint32_t reserved;
};

#define VT_ETM_TID_IN_CONTEXT 1 /* context packets give the thread id as the context ID */
#define VT_ETM_TID_IN_VMID 2    /* or as the VMID */
#define VT_ETM_TIMED 4          /* timestamps count the same ticks as the CPU's timer */

/* Bits of TRCCONFIGR. */
#define VT_ETM_CONFIGR_BROADCAST (1U << 3)
#define VT_ETM_CONFIGR_CYCLES (1U << 4)
#define VT_ETM_CONFIGR_CONTEXT (1U << 6)
#define VT_ETM_CONFIGR_VMID (1U << 7)
#define VT_ETM_CONFIGR_TIMESTAMPS (1U << 11)
#define VT_ETM_CONFIGR_RETURN_STACK (1U << 12)
#define VT_ETM_CONFIGR_VMID_IS_CONTEXT (1U << 15)
