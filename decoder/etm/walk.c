#include "decoder/etm/walk.h"

#include "lib/code/aarch64.h"

/* In TRCIDR2: WFI and WFE have atoms. */
#define IDR2_WAITS_ARE_TRACED (1U << 31)
/* A timestamp within this many bytes is taken to be the one that was asked for. */
#define STAMP_REACH 64

void vt_etm_walk_init(struct vt_etm_walk *walk, const struct vt_piece *piece,
                      struct vt_track *track)
{
    struct vt_cursor config = piece->stream->config;

    *walk = (struct vt_etm_walk){.track = track, .stream = piece->stream};
    vt_cursor_read(&config, &walk->config, MIN(sizeof(walk->config), vt_cursor_left(&config)));
    walk->atom_flags =
        VT_INSN_WAYPOINT | (walk->config.idr2 & IDR2_WAITS_ARE_TRACED ? VT_INSN_WAITS : 0);
    walk->continues = piece->trace->header.position && !piece->starts_span;
}

/* The track is off by a gap. Calls made within it are unknown, so the return stack is of no use. */
static void enter_gap(struct vt_etm_walk *walk)
{
    walk->state = VT_ETM_OFF;
    walk->continues = false;
    walk->in_gap = true;
    walk->return_count = 0;
    walk->stray_return = false;
}

/* The block that runs next, or NULL if the track has met missing code. */
static const struct vt_block *next_block(struct vt_etm_walk *walk)
{
    const struct vt_block *block = vt_track_block(walk->track);

    if (!block)
        enter_gap(walk);
    return block;
}

static uint64_t end_of(const struct vt_etm_walk *walk, const struct vt_block *block)
{
    return vt_track_address(walk->track) + block->size;
}

static bool has_code(const struct vt_etm_walk *walk, uint64_t address)
{
    return vt_track_code(walk->track, address, &(size_t){VT_AARCH64_INSN_SIZE});
}

static void mismatch(struct vt_etm_walk *walk, const char *evidence)
{
    const struct vt_block *block = vt_track_block(walk->track);

    vt_track_gap(walk->track, "%s does not match the trace: %s", block->file->name, evidence);
    enter_gap(walk);
}

static void push_return(struct vt_etm_walk *walk, uint64_t address)
{
    walk->returns[++walk->return_top % VT_ETM_RETURNS] = address;
    walk->return_count += walk->return_count < VT_ETM_RETURNS;
}

static uint64_t pop_return(struct vt_etm_walk *walk)
{
    if (!walk->return_count)
        return 0;
    walk->return_count--;
    return walk->returns[walk->return_top-- % VT_ETM_RETURNS];
}

static bool has_return_stack(const struct vt_etm_walk *walk)
{
    return walk->config.configr & VT_ETM_CONFIGR_RETURN_STACK;
}

/* False only if there is code before @address, and it is no call. */
static bool follows_call(struct vt_etm_walk *walk, uint64_t address)
{
    size_t size = VT_AARCH64_INSN_SIZE;
    const uint8_t *code = vt_track_code(walk->track, address - size, &size);
    struct vt_insn insn;

    return !code || !vt_aarch64_decode(code, size, 0, &insn) || insn.kind == VT_INSN_CALL ||
           insn.kind == VT_INSN_INDIRECT_CALL;
}

/* One stray return may start a fibre or end a signal handler. Two in a row are a wrong image. */
static bool is_plausible_return(struct vt_etm_walk *walk, uint64_t address)
{
    bool strayed_before = walk->stray_return;

    walk->stray_return =
        (has_return_stack(walk) || pop_return(walk) != address) && !follows_call(walk, address);
    return !(walk->stray_return && strayed_before);
}

/* With a return stack, a trace unit leaves out a target that is on top of it. */
static void take_indirect_branch(struct vt_etm_walk *walk)
{
    const struct vt_block *block = vt_track_block(walk->track);
    uint64_t target = walk->address;

    if (!walk->has_address && !has_return_stack(walk)) {
        mismatch(walk, "an indirect branch has no target");
        return;
    }
    if (!walk->has_address && !(target = pop_return(walk))) {
        vt_etm_lose(walk, "a return to a call that was not decoded");
        return;
    }
    if (walk->has_address && block->kind == VT_INSN_RETURN && !is_plausible_return(walk, target)) {
        mismatch(walk, "returns miss their calls");
        return;
    }
    if (block->kind == VT_INSN_INDIRECT_CALL)
        push_return(walk, end_of(walk, block));
    vt_track_go(walk->track, target);
    walk->state = VT_ETM_RUNNING;
}

