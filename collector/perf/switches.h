/*
 * Context-switch records that may never be needed: those between bursts, and those whose trace a
 * ring will have overwritten. A busy server makes gigabytes of them in an hour, so only the newest
 * are held, until there is trace for them to explain.
 */
#pragma once

#include "collector/perf/feed.h"

struct vt_held_switches {
    GByteArray *records;
    size_t limit; /* in bytes; 0 passes each record straight on */
};

void vt_switches_add(struct vt_held_switches *held, struct vt_feed *feed,
                     const struct perf_event_header *record);
void vt_switches_release(struct vt_held_switches *held, struct vt_feed *feed);
