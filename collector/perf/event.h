/*
 * The two perf events that trace a thread: one for the trace unit, and one for the sideband.
 *
 * The sideband has an event of its own because the first goes off, between bursts and whenever its
 * ring fills. Both lay their records out alike.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/error.h"

/* Each refusal has its own code, as the caller may have a way round it. */
#define VT_EVENT_ERROR (g_quark_from_static_string("vt-event-error"))

/* Disabled, for user mode only. */
struct perf_event_attr vt_event_trace_attr(uint32_t type, uint64_t config);

/* Enabled. */
struct perf_event_attr vt_event_sideband_attr(void);

/*
 * Opens the event on thread @tid (0 for the caller), on @cpu or, for -1, on any. On failure, the
 * error is a VT_EVENT_ERROR whose code is the errno. @name is for its message.
 */
int vt_event_open(const struct perf_event_attr *attr, const char *name, pid_t tid, int cpu,
                  GError **error);

/* When the kernel wrote @record, in perf time. */
uint64_t vt_event_record_time(const struct perf_event_header *record);
