#include "collector/soft/translate.h"

#include "collector/soft/encoding.h"
#include "collector/soft/memory/logging.h"
#include "collector/soft/operand.h"
#include "collector/soft/quick.h"

#define LINE_SIZE 64
#define LONG_BRANCH_GROWTH 4

/* A displacement that waits for the end of the unit. */
struct fixup {
    enum {
        DONE,
        TO_BODY,
        TO_EXIT,
        TO_DISPATCH,
        JUMP_TO_LABEL,
        CALL_TO_LABEL
    } kind;
    uint32_t displacement;
    uint64_t to; /* an instruction's index, or a label's address */
};

struct translation {
    struct vt_unit *unit;
    struct vt_cache *cache;
    struct vt_asm *out;
    GArray *fixups;
    bool falls; /* the code so far runs on into what comes next */
    struct vt_registers registers;
    struct vt_logging logging;
};

/* Where a branch leads: in this unit, in another of its function, or to a label's entries. */
struct destination {
    uint64_t address;
    int32_t index;
    const struct vt_label *sibling;
};

static void add_fixup(struct translation *t, int kind, uint32_t displacement, uint64_t to)
{
    struct fixup fixup = {kind, displacement, to};

    g_array_append_val(t->fixups, fixup);
}

static struct destination destination(const struct translation *t, uint64_t address, int32_t index)
{
    return (struct destination){address, index,
                                index == VT_OUTSIDE ? vt_unit_sibling(t->unit, address) : NULL};
}

static struct destination next_of(const struct translation *t, const struct vt_unit_insn *insn)
{
    return destination(t, insn->address + insn->insn.size, insn->next);
}

static struct destination target_of(const struct translation *t, const struct vt_unit_insn *insn)
{
    return destination(t, insn->insn.target, insn->target);
}

static bool is_silent(const struct translation *t)
{
    return vt_cache_makes(t->cache, VT_SECOND_SILENT);
}

static bool is_near(struct destination to)
{
    return to.index != VT_OUTSIDE || to.sibling;
}

/* On the way to a label's entries, which log again, no path remains. */
static struct vt_word word_for(const struct translation *t, struct destination to)
{
    struct vt_word word = {.kind = VT_WORD_ARRIVED, .address = to.address};

    if (to.index != VT_OUTSIDE) {
        word.remaining = t->unit->insns[to.index].remaining;
        word.end_address = t->unit->insns[to.index].end_address;
    } else if (to.sibling) {
        word.remaining = to.sibling->remaining;
        word.end_address = to.sibling->end_address;
    }
    if (t->unit->code->excluded)
        word.remaining = (struct vt_remaining){.end = VT_END_DISABLED};
    word.lengthens = (int16_t)word.remaining.instructions;
    return word;
}

/* A return may lead into new code just as a jump to its entries does. */
static struct vt_word arrival_at(const struct translation *t, struct destination to)
{
    struct vt_word word = word_for(t, to);

    word.replaced_ns = t->unit->code->replaced_ns;
    return word;
}

/* Ends a stub. */
static void go(struct translation *t, struct destination to)
{
    if (!is_near(to)) {
        vt_asm_align_link(t->out);
        add_fixup(t, JUMP_TO_LABEL, vt_asm_jump(t->out, 0), to.address);
        return;
    }
    vt_stub_end(t->cache);

    uint32_t displacement = vt_asm_jump(t->out, to.sibling ? to.sibling->body : 0);

    if (!to.sibling)
        add_fixup(t, TO_BODY, displacement, to.index);
}

static void log_and_go(struct translation *t, struct vt_word word, struct destination to)
{
    uint32_t full = vt_stub_log(t->cache, word);

    go(t, to);
    vt_asm_link_short(t->out, full, vt_stub_full(t->cache));
}

/* Leaves the end of a default path, with RCX saved. */
static void arrive(struct translation *t, struct destination to)
{
    if (is_near(to))
        log_and_go(t, arrival_at(t, to), to);
    else
        go(t, to);
}

static void jump(struct translation *t, struct destination to)
{
    vt_stub_begin(t->cache, vt_mark_to(to.address));
    arrive(t, to);
}

