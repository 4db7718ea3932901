/* Compresses and writes finished pieces of trace, on threads of its own. */
#pragma once

#include "collector/session.h"
#include "lib/recording/events.h"

/* Never reaches the file. A sample whose site is a struct vt_soft_site pointer: see events.h. */
#define VT_EVENT_UNFINISHED ((enum vt_event_kind)0x80)

#define VT_PIECE_MAX_SIZE (1 << 20)

/* Roughly, what a sample costs the target if translated code takes it, and if the runtime does. */
#define VT_QUICK_SAMPLE_NS 5
#define VT_STAMPED_SAMPLE_NS 80

/* Where one of those is, so that the rest need not be read again. */
struct vt_unfinished {
    uint64_t instruction;
    uint64_t time_ns;
    guint offset;
};

struct vt_piece {
    struct vt_chunk_header header;
    GByteArray *trace; /* of VT_PIECE_MAX_SIZE bytes */
    size_t size;
    struct vt_event_writer events;
    GByteArray *operands; /* NULL unless it lies in a window */
    bool era;             /* the output's own */
    uint64_t samples;
    uint64_t cost_ns;   /* to the target */
    GArray *unfinished; /* struct vt_unfinished, or NULL */
};

struct vt_output;

struct vt_output *vt_output_new(struct vt_session *session);

/* Waits for everything to be written. */
void vt_output_free(struct vt_output *output);

/* Waits for the pieces so far, however many follow. One thread only. */
void vt_output_sync(struct vt_output *output);

struct vt_piece *vt_output_new_piece(struct vt_output *output);
GByteArray *vt_output_new_operands(struct vt_output *output);

/* Takes over @piece. Waits while too much is unwritten, which in the end holds up the target. */
void vt_output_add(struct vt_output *output, struct vt_piece *piece);

/* Of all the pieces so far. */
uint64_t vt_output_cost_ns(struct vt_output *output);
