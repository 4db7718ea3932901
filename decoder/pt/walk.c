#include "decoder/pt/walk.h"

#include <inttypes.h>

#define HARDWARE_RETURNS 64

void vt_returns_empty(struct vt_returns *returns)
{
    returns->top = returns->stack + VT_RETURNS_SIZE / 2;
    memset(returns->stack, 0, (returns->top - returns->stack) * sizeof(*returns->stack));
}

bool vt_returns_make_room(struct vt_returns *returns)
{
    uint16_t kept[HARDWARE_RETURNS];
    size_t depth = returns->top - returns->stack;

    if (depth >= VT_RETURNS_MARGIN && depth <= VT_RETURNS_SIZE - VT_RETURNS_MARGIN)
        return false;
    memcpy(kept, returns->top - HARDWARE_RETURNS, sizeof(kept));
    vt_returns_empty(returns);
    memcpy(returns->top - HARDWARE_RETURNS, kept, sizeof(kept));
    memcpy(returns->unnumbered + VT_RETURNS_SIZE / 2 - HARDWARE_RETURNS,
           returns->unnumbered + depth - HARDWARE_RETURNS, HARDWARE_RETURNS * sizeof(uint64_t));
    return true;
}

static void make_room(struct vt_track *track, struct vt_returns *returns)
{
    size_t depth = returns->top - returns->stack;

    if (depth < VT_RETURNS_MARGIN / 2 || depth > VT_RETURNS_SIZE - VT_RETURNS_MARGIN / 2) {
        vt_returns_make_room(returns);
        vt_track_release(track, 0);
    }
}

/* Notes the call that ends the track's block, if there is one. */
static void push_call(struct vt_track *track, struct vt_returns *returns)
{
    uint64_t address = track->address + track->block->size;

    if (!returns || !vt_block_info(track->block)->calls)
        return;

    uintptr_t number = (uintptr_t)vt_dict_get(&returns->numbers->by_address, address, 0);

    make_room(track, returns);
    if (!number && returns->numbers->addresses->len < VT_UNNUMBERED) {
        number = returns->numbers->addresses->len;
        g_array_append_val(returns->numbers->addresses, address);
        vt_dict_put(&returns->numbers->by_address, address, 0, number);
    } else if (!number) {
        number = VT_UNNUMBERED;
        returns->unnumbered[returns->top - returns->stack] = address;
        vt_track_release(track, 0);
    }
    *returns->top++ = number;
}

static uint64_t pop(struct vt_pt_walk *walk, bool relied_on)
{
    struct vt_returns *returns = &walk->returns;

    make_room(walk->track, returns);

    uint16_t number = *--returns->top;

    if (number == VT_UNNUMBERED) {
        vt_track_release(walk->track, 0);
        return returns->unnumbered[returns->top - returns->stack];
    }
    if (returns->top < returns->lowest) {
        returns->lowest = returns->top;
        if (relied_on && returns->base - returns->top <= VT_TOP_RETURNS)
            returns->used[VT_TOP_RETURNS - (returns->base - returns->top)] = number;
    }
    return g_array_index(returns->numbers->addresses, uint64_t, number);
}

static void forget(struct vt_pt_walk *walk)
{
    walk->bit_count = 0;
    walk->expect = VT_PT_EXPECT_ANY;
    vt_returns_empty(&walk->returns);
}

void vt_pt_walk_reset(struct vt_pt_walk *walk, struct vt_return_numbers *numbers)
{
    walk->returns.numbers = numbers;
    if (!numbers->addresses)
        numbers->addresses = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(uint64_t)), 1);
    walk->mode = 0;
    walk->confused = walk->unsure = walk->interrupted = false;
    walk->returns.base = walk->returns.lowest = walk->returns.stack;
    forget(walk);
}

void vt_return_numbers_clear(struct vt_return_numbers *numbers)
{
    vt_dict_clear(&numbers->by_address);
    g_clear_pointer(&numbers->addresses, g_array_unref);
}

/* Unless the track is off already, which has its own cause. */
static void confuse(struct vt_pt_walk *walk, const char *what)
{
    if (!walk->track->block)
        return;
    vt_track_gap(walk->track, "the trace does not match the code at 0x%" PRIx64 ": %s",
                 walk->track->address, what);
    walk->confused = true;
}

