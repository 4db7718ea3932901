#include "collector/soft/hot/shortcut.h"

#include "collector/soft/effect.h"
#include "collector/soft/operand.h"
#include "collector/soft/registers.h"
#include "collector/soft/shapes.h"
#include "collector/soft/stubs.h"

struct exit {
    enum exit_kind {
        EXIT_BRANCH, /* it goes the other way */
        EXIT_DUE,    /* before an instruction whose probe is due */
        EXIT_TARGET, /* before an indirect branch to somewhere else */
    } kind;
    const struct vt_leg *leg;
    uint32_t step;
    uint32_t displacement;
    struct vt_registers registers;
};

struct link {
    uint32_t displacement;
    enum vt_link_kind kind;
    uint64_t address;
};

struct shortcut {
    struct vt_cache *cache;
    struct vt_shapes *shapes;
    struct vt_asm *out;
    uint32_t step; /* the word whose path the code so far is on */
    struct vt_registers registers;
    GArray *exits;
    GArray *links;
};

static bool ends_step(const struct vt_leg *leg)
{
    return leg->taken || vt_insn_is_call(&leg->insn.insn) || vt_insn_is_indirect(&leg->insn.insn);
}

/* A step's path goes up to the first taken branch, call or return, over jumps of any direction. */
static void measure(struct vt_route *route)
{
    for (unsigned i = route->count; i--;) {
        struct vt_unit_insn *insn = &route->legs[i].insn;

        if (i + 1 == route->count || ends_step(&route->legs[i]) ||
            !vt_unit_continue_path(insn, &route->legs[i + 1].insn))
            vt_unit_end_path(insn);
    }
}

/* @word, with its own share of @lengthens, as the next in the chain. */
static struct vt_word chained(const struct shortcut *s, struct vt_word word)
{
    word.replaced_ns = s->cache->words[s->step].replaced_ns;
    word.lengthens = (int16_t)(word.lengthens + s->cache->words[s->step].lengthens);
    word.chained_to = s->cache->word_count - s->step;
    return word;
}

/* The word for the path from @insn, which follows the end of another. */
static struct vt_word step_to(const struct vt_unit_insn *insn, bool taken)
{
    return (struct vt_word){insn->address, insn->end_address, .remaining = insn->remaining,
                            .lengthens = (int16_t)insn->remaining.instructions,
                            .kind = taken ? VT_WORD_TAKEN : VT_WORD_ARRIVED};
}

static void begin_step(struct shortcut *s, struct vt_word word)
{
    s->step = vt_cache_add_word(s->cache, word);
    vt_cache_mark_step(s->cache, s->step);
}

/* Logs @word, under @here. Returns the branch that vt_stub_log() does. */
static uint32_t log_exit(struct shortcut *s, struct vt_mark here, struct vt_word word)
{
    vt_registers_swap_r11(&s->registers, false, here);
    vt_registers_take_rcx(&s->registers, here);

    uint32_t full = vt_stub_log(s->cache, chained(s, word));

    vt_effect_learn_chain(s->cache, s->cache->word_count - 1);
    s->cache->on_step = false;
    return full;
}

static void leave(struct shortcut *s, struct vt_mark here, struct vt_word word,
                  enum vt_link_kind kind)
{
    uint32_t full = log_exit(s, here, word);

    vt_asm_align_link(s->out);

    struct link link = {vt_asm_jump(s->out, 0), kind, word.address};

    g_array_append_val(s->links, link);
    vt_asm_link_short(s->out, full, vt_stub_full(s->cache));
}

