/* A kind of trace hardware, as this machine has it: all that differs between PT and CoreSight. */
#pragma once

#include "collector/session.h"
#include "lib/perf/converter.h"

struct vt_trace_unit {
    const char *name; /* for messages */
    const char *pmu;
    uint32_t type;
    uint64_t config;
    unsigned address_ranges;
    struct vt_perf_clock clock;

    /* Why one CPU's trace cannot be split into threads here, or NULL if it can. */
    const char *per_thread_cause;
    /* The sink has no interrupt: it hands over its trace only when the event stops. */
    bool needs_stops;
    /* The sink drops trace from each wake-up until the kernel has restarted it. */
    bool halts_at_wakeups;
    /* What it means when the AUX ring cannot be mapped at any size, or stays empty. */
    const char *unmappable_cause;
    const char *silent_cause;

    void (*describe)(const struct vt_trace_unit *unit, const struct vt_record_options *options,
                     struct vt_perf_converter *converter);
};

/* Reads sysfs and the clocks, and chooses a configuration that the hardware allows. */
typedef bool vt_discover_fn(struct vt_trace_unit *unit, const struct vt_record_options *options,
                            GError **error);

vt_discover_fn vt_intel_pt_discover, vt_coresight_discover;