/* Follows one direct transfer. False if the track needs a decision, is off, or goes in circles. */
static bool follow(struct vt_track *track, struct vt_returns *returns, struct vt_cycle_guard *guard)
{
    if (!track->block || vt_block_decides(track->block) || vt_cycle_found(guard, track->address))
        return false;
    push_call(track, returns);
    vt_track_branch(track, true);
    return true;
}

/* The kind of the next decision; something else if there is none. */
static enum vt_insn_kind reach_decision(struct vt_pt_walk *walk)
{
    struct vt_cycle_guard guard = {0};

    while (follow(walk->track, &walk->returns, &guard))
        ;
    return walk->track->block ? walk->track->block->kind : VT_INSN_PLAIN;
}

static bool needs_address(enum vt_insn_kind kind)
{
    return kind == VT_INSN_INDIRECT_JUMP || kind == VT_INSN_INDIRECT_CALL ||
           kind == VT_INSN_SYSCALL || kind == VT_INSN_FAR;
}

static void lose_return(struct vt_pt_walk *walk)
{
    const struct vt_block *block = walk->track->block;
    uint64_t address = walk->track->address + vt_block_last(block) - block->offset;

    vt_track_leave(walk->track);
    vt_track_gap(walk->track, "the call that 0x%" PRIx64 " returns from is not in the trace",
                 address);
}

static void take_compressed_return(struct vt_pt_walk *walk)
{
    uint64_t address = pop(walk, true);

    if (address)
        vt_track_go(walk->track, address);
    else
        lose_return(walk);
}

static void use_bits(struct vt_pt_walk *walk)
{
    while (walk->bit_count) {
        enum vt_insn_kind kind = reach_decision(walk);
        bool taken = walk->bits >> (walk->bit_count - 1) & 1;

        if (needs_address(kind))
            return;
        walk->bit_count--;
        if (kind == VT_INSN_BRANCH)
            vt_track_branch(walk->track, taken);
        else if (kind == VT_INSN_RETURN && taken)
            take_compressed_return(walk);
        else
            confuse(walk, "it has a conditional branch");
    }
}

static void take_tnt(struct vt_pt_walk *walk, uint64_t payload)
{
    if (walk->bit_count)
        confuse(walk, "it lacks the target of a branch");
    walk->track->fell = false;
    if (!walk->track->block && !walk->track->lost) {
        vt_track_gap(walk->track, "the trace has branches while tracing is off");
        walk->confused = true;
    }
    walk->unsure = !walk->track->block;
    walk->bits = payload;
    walk->bit_count = walk->track->block ? 63 - __builtin_clzll(payload) : 0;
    use_bits(walk);
}

static void apply_mode(struct vt_pt_walk *walk)
{
    if (walk->mode)
        vt_track_mode(walk->track, walk->mode);
    walk->mode = 0;
}

/* After a gap, at the first packet that tells where the code is. */
static void resume(struct vt_pt_walk *walk, uint64_t address)
{
    forget(walk);
    apply_mode(walk);
    vt_track_begin(walk->track, address);
}

static void take_tip(struct vt_pt_walk *walk, uint64_t address)
{
    struct vt_track *track = walk->track;
    enum vt_pt_expect expect = walk->expect;

    walk->expect = VT_PT_EXPECT_ANY;
    if (track->block && (expect == VT_PT_EXPECT_HANDLER || expect == VT_PT_EXPECT_RESTART)) {
        apply_mode(walk);
        (expect == VT_PT_EXPECT_HANDLER ? vt_track_interrupt : vt_track_divert)(track, address);
        return;
    }

    enum vt_insn_kind kind = reach_decision(walk);

    if (kind == VT_INSN_RETURN && walk->unsure && walk->compresses) {
        lose_return(walk);
        resume(walk, address);
        return;
    }
    if (kind == VT_INSN_RETURN) {
        pop(walk, false);
    } else if (!needs_address(kind)) {
        confuse(walk, "it has an indirect branch");
        resume(walk, address);
        return;
    }
    push_call(track, &walk->returns);
    apply_mode(walk);
    vt_track_go(track, address);
    use_bits(walk);
}

static bool run_to(struct vt_pt_walk *walk, uint64_t address)
{
    struct vt_cycle_guard guard = {0};

    while (!vt_track_split(walk->track, address))
        if (!follow(walk->track, &walk->returns, &guard))
            return false;
    return true;
}

