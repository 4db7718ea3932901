/*
 * Turns one thread's steps into the Intel PT that a user-only trace would hold, through libipt's
 * encoder. The TSC counts nanoseconds.
 */
#pragma once

#include <glib.h>

#include "lib/perf/format.h"
#include "tests/exact/stepper/step.h"

/* With timing: TSC ticks for each crystal tick, the MTC period, and the ratio of 1 cycle a tick. */
#define VT_PACKETS_TSC_PER_CTC 32
#define VT_PACKETS_MTC_PERIOD 3
#define VT_PACKETS_RATIO 10

/* Where the kernel puts the [uprobes] page. */
#define VT_PACKETS_SLOT 0x7fffffffe000

struct vt_packet_options {
    int timing; /* TMA, CBR, MTC and CYC, beside the TSC */
    int long_tnt;
    int plain_returns;   /* no return compression */
    int psb_bytes;       /* between sync points; 0 for 4096 */
    int interrupt_every; /* instructions; 0 for no interrupts */
};

/* The configuration that makes hardware write such packets, and its bit for CYC. */
struct vt_pt_config vt_packets_config(const struct vt_packet_options *options);
#define VT_PACKETS_CYC_ENABLE 2

struct vt_packets;

struct vt_packets *vt_packets_new(const struct vt_packet_options *options);
void vt_packets_free(struct vt_packets *packets);

/* Whether the next step starts with a sync point. Everything before it is then in the bytes. */
bool vt_packets_sync_due(struct vt_packets *packets);

void vt_packets_step(struct vt_packets *packets, const struct vt_step *step, uint64_t time_ns);

/* Takes the thread into the kernel, as an interrupt or a fault does, unless it is there. */
void vt_packets_interrupt(struct vt_packets *packets);

/* What has been written. The caller may empty it. */
GByteArray *vt_packets_bytes(struct vt_packets *packets);