/* Leaves the path just before @insn, and then looks up where that goes. */
static void leave_by_lookup(struct shortcut *s, const struct vt_unit_insn *insn)
{
    struct vt_word word = step_to(insn, false);
    struct vt_mark here = vt_registers_at(&s->registers, insn);

    word.kind = VT_WORD_PASSED;
    word.lengthens = 0;

    uint32_t full = log_exit(s, here, word);

    if (insn->insn.kind == VT_INSN_RETURN) {
        vt_stub_pop_target(s->cache);
    } else {
        if (vt_shapes_rcx_use(s->shapes, insn))
            vt_stub_end(s->cache);
        vt_operand_take_target(s->cache, insn);
    }
    if (insn->insn.kind == VT_INSN_INDIRECT_CALL) {
        vt_asm_push_value(s->out, insn->address + insn->insn.size);
        vt_stub_mark_saved(s->cache, (struct vt_mark){.where = VT_WHERE_TO_TARGET});
        vt_asm_low_half_of_area(s->out, VT_AREA_TARGET);
    } else {
        vt_stub_mark_saved(s->cache, insn->insn.kind == VT_INSN_RETURN
                                         ? (struct vt_mark){.where = VT_WHERE_TO_TARGET}
                                         : here);
        vt_asm_low_half(s->out, VT_CX);
    }
    vt_stub_dispatch(s->cache);
    vt_asm_link_short(s->out, full, vt_stub_full(s->cache));
}

static void add_exit(struct shortcut *s, enum exit_kind kind, const struct vt_leg *leg,
                     uint32_t displacement)
{
    struct exit exit = {kind, leg, s->step, displacement, s->registers};

    g_array_append_val(s->exits, exit);
}

static void emit_exit(struct shortcut *s, const struct exit *exit)
{
    const struct vt_unit_insn *insn = &exit->leg->insn;
    struct vt_word word = vt_word_stopping(insn->address, insn->remaining);

    vt_asm_link(s->out, exit->displacement, s->out->at);
    s->step = exit->step;
    s->registers = exit->registers;
    s->cache->swapped = s->registers.r11_live;
    vt_cache_mark_step(s->cache, s->step);
    if (exit->kind == EXIT_TARGET) {
        leave_by_lookup(s, insn);
        return;
    }
    if (exit->kind == EXIT_BRANCH) {
        word.address = exit->leg->taken ? insn->address + insn->insn.size : insn->insn.target;
        word.kind = exit->leg->taken ? VT_WORD_PASSED : VT_WORD_TAKEN;
        word.lengthens++;
        word.source_branches--;
    }
    leave(s, vt_registers_at(&s->registers, insn), word,
          exit->kind == EXIT_DUE ? VT_LINK_LONG_WAY : VT_LINK_JUMP);
}

/* Goes on only if the indirect branch @leg, which has done nothing yet, leads where it should. */
static void check_target(struct shortcut *s, const struct vt_leg *leg)
{
    const struct vt_unit_insn *insn = &leg->insn;

    vt_registers_prepare(&s->registers, insn);
    vt_registers_take_rcx(&s->registers, vt_registers_at(&s->registers, insn));
    if (insn->insn.kind == VT_INSN_RETURN)
        vt_asm_load(s->out, VT_SP);
    else
        vt_operand_load_target(s->out, insn);
    vt_asm_zero_if_equal(s->out, leg->to);

    uint32_t passed = vt_asm_jrcxz(s->out);

    add_exit(s, EXIT_TARGET, leg, vt_asm_jump(s->out, 0));
    vt_asm_link_short(s->out, passed, s->out->at);
}

static void push_return_address(struct shortcut *s, const struct vt_unit_insn *insn)
{
    uint64_t address = insn->address + insn->insn.size;

    if (vt_fits_32((int64_t)address))
        vt_registers_mark(&s->registers, vt_registers_at(&s->registers, insn));
    else
        vt_registers_take_rcx(&s->registers, vt_registers_at(&s->registers, insn));
    vt_asm_push_value(s->out, address);
}

