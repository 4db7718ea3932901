/*
 * What a packet decoder writes: the course that one piece of trace takes through the code.
 *
 * A track is a cursor over blocks. While tracing is on, it stands at the start of the block that
 * runs next. If it reaches code that the recording lacks, it makes that a named gap and is off,
 * and the decoder resumes at the next packet that gives an address. While it is off, the calls that
 * move it do nothing. One thread writes a track; pieces are decoded in any order.
 */
#pragma once

#include "decoder/flow/code.h"

struct vt_track;

#define VT_BATCH_PIECES 4

/* The arguments of one call to decode. */
struct vt_decode_job {
    const struct vt_piece *piece;
    const uint8_t *trace;
    size_t size;
    struct vt_track *track;
};

/* One kind of packets. Each decoding thread has its own state, made on first use. */
struct vt_packet_decoder {
    void *(*create)(void);
    void (*destroy)(void *state);
    /* Zero bytes follow the @size bytes of @trace, VT_TRACE_PADDING of them. */
    void (*decode)(void *state, const struct vt_piece *piece, const uint8_t *trace, size_t size,
                   struct vt_track *track);
    /* If it is not NULL, this is called instead, with up to VT_BATCH_PIECES pieces at a time. */
    void (*decode_batch)(void *state, const struct vt_decode_job *jobs, unsigned count);
};

#define VT_TRACE_PADDING 256

/* The block that runs next and its address, or NULL if the track is off. */
const struct vt_block *vt_track_block(const struct vt_track *track);
uint64_t vt_track_address(const struct vt_track *track);

/* Tracing is switched on at @address. Somewhere other than it stopped, that is a signal. */
void vt_track_begin(struct vt_track *track, uint64_t address);

/*
 * A sync point says that tracing is on at @address. At the start of a piece, the instructions from
 * where the piece before it ended are filled in, if no decision lies between.
 */
void vt_track_sync(struct vt_track *track, uint64_t address);

/* The block ran, and control went to @address. */
void vt_track_go(struct vt_track *track, uint64_t address);

/* The block ran, and its direct branch was @taken or it fell through. Faster than the above. */
void vt_track_branch(struct vt_track *track, bool taken);

/* The block ran, and tracing stopped as its last instruction left, as at a system call. */
void vt_track_leave(struct vt_track *track);

/*
 * Runs up to just before @address, through direct jumps and calls. False if a decision comes first:
 * the track then stands at the block that needs it.
 */
bool vt_track_run_to(struct vt_track *track, uint64_t address);

/* Before the next block runs, tracing stops; or an interrupt takes control to a traced @handler. */
void vt_track_stop(struct vt_track *track);
void vt_track_interrupt(struct vt_track *track, uint64_t handler);

/* The same for a transfer that pushes no frame, such as a transaction's abort. */
void vt_track_divert(struct vt_track *track, uint64_t address);

/* Trace was lost here, or makes no sense. The track is off. */
void vt_track_gap(struct vt_track *track, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* It is now @time_ns. In a CPU's stream, the time chooses the thread at the next begin or sync. */
void vt_track_time(struct vt_track *track, uint64_t time_ns);

/* The trace itself names the thread. From then on the time no longer does. */
void vt_track_thread(struct vt_track *track, uint32_t tid);

/* From the next address on, x86 code is @bits wide: 16, 32 or 64. */
void vt_track_mode(struct vt_track *track, unsigned bits);

/* The last instruction of the block that runs next writes @value, of @size bytes, to the trace. */
void vt_track_value(struct vt_track *track, uint64_t value, unsigned size);

/* For a library that reads code itself: up to *@size bytes at @address as of now, or NULL. */
const uint8_t *vt_track_code(struct vt_track *track, uint64_t address, size_t *size);
