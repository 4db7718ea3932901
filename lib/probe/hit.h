/*
 * The content of a VT_CHUNK_HITS: what uprobes saw in one thread, whose tid is the chunk's id.
 *
 * Hits come in order of time, each followed by its sample's bytes. The BPF program writes this very
 * structure, so this header needs no library.
 */
#pragma once

#include <stdint.h>

#define VT_RECORD_LOST_SAMPLES 0x201

/* How far a hit's clock and the trace's may disagree. */
#define VT_HIT_CLOCK_SLACK_NS 5000

/* The hit has no sample. It is there because the pause before it lets counting start afresh. */
#define VT_HIT_ANCHOR 1

struct vt_hit {
    uint64_t time_ns;
    uint64_t quiet_ns; /* from then until this hit, the thread did not trap at this site */
    /* One more than that of the thread's last hit of this site; far more, if some went uncounted.
     */
    uint64_t ordinal;
    uint32_t site;
    uint32_t weight;
    uint32_t unreadable;
    uint16_t size;
    uint16_t flags;
};

struct vt_lost_samples_record {
    uint64_t count;
};
