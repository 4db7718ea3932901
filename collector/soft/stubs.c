#include "collector/soft/stubs.h"

#include "collector/soft/quick.h"

#define PLACE_OF(field)                                                                            \
    ((int32_t)offsetof(struct vt_shared, field) - (int32_t)offsetof(struct vt_shared, code))
#define AREA_RETURNS_BASE offsetof(struct vt_area, returns_base)
#define AREA_GUARD_FLAGS offsetof(struct vt_area, guard_flags)
#define PREFETCH_BYTES 1536
#define MAX_DEFAULT_PROBES (VT_MAX_PROBES - 12288)
#define AREA_RAX VT_AREA_REGISTER(VT_RAX)

static inline void mark_saved(struct vt_cache *cache, struct vt_mark mark)
{
    mark.rcx_saved = true;
    vt_cache_mark(cache, mark);
}

static uint32_t begin_saved(struct vt_cache *cache, enum vt_where where)
{
    mark_saved(cache, (struct vt_mark){.where = where});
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

    mark_saved(cache, mark);
    jump_to_runtime(cache, reason);
    return start;
}

void vt_stub_dispatch(struct vt_cache *cache)
{
    vt_asm_to_area(&cache->code, AREA_RAX, VT_AX);
    mark_saved(cache, (struct vt_mark){.where = VT_WHERE_TO_TARGET, .scratch = 1 + VT_AX});
    vt_asm_look_up(&cache->code,
                   PLACE_OF(lookup) + (int32_t)(cache->second * sizeof(*cache->shared->lookup)));
    vt_asm_from_area(&cache->code, VT_AX, AREA_RAX);
    vt_asm_jump_rcx(&cache->code);
}

static uint32_t pop_target(struct vt_cache *cache)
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

    cache->shared->watched_return = pop_target(cache);
    enter_runtime(cache, to_target, VT_REASON_RETURN);
}

void vt_stub_lookup(struct vt_cache *cache)
{
    cache->slow_return[cache->second] = pop_target(cache);
    cache->lookup[cache->second] = begin_saved(cache, VT_WHERE_TO_TARGET);
    vt_asm_low_half_of_area(&cache->code, VT_AREA_TARGET);
    vt_stub_dispatch(cache);
}