static void switch_off(struct vt_etm_walk *walk)
{
    if (walk->state == VT_ETM_BRANCHED || walk->state == VT_ETM_CALLED_OUT)
        vt_track_leave(walk->track);
    else if (walk->state != VT_ETM_OFF)
        vt_track_stop(walk->track);
    walk->state = VT_ETM_OFF;
}

/*
 * The flow takes a start just past where tracing stopped for a probe that ran the instruction in
 * between. After a trap, the handler has skipped that instruction.
 */
static void begin_track(struct vt_etm_walk *walk)
{
    const struct vt_etm_exception *last = &walk->exception;

    if (walk->continues) {
        vt_track_sync(walk->track, walk->address);
    } else if (last->type != VT_ETM_TRAP ||
               walk->address != last->return_address + VT_AARCH64_INSN_SIZE) {
        vt_track_begin(walk->track, walk->address);
    } else {
        vt_track_begin(walk->track, last->return_address);
        vt_track_divert(walk->track, walk->address);
    }
    walk->exception = (struct vt_etm_exception){0};
}

static void begin(struct vt_etm_walk *walk)
{
    if (!walk->has_context || !walk->has_address) {
        if (!walk->in_gap && walk->continues)
            vt_etm_lose(walk, "branches came before a sync point gave an address");
    } else if (!walk->is_a64) {
        if (!walk->in_gap)
            vt_etm_lose(walk, "32-bit Arm code, which vtrace does not decode");
    } else {
        begin_track(walk);
        walk->state = VT_ETM_RUNNING;
        walk->continues = walk->in_gap = false;
    }
}

/* Code has run since the last address: acts on that address. Returns where it started, or NULL. */
static const struct vt_block *settle(struct vt_etm_walk *walk)
{
    if (walk->state == VT_ETM_BRANCHED) {
        take_indirect_branch(walk);
    } else if (walk->state == VT_ETM_RUNNING) {
        if (walk->has_address && walk->address != vt_track_address(walk->track))
            mismatch(walk, "the trace branches where the code does not");
    } else if (walk->state != VT_ETM_OFF && !walk->has_address) {
        /* The handler left no trace, as under semihosting. */
        switch_off(walk);
        vt_etm_address(walk, walk->exception.return_address);
    } else if (walk->state != VT_ETM_OFF) {
        (walk->state == VT_ETM_CALLED_OUT ? vt_track_go : vt_track_interrupt)(walk->track,
                                                                              walk->address);
        walk->exception = (struct vt_etm_exception){0};
        walk->state = VT_ETM_RUNNING;
    }
    if (walk->state == VT_ETM_OFF)
        begin(walk);
    walk->has_address = false;
    return walk->state == VT_ETM_RUNNING ? next_block(walk) : NULL;
}

void vt_etm_finish(struct vt_etm_walk *walk)
{
    /* The next piece may carry on from where the track stands. */
    if (walk->state == VT_ETM_BRANCHED && walk->has_address && has_code(walk, walk->address))
        take_indirect_branch(walk);
    if (walk->state != VT_ETM_RUNNING)
        switch_off(walk);
}

void vt_etm_abandon(struct vt_etm_walk *walk)
{
    switch_off(walk);
    walk->has_address = walk->continues = false;
}

void vt_etm_start(struct vt_etm_walk *walk, const struct vt_etm_stamp *stamps, size_t count)
{
    walk->stamps = stamps;
    walk->stamp_count = count;
    if (count && (!walk->continues || stamps->offset < STAMP_REACH))
        vt_etm_timestamp(walk, stamps->timestamp);
}

void vt_etm_trace_on(struct vt_etm_walk *walk, size_t offset)
{
    vt_etm_abandon(walk);
    for (; walk->stamp_count && walk->stamps->offset < offset; walk->stamp_count--)
        walk->stamps++;
    if (walk->stamp_count && walk->stamps->offset - offset < STAMP_REACH)
        vt_etm_timestamp(walk, walk->stamps->timestamp);
}

void vt_etm_lose(struct vt_etm_walk *walk, const char *cause)
{
    if (walk->state == VT_ETM_BRANCHED || walk->state == VT_ETM_CALLED_OUT)
        vt_track_leave(walk->track);
    vt_track_gap(walk->track, "%s", cause);
    enter_gap(walk);
    walk->has_address = false;
}

void vt_etm_address(struct vt_etm_walk *walk, uint64_t address)
{
    walk->address = address;
    walk->has_address = true;
}

