#include "collector/soft/memory/logging.h"

#include <asm/hwcap2.h>
#include <sys/auxv.h>

#include "collector/soft/memory/moves.h"
#include "collector/soft/stubs.h"

#define TAG_SIZE 4
/* A move may write this far past its slice, and a branch's word and a pad may follow a record. */
#define ROOM (VT_SEGMENT_SLACK - 16 - 2 * 4)
#define AREA_RESULT_SLOT offsetof(struct vt_area, result_slot)
#define AREA_ADDRESS(index) (offsetof(struct vt_area, addresses) + sizeof(uint64_t) * (index))

_Static_assert(TAG_SIZE + VT_OPERANDS_MAX_SIZE <= ROOM, "a record fits in a segment's slack");

/* One with no size passes on what another has allocated. */
static const struct allocator {
    const char *symbol;
    int8_t size, count; /* registers */
    bool indirect;      /* it stores the block through its first argument, and returns 0 */
} allocators[] = {
    {"malloc", VT_DI, VT_NO_REGISTER},
    {"calloc", VT_SI, VT_DI},
    {"realloc", VT_SI, VT_NO_REGISTER},
    {"aligned_alloc", VT_SI, VT_NO_REGISTER},
    {"memalign", VT_SI, VT_NO_REGISTER},
    {"posix_memalign", VT_DX, VT_NO_REGISTER, true},
    {"valloc", VT_DI, VT_NO_REGISTER},
    {"_ZnwmSt11align_val_t", VT_DI, VT_NO_REGISTER},
    {"_Znwm", VT_DI, VT_NO_REGISTER},
    {"_Znam", VT_DI, VT_NO_REGISTER},
    {"xmalloc", VT_NO_REGISTER, VT_NO_REGISTER},
    {"g_malloc", VT_NO_REGISTER, VT_NO_REGISTER},
    {"g_malloc0", VT_NO_REGISTER, VT_NO_REGISTER},
};

static const struct allocator *allocator_of(const struct vt_code *code)
{
    if (!code->function || code->function->stub || !code->function->named)
        return NULL;

    const char *symbol = vt_image_function_symbol(code->image, code->function);

    if (!strstr(symbol, "alloc") && !strstr(symbol, "align") && !g_str_has_prefix(symbol, "_Zn"))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(allocators); i++)
        if (vt_image_function_matches(code->image, code->function, allocators[i].symbol))
            return &allocators[i];
    return NULL;
}

bool vt_logging_is_allocator(const struct vt_code *code)
{
    return allocator_of(code);
}

/* calloc() may end by jumping to memset(), whose first argument is then the block. */
static bool leaves_to_clear(const struct vt_code *code, const struct vt_unit_insn *insn)
{
    return insn->insn.kind == VT_INSN_JUMP && allocator_of(code)->count != VT_NO_REGISTER &&
           vt_image_function_at(code->image, insn->insn.target - code->file_address).function !=
               code->function;
}

static bool tells_allocation(const struct vt_code *code, const struct vt_unit_insn *insn)
{
    return code->allocates && (vt_code_is_entry(code, insn->address) ||
                               insn->insn.kind == VT_INSN_RETURN || leaves_to_clear(code, insn));
}

bool vt_logging_prepare(struct vt_logging *logging, const struct vt_code *code,
                        const struct vt_unit_insn *insn)
{
    logging->insn = insn;
    logging->operands.size = 0;
    if (insn->label) {
        logging->room = 0;
        logging->registers->rcx = VT_RCX_LIVE;
    }
    if (insn->shape.native)
        return false;
    if (vt_cache_makes(logging->cache, VT_SECOND_DETAILED))
        vt_operands_of(insn->bytes, insn->insn.size, &logging->operands);
    return logging->operands.size || tells_allocation(code, insn);
}

static struct vt_mark mark_of(const struct vt_logging *logging)
{
    struct vt_mark mark = vt_mark_at(logging->insn->address, logging->insn->remaining);

    mark.rcx_saved = mark.peeks = true;
    return mark;
}

/* Returns whether RCX is still the program's. */
static bool make_room(struct vt_logging *logging, uint32_t size)
{
    bool checks = TAG_SIZE + size > logging->room;

    if (checks) {
        vt_stub_check_room(logging->cache, mark_of(logging));
        logging->room = ROOM;
    }
    logging->room -= TAG_SIZE + size;
    return !checks;
}

static void commit(struct vt_asm *code, uint32_t tag, uint32_t size)
{
    vt_asm_store_word(code, tag);
    vt_asm_add(code, VT_LOG_REGISTER, (int32_t)(TAG_SIZE + size));
}