void vt_stub_begin(struct vt_cache *cache, struct vt_mark mark)
{
    mark.saves_first = true;
    mark_saved(cache, mark);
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

uint32_t vt_stub_log(struct vt_cache *cache, struct vt_word word)
{
    uint32_t id = vt_stub_append(cache, word);

    if (vt_cache_makes(cache, VT_SECOND_SILENT))
        return 0;
    /* vtrace read these lines last, so each store would wait for another core to give its copy up.
     */
    vt_asm_prefetch_log(&cache->code, PREFETCH_BYTES);
    vt_asm_second_log_byte(&cache->code);

    uint32_t full = vt_asm_jrcxz(&cache->code);

    cache->shared->points[id].resume = cache->code.at;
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
    uint32_t start = begin_saved(cache, VT_WHERE_AT_WORD);

    vt_asm_jump(&cache->code, cache->full);
    return start;
}

static void index_returns(struct vt_asm *code)
{
    vt_asm_from_area(code, VT_CX, AREA_RETURNS_BASE);
    vt_asm_merge_sp(code);
}

void vt_stub_keep_return(struct vt_cache *cache, struct vt_mark mark)
{
    mark.pushed = true;
    mark_saved(cache, mark);
    index_returns(&cache->code);
    /* Indexed by the slot of the original return address, which is one word up. */
    vt_asm_pop_indexed(&cache->code, 8 * 8);
    mark.pushed = false;
    mark_saved(cache, mark);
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
    vt_stub_keep_return(cache, vt_mark_to(label->address));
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
    mark_saved(cache, vt_mark_to(address));
    return full;
}

/* A real `ret`, to where the real `call` was, keeps the processor's return predictor right. */
void vt_stub_return(struct vt_cache *cache, struct vt_probe_stubs *probes, uint16_t extra)
{
    struct vt_asm *code = &cache->code;
    struct vt_mark mark = probes->mark;

    vt_stub_begin(cache, mark);
    vt_stub_count_probes(cache, probes);
    if (extra) {
        vt_asm_load(code, VT_SP);
        vt_asm_to_area(code, VT_AREA_TARGET, VT_CX);
        vt_asm_add(code, VT_SP, 8 + extra);
        begin_saved(cache, VT_WHERE_TO_TARGET);
        vt_asm_jump(code, cache->lookup[cache->second]);
        vt_stub_due_probes(cache, probes);
        return;
    }
    index_returns(code);
    vt_asm_load_indexed(code, 0);

    uint32_t unknown = vt_asm_jrcxz(code);

    vt_asm_push_rcx(code);
    mark.pushed = true;
    mark_saved(cache, mark);
    vt_asm_ret(code);
    vt_asm_link_short(code, unknown, begin_saved(cache, VT_WHERE_AT_RETURN));
    vt_asm_jump(code, cache->slow_return[cache->second]);
    vt_stub_due_probes(cache, probes);
}

/* Comparing needs the flags, so they wait in the area, by way of RAX. */
static void restore_flags(struct vt_cache *cache, struct vt_mark mark)
{
    mark.scratch = 1 + VT_AX;
    mark.flags_saved = true;
    mark_saved(cache, mark);
    vt_asm_from_area(&cache->code, VT_AX, AREA_GUARD_FLAGS);
    vt_asm_flags_from_ax(&cache->code);
    vt_asm_from_area(&cache->code, VT_AX, AREA_RAX);
    mark_saved(cache, vt_mark_to(mark.address));
}

static void compare_bytes(struct vt_cache *cache, uint64_t address, const uint8_t *bytes,
                          size_t size, uint32_t stale)
{
    struct vt_asm *code = &cache->code;
    struct vt_mark mark = vt_mark_to(address);
    size_t step = size >= 8 ? 8 : size >= 4 ? 4 : 1;

    vt_asm_to_area(code, AREA_RAX, VT_AX);
    mark.scratch = 1 + VT_AX;
    mark_saved(cache, mark);
    vt_asm_flags_to_ax(code);
    vt_asm_to_area(code, AREA_GUARD_FLAGS, VT_AX);
    mark.flags_saved = true;
    mark_saved(cache, mark);
    vt_asm_set(code, VT_CX, address);
    for (size_t done = 0; done < size; done += step) {
        size_t offset = MIN(done, size - step);

        vt_asm_compare(code, (int32_t)offset, bytes + offset, step);
        vt_asm_branch(code, VT_CONDITION_NOT_EQUAL, stale);
    }
    restore_flags(cache, mark);
}

void vt_stub_entries(struct vt_cache *cache, struct vt_label *label, struct vt_word word,
                     struct vt_probe_stubs *probes, const uint8_t *bytes, size_t guard)
{
    struct vt_asm *code = &cache->code;
    uint32_t stale = code->at, full = 0;

    if (guard) {
        restore_flags(cache, vt_mark_to(label->address));
        vt_stub_leave(cache, label->address, cache->link_miss);
    }
    label->check_entry = begin_saved(cache, VT_WHERE_TO_TARGET);
    vt_asm_from_area(code, VT_CX, VT_AREA_TARGET);
    vt_asm_zero_if_equal(code, label->address);
    label->check_passed = vt_asm_jrcxz(code);
    label->check_failed = vt_asm_jump(code, cache->lookup_miss);
    if (!guard) {
        full = vt_stub_full(cache);
        vt_stub_due_probes(cache, probes);
    }
    label->call_entry = code->at;
    vt_stub_keep_return(cache, vt_mark_to(label->address));
    label->jump_entry = code->at;
    vt_asm_link_short(code, label->check_passed, code->at);
    if (guard) {
        compare_bytes(cache, label->address, bytes, guard, stale);

        uint32_t over = vt_asm_short_jump(code);

        full = vt_stub_full(cache);
        vt_stub_due_probes(cache, probes);
        mark_saved(cache, vt_mark_to(label->address));
        vt_asm_link_short(code, over, code->at);
    }
    if (probes->wakes)
        vt_stub_leave(cache, label->address, cache->native);
    vt_asm_link_short(code, vt_stub_log(cache, word), full);
    vt_stub_count_probes(cache, probes);
    vt_stub_end(cache);
}

/* Most sites read the same few registers, and share their plans. VT_MAX_PLANS if there is no room.
 */
static uint32_t plan_index(struct vt_cache *cache, const struct vt_plan *plan)
{
    size_t size =
        offsetof(struct vt_plan, operands) + plan->operand_count * sizeof(*plan->operands);
    g_autoptr(GBytes) bytes = g_bytes_new(plan, size);
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(cache->plans, bytes));
    uint32_t index = known ? known - 1 : g_hash_table_size(cache->plans);

    if (!known && index < VT_MAX_PLANS) {
        cache->shared->plans[index] = *plan;
        g_hash_table_insert(cache->plans, g_steal_pointer(&bytes), GUINT_TO_POINTER(index + 1));
    }
    return index;
}

