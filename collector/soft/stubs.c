#include "collector/soft/stubs.h"

#define PLACE_OF(field)                                                                            \
    ((int32_t)offsetof(struct vt_shared, field) - (int32_t)offsetof(struct vt_shared, code))
#define AREA_RETURNS_BASE(second) offsetof(struct vt_area, returns_bases[second])
#define AREA_GUARD_FLAGS offsetof(struct vt_area, guard_flags)
#define AREA_GAP_LEFT offsetof(struct vt_area, gap_left)
#define PREFETCH_BYTES 1536
#define AREA_RAX VT_AREA_REGISTER(VT_RAX)

static uint32_t begin_saved(struct vt_cache *cache, enum vt_where where)
{
    vt_stub_mark_saved(cache, (struct vt_mark){.where = where});
    return cache->code.at;
}

static void jump_to_runtime(struct vt_cache *cache, uint32_t reason)
{
    vt_asm_set(&cache->code, VT_CX, reason);
    vt_asm_jump(&cache->code, PLACE_OF(runtime) + (int64_t)vt_runtime_header()->enter);
}

static uint32_t enter_runtime(struct vt_cache *cache, struct vt_mark mark, uint32_t reason)
{
    uint32_t start = cache->code.at;

    vt_stub_mark_saved(cache, mark);
    jump_to_runtime(cache, reason);
    return start;
}

void vt_stub_dispatch(struct vt_cache *cache)
{
    vt_asm_to_area(&cache->code, AREA_RAX, VT_AX);
    vt_stub_mark_saved(cache, (struct vt_mark){.where = VT_WHERE_TO_TARGET, .scratch = 1 + VT_AX});
    vt_asm_look_up(&cache->code,
                   PLACE_OF(lookup) + (int32_t)(cache->second * sizeof(*cache->shared->lookup)));
    vt_asm_from_area(&cache->code, VT_AX, AREA_RAX);
    vt_asm_jump_rcx(&cache->code);
}

uint32_t vt_stub_pop_target(struct vt_cache *cache)
{
    uint32_t start = begin_saved(cache, VT_WHERE_AT_RETURN);

    vt_asm_load(&cache->code, VT_SP);
    vt_asm_to_area(&cache->code, VT_AREA_TARGET, VT_CX);
    vt_asm_add(&cache->code, VT_SP, 8);
    return start;
}

void vt_stub_shared(struct vt_cache *cache)
{
    struct vt_mark to_target = {.where = VT_WHERE_TO_TARGET};

    cache->full = enter_runtime(cache, (struct vt_mark){.where = VT_WHERE_AT_WORD}, VT_REASON_FULL);
    cache->link_miss = enter_runtime(cache, to_target, VT_REASON_LINK);
    cache->lookup_miss = enter_runtime(cache, to_target, VT_REASON_LOOKUP);
    cache->native = enter_runtime(cache, to_target, VT_REASON_NATIVE);

    cache->shared->watched_return = vt_stub_pop_target(cache);
    enter_runtime(cache, to_target, VT_REASON_RETURN);
}

void vt_stub_lookup(struct vt_cache *cache)
{
    cache->slow_return[cache->second] = vt_stub_pop_target(cache);
    cache->lookup[cache->second] = begin_saved(cache, VT_WHERE_TO_TARGET);
    vt_asm_low_half_of_area(&cache->code, VT_AREA_TARGET);
    vt_stub_dispatch(cache);
}

void vt_stub_begin(struct vt_cache *cache, struct vt_mark mark)
{
    mark.saves_first = true;
    vt_stub_mark_saved(cache, mark);
    vt_asm_to_area(&cache->code, VT_AREA_RCX, VT_CX);
}

void vt_stub_end(struct vt_cache *cache)
{
    vt_asm_from_area(&cache->code, VT_CX, VT_AREA_RCX);
}

