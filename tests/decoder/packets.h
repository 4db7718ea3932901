/* Writing PT by hand, with libipt's encoder. Timestamps are nanoseconds. */
#pragma once

#include <intel-pt.h>

#include "lib/recording/writer.h"

struct vt_test_packets;

struct vt_test_packets *vt_test_packets_new(void);
size_t vt_test_packets_size(const struct vt_test_packets *packets);

/* Writes the packets so far as a chunk, and starts afresh. */
void vt_test_packets_write(struct vt_test_packets *packets, struct vt_writer *writer,
                           struct vt_chunk_header header);

void vt_put(struct vt_test_packets *packets, struct pt_packet packet);

/* Bits gather into short TNTs, which come before any other packet. */
void vt_put_bit(struct vt_test_packets *packets, bool taken);

/* An @address of 0 is left out. */
void vt_put_ip(struct vt_test_packets *packets, enum pt_packet_type type, uint64_t address);
void vt_put_time(struct vt_test_packets *packets, uint64_t time_ns);

/* A PSB+ for 64-bit code. Tracing is off if @address is 0. */
void vt_put_sync(struct vt_test_packets *packets, uint64_t time_ns, uint64_t address);