/* With @falls_in, the target comes next. */
static void take_branch(struct translation *t, const struct vt_unit_insn *insn, bool falls_in)
{
    struct destination to = target_of(t, insn);
    struct vt_word word = word_for(t, to);
    struct vt_mark mark = vt_mark_at(insn->address, insn->remaining);

    if (!t->unit->code->excluded) {
        word.kind = VT_WORD_TAKEN;
        word.lengthens -= insn->remaining.instructions - 1;
        word.source_branches = insn->remaining.branches - 1;
    }
    mark.looped = vt_unit_is_loop(insn) && insn->shape.opcode != OP_JRCXZ;
    if (!insn->unchecked) {
        vt_stub_begin(t->cache, mark);
        log_and_go(t, word, to);
        return;
    }
    vt_cache_mark(t->cache, mark);
    vt_stub_append(t->cache, word);
    if (!falls_in)
        add_fixup(t, TO_BODY, vt_asm_jump(t->out, 0), to.index);
}

/* A backward branch is mostly taken, so its stub goes in line. */
static void emit_branch(struct translation *t, const struct vt_unit_insn *insn, int32_t index)
{
    uint32_t not_taken;

    if (vt_unit_is_loop(insn)) {
        struct vt_remaining after = {insn->remaining.instructions - 1,
                                     insn->remaining.branches - 1};

        vt_asm_bytes(t->out, insn->bytes, insn->insn.size);

        uint32_t taken = t->out->at - 1;

        vt_cache_mark(t->cache, vt_mark_at(insn->address + insn->insn.size, after));
        not_taken = vt_asm_short_jump(t->out);
        vt_asm_link_short(t->out, taken, t->out->at);
    } else if (is_silent(t) && insn->target != VT_OUTSIDE) {
        add_fixup(t, TO_BODY, vt_asm_branch(t->out, vt_unit_condition(insn), 0), insn->target);
        return;
    } else if (insn->insn.target <= insn->address) {
        not_taken = vt_asm_short_branch(t->out, vt_unit_condition(insn) ^ 1);
    } else {
        add_fixup(t, TO_EXIT, vt_asm_branch(t->out, vt_unit_condition(insn), 0), index);
        if (insn->unchecked)
            t->unit->insns[insn->target].exit = t->fixups->len;
        return;
    }
    take_branch(t, insn, false);
    vt_asm_link_short(t->out, not_taken, t->out->at);
}

/* The stack gets the original return address; the real call only primes the predictor. */
static void emit_call(struct translation *t, const struct vt_unit_insn *insn, int32_t index)
{
    bool direct = insn->insn.kind == VT_INSN_CALL;
    struct destination back = next_of(t, insn);
    struct vt_mark called = vt_mark_to(insn->insn.target);

    vt_stub_begin(t->cache, vt_mark_at(insn->address, insn->remaining));
    if (!direct)
        vt_operand_take_target(t->cache, insn);
    vt_asm_push_value(t->out, back.address);
    called.where = direct ? VT_WHERE_TO : VT_WHERE_TO_TARGET;
    called.rcx_saved = true;
    vt_cache_mark(t->cache, called);
    if (direct)
        vt_asm_align_link(t->out);
    add_fixup(t, direct ? CALL_TO_LABEL : TO_DISPATCH, vt_asm_call(t->out, 0), insn->insn.target);

    uint32_t full = vt_stub_check_return(t->cache, t->unit->code->group, back.address);

    if (back.index != index + 1) {
        arrive(t, back);
        return;
    }
    vt_asm_link_short(t->out, vt_stub_log(t->cache, arrival_at(t, back)), full);
    vt_stub_end(t->cache);
    t->falls = true;
}

static void emit_push(struct translation *t, const struct vt_unit_insn *insn)
{
    struct vt_mark mark = vt_mark_at(insn->address, insn->remaining);

    vt_stub_begin(t->cache, mark);
    vt_asm_push_value(t->out, insn->insn.target);
    mark.address = insn->insn.target;
    mark.instructions--;
    mark.rcx_saved = true;
    vt_cache_mark(t->cache, mark);
    vt_stub_end(t->cache);
}