uint32_t vt_stub_append(struct vt_cache *cache, struct vt_word word)
{
    if (vt_cache_makes(cache, VT_SECOND_SILENT))
        return 0;

    struct vt_mark *mark = &cache->marks[cache->mark_count - 1];
    uint32_t id = vt_cache_add_word(cache, word);

    vt_asm_store_word(&cache->code, id);
    vt_asm_add(&cache->code, VT_LOG_REGISTER, sizeof(id));
    mark->commit = cache->code.at - mark->offset;
    return id;
}

/* Returns a short branch that is taken, with RCX zero, once the gap between two windows is over. */
static uint32_t count_gap(struct vt_asm *code, int32_t instructions)
{
    vt_asm_ecx_from_area(code, AREA_GAP_LEFT);
    vt_asm_add(code, VT_CX, -instructions);
    vt_asm_ecx_to_area(code, AREA_GAP_LEFT);
    vt_asm_low_half_of_area(code, AREA_GAP_LEFT + sizeof(uint16_t));
    return vt_asm_jrcxz(code);
}

uint32_t vt_stub_log(struct vt_cache *cache, struct vt_word word)
{
    uint32_t id = vt_stub_append(cache, word);

    if (vt_cache_makes(cache, VT_SECOND_SILENT))
        return 0;

    uint32_t gap_over = cache->on_step && cache->second_kind == VT_SECOND_DETAILED
                            ? count_gap(&cache->code, word.lengthens)
                            : 0;

    /* vtrace read these lines last, so each store would wait for another core to give its copy up.
     */
    vt_asm_prefetch_log(&cache->code, PREFETCH_BYTES);
    vt_asm_second_log_byte(&cache->code);
    vt_asm_link_short(&cache->code, gap_over, cache->code.at);

    uint32_t full = vt_asm_jrcxz(&cache->code);

    cache->shared->points[id].resume = cache->code.at;
    if (!cache->second && !cache->on_step && word.remaining.instructions)
        cache->spots[id].check = full;
    return full;
}

struct vt_point *vt_stub_visit(struct vt_cache *cache, struct vt_mark mark, uint32_t reason)
{
    struct vt_word word = {.kind = VT_WORD_PROBE,
                           .address = mark.address,
                           .remaining = {mark.instructions, mark.branches}};
    uint32_t id = vt_cache_add_word(cache, word);

    enter_runtime(cache, mark, id << VT_REASON_BITS | reason);
    cache->shared->points[id].resume = cache->code.at;
    return &cache->shared->points[id];
}

void vt_stub_check_room(struct vt_cache *cache, struct vt_mark mark)
{
    struct vt_asm *code = &cache->code;

    vt_asm_prefetch_log(code, PREFETCH_BYTES);
    vt_asm_second_log_byte(code);

    uint32_t full = vt_asm_jrcxz(code), over = vt_asm_short_jump(code);

    vt_asm_link_short(code, full, code->at);
    vt_stub_visit(cache, mark, VT_REASON_ROOM);
    vt_asm_link_short(code, over, code->at);
}

void vt_stub_swap_in(struct vt_cache *cache)
{
    vt_asm_to_area(&cache->code, VT_AREA_LOG, VT_LOG_REGISTER);
    vt_asm_from_area(&cache->code, VT_LOG_REGISTER, VT_AREA_R11);
    cache->swapped = true;
}

void vt_stub_swap_out(struct vt_cache *cache, bool changed)
{
    if (changed)
        vt_asm_to_area(&cache->code, VT_AREA_R11, VT_LOG_REGISTER);
    vt_asm_from_area(&cache->code, VT_LOG_REGISTER, VT_AREA_LOG);
    cache->swapped = false;
}

uint32_t vt_stub_full(struct vt_cache *cache)
{
    vt_asm_align_link(&cache->code);

    uint32_t start = begin_saved(cache, VT_WHERE_AT_WORD);

    vt_asm_jump(&cache->code, cache->full);
    return start;
}

