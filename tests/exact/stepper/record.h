/*
 * Writes steps as a recording that looks like Intel PT hardware's, with a stream for each thread.
 *
 * With timing packets the clock is virtual, and each instruction takes one nanosecond. Otherwise it
 * is CLOCK_MONOTONIC. A uprobe that is really attached to the target leaves its trap's packets.
 */
#pragma once

#include "lib/recording/writer.h"
#include "tests/exact/stepper/packets.h"

struct vt_step_recorder;

/* Writes the start record. A piece of trace ends at the first sync point after @piece_bytes. */
struct vt_step_recorder *vt_step_recorder_new(struct vt_writer *writer, pid_t pid,
                                              const struct vt_packet_options *options,
                                              size_t piece_bytes);
struct vt_step_observer vt_step_recorder_observer(struct vt_step_recorder *recorder);

/* Writes the end record, and frees @recorder. The writer stays the caller's. */
void vt_step_recorder_close(struct vt_step_recorder *recorder);