static void take_fup(struct vt_pt_walk *walk, uint64_t address)
{
    enum vt_pt_expect expect = walk->expect;

    if (expect == VT_PT_EXPECT_PSBEND) {
        /* Erratum SKD007 can hide an OVF in a CYC. */
        walk->confused |= walk->sync_ip != 0;
        walk->sync_ip = address;
        return;
    }
    if (expect != VT_PT_EXPECT_PLACE && (walk->bit_count || !run_to(walk, address)))
        confuse(walk, "it has an interrupt further on");
    if (walk->track->lost &&
        (expect == VT_PT_EXPECT_PLACE || !vt_track_retract(walk->track, address)))
        resume(walk, address);
    /* By erratum SKD022, a VM entry that did run may look interrupted. */
    walk->confused |= walk->track->block && walk->track->block->kind == VT_INSN_FAR &&
                      walk->track->block->size == 3;
    walk->expect = expect == VT_PT_EXPECT_PLACE   ? VT_PT_EXPECT_ANY
                   : expect == VT_PT_EXPECT_ABORT ? VT_PT_EXPECT_RESTART
                                                  : VT_PT_EXPECT_HANDLER;
}

bool vt_pt_disable(struct vt_track *track, struct vt_returns *returns, uint64_t target,
                   bool filtered)
{
    struct vt_cycle_guard guard = {0};

    do {
        const struct vt_block *block = track->block;

        if (!block)
            return true;
        if (target && (target != track->address || guard.moves) && vt_track_split(track, target)) {
            vt_track_stop(track);
            return true;
        }
        if (!target && block->flags & VT_INSN_SWITCHES_SPACE)
            break;
        if (target && block->kind != VT_INSN_PLAIN && filtered &&
            block->target - block->offset == target - track->address)
            break;
    } while (follow(track, returns, &guard));
    if (track->block && track->block->kind == VT_INSN_TRAP)
        return false;
    vt_track_leave(track);
    return true;
}

static void take_pgd(struct vt_pt_walk *walk, uint64_t address)
{
    walk->interrupted =
        walk->expect == VT_PT_EXPECT_HANDLER || walk->expect == VT_PT_EXPECT_RESTART;
    walk->expect = VT_PT_EXPECT_ANY;
    walk->unsure = false;
    if (walk->interrupted)
        vt_track_stop(walk->track);
    else if (walk->bit_count ||
             !vt_pt_disable(walk->track, &walk->returns, address, walk->filtered))
        confuse(walk, "it has tracing stop further on");
    walk->bit_count = 0;
}

/* The next packet but for padding and time, whose address, if it has one, becomes *@last_ip. */
static enum vt_pt_type peek(const uint8_t **at, const uint8_t *end, uint64_t *last_ip)
{
    struct vt_pt_packet packet;

    do {
        if (*at >= end)
            return VT_PT_BAD;
        packet = vt_pt_parse(*at);
        *at += packet.size;
    } while (packet.type == VT_PT_MODE || packet.type == VT_PT_OTHER);
    if (packet.compression)
        *last_ip = vt_pt_address(&packet, *last_ip);
    return packet.type;
}

/*
 * The kernel runs an instruction under a uprobe in a slot that no file holds, and traps again
 * straight after it. Skips the packets of that single step, if that is what starts at @slot.
 */
static bool skip_stepped(struct vt_pt_walk *walk, uint64_t slot)
{
    const uint8_t *at = walk->at;
    uint64_t last_ip = walk->last_ip;
    size_t size = 1;

    if (!walk->interrupted || vt_track_code(walk->track, slot, &size))
        return false;

    enum vt_pt_type first = peek(&at, walk->end, &last_ip);
    uint64_t target = last_ip;

    if (first == VT_PT_FUP ? last_ip - slot > VT_INSN_MAX_SIZE
                           : (first != VT_PT_TIP && first != VT_PT_TNT) ||
                                 peek(&at, walk->end, &last_ip) != VT_PT_FUP ||
                                 (first == VT_PT_TIP && last_ip != target))
        return false;
    if (peek(&at, walk->end, &last_ip) != VT_PT_PGD || at > walk->end)
        return false;
    if (first == VT_PT_TNT)
        pop(walk, false);
    walk->at = at;
    walk->last_ip = last_ip;
    if (first != VT_PT_FUP || target != slot)
        vt_track_mark(walk->track, (struct vt_mark){.kind = VT_MARK_STEPPED});
    return true;
}