/* The word's check for a full segment always succeeds, and leads to @place instead. */
void vt_stub_divert(struct vt_cache *cache, uint32_t id, uint32_t place)
{
    struct vt_spot *spot = &cache->spots[id];

    vt_asm_link(&cache->code, vt_asm_short_target(&cache->code, spot->check) + 1, place);
    vt_asm_always_branch(&cache->code, spot->check);
    spot->check = 0;
}

static void index_returns(struct vt_asm *code, bool second)
{
    vt_asm_from_area(code, VT_CX, AREA_RETURNS_BASE(second));
    vt_asm_merge_sp(code);
}

void vt_stub_keep_return(struct vt_cache *cache, bool second, struct vt_mark mark)
{
    mark.pushed = true;
    vt_stub_mark_saved(cache, mark);
    index_returns(&cache->code, second);
    /* Indexed by the slot of the original return address, which is one word up. */
    vt_asm_pop_indexed(&cache->code, 8 * 8);
    mark.pushed = false;
    vt_stub_mark_saved(cache, mark);
}

void vt_stub_leave(struct vt_cache *cache, uint64_t target, uint32_t shared_stub)
{
    vt_asm_set(&cache->code, VT_CX, target);
    vt_asm_to_area(&cache->code, VT_AREA_TARGET, VT_CX);
    vt_asm_jump(&cache->code, shared_stub);
}

void vt_stub_syscall(struct vt_cache *cache, struct vt_mark mark, uint64_t next)
{
    vt_stub_begin(cache, mark);
    vt_asm_set(&cache->code, VT_CX, next);
    vt_asm_to_area(&cache->code, VT_AREA_TARGET, VT_CX);
    jump_to_runtime(cache, VT_REASON_SYSCALL);
}

void vt_stub_ask(struct vt_cache *cache, struct vt_label *label)
{
    label->call_stub = cache->code.at;
    vt_stub_keep_return(cache, label->second, vt_mark_to(label->address));
    label->jump_stub = cache->code.at;
    vt_stub_leave(cache, label->address, cache->link_miss);
}

uint32_t vt_stub_check_return(struct vt_cache *cache, struct vt_group *group, uint64_t address)
{
    struct vt_asm *code = &cache->code;

    begin_saved(cache, VT_WHERE_AT_RETURN);
    vt_asm_load(code, VT_SP);
    vt_asm_zero_if_equal(code, address);

    uint32_t passed = vt_asm_jrcxz(code);

    g_array_append_val(group->return_checks, passed);
    vt_asm_jump(code, cache->slow_return[cache->second]);

    uint32_t full = vt_stub_full(cache);

    vt_asm_link_short(code, passed, begin_saved(cache, VT_WHERE_AT_RETURN));
    vt_asm_pop_rcx(code);
    vt_stub_mark_saved(cache, vt_mark_to(address));
    return full;
}

/* A real `ret`, to where the real `call` was, keeps the processor's return predictor right. */
void vt_stub_return(struct vt_cache *cache, struct vt_probes *probes, uint16_t extra)
{
    struct vt_asm *code = &cache->code;
    struct vt_mark mark = probes->mark;

    vt_stub_begin(cache, mark);
    vt_probes_count(cache, probes);
    if (extra) {
        vt_asm_load(code, VT_SP);
        vt_asm_to_area(code, VT_AREA_TARGET, VT_CX);
        vt_asm_add(code, VT_SP, 8 + extra);
        begin_saved(cache, VT_WHERE_TO_TARGET);
        vt_asm_jump(code, cache->lookup[cache->second]);
        vt_probes_due(cache, probes);
        return;
    }
    index_returns(code, cache->second);
    vt_asm_load_indexed(code, 0);

    uint32_t unknown = vt_asm_jrcxz(code);

    vt_asm_push_rcx(code);
    mark.pushed = true;
    vt_stub_mark_saved(cache, mark);
    vt_asm_ret(code);
    vt_asm_link_short(code, unknown, begin_saved(cache, VT_WHERE_AT_RETURN));
    vt_asm_jump(code, cache->slow_return[cache->second]);
    vt_probes_due(cache, probes);
}