static void emit_leg(struct shortcut *s, const struct vt_leg *leg)
{
    const struct vt_unit_insn *insn = &leg->insn;

    if (insn->insn.kind == VT_INSN_PLAIN) {
        vt_registers_copy(&s->registers, insn, leg->view);
        return;
    }
    if (insn->insn.kind == VT_INSN_BRANCH) {
        vt_registers_begin_copy(&s->registers, insn);
        add_exit(s, EXIT_BRANCH, leg,
                 vt_asm_branch(s->out, vt_unit_condition(insn) ^ leg->taken, 0));
    }
    if (vt_insn_is_indirect(&insn->insn))
        check_target(s, leg);
    if (insn->insn.kind == VT_INSN_RETURN)
        vt_asm_pop_rcx(s->out);
    if (vt_insn_is_call(&insn->insn))
        push_return_address(s, insn);
    s->registers.copying = false;
}

static void emit_route(struct shortcut *s, const struct vt_route *route)
{
    const struct vt_leg *last = &route->legs[route->count - 1];

    s->step = vt_cache_add_word(s->cache, (struct vt_word){route->legs[0].insn.address,
                                                           .kind = VT_WORD_ARRIVED,
                                                           .replaced_ns = route->replaced_ns});
    begin_step(s, chained(s, step_to(&route->legs[0].insn, false)));
    for (const struct vt_leg *leg = route->legs; leg <= last; leg++) {
        leg->group->in_shortcuts = true;
        if (leg->probes.count) {
            vt_registers_take_rcx(&s->registers, vt_registers_at(&s->registers, &leg->insn));
            add_exit(s, EXIT_DUE, leg, vt_probes_count_or_leave(s->cache, &leg->probes));
        }
        if (!leg->to) {
            leave_by_lookup(s, &leg->insn);
            return;
        }
        emit_leg(s, leg);
        if (leg->insn.ends && leg < last) {
            begin_step(s, chained(s, step_to(&leg[1].insn, leg->taken)));
            s->registers.copying = false;
        }
    }

    struct vt_unit_insn after = {last->to};

    begin_step(s, chained(s, step_to(&after, last->taken)));
    leave(s, vt_registers_at(&s->registers, &after),
          vt_word_stopping(after.address, after.remaining), VT_LINK_JUMP);
}

void vt_shortcut_emit(struct vt_unit *unit, struct vt_route *route)
{
    struct vt_cache *cache = unit->cache;
    g_autoptr(GArray) exits = g_array_new(FALSE, FALSE, sizeof(struct exit));
    g_autoptr(GArray) links = g_array_new(FALSE, FALSE, sizeof(struct link));
    struct shortcut s = {cache,          unit->shapes,
                         &cache->code,   .registers = {unit, VT_RCX_SAVED},
                         .exits = exits, .links = links};
    struct vt_label *label = vt_cache_label(cache, route->legs[0].insn.address);
    struct vt_label *entries = vt_cache_add_shortcut(cache, label);

    measure(route);
    vt_asm_align(s.out, 64);
    vt_stub_check_entry(cache, entries);
    vt_stub_direct_entries(cache, entries);
    emit_route(&s, route);
    for (guint i = 0; i < exits->len; i++)
        emit_exit(&s, &g_array_index(exits, struct exit, i));
    for (guint i = 0; i < links->len; i++) {
        const struct link *link = &g_array_index(links, struct link, i);

        vt_cache_link(cache, entries->group, link->displacement, link->kind,
                      vt_cache_label(cache, link->address));
    }
    vt_cache_relink(cache, label);
    if (label->listed)
        vt_cache_list(cache, label);
}

void vt_shortcut_divert(struct vt_cache *cache, struct vt_group *group, uint32_t id)
{
    const struct vt_word *word = &cache->words[id];
    struct vt_asm *out = &cache->code;

    vt_asm_align(out, 64);

    uint32_t start = out->at;

    vt_stub_mark_saved(cache, (struct vt_mark){.where = VT_WHERE_AT_WORD});

    uint32_t full = vt_stub_log(cache, vt_word_stopping(word->address, word->remaining));

    vt_asm_align_link(out);

    uint32_t displacement = vt_asm_jump(out, 0);

    vt_asm_link_short(out, full, vt_stub_full(cache));
    vt_cache_link(cache, group, displacement, VT_LINK_JUMP, vt_cache_label(cache, word->address));
    vt_stub_divert(cache, id, start);
}
