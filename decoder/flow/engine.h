/* The inside of a flow, and of its threads. Only the thread that runs the flow touches either. */
#pragma once

#include "decoder/flow/course.h"
#include "decoder/flow/loops.h"
#include "decoder/flow/profile.h"

/* How a frame began. */
struct vt_entry {
    uint64_t instruction : 62; /* the thread's count then */
    uint64_t dated : 1;        /* the pace's @start and @start_ns are filled in */
    uint64_t found : 1;        /* it was not traced */
};

/* The progress of the frame that runs at one level of real calls. */
struct vt_pace {
    uint32_t trail;
    struct vt_entry entry;
    struct vt_counters counters;
    struct vt_cost start;
    uint64_t start_ns;
};

static inline void vt_pace_start(struct vt_pace *pace, uint64_t instruction)
{
    pace->trail = VT_TRAIL_FRESH;
    pace->entry = (struct vt_entry){instruction};
}

/* A rut reads so many paces from the top down, whether the stack has them or not. */
#define VT_RUT_LEVELS 4

struct vt_tracked {
    uint32_t depth;
    uint32_t floor_below;
    uint8_t told; /* a bit for each profile that has had its enter */
};

struct vt_stack {
    struct vt_node *top;
    /* By level, outermost first. A site is an id, or 0 if it is not known. */
    uint32_t *sites;
    struct vt_pace *paces; /* see vt_pace_at() */
    size_t capacity;
    struct vt_frame *frames; /* by depth less 1 */
    struct vt_tracked *tracked;
    size_t frame_capacity;
    uint32_t tracked_count;
    uint32_t floor; /* the level of the innermost frame that is tracked, from 1 */
    /* While it is switched out. */
    struct vt_cost parked_at;
    uint32_t call_depth;
};

/* @level counts from 1. */
static inline struct vt_pace *vt_pace_at(const struct vt_stack *stack, uint32_t level)
{
    return stack->paces + VT_RUT_LEVELS - 1 + level;
}

/* A thread's time runs at @rate ticks an instruction from a base. */
struct vt_clock {
    uint64_t instruction;
    uint64_t now_ns;
    uint64_t ticks;   /* of running, before the base */
    uint64_t lump_ns; /* that passed with no instruction */
    uint64_t rate;
};

/* Where a thread was when it lost trace. */
struct vt_loss {
    const struct vt_block *from; /* the block that ran next; NULL if that is not known */
    uint64_t time_ns;
    uint64_t history_count;
};

struct vt_runner {
    struct vt_strand strand;
    struct vt_engine *engine;
    struct vt_stack stack;
    GQueue parked;        /* struct vt_stack: the fibres that are switched out, oldest first */
    struct vt_node *lost; /* the top before the last cut, whose sites are still in @stack */
    struct vt_clock clock;
    struct vt_thread_cost totals; /* raw */
    uint32_t space;

    /* What an instruction adds to counts: all 0 while a filter leaves it out. */
    bool open; /* by thread, time and quality; the stack decides the rest */
    uint64_t units;
    uint64_t ticks;
    uint64_t weight_units;

    /* Where tracing stopped or the piece ended: before @block, or if that is NULL after @last. */
    bool on;
    bool stepped;
    const struct vt_block *block;
    const struct vt_block *last;
    const struct vt_block *last_next; /* where @last went */
    const struct vt_block *upcoming;  /* what runs next, while tracing is on */
    uint64_t address;
    uint64_t stopped_ns; /* the last real timestamp by then */
    uint64_t since_ns;

    /* In a listing, what to add to the offset of this block and of the next. */
    uint64_t bias;
    uint64_t next_bias;
    bool in_window; /* its piece has operands, and a profile wants them */

    struct vt_loss loss;
    bool guessed;     /* its stack, after some gap */
    bool within_call; /* the last gap was a call of code that is missing */
    const char *last_gap;
    uint64_t last_gap_instruction;
};

/* Raw counts. */
struct vt_step_count {
    uint64_t units;
    uint64_t ticks; /* for each of its instructions */
};

