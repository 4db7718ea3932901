#include "collector/soft/quick.h"

/* The last store may be a whole register past the sample's end, and must stay in the slack. */
#define MAX_SAMPLE_SIZE (VT_SEGMENT_SLACK / 2)
#define PREFETCH_BYTES 1536

bool vt_quick_can_run(const struct vt_plan *plan)
{
    for (const struct vt_operand *operand = plan->operands;
         operand < plan->operands + plan->operand_count; operand++)
        if (operand->base >= VT_GENERAL_REGISTERS || operand->loads ||
            !vt_fits_32(operand->offsets[0]))
            return false;
    return plan->sample_size <= MAX_SAMPLE_SIZE;
}

void vt_quick_jump(struct vt_cache *cache, uint32_t word)
{
    struct vt_quick_jump jump = {word, vt_asm_jump(&cache->code, 0)};

    g_array_append_val(cache->quick_jumps, jump);
}

static unsigned encoding_of(unsigned dwarf_number)
{
    unsigned reg = 0;

    while (vt_dwarf_number(reg) != dwarf_number)
        reg++;
    return reg;
}

/* Operands are in order, so each store covers what the one before wrote past its size. */
static void store_operand(struct vt_asm *code, const struct vt_operand *operand)
{
    bool in_area = operand->base == VT_RCX || operand->base == VT_R11;

    if (in_area)
        vt_asm_from_area(code, VT_CX, VT_AREA_REGISTER(operand->base));
    vt_asm_sum(code, in_area ? VT_CX : encoding_of(operand->base), (int32_t)operand->offsets[0]);
    vt_asm_store_rcx(code, (int32_t)sizeof(uint32_t) + operand->sample_offset);
}

static void write_probe(struct vt_cache *cache, struct vt_quick_jump jump)
{
    struct vt_asm *code = &cache->code;
    const struct vt_word *word = &cache->words[jump.word];
    const struct vt_point *point = &cache->shared->points[jump.word];
    const struct vt_plan *plan = word->site->plan;
    int32_t size = (int32_t)(sizeof(uint32_t) + vt_sample_size(plan));
    uint32_t left = offsetof(struct vt_area, counters) + point->probe * sizeof(struct vt_counter) +
                    offsetof(struct vt_counter, due_in);
    uint32_t slow = vt_stub_sample(cache, vt_mark_at(word->address, word->remaining), jump.word);

    vt_asm_link(code, jump.displacement, code->at);
    vt_asm_second_log_byte(code);
    vt_asm_link_short(code, vt_asm_jrcxz(code), slow);
    vt_asm_sum(code, VT_LOG_REGISTER, size);
    vt_asm_second_byte(code);
    vt_asm_link_short(code, vt_asm_jrcxz(code), slow);
    vt_asm_ecx_from_area(code, left);
    vt_asm_link_short(code, vt_asm_jrcxz(code), slow);
    vt_asm_add(code, VT_CX, -1);
    vt_asm_ecx_to_area(code, left);

    vt_asm_store_word(code, VT_LOG_QUICK | jump.word);
    for (unsigned i = 0; i < plan->operand_count; i++)
        store_operand(code, &plan->operands[i]);
    vt_asm_add(code, VT_LOG_REGISTER, size);
    vt_asm_prefetch_log(code, PREFETCH_BYTES);
    vt_asm_jump(code, point->resume);
}

void vt_quick_finish(struct vt_cache *cache)
{
    for (guint i = 0; i < cache->quick_jumps->len; i++)
        write_probe(cache, g_array_index(cache->quick_jumps, struct vt_quick_jump, i));
    g_array_set_size(cache->quick_jumps, 0);
}
