/*
 * A test module that stands in for trace hardware. Load it only in a throw-away guest.
 *
 * It registers PMUs named intel_pt and cs_etm, and treats the kernel's AUX interface as the real
 * drivers do. It traces nothing: the packets come from the program, by round.h.
 */
#pragma once

#include <linux/perf_event.h>

#include "round.h"

#define SIMULATED_CPUS 2
#define MAX_PACKETS 256
#define ETM_FRAME_SIZE 16

/* The trace units' own part of the packets. Each returns the end of what it wrote. */
u8 *pt_packets(u8 *out, const struct simulated_round *round, bool sync);
u8 *etm_packets(u8 *out, const struct simulated_round *round, bool sync, u64 config);

/* Wraps @size bytes in CoreSight frames under trace @id. */
u8 *etm_frames(u8 *out, const u8 *bytes, size_t size, u8 id);

bool pt_config_valid(u64 config);

/* Creates the files that the real drivers have. @sink is the name of CoreSight's, or NULL. */
void describe_pmus(struct pmu *pt, struct pmu *etm, const char *sink);
void undescribe_pmus(void);
