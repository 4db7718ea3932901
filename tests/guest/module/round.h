/*
 * What a program writes to /dev/intel_pt or /dev/cs_etm: the packets of a stretch of code, as if it
 * had just run them. The simulated unit adds sync points, time and context, as hardware does.
 *
 * The write fails with EAGAIN if the unit is off, and with ERANGE if a filter excludes the code.
 */
#pragma once

#include <linux/types.h>

struct simulated_round {
    __u64 address; /* of the code */
    __u32 patient; /* fail with EAGAIN rather than fill the buffer */
    __u32 size;
    __u8 packets[112];
};