/* Comparing needs the flags, so they wait in the area, by way of RAX. */
static void restore_flags(struct vt_cache *cache, struct vt_mark mark)
{
    mark.scratch = 1 + VT_AX;
    mark.flags_saved = true;
    vt_stub_mark_saved(cache, mark);
    vt_asm_from_area(&cache->code, VT_AX, AREA_GUARD_FLAGS);
    vt_asm_flags_from_ax(&cache->code);
    vt_asm_from_area(&cache->code, VT_AX, AREA_RAX);
    vt_stub_mark_saved(cache, vt_mark_to(mark.address));
}

static void compare_bytes(struct vt_cache *cache, uint64_t address, const uint8_t *bytes,
                          size_t size, uint32_t stale)
{
    struct vt_asm *code = &cache->code;
    struct vt_mark mark = vt_mark_to(address);
    size_t step = size >= 8 ? 8 : size >= 4 ? 4 : 1;

    vt_asm_to_area(code, AREA_RAX, VT_AX);
    mark.scratch = 1 + VT_AX;
    vt_stub_mark_saved(cache, mark);
    vt_asm_flags_to_ax(code);
    vt_asm_to_area(code, AREA_GUARD_FLAGS, VT_AX);
    mark.flags_saved = true;
    vt_stub_mark_saved(cache, mark);
    vt_asm_set(code, VT_CX, address);
    for (size_t done = 0; done < size; done += step) {
        size_t offset = MIN(done, size - step);

        vt_asm_compare(code, (int32_t)offset, bytes + offset, step);
        vt_asm_branch(code, VT_CONDITION_NOT_EQUAL, stale);
    }
    restore_flags(cache, mark);
}

void vt_stub_check_entry(struct vt_cache *cache, struct vt_label *label)
{
    struct vt_asm *code = &cache->code;

    label->check_entry = begin_saved(cache, VT_WHERE_TO_TARGET);
    vt_asm_from_area(code, VT_CX, VT_AREA_TARGET);
    vt_asm_zero_if_equal(code, label->address);
    label->check_passed = vt_asm_jrcxz(code);
    label->check_failed = vt_asm_jump(code, cache->lookup_miss);
}

void vt_stub_direct_entries(struct vt_cache *cache, struct vt_label *label)
{
    label->call_entry = cache->code.at;
    vt_stub_keep_return(cache, label->second, vt_mark_to(label->address));
    label->jump_entry = cache->code.at;
    vt_asm_link_short(&cache->code, label->check_passed, cache->code.at);
}

void vt_stub_entries(struct vt_cache *cache, struct vt_label *label, struct vt_word word,
                     struct vt_probes *probes, const uint8_t *bytes, size_t guard)
{
    struct vt_asm *code = &cache->code;
    uint32_t stale = code->at, full = 0;

    if (guard) {
        restore_flags(cache, vt_mark_to(label->address));
        vt_stub_leave(cache, label->address, cache->link_miss);
    }
    vt_stub_check_entry(cache, label);
    if (!guard) {
        full = vt_stub_full(cache);
        vt_probes_due(cache, probes);
    }
    vt_stub_direct_entries(cache, label);
    if (guard) {
        compare_bytes(cache, label->address, bytes, guard, stale);

        uint32_t over = vt_asm_short_jump(code);

        full = vt_stub_full(cache);
        vt_probes_due(cache, probes);
        vt_stub_mark_saved(cache, vt_mark_to(label->address));
        vt_asm_link_short(code, over, code->at);
    }
    if (probes->wakes)
        vt_stub_leave(cache, label->address, cache->native);
    cache->spots[cache->word_count].entry = !cache->second;
    vt_asm_link_short(code, vt_stub_log(cache, word), full);
    vt_probes_count(cache, probes);
    vt_stub_end(cache);
}

uint32_t vt_stub_sample(struct vt_cache *cache, struct vt_mark mark, uint32_t word)
{
    return enter_runtime(cache, mark, word << VT_REASON_BITS | VT_REASON_SAMPLE);
}