static struct vt_probes probes_at(struct translation *t, enum vt_site_kind kind, uint64_t address,
                                  struct vt_remaining remaining)
{
    return vt_probes_at(t->cache, t->unit->code, kind, vt_mark_at(address, remaining));
}

static void emit_inside_probes(struct translation *t, const struct vt_unit_insn *insn)
{
    struct vt_probes probes = probes_at(t, VT_SITE_INSIDE, insn->address, insn->remaining);

    if (!probes.count)
        return;
    vt_registers_swap_r11(&t->registers, false, probes.mark);
    vt_cache_mark(t->cache, probes.mark);

    uint32_t over = vt_asm_short_jump(t->out);

    vt_probes_due(t->cache, &probes);
    vt_asm_link_short(t->out, over, t->out->at);
    vt_stub_begin(t->cache, probes.mark);
    vt_probes_count(t->cache, &probes);
    vt_stub_end(t->cache);
    t->registers.copying = false;
}

static void emit_logging(struct translation *t, const struct vt_unit_insn *insn)
{
    if (!vt_logging_prepare(&t->logging, t->unit->code, insn))
        return;
    vt_registers_swap_r11(&t->registers, false, vt_mark_at(insn->address, insn->remaining));
    vt_logging_before(&t->logging, t->unit->code);
}

static void emit_return(struct translation *t, const struct vt_unit_insn *insn)
{
    struct vt_probes probes = probes_at(t, VT_SITE_RETURN, insn->address, insn->remaining);

    vt_stub_return(t->cache, &probes, vt_unit_dropped_bytes(insn));
}

/* Goes on along the default path, or leaves it at its end. */
static void flow_to(struct translation *t, int32_t index, struct destination to)
{
    if (t->unit->insns[index].ends) {
        jump(t, to);
        t->registers.copying = false;
    } else if (to.index != index + 1) {
        vt_cache_mark(t->cache, vt_mark_at(to.address, t->unit->insns[to.index].remaining));
        add_fixup(t, TO_BODY, vt_asm_jump(t->out, 0), to.index);
        t->registers.copying = false;
    } else {
        t->falls = true;
    }
}

static void emit_control(struct translation *t, const struct vt_unit_insn *insn, int32_t index)
{
    struct vt_mark here = vt_mark_at(insn->address, insn->remaining);

    if (insn->shape.native) {
        vt_stub_begin(t->cache, vt_mark_to(insn->address));
        vt_stub_leave(t->cache, insn->address, t->cache->native);
    } else if (insn->insn.kind == VT_INSN_BRANCH) {
        vt_registers_begin_copy(&t->registers, insn);
        emit_branch(t, insn, index);
        flow_to(t, index, next_of(t, insn));
    } else if (vt_unit_is_push(insn)) {
        emit_push(t, insn);
        flow_to(t, index, next_of(t, insn));
    } else if (insn->insn.kind == VT_INSN_JUMP) {
        flow_to(t, index, target_of(t, insn));
    } else if (insn->insn.kind == VT_INSN_INDIRECT_JUMP) {
        vt_stub_begin(t->cache, here);
        vt_operand_take_target(t->cache, insn);
        vt_asm_low_half(t->out, VT_CX);
        vt_stub_dispatch(t->cache);
    } else if (insn->insn.kind == VT_INSN_RETURN) {
        emit_return(t, insn);
    } else if (insn->insn.kind == VT_INSN_SYSCALL) {
        vt_stub_syscall(t->cache, here, insn->address + insn->insn.size);
    } else {
        emit_call(t, insn, index);
    }
    t->registers.copying = false;
}

static struct vt_mark mark_after(const struct vt_unit_insn *insn)
{
    return vt_mark_at(
        insn->address + insn->insn.size,
        (struct vt_remaining){insn->remaining.instructions - 1, insn->remaining.branches});
}

