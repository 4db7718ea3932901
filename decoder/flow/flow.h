/*
 * The flow layer: it decodes a recording once, rebuilds each thread's stack, and keeps the counts
 * that aggregate views are made of. Profiles (profile.h) follow along for whatever needs order.
 *
 * Packets are decoded on all cores, but stacks are rebuilt, and profiles called, on the caller's
 * thread and in one fixed order. So results do not depend on the number of jobs or on the decoder.
 * Counts are scaled by the weight of their span, and leave out what is filtered or inferred.
 */
#pragma once

#include "decoder/flow/code.h"

/* A call is known by its thread and the number of instructions that the thread ran before it. */
struct vt_call_id {
    uint32_t tid;
    uint64_t instruction;
};

/* As "TID:INSTRUCTION". Free the text with g_free(). */
char *vt_call_id_format(struct vt_call_id id);
bool vt_call_id_parse(const char *text, struct vt_call_id *id, GError **error);

/* What is kept, beyond the costs of routines and threads. Each takes some time. */
enum vt_need {
    VT_NEED_CONTEXTS = 1, /* the tree; and a context stays valid once its frame is gone */
    VT_NEED_EDGES = 2,
    VT_NEED_PATHS = 4,
    VT_NEED_LOOPS = 8,
    VT_NEED_FRAMES = 16,       /* vt_strand.frame; implied by any profile's enter, leave or path */
    VT_NEED_MACHINE_CODE = 32, /* a JVM's interpreter is itself, and not the methods that it runs */
};

/* All zero is the default. */
struct vt_flow_options {
    unsigned needs; /* enum vt_need */
    unsigned jobs;  /* 0 for one on each core */
    bool reference; /* libipt or OpenCSD alone */
    bool recover;
    uint32_t tid;
    uint64_t from_ns;       /* since the recording's start */
    uint64_t until_ns;      /* 0 for no end */
    const char *under;      /* a glob of functions: only their calls count, with all beneath them */
    struct vt_call_id call; /* the same for one call, unless its tid is 0 */
    /* Called on the caller's thread after each piece, with bytes of trace. */
    void (*progress)(uint64_t done, uint64_t total, void *data);
    void *progress_data;
};

/* How a frame came to be on its stack. */
enum vt_link {
    VT_LINK_CALL,
    VT_LINK_TAIL,     /* by a jump: it shares the return address of the frame below */
    VT_LINK_SIGNAL,   /* a handler of a signal, an interrupt or an exception */
    VT_LINK_RESTORER, /* what a signal handler returned to */
};

/*
 * A stack of routines, shared by all threads. Siblings differ in routine or in link, so merge them
 * by routine to show them. The root has no routine.
 */
struct vt_context {
    const struct vt_context *parent;
    const struct vt_routine *routine;
    const struct vt_context *first_child;
    const struct vt_context *next_sibling;
    uint32_t depth; /* 0 for the root */
    enum vt_link link;
    /* Once the flow has run. Both costs are zero where a filter left everything out. */
    uint64_t calls;
    struct vt_cost self;
    struct vt_cost total;
};

struct vt_thread_cost {
    uint32_t pid;
    uint32_t tid;
    const char *name;
    struct vt_cost cost;
    uint64_t stall_ns;
    uint64_t first_ns; /* when its trace starts and ends */
    uint64_t last_ns;
};

struct vt_flow {
    const struct vt_model *model;
    /* Once it has run. */
    struct vt_cost cost;
    uint64_t stall_ns;
    uint64_t inferred_instructions; /* that filled gaps, and are in no other count */
    uint64_t inferred_frames;       /* times that a stack was guessed at */
    bool estimated;                 /* some counts were scaled */
    bool exact;                     /* not estimated, with no gap, and not cut short */
    GPtrArray *routines;            /* struct vt_routine, by index less 1 */
    GArray *threads;                /* struct vt_thread_cost */
    GArray *gaps;                   /* struct vt_gap, recorded or met, by time */
    const struct vt_context *root;  /* with VT_NEED_CONTEXTS */
    GArray *edges;                  /* struct vt_edge, by routine and offset; with VT_NEED_EDGES */
    GPtrArray *paths;               /* struct vt_path, by vt_path_compare(); with VT_NEED_PATHS */
    GPtrArray *loops;               /* struct vt_loop; with VT_NEED_LOOPS */
};

struct vt_profile;

/* @model and the text in @options must outlive it. */
struct vt_flow *vt_flow_new(const struct vt_model *model, const struct vt_flow_options *options);
void vt_flow_free(struct vt_flow *flow);
VT_DEFINE_AUTO(vt_flow, vt_flow_free)

/* Before it runs: adds a profile, which stays the caller's, or more enum vt_need. */
void vt_flow_add(struct vt_flow *flow, struct vt_profile *profile);
void vt_flow_need(struct vt_flow *flow, unsigned needs);

/*
 * Decodes the recording. Damage is a gap and no failure: it fails only if a filter matches
 * nothing, or if this build has no decoder for a stream.
 */
bool vt_flow_run(struct vt_flow *flow, GError **error);

/* From a profile: makes vt_flow_run() return soon, as when nobody reads its listing any more. */
void vt_flow_stop(struct vt_flow *flow);