struct vt_engine {
    struct vt_flow flow;
    struct vt_flow_options options;
    struct vt_profile *profiles[VT_MAX_PROFILES];
    unsigned profile_count;
    /* The profiles that have each callback, and then NULL. */
    struct vt_profile *with_watch[VT_MAX_PROFILES + 1];
    struct vt_profile *with_enter[VT_MAX_PROFILES + 1];
    struct vt_profile *with_leave[VT_MAX_PROFILES + 1];
    struct vt_profile *with_path[VT_MAX_PROFILES + 1];
    struct vt_profile *with_event[VT_MAX_PROFILES + 1];
    struct vt_profile *with_run[VT_MAX_PROFILES + 1];
    struct vt_profile *with_window[VT_MAX_PROFILES + 1];
    struct vt_profile *with_cut[VT_MAX_PROFILES + 1];
    uint64_t least_instructions; /* of any profile's, or UINT64_MAX */
    bool keeps_frames;
    bool keeps_paths;
    bool keeps_loops;
    bool keeps_edges;
    bool tells_paths;
    bool tells_events;
    enum vt_listing listing;
    bool probed; /* uprobes were attached while it was recorded */
    bool stopped;

    /* The filters: a window of time, and the depth of the chosen call while it lasts. */
    uint64_t from_ns;
    uint64_t until_ns;
    uint32_t call_depth;
    bool call_found;
    bool follows_stack; /* what counts depends on it */

    struct vt_atlas *atlas;
    struct vt_scout scout;
    struct vt_tree tree;
    struct vt_paths paths;
    struct vt_cells *cells;
    struct vt_step_count *steps; /* by id, if it keeps edges */
    struct vt_plan **plans;      /* by id, if it keeps frames */
    struct vt_ruts *ruts;        /* likewise, unless it keeps loops */
    size_t step_capacity;
    struct vt_dict edges;       /* raw struct vt_edge, by both blocks */
    struct vt_arena arena;      /* plans */
    struct vt_arena cold_arena; /* the rest of them, and edges */
    GPtrArray *runners;
    GHashTable *runners_by_tid;
    struct vt_runner **stream_runners; /* whom each stream traced last */
    struct vt_runner *attached;
    struct vt_course *bridge;
    struct vt_projector *projector; /* NULL unless bytecodes stand in for a JVM's interpreter */
    struct vt_history *history;     /* only to recover gaps */
    uint64_t gaps_left_out;
};

/* The head of a `for` over the profiles that have @callback. */
#define VT_EACH_PROFILE(engine, profile, callback)                                                 \
    struct vt_profile *const *at_ = (engine)->with_##callback, *profile;                           \
    (profile = *at_);                                                                              \
    at_++

static inline const struct vt_step *vt_engine_step(const struct vt_engine *engine, uint32_t id)
{
    return vt_index_get(&engine->atlas->step_index, id);
}

/* Brings the strand's cost and time to where it has run @instructions. */
static inline void vt_runner_seek(struct vt_runner *runner, uint64_t instructions)
{
    const struct vt_clock *clock = &runner->clock;
    uint64_t ticks = (instructions - clock->instruction) * clock->rate;

    runner->strand.cost.instructions = instructions;
    runner->strand.cost.ns = clock->lump_ns + ((clock->ticks + ticks) >> VT_TICK_BITS);
    runner->strand.now_ns = clock->now_ns + (ticks >> VT_TICK_BITS);
}

/* The thread ran @count instructions, from number @first. */
static inline void vt_runner_count(struct vt_runner *runner, uint64_t first, uint64_t count)
{
    runner->totals.cost.instructions += count * runner->units;
    runner->totals.cost.ns += count * runner->ticks;
    if (runner->strand.quality == VT_QUALITY_INFERRED)
        runner->engine->flow.inferred_instructions += count;
    vt_runner_seek(runner, first + count);
}

/* Whether the frame of @pace, if it ends after @instructions of the thread's, is worth a leave to a
 * profile that has least_instructions. */
static inline bool vt_pace_is_long(const struct vt_runner *runner, const struct vt_pace *pace,
                                   uint64_t instructions)
{
    return instructions - pace->entry.instruction >= runner->engine->least_instructions ||
           (pace->entry.dated && pace->start.wait_ns != runner->strand.cost.wait_ns);
}

/* The runner of @tid, made on first use. */
struct vt_runner *vt_engine_runner(struct vt_engine *engine, uint32_t tid);

void vt_engine_add_gap(struct vt_engine *engine, const struct vt_gap *gap);

/* The raw counts of an edge. */
struct vt_edge *vt_engine_edge(struct vt_engine *engine, const struct vt_block *from,
                               const struct vt_block *to);