/* The index of @site's probe in this space, or -1 if there is no room for it. */
static int probe_index(struct vt_cache *cache, struct vt_soft_site *site, uint64_t bias)
{
    uint32_t index = cache->probe_count;
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(cache->probes, site));

    if (known && cache->shared->probes[known - 1].bias == bias)
        return (int)known - 1;

    uint32_t plan = site->plan ? plan_index(cache, site->plan) : VT_PLAN_SNAPSHOT;

    if (index >= (site->plan ? VT_MAX_PROBES : MAX_DEFAULT_PROBES) || plan == VT_MAX_PLANS) {
        cache->lacks_probes |= site->plan != NULL;
        return -1;
    }
    cache->shared->probes[index] = site->probe;
    cache->shared->probes[index].bias = bias;
    cache->shared->probes[index].plan = plan;
    g_hash_table_insert(cache->probes, site, GUINT_TO_POINTER(++cache->probe_count));
    return (int)index;
}

void vt_stub_add_probe(struct vt_cache *cache, struct vt_probe_stubs *stubs,
                       struct vt_soft_site *site, uint64_t bias)
{
    int index = probe_index(cache, site, bias);
    struct vt_word word = {.kind = VT_WORD_PROBE,
                           .address = stubs->mark.address,
                           .remaining = {stubs->mark.instructions, stubs->mark.branches},
                           .site = site};

    if (index < 0)
        return;
    stubs->probes[stubs->count].word = vt_cache_add_word(cache, word);
    cache->shared->points[stubs->probes[stubs->count++].word].probe = index;
}

static void join_probe_halves(struct vt_cache *cache, const struct vt_probe_stubs *stubs)
{
    for (unsigned i = 0; i < stubs->count; i++)
        if (stubs->probes[i].branch && stubs->probes[i].due)
            vt_asm_link_short(&cache->code, stubs->probes[i].branch, stubs->probes[i].due);
}

void vt_stub_count_probes(struct vt_cache *cache, struct vt_probe_stubs *stubs)
{
    struct vt_asm *code = &cache->code;

    for (unsigned i = 0; i < stubs->count; i++) {
        struct vt_point *point = &cache->shared->points[stubs->probes[i].word];
        uint32_t countdown =
            offsetof(struct vt_area, counters) + point->probe * sizeof(struct vt_counter);

        vt_asm_ecx_from_area(code, countdown);
        stubs->probes[i].branch = vt_asm_jrcxz(code);
        vt_asm_add(code, VT_CX, -1);
        vt_asm_ecx_to_area(code, countdown);
        point->resume = code->at;
    }
    join_probe_halves(cache, stubs);
}

uint32_t vt_stub_sample(struct vt_cache *cache, struct vt_mark mark, uint32_t word)
{
    return enter_runtime(cache, mark, word << VT_REASON_BITS | VT_REASON_SAMPLE);
}

void vt_stub_due_probes(struct vt_cache *cache, struct vt_probe_stubs *stubs)
{
    for (unsigned i = 0; i < stubs->count; i++) {
        uint32_t word = stubs->probes[i].word;

        stubs->probes[i].due = cache->code.at;
        if (cache->words[word].site->probe.quick) {
            mark_saved(cache, stubs->mark);
            vt_quick_jump(cache, word);
        } else {
            vt_stub_sample(cache, stubs->mark, word);
        }
    }
    join_probe_halves(cache, stubs);
}