static void commit_operands(struct vt_logging *logging)
{
    uint32_t size = logging->operands.size;

    commit(&logging->cache->code,
           vt_operands_tag(vt_operands_key(logging->insn->address), size / 8), size);
}

static void log_general(struct vt_asm *code, unsigned reg, unsigned at, bool *rcx_intact)
{
    if (reg == VT_LOG_REGISTER || (reg == VT_CX && !*rcx_intact)) {
        vt_asm_from_area(code, VT_CX, VT_AREA_REGISTER(vt_dwarf_number(reg)));
        *rcx_intact = reg == VT_CX;
        reg = VT_CX;
    }
    vt_move_general(code, TAG_SIZE + at, reg);
}

static void log_register(struct vt_logging *logging, const struct vt_logged_register *reg,
                         bool *rcx_intact)
{
    struct vt_asm *code = &logging->cache->code;

    if (reg->file == VT_REGISTER_GENERAL)
        log_general(code, reg->number, reg->slice.at, rcx_intact);
    else if (reg->file == VT_REGISTER_MASK)
        vt_move_mask(code, TAG_SIZE + reg->slice.at, reg->number, reg->slice.size);
    else
        vt_move_vector(code, TAG_SIZE + reg->slice.at, reg->number, reg->slice.size,
                       logging->operands.legacy);
}

static uint64_t relative_address(const struct vt_logging *logging,
                                 const struct vt_memory_operand *memory)
{
    return logging->insn->address + logging->insn->insn.size + memory->displacement;
}

static void load_address(struct vt_logging *logging, const struct vt_memory_operand *memory,
                         bool rcx_intact)
{
    struct vt_cache *cache = logging->cache;
    bool swaps = memory->base == VT_LOG_REGISTER || memory->index == VT_LOG_REGISTER;

    if (memory->relative) {
        vt_asm_set(&cache->code, VT_CX, relative_address(logging, memory));
        return;
    }
    if (!rcx_intact && (memory->base == VT_CX || memory->index == VT_CX))
        vt_stub_end(cache);
    if (swaps) {
        vt_stub_swap_in(cache);
        vt_cache_mark(cache, mark_of(logging));
    }
    vt_move_address(&cache->code, memory);
    if (swaps) {
        vt_stub_swap_out(cache, false);
        vt_cache_mark(cache, mark_of(logging));
    }
}

/* Copies the operand at RCX, which area.addresses[@index] holds too if it takes several steps. */
static void log_value(struct vt_asm *code, const struct vt_memory_operand *memory, unsigned index,
                      struct vt_slice_of_record slice)
{
    for (unsigned done = 0; done < slice.size; done += sizeof(uint64_t)) {
        if (done)
            vt_asm_from_area(code, VT_CX, AREA_ADDRESS(index));
        vt_move_peek(code, memory->segment_prefix, done, MIN(slice.size, sizeof(uint64_t)));
        vt_move_general(code, TAG_SIZE + slice.at + done, VT_CX);
    }
}

static void log_lanes(struct vt_logging *logging, struct vt_mark mark,
                      struct vt_slice_of_record slice)
{
    struct vt_lanes lanes = logging->operands.lanes;

    lanes.values_word = slice.at / 8;
    memcpy(&vt_stub_visit(logging->cache, mark, VT_REASON_LANES)->probe, &lanes, sizeof(lanes));
}

static void log_memory(struct vt_logging *logging, unsigned index, bool rcx_intact)
{
    const struct vt_memory_operand *memory = &logging->operands.memory[index];
    struct vt_asm *code = &logging->cache->code;

    load_address(logging, memory, rcx_intact);
    if (memory->address.size)
        vt_move_general(code, TAG_SIZE + memory->address.at, VT_CX);
    if (memory->after.size || memory->segment.size || memory->before.size > sizeof(uint64_t))
        vt_asm_to_area(code, AREA_ADDRESS(index), VT_CX);
    if (memory->segment.size) {
        if (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE)
            vt_move_segment_base(code, memory->segment_prefix);
        else
            vt_asm_set(code, VT_CX, 0);
        vt_move_general(code, TAG_SIZE + memory->segment.at, VT_CX);
        vt_asm_from_area(code, VT_CX, AREA_ADDRESS(index));
    }
    if (memory->form == VT_FORM_LANES && memory->before.size)
        log_lanes(logging, mark_of(logging), memory->before);
    else
        log_value(code, memory, index, memory->before);
}

static void log_request(struct vt_logging *logging, const struct allocator *allocator)
{
    struct vt_asm *out = &logging->cache->code;

    make_room(logging, sizeof(struct vt_log_request));
    if (allocator->indirect)
        vt_asm_to_area(out, AREA_RESULT_SLOT, VT_DI);
    vt_move_general(out, TAG_SIZE, allocator->size);
    vt_asm_set(out, VT_CX, 1);
    vt_move_general(out, TAG_SIZE + offsetof(struct vt_log_request, count),
                    allocator->count == VT_NO_REGISTER ? VT_CX : allocator->count);
    commit(out, VT_LOG_REQUEST, sizeof(struct vt_log_request));
}