static void take_pge(struct vt_pt_walk *walk, uint64_t address)
{
    struct vt_track *track = walk->track;

    walk->expect = VT_PT_EXPECT_ANY;
    /* Erratum BDM70: a PSB+ may tell the address of the TIP.PGE that follows it. */
    if (track->block && track->address == address)
        return;
    confuse(walk, "it has tracing start while it is on");
    if (track->lost) {
        resume(walk, address);
    } else if (!skip_stepped(walk, address)) {
        apply_mode(walk);
        vt_track_begin(track, address);
    }
}

static void take_mode(struct vt_pt_walk *walk, unsigned payload)
{
    enum {
        LEAF_EXEC,
        LEAF_TSX
    };

    if (payload >> 5 == LEAF_EXEC)
        walk->mode = payload & 1 ? 64 : payload & 2 ? 32 : 16;
    else if (payload >> 5 == LEAF_TSX && walk->expect != VT_PT_EXPECT_PSBEND)
        walk->expect = payload & 2 ? VT_PT_EXPECT_ABORT : VT_PT_EXPECT_PLACE;
}

static void take_psbend(struct vt_pt_walk *walk)
{
    struct vt_track *track = walk->track;

    walk->expect = VT_PT_EXPECT_ANY;
    apply_mode(walk);
    if (!walk->sync_ip || walk->bit_count)
        confuse(walk, "it has a sync point that does not fit");
    if (walk->sync_ip && !track->block) {
        forget(walk);
        vt_track_sync(track, walk->sync_ip);
    }
}

static void take_value(struct vt_pt_walk *walk, const struct vt_pt_packet *packet)
{
    struct vt_track *track = walk->track;
    struct vt_cycle_guard guard = {0};

    while (track->block && !(track->block->flags & VT_INSN_WRITES_TRACE))
        if (!follow(track, &walk->returns, &guard))
            confuse(walk, "it has a ptwrite");
    vt_track_value(track, packet->payload, packet->size - 2);
    vt_track_branch(track, false);
}

static void take_address(struct vt_pt_walk *walk, const struct vt_pt_packet *packet)
{
    uint64_t address = packet->compression ? vt_pt_address(packet, walk->last_ip) : 0;

    if (packet->compression)
        walk->last_ip = address;
    if (packet->type == VT_PT_PGD)
        take_pgd(walk, address);
    else if (packet->type == VT_PT_FUP)
        take_fup(walk, address);
    else if (packet->type == VT_PT_PGE)
        take_pge(walk, address);
    else
        take_tip(walk, address);
}

void vt_pt_walk_packet(struct vt_pt_walk *walk)
{
    struct vt_pt_packet packet = vt_pt_parse(walk->at);

    walk->at += packet.size;
    if (walk->at > walk->end)
        packet = (struct vt_pt_packet){.type = VT_PT_PAD};
    switch (packet.type) {
    case VT_PT_TNT:
        take_tnt(walk, packet.payload);
        break;
    case VT_PT_TIP ... VT_PT_FUP:
        take_address(walk, &packet);
        break;
    case VT_PT_MODE:
        take_mode(walk, packet.payload);
        break;
    case VT_PT_PSB:
        walk->last_ip = walk->sync_ip = 0;
        walk->unsure = false;
        walk->expect = VT_PT_EXPECT_PSBEND;
        break;
    case VT_PT_PSBEND:
        take_psbend(walk);
        break;
    case VT_PT_OVF:
        if (walk->expect == VT_PT_EXPECT_PSBEND)
            take_psbend(walk);
        vt_track_gap(walk->track, VT_PT_OVERFLOW);
        forget(walk);
        walk->expect = VT_PT_EXPECT_PLACE;
        break;
    case VT_PT_PTW:
        take_value(walk, &packet);
        break;
    case VT_PT_BAD:
        vt_track_gap(walk->track, "the trace has a packet that is not valid");
        walk->confused = true;
        walk->at = vt_pt_find_psb(walk->at - packet.size + 1, walk->end);
        break;
    default:
        break;
    }
    if (packet.binds_fup)
        walk->expect = VT_PT_EXPECT_PLACE;
}
