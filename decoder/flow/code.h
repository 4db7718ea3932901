/*
 * The code that ran: routines, blocks and paths. They belong to a vt_flow, which makes them as it
 * meets them. Code is known by file and offset, so all processes that map a file share its blocks.
 */
#pragma once

#include "decoder/model.h"
#include "lib/code/insn.h"

/* Instructions, with the time that they took and the time spent blocked among them. */
struct vt_cost {
    uint64_t instructions;
    uint64_t ns; /* includes @wait_ns, but no stall that vtrace caused */
    uint64_t wait_ns;
};

/* A function of an image, a stretch of code between functions, or named generated code. */
struct vt_routine {
    const struct vt_file *file;
    const struct vt_function *function; /* NULL unless the image knows it as one */
    const struct vt_symbol *symbol;     /* NULL unless it is named generated code */
    struct vt_java_method *method;      /* NULL unless it is one, however it was run */
    uint64_t entry;                     /* a file offset */
    uint32_t index;                     /* from 1, in order of first appearance on a stack */
    /* Once the flow has run. @total counts recursion once. */
    uint64_t calls;
    struct vt_cost self;
    struct vt_cost total;
    uint64_t inferred; /* its own instructions that filled gaps, which are in no other count */
};

/* Demangled, but raw text. For the decoding's own thread only. */
const char *vt_routine_name(const struct vt_routine *routine);

/* Whether @glob names it, by the rules of vt_image_find_functions(). */
bool vt_routine_matches(const struct vt_routine *routine, const char *glob);

/*
 * Instructions from wherever control arrived up to the next branch, within one routine. Blocks may
 * therefore overlap, and an instruction's count is the sum over those that hold it. One that was
 * interrupted is a shorter block, of kind VT_INSN_PLAIN.
 */
struct vt_block {
    const struct vt_file *file;
    const struct vt_routine *routine;
    uint64_t offset;
    uint64_t target;      /* of a direct branch, as an offset in the same file */
    const uint8_t *sizes; /* of each instruction */
    uint16_t instructions;
    uint16_t size;
    uint8_t kind;  /* of its last instruction: enum vt_insn_kind */
    uint8_t flags; /* of all its instructions: enum vt_insn_flag */
};

/* The file offset of the last instruction of @block. */
static inline uint64_t vt_block_last(const struct vt_block *block)
{
    return block->offset + block->size - block->sizes[block->instructions - 1];
}

/* Whether @to is not simply what follows @from in its file. */
static inline bool vt_block_jumps(const struct vt_block *from, const struct vt_block *to)
{
    return to->file != from->file || to->offset != from->offset + from->size;
}

/* How often @from ran and was followed by @to, and the time spent in @from on those runs. */
struct vt_edge {
    const struct vt_block *from;
    const struct vt_block *to; /* NULL where tracing stopped, as at a system call */
    uint64_t count;
    uint64_t ns;
    uint64_t wait_ns;
};

/* Instructions that ran one after another, calls aside: file offsets from @start to before @end. */
struct vt_range {
    const struct vt_file *file;
    uint64_t start;
    uint64_t end;
    uint64_t isa; /* enum vt_isa */
};

enum vt_path_start {
    VT_PATH_FROM_ENTRY,
    VT_PATH_FROM_HEADER, /* after a back edge */
    VT_PATH_FROM_MIDDLE, /* where the trace begins, or a longjmp or an exception lands */
};

enum vt_path_end {
    VT_PATH_TO_RETURN, /* or a tail call */
    VT_PATH_TO_BACK_EDGE,
    VT_PATH_CUT, /* the trace ended, or the frame was unwound */
};

/* Trips are runs of the header or, for a loop that tests before its body, back edges taken. */
struct vt_loop {
    const struct vt_routine *routine;
    const struct vt_file *file;
    uint64_t header; /* a file offset */
    /* Once the flow has run. */
    uint64_t entries;
    uint64_t iterations;
    GArray *trips; /* struct vt_trips, ascending; from 4,096 on, to 12 significant bits */
    GArray *body;  /* the file offsets of its instructions, as uint64_t */
    uint64_t min_trips;
    uint64_t max_trips;
    unsigned depth;      /* 1 for an outermost loop */
    struct vt_cost self; /* of its body with inner loops, but without callees */
};

struct vt_trips {
    uint64_t trips;
    uint64_t entries;
};

/* An acyclic walk through one routine. Equal walks are one object. */
struct vt_path {
    const struct vt_routine *routine;
    const struct vt_range *ranges;
    uint32_t range_count;
    uint32_t instructions; /* of one walk, without callees */
    enum vt_path_start start;
    enum vt_path_end end;
    const struct vt_loop *loop; /* whose back edge ends it, or NULL */
    bool enters_loop;           /* that back edge is the first since @loop was entered */
    uint64_t count;             /* once the flow has run */
};

/* An order for paths that depends only on their code. */
int vt_path_compare(const struct vt_path *a, const struct vt_path *b);

/* Appends the file offset of each instruction of @range to @offsets, an array of uint64_t. */
struct vt_flow;
void vt_range_instructions(struct vt_flow *flow, const struct vt_range *range, GArray *offsets);
