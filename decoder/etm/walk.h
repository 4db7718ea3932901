/*
 * Moves a track by the elements of an ETM trace, once they are known to have executed.
 *
 * An address alone proves nothing: a trace unit also gives the address at which tracing goes off,
 * such as an exception's handler. So an address waits until an atom or an exception shows that code
 * ran there.
 *
 * Any code can be walked by any atoms, so a wrong image gives no error by itself. The walk checks
 * that unconditional branches are taken, that addresses come exactly after indirect branches, and
 * that returns land after calls. Where they do not, it makes a gap that names the image.
 */
#pragma once

#include "decoder/flow/track.h"
#include "lib/perf/format.h"

/* Deeper than any trace unit's return stack, and a power of two. */
#define VT_ETM_RETURNS 64

enum vt_etm_state {
    VT_ETM_OFF,
    VT_ETM_RUNNING,
    VT_ETM_BRANCHED,    /* the track's block ran, and ends in an indirect branch */
    VT_ETM_CALLED_OUT,  /* the track's block ran, and ends in a system call */
    VT_ETM_INTERRUPTED, /* an exception came before the track's block */
};

/* The type of exception that an undefined or a trapped instruction takes. */
#define VT_ETM_TRAP 3

struct vt_etm_exception {
    uint64_t return_address;
    unsigned type;
};

struct vt_etm_stamp {
    size_t offset; /* of its packet, in the piece */
    uint64_t timestamp;
};

struct vt_etm_walk {
    struct vt_track *track;
    const struct vt_stream *stream;
    struct vt_etm_config config;
    uint8_t atom_flags; /* the enum vt_insn_flag of instructions that have an atom */

    enum vt_etm_state state;
    bool has_address;
    uint64_t address;
    bool has_context;
    bool is_a64;
    uint32_t tid;
    bool continues; /* nothing has broken the trace since the piece before this one */
    bool in_gap;
    struct vt_etm_exception exception; /* the last, until code runs again */
    const struct vt_etm_stamp *stamps; /* those that lie ahead */
    size_t stamp_count;

    uint64_t returns[VT_ETM_RETURNS];
    unsigned return_top;
    unsigned return_count;
    bool stray_return; /* the last return landed after no call */
};

void vt_etm_walk_init(struct vt_etm_walk *walk, const struct vt_piece *piece,
                      struct vt_track *track);

/*
 * The piece starts, and holds these timestamps. Each comes a little after the moment that it was
 * asked for, so the walk looks ahead to date where tracing comes on, which chooses the maps.
 */
void vt_etm_start(struct vt_etm_walk *walk, const struct vt_etm_stamp *stamps, size_t count);

/* The piece ends. */
void vt_etm_finish(struct vt_etm_walk *walk);

/* Tracing has been off, and comes on again by the packet at @offset. */
void vt_etm_trace_on(struct vt_etm_walk *walk, size_t offset);

/* Control goes on from the next address by no branch, as after a reset. */
void vt_etm_abandon(struct vt_etm_walk *walk);

void vt_etm_address(struct vt_etm_walk *walk, uint64_t address);

struct vt_etm_context {
    bool is_a64;
    bool has_id;
    bool has_vmid;
    uint32_t id;
    uint32_t vmid;
};

void vt_etm_context(struct vt_etm_walk *walk, struct vt_etm_context context);

/* @count atoms, the oldest in the lowest bit of @taken. */
void vt_etm_atoms(struct vt_etm_walk *walk, uint32_t taken, unsigned count);

/* No branch was taken up to the instruction at @address, which has an atom that says @taken. */
void vt_etm_source(struct vt_etm_walk *walk, uint64_t address, bool taken);

/* Code ran up to just before its return address, with no branch, and then an exception was taken.
 */
void vt_etm_exception(struct vt_etm_walk *walk, struct vt_etm_exception exception);

void vt_etm_timestamp(struct vt_etm_walk *walk, uint64_t timestamp);

/* Trace was lost. The walk resumes at the next address. */
void vt_etm_lose(struct vt_etm_walk *walk, const char *cause);

#define VT_ETM_OVERFLOW "the trace unit overflowed"
#define VT_ETM_MALFORMED "malformed CoreSight packet"
#define VT_ETM_NO_PATH "the trace unit counted instructions without their path"