void vt_etm_context(struct vt_etm_walk *walk, struct vt_etm_context context)
{
    uint32_t tid = walk->tid;

    if (walk->config.flags & VT_ETM_TID_IN_VMID)
        tid = context.has_vmid ? context.vmid : tid;
    else if (walk->config.flags & VT_ETM_TID_IN_CONTEXT)
        tid = context.has_id ? context.id : tid;
    if (tid != walk->tid || !context.is_a64) {
        if (walk->state == VT_ETM_RUNNING && !walk->has_address)
            vt_etm_address(walk, vt_track_address(walk->track));
        switch_off(walk);
    }
    if (tid != walk->tid)
        vt_track_thread(walk->track, tid);
    walk->tid = tid;
    walk->is_a64 = context.is_a64;
    walk->has_context = true;
}

/* A block may also end where a function does, or at a system call. */
static bool has_atom(const struct vt_etm_walk *walk, const struct vt_block *block)
{
    if (block->kind == VT_INSN_PLAIN)
        return block->flags & walk->atom_flags;
    return block->kind != VT_INSN_SYSCALL && block->kind != VT_INSN_TRAP;
}

/* Runs through @block, which has no atom, and returns the next, or NULL at a gap. */
static const struct vt_block *pass(struct vt_etm_walk *walk, const struct vt_block *block)
{
    if (block->kind == VT_INSN_TRAP) {
        mismatch(walk, "an undefined instruction ran");
        return NULL;
    }
    vt_track_go(walk->track, end_of(walk, block));
    return next_block(walk);
}

/* Applies an atom to @block. Returns the next block, or NULL if that is not yet known. */
static inline const struct vt_block *take(struct vt_etm_walk *walk, const struct vt_block *block,
                                          bool taken)
{
    if (block->kind == VT_INSN_BRANCH || block->kind == VT_INSN_PLAIN) {
        vt_track_branch(walk->track, taken && block->kind == VT_INSN_BRANCH);
        return next_block(walk);
    }
    if (!taken) {
        mismatch(walk, "an unconditional branch was not taken");
        return NULL;
    }
    if (block->kind != VT_INSN_JUMP && block->kind != VT_INSN_CALL) {
        walk->state = VT_ETM_BRANCHED;
        return NULL;
    }
    if (block->kind == VT_INSN_CALL)
        push_return(walk, end_of(walk, block));
    vt_track_branch(walk->track, true);
    return next_block(walk);
}

void vt_etm_atoms(struct vt_etm_walk *walk, uint32_t taken, unsigned count)
{
    const struct vt_block *block = NULL;

    for (; count; count--, taken >>= 1) {
        if (!block)
            block = settle(walk);
        while (block && !has_atom(walk, block))
            block = pass(walk, block);
        if (!block)
            return;
        block = take(walk, block, taken & 1);
    }
}

void vt_etm_source(struct vt_etm_walk *walk, uint64_t address, bool taken)
{
    if (walk->state == VT_ETM_OFF && !walk->has_address)
        vt_etm_address(walk, address);

    const struct vt_block *block = settle(walk);

    while (block && end_of(walk, block) <= address)
        block = has_atom(walk, block) ? take(walk, block, false) : pass(walk, block);
    if (!block)
        return;
    if (end_of(walk, block) == address + VT_AARCH64_INSN_SIZE && has_atom(walk, block))
        take(walk, block, taken);
    else
        mismatch(walk, "the trace branches where the code does not");
}

void vt_etm_exception(struct vt_etm_walk *walk, struct vt_etm_exception exception)
{
    uint64_t return_address = exception.return_address;

    /* Where nothing ran, there need be no code: a fetch from a bad address faults, for one. */
    if (walk->state != VT_ETM_RUNNING && walk->has_address && walk->address == return_address &&
        !has_code(walk, return_address)) {
        vt_etm_abandon(walk);
        return;
    }

    const struct vt_block *block = settle(walk);

    walk->exception = exception;
    while (block && !has_atom(walk, block) && end_of(walk, block) <= return_address) {
        if (block->kind == VT_INSN_SYSCALL && end_of(walk, block) == return_address) {
            walk->state = VT_ETM_CALLED_OUT;
            return;
        }
        block = pass(walk, block);
    }
    if (!block)
        return;
    if (return_address >= vt_track_address(walk->track) && return_address < end_of(walk, block) &&
        vt_track_run_to(walk->track, return_address))
        walk->state = VT_ETM_INTERRUPTED;
    else
        mismatch(walk, "an exception lies beyond a branch that did not run");
    if (walk->state == VT_ETM_INTERRUPTED)
        next_block(walk);
}

void vt_etm_timestamp(struct vt_etm_walk *walk, uint64_t timestamp)
{
    if (walk->stream->record.time_mult && timestamp)
        vt_track_time(walk->track, vt_stream_time(walk->stream, timestamp));
}