static void emit_plain(struct translation *t, const struct vt_unit_insn *insn, int32_t index)
{
    vt_registers_copy(&t->registers, insn, t->unit->code->view);
    if (t->cache->owes_from) {
        vt_registers_swap_r11(&t->registers, false, mark_after(insn));
        vt_logging_after(&t->logging, mark_after(insn));
    }
    /* The program keeps R11 from its first use to the end of the basic block. */
    if (t->registers.r11_live &&
        (insn->ends || insn->next != index + 1 || t->unit->insns[insn->next].label))
        vt_registers_swap_r11(&t->registers, false, mark_after(insn));
    flow_to(t, index, next_of(t, insn));
}

/* A short loop may take a fifth longer if it lies across two cache lines. */
static void align_loop(struct translation *t, const struct vt_unit_insn *insn)
{
    if (t->out->at % LINE_SIZE + insn->loop_size + LONG_BRANCH_GROWTH <= LINE_SIZE)
        return;
    vt_cache_mark(t->cache, vt_mark_at(insn->address, insn->remaining));

    uint32_t over = vt_asm_short_jump(t->out);

    vt_asm_align(t->out, LINE_SIZE);
    vt_asm_link_short(t->out, over, t->out->at);
    t->registers.copying = false;
}

static void emit_insn(struct translation *t, int32_t index)
{
    struct vt_unit_insn *insn = &t->unit->insns[index];
    bool plain = !insn->shape.native &&
                 (insn->insn.kind == VT_INSN_PLAIN || insn->insn.kind == VT_INSN_TRAP);

    if (insn->exit && !t->falls) {
        struct fixup *exit = &g_array_index(t->fixups, struct fixup, insn->exit - 1);

        exit->kind = DONE;
        vt_asm_link(t->out, exit->displacement, t->out->at);
        take_branch(t, &t->unit->insns[exit->to], true);
    }
    if (insn->loop_size && is_silent(t))
        align_loop(t, insn);
    insn->body = t->out->at;
    t->falls = false;
    if (t->unit->code->sites && vt_sites_are_inside(t->unit->code->sites))
        emit_inside_probes(t, insn);
    if (vt_cache_makes(t->cache, VT_SECOND_DETAILED) || t->unit->code->allocates)
        emit_logging(t, insn);
    if (plain) {
        emit_plain(t, insn, index);
        return;
    }
    vt_registers_swap_r11(&t->registers, false, vt_mark_at(insn->address, insn->remaining));
    emit_control(t, insn, index);
    if (insn->insn.kind != VT_INSN_BRANCH || vt_unit_is_loop(insn))
        t->registers.rcx = VT_RCX_LIVE;
}

static void apply_fixup(struct translation *t, struct fixup fixup)
{
    struct vt_mark to_target = {.where = VT_WHERE_TO_TARGET};

    switch (fixup.kind) {
    case DONE:
        break;
    case TO_BODY:
        vt_asm_link(t->out, fixup.displacement, t->unit->insns[fixup.to].body);
        break;
    case TO_EXIT:
        vt_asm_link(t->out, fixup.displacement, t->out->at);
        take_branch(t, &t->unit->insns[fixup.to], false);
        break;
    case TO_DISPATCH:
        vt_asm_link(t->out, fixup.displacement, t->out->at);
        vt_stub_keep_return(t->cache, t->cache->second, to_target);
        vt_asm_low_half_of_area(t->out, VT_AREA_TARGET);
        vt_stub_dispatch(t->cache);
        break;
    default:
        vt_cache_link(t->cache, t->unit->code->group, fixup.displacement,
                      fixup.kind == CALL_TO_LABEL ? VT_LINK_CALL : VT_LINK_JUMP,
                      vt_cache_label(t->cache, fixup.to));
    }
}

static void claim(struct vt_cache *cache, struct vt_group *group, struct vt_body body)
{
    struct vt_label *label = vt_cache_label(cache, body.address);

    if (label->group)
        return;
    label->group = group;
    label->remaining = body.remaining;
    label->end_address = body.end_address;
    label->body = body.place;
    g_ptr_array_add(group->labels, label);
}