/* RCX = the block that has been stored, or 0 if the call failed or its entry was not seen. */
static void load_stored_block(struct vt_asm *out)
{
    vt_asm_low_half(out, VT_AX);

    uint32_t succeeded = vt_asm_jrcxz(out);

    vt_asm_set(out, VT_CX, 0);
    vt_asm_to_area(out, AREA_RESULT_SLOT, VT_CX);
    vt_asm_link_short(out, succeeded, out->at);
    vt_asm_from_area(out, VT_CX, AREA_RESULT_SLOT);

    uint32_t unknown = vt_asm_jrcxz(out);

    vt_asm_load(out, VT_CX);
    vt_asm_link_short(out, unknown, out->at);
}

static void log_block(struct vt_logging *logging, const struct allocator *allocator,
                      unsigned result)
{
    struct vt_asm *out = &logging->cache->code;

    make_room(logging, sizeof(struct vt_log_block));
    if (allocator->indirect)
        load_stored_block(out);
    vt_move_general(out, TAG_SIZE, allocator->indirect ? VT_CX : result);
    vt_asm_load(out, VT_SP);
    vt_move_general(out, TAG_SIZE + offsetof(struct vt_log_block, return_address), VT_CX);
    commit(out, VT_LOG_BLOCK, sizeof(struct vt_log_block));
}

static void log_allocation(struct vt_logging *logging, const struct vt_code *code)
{
    const struct allocator *allocator = allocator_of(code);

    if (vt_code_is_entry(code, logging->insn->address) && allocator->size != VT_NO_REGISTER)
        log_request(logging, allocator);
    if (logging->insn->insn.kind == VT_INSN_RETURN)
        log_block(logging, allocator, VT_AX);
    else if (leaves_to_clear(code, logging->insn))
        log_block(logging, allocator, VT_DI);
}

static void log_preface(struct vt_logging *logging)
{
    const struct vt_operands *operands = &logging->operands;

    vt_stub_visit(logging->cache, mark_of(logging), VT_REASON_STRING)->probe =
        operands->memory[0].size | (operands->fill.size ? 0 : VT_STRING_COPIES);
    logging->room = 0;
}

static void log_operands(struct vt_logging *logging, bool rcx_intact)
{
    const struct vt_operands *operands = &logging->operands;
    const struct vt_unit_insn *insn = logging->insn;
    struct vt_cache *cache = logging->cache;

    if (operands->has_preface)
        log_preface(logging);
    rcx_intact &= make_room(logging, operands->size);
    for (unsigned i = 0; i < operands->register_count; i++)
        log_register(logging, &operands->registers[i], &rcx_intact);
    for (unsigned i = 0; i < operands->memory_count; i++) {
        log_memory(logging, i, rcx_intact && !i);
        if (operands->memory[i].after.size)
            cache->owes_from = insn->address + insn->insn.size;
    }
    /* These can be stopped when they have done some of their work. */
    if (operands->memory[0].form == VT_FORM_REPEATED || operands->lanes.index_size)
        cache->owes_from = insn->address;
    if (!cache->owes_from)
        commit_operands(logging);
}

void vt_logging_before(struct vt_logging *logging, const struct vt_code *code)
{
    bool allocation = tells_allocation(code, logging->insn);

    vt_registers_take_rcx(logging->registers, mark_of(logging));
    if (allocation)
        log_allocation(logging, code);
    if (logging->operands.size)
        log_operands(logging, !allocation);
    vt_registers_give_rcx(logging->registers);
}

void vt_logging_after(struct vt_logging *logging, struct vt_mark after)
{
    struct vt_cache *cache = logging->cache;

    after.peeks = true;
    vt_registers_take_rcx(logging->registers, after);
    for (unsigned i = 0; i < logging->operands.memory_count; i++) {
        const struct vt_memory_operand *memory = &logging->operands.memory[i];

        if (memory->form == VT_FORM_REPEATED) {
            vt_move_general(&cache->code, TAG_SIZE + memory->after.at, memory->base);
        } else if (memory->form == VT_FORM_LANES && memory->after.size) {
            log_lanes(logging, after, memory->after);
        } else if (memory->after.size) {
            vt_asm_from_area(&cache->code, VT_CX, AREA_ADDRESS(i));
            log_value(&cache->code, memory, i, memory->after);
        }
    }
    vt_registers_give_rcx(logging->registers);
    commit_operands(logging);
    cache->owes_from = 0;
}