static void keep_bodies(const struct vt_unit *unit, struct vt_label *entry)
{
    GArray *unclaimed = unit->cache->unclaimed;

    entry->first_unclaimed = unclaimed->len;
    for (const struct vt_unit_insn *insn = unit->insns; insn < unit->insns + unit->count; insn++) {
        struct vt_body body = {insn->address, insn->end_address, insn->remaining, insn->body};

        if (insn->label && unit->alone && insn > unit->insns)
            g_array_append_val(unclaimed, body);
        else if (insn->label)
            claim(unit->cache, unit->code->group, body);
    }
    entry->unclaimed = unclaimed->len - entry->first_unclaimed;
}

/* For a way into the middle of @code's function. */
static void claim_the_rest(struct vt_cache *cache, const struct vt_code *code)
{
    struct vt_label *entry =
        code->function ? vt_cache_find_label(cache, code->file_address + code->function->entry)
                       : NULL;

    for (; entry && entry->unclaimed; entry->unclaimed--)
        claim(cache, entry->group,
              g_array_index(cache->unclaimed, struct vt_body, entry->first_unclaimed++));
}

static void emit_entries(struct translation *t, struct vt_label *label, struct destination to,
                         size_t guard)
{
    struct vt_word word = arrival_at(t, to);
    struct vt_probes probes = probes_at(t, VT_SITE_ENTRY, word.address, word.remaining);

    vt_stub_entries(t->cache, label, word, &probes, t->unit->code->bytes, guard);
}

static void emit_unit(struct translation *t, struct vt_regions *regions, struct vt_label *label)
{
    struct vt_unit *unit = t->unit;
    size_t guard = 0;

    vt_unit_scan(unit, unit->code, label->address);
    if (!unit->code->stable) {
        const struct vt_unit_insn *last = &unit->insns[unit->count - 1];

        guard = last->address + MAX(last->insn.size, 1) - label->address;
        vt_regions_pin(regions, unit->code, guard);
    }
    emit_entries(t, label, destination(t, label->address, 0), guard);
    for (int32_t i = 0; i < unit->count; i++)
        emit_insn(t, i);
    for (guint i = 0; i < t->fixups->len; i++)
        apply_fixup(t, g_array_index(t->fixups, struct fixup, i));
    keep_bodies(unit, label);
}

static void emit(struct vt_unit *unit, struct vt_regions *regions, struct vt_code *code,
                 struct vt_label *label)
{
    g_autoptr(GArray) fixups = g_array_new(FALSE, FALSE, sizeof(struct fixup));
    struct translation t = {unit,   unit->cache,         &unit->cache->code,
                            fixups, .registers = {unit}, .logging = {unit->cache, &t.registers}};

    unit->code = code;
    code->allocates = t.cache->second_kind == VT_SECOND_DETAILED && vt_logging_is_allocator(code);
    /* Not into a cache line that a thread is running, which would flush its pipeline. */
    vt_asm_align(t.out, LINE_SIZE);
    if (!label->group && code->stable && !vt_code_is_entry(code, label->address))
        claim_the_rest(t.cache, code);
    if (label->group) {
        emit_entries(&t, label, (struct destination){label->address, VT_OUTSIDE, label}, 0);
        vt_asm_jump(t.out, label->body);
    } else {
        emit_unit(&t, regions, label);
    }
    vt_quick_finish(t.cache);
    vt_cache_relink(t.cache, label);
}

uint32_t vt_translate(struct vt_unit *unit, struct vt_regions *regions, pid_t tid, uint64_t address,
                      bool indirect, GError **error)
{
    struct vt_cache *cache = unit->cache;
    struct vt_code code;

    if (!vt_cache_has_room(cache)) {
        vt_fail(error, VT_ERROR_LIMIT, "its translated code filled the %d MiB cache",
                VT_CODE_SIZE >> 20);
        return 0;
    }
    if (!vt_regions_code(regions, tid, address, &code, error))
        return cache->native;

    struct vt_label *label = vt_cache_label(cache, address);

    if (label->group && label->group->bytes && !vt_regions_is_current(regions, label->group))
        vt_cache_drop_group(cache, label->group);
    if (!label->jump_entry)
        emit(unit, regions, &code, label);
    if (cache->lacks_probes)
        vt_fail(error, VT_ERROR_LIMIT, "it has more probes than the cache can hold");
    if (indirect)
        vt_cache_list(cache, label);
    return label->jump_entry;
}
