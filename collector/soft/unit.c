#include "collector/soft/unit.h"

/* As many as a mark has room for. */
#define MAX_PATH_BRANCHES 15
#define MAX_UNCHECKED_RUN (VT_SEGMENT_SLACK / 4 - 4)
#define MAX_CYCLE_HOPS 8
#define PREFIX_OPERAND_SIZE 0x66

struct vt_unit *vt_unit_new(struct vt_cache *cache)
{
    struct vt_unit *unit = g_new0(struct vt_unit, 1);

    unit->cache = cache;
    vt_x86_decoder_init(&unit->decoder);
    ZydisDecoderInit(&unit->full_decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    unit->insns = g_new(struct vt_unit_insn, VT_UNIT_MAX_INSTRUCTIONS);
    unit->found = g_new(struct vt_unit_insn, VT_UNIT_MAX_INSTRUCTIONS);
    unit->index_at = g_new(uint32_t, VT_CODE_MAX_RANGE);
    unit->starts = g_new(uint64_t, VT_CODE_MAX_RANGE / 64 + 1);
    unit->pending = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    return unit;
}

void vt_unit_free(struct vt_unit *unit)
{
    g_free(unit->insns);
    g_free(unit->found);
    g_free(unit->index_at);
    g_free(unit->starts);
    g_array_unref(unit->pending);
    g_free(unit);
}

uint64_t vt_unit_operand_address(const struct vt_unit_insn *insn)
{
    int32_t displacement;

    memcpy(&displacement, insn->bytes + insn->modrm_offset + 1, sizeof(displacement));
    return insn->address + insn->insn.size + displacement;
}

static bool has_prefix(const ZydisDecodedInstruction *detail, uint8_t prefix)
{
    for (unsigned i = 0; i < detail->raw.prefix_count; i++)
        if (detail->raw.prefixes[i].value == prefix)
            return true;
    return false;
}

static bool must_run_natively(const struct vt_unit_insn *insn,
                              const ZydisDecodedInstruction *detail)
{
    bool narrow_branch = insn->insn.kind != VT_INSN_PLAIN && !detail->raw.rex.W &&
                         has_prefix(detail, PREFIX_OPERAND_SIZE);

    return insn->insn.kind == VT_INSN_FAR || narrow_branch ||
           (insn->insn.kind == VT_INSN_SYSCALL && insn->insn.size != 2) ||
           (insn->rip_relative && detail->address_width != 64) ||
           detail->mnemonic == ZYDIS_MNEMONIC_XBEGIN;
}

/* VEX, EVEX and XOP prefixes hold these fields inverted. */
static void read_extensions(struct vt_unit_insn *insn, const ZydisDecodedInstruction *detail)
{
    unsigned b = !detail->raw.rex.B, vvvv = 0xf;

    if (detail->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX) {
        b = detail->raw.vex.B;
        vvvv = detail->raw.vex.vvvv;
    } else if (detail->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX) {
        b = detail->raw.evex.B;
        vvvv = detail->raw.evex.vvvv;
    } else if (detail->encoding == ZYDIS_INSTRUCTION_ENCODING_XOP) {
        b = detail->raw.xop.B;
        vvvv = detail->raw.xop.vvvv;
    }
    insn->base_high = b ? 0 : 8;
    insn->vvvv = vvvv ^ 0xf;
}

/* Decoding operands is slow, and few instructions have a field that could name R11. */
static bool may_name_r11(const struct vt_unit_insn *insn, const ZydisDecodedInstruction *detail)
{
    const unsigned low = VT_LOG_REGISTER & 7;

    if (!insn->legacy)
        return true;
    if (!(detail->attributes & ZYDIS_ATTRIB_HAS_MODRM))
        return detail->raw.rex.B && (detail->opcode & 7) == low;
    return (detail->raw.rex.R && detail->raw.modrm.reg == low) ||
           (detail->raw.rex.X && detail->raw.sib.index == low) ||
           (detail->raw.rex.B && (detail->raw.modrm.rm == low || detail->raw.sib.base == low));
}

static bool is_r11(ZydisRegister reg)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) == ZYDIS_REGISTER_R11;
}

static void find_r11(const struct vt_unit *unit, struct vt_unit_insn *insn)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction detail;

    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&unit->full_decoder, insn->bytes, insn->insn.size,
                                             &detail, operands))) {
        insn->native = true;
        return;
    }
    for (const ZydisDecodedOperand *operand = operands; operand < operands + detail.operand_count;
         operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_r11(operand->reg.value)) {
            insn->uses_r11 = true;
            insn->writes_r11 |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
        } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            insn->uses_r11 |= is_r11(operand->mem.base) || is_r11(operand->mem.index);
        }
    }
}

static bool decode(const struct vt_unit *unit, uint64_t address, struct vt_unit_insn *insn)
{
    const struct vt_code *code = unit->code;
    size_t offset = address - code->range.start;
    ZydisDecodedInstruction detail;

    *insn = (struct vt_unit_insn){.address = address, .bytes = code->bytes + offset};
    if (!vt_x86_decode(&unit->decoder, insn->bytes, code->size - offset, address, &insn->insn,
                       &detail)) {
        insn->native = true;
        return false;
    }
    insn->legacy = detail.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    insn->opcode =
        insn->legacy && detail.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? detail.opcode : 0;
    insn->rex = detail.attributes & ZYDIS_ATTRIB_HAS_REX ? insn->bytes[detail.raw.rex.offset] : 0;
    insn->modrm_offset = detail.raw.modrm.offset;
    insn->rip_relative = detail.attributes & ZYDIS_ATTRIB_HAS_MODRM && detail.raw.modrm.mod == 0 &&
                         detail.raw.modrm.rm == VT_BP && detail.raw.disp.size == 32;
    if (insn->rip_relative)
        read_extensions(insn, &detail);
    insn->native = must_run_natively(insn, &detail);
    if (may_name_r11(insn, &detail))
        find_r11(unit, insn);
    return true;
}

static bool in_range(const struct vt_unit *unit, uint64_t address)
{
    return unit->code->range.start <= address && address < unit->code->range.end;
}

static int32_t index_of(const struct vt_unit *unit, uint64_t address)
{
    uint64_t offset = address - unit->code->range.start;

    if (!in_range(unit, address) || !(unit->starts[offset / 64] >> offset % 64 & 1))
        return VT_OUTSIDE;
    return (int32_t)unit->index_at[offset];
}

struct vt_label *vt_unit_sibling(const struct vt_unit *unit, uint64_t address)
{
    const struct vt_code *code = unit->code;
    struct vt_label *label =
        code->stable && !unit->alone ? vt_cache_find_label(unit->cache, address) : NULL;

    if (!label || label->group != code->group)
        return NULL;
    if (in_range(unit, address))
        return label;
    return code->function &&
                   vt_image_function_at(code->image, address - code->file_address).function ==
                       code->function
               ? label
               : NULL;
}

static bool falls_through(const struct vt_unit_insn *insn)
{
    return !insn->native && (insn->insn.kind == VT_INSN_PLAIN ||
                             insn->insn.kind == VT_INSN_BRANCH || vt_unit_is_push(insn));
}

static bool is_call(const struct vt_unit_insn *insn)
{
    return !insn->native && !vt_unit_is_push(insn) &&
           (insn->insn.kind == VT_INSN_CALL || insn->insn.kind == VT_INSN_INDIRECT_CALL);
}

static bool jumps(const struct vt_unit_insn *insn)
{
    return !insn->native && (insn->insn.kind == VT_INSN_BRANCH || insn->insn.kind == VT_INSN_JUMP);
}

/* The instruction may be about to rewrite the ones that follow it. */
static bool points_just_ahead(const struct vt_unit_insn *insn)
{
    return insn->rip_relative && vt_unit_operand_address(insn) - insn->address < VT_CHANGEABLE_SIZE;
}

/* Adds instructions from @address on, until they join others or cannot fall through. */
static void scan_run(struct vt_unit *unit, uint64_t address)
{
    bool stable = unit->code->stable, at_label = true;

    while (unit->count < VT_UNIT_MAX_INSTRUCTIONS && in_range(unit, address) &&
           index_of(unit, address) == VT_OUTSIDE &&
           !(unit->count && at_label && vt_unit_sibling(unit, address))) {
        struct vt_unit_insn *insn = &unit->found[unit->count];
        uint64_t offset = address - unit->code->range.start;

        /* What fails here may only be cut off by the end of the range. */
        if (!decode(unit, address, insn) && unit->count)
            return;
        unit->starts[offset / 64] |= 1ULL << offset % 64;
        unit->index_at[offset] = unit->count++;
        unit->alone &=
            insn->insn.kind != VT_INSN_INDIRECT_JUMP && unit->count < VT_UNIT_MAX_INSTRUCTIONS;
        if (stable && jumps(insn))
            g_array_append_val(unit->pending, insn->insn.target);
        if (stable ? !falls_through(insn) && !is_call(insn)
                   : !falls_through(insn) || points_just_ahead(insn))
            return;
        address += insn->insn.size;
        at_label = insn->insn.kind != VT_INSN_PLAIN;
    }
}

static void lay_out_range(struct vt_unit *unit, uint64_t start, uint64_t end, int32_t *count)
{
    for (uint64_t offset = start; offset < end; offset++) {
        uint64_t bits = unit->starts[offset / 64] >> offset % 64;

        offset = bits ? offset + __builtin_ctzll(bits) : offset | 63;
        if (!bits || offset >= end)
            continue;
        unit->insns[*count] = unit->found[unit->index_at[offset]];
        unit->index_at[offset] = (*count)++;
    }
}

/* By address, from the entry up and then from the bottom, so that the entry's stubs fall into it.
 */
static void lay_out(struct vt_unit *unit, uint64_t entry)
{
    struct vt_range range = unit->code->range;
    int32_t count = 0;

    lay_out_range(unit, entry - range.start, range.end - range.start, &count);
    lay_out_range(unit, 0, entry - range.start, &count);
    for (int32_t i = 0; i < count; i++) {
        struct vt_unit_insn *insn = &unit->insns[i];
        bool goes_on = falls_through(insn) || is_call(insn);

        insn->next = goes_on ? index_of(unit, insn->address + insn->insn.size) : VT_OUTSIDE;
        insn->target =
            jumps(insn) && unit->code->stable ? index_of(unit, insn->insn.target) : VT_OUTSIDE;
        if (insn->target != VT_OUTSIDE)
            unit->insns[insn->target].label = true;
        if (insn->next != VT_OUTSIDE && (is_call(insn) || insn->next != i + 1))
            unit->insns[insn->next].label = true;
    }
    unit->insns[0].label = true;
}

static void end_path(struct vt_unit_insn *insn)
{
    uint64_t next = insn->address + insn->insn.size;
    static const uint8_t ends[VT_INSN_TRAP + 1] = {
        [VT_INSN_CALL] = VT_END_CALL,
        [VT_INSN_INDIRECT_JUMP] = VT_END_INDIRECT_JUMP,
        [VT_INSN_INDIRECT_CALL] = VT_END_INDIRECT_CALL,
        [VT_INSN_RETURN] = VT_END_RETURN,
        [VT_INSN_SYSCALL] = VT_END_SYSCALL,
    };

    insn->ends = true;
    if (insn->native) {
        insn->end_address = 0;
        return;
    }
    insn->remaining =
        (struct vt_remaining){1, insn->insn.kind == VT_INSN_BRANCH,
                              vt_unit_is_push(insn) ? VT_END_JUMP : ends[insn->insn.kind]};
    insn->end_address = insn->insn.kind == VT_INSN_RETURN ? insn->address
                        : insn->insn.kind == VT_INSN_JUMP ? insn->insn.target
                                                          : next;
}

static void measure(struct vt_unit *unit)
{
    for (int32_t i = unit->count; i--;) {
        struct vt_unit_insn *insn = &unit->insns[i];
        bool branch = insn->insn.kind == VT_INSN_BRANCH;
        bool jumps_ahead = jumps(insn) && !branch && insn->insn.target > insn->address;
        int32_t after = falls_through(insn) ? insn->next : jumps_ahead ? insn->target : VT_OUTSIDE;

        if (after <= i || unit->insns[after].remaining.branches + branch > MAX_PATH_BRANCHES) {
            insn->end = i;
            end_path(insn);
            continue;
        }
        insn->end = unit->insns[after].end;
        insn->end_address = unit->insns[after].end_address;
        insn->remaining = unit->insns[after].remaining;
        insn->remaining.instructions++;
        insn->remaining.branches += branch;
    }
}

/* Every cycle has a branch that goes back in the layout, or a path that ends; those check. */
static void spare_checks(struct vt_unit *unit)
{
    for (int32_t i = unit->count; i--;) {
        struct vt_unit_insn *insn = &unit->insns[i];
        bool branch = jumps(insn) && insn->insn.kind == VT_INSN_BRANCH;

        if (!insn->ends)
            insn->unchecked_run =
                unit->insns[falls_through(insn) ? insn->next : insn->target].unchecked_run;
        insn->unchecked = branch && insn->target > i &&
                          unit->insns[insn->target].unchecked_run < MAX_UNCHECKED_RUN;
        if (insn->unchecked)
            insn->unchecked_run =
                MAX(insn->unchecked_run, unit->insns[insn->target].unchecked_run + 1);
    }
}

/* Whether the direct jump or call at @index may come round again with no packet in between. */
static bool closes_silent_cycle(const struct vt_unit *unit, int32_t index)
{
    uint64_t address = unit->insns[index].insn.target;

    for (int hop = 0; hop < MAX_CYCLE_HOPS; hop++) {
        int32_t at = index_of(unit, address);
        const struct vt_label *label = at == VT_OUTSIDE ? vt_unit_sibling(unit, address) : NULL;

        if (at == VT_OUTSIDE && !label)
            return false;

        struct vt_remaining remaining = label ? label->remaining : unit->insns[at].remaining;

        if (remaining.branches)
            return false;
        if (!label && unit->insns[at].end == index)
            return true;
        if (remaining.end != VT_END_JUMP)
            return false;
        address = label ? label->end_address : unit->insns[at].end_address;
    }
    return false;
}

static void mark_cycles(struct vt_unit *unit)
{
    for (int32_t i = unit->count; i--;) {
        struct vt_unit_insn *insn = &unit->insns[i];
        bool direct = insn->insn.kind == VT_INSN_JUMP || insn->insn.kind == VT_INSN_CALL;

        if (direct && !insn->native && insn->insn.target <= insn->address &&
            closes_silent_cycle(unit, i)) {
            insn->remaining.end = VT_END_CYCLE;
            insn->end_address = insn->address;
        }
        insn->remaining.end = unit->insns[insn->end].remaining.end;
        insn->end_address = unit->insns[insn->end].end_address;
    }
}

void vt_unit_scan(struct vt_unit *unit, struct vt_code *code, uint64_t entry)
{
    unit->code = code;
    unit->count = 0;
    unit->alone = code->function && code->function->entry == entry - code->file_address;
    memset(unit->starts, 0, ((code->range.end - code->range.start) / 64 + 1) * sizeof(uint64_t));
    g_array_set_size(unit->pending, 0);
    g_array_append_val(unit->pending, entry);
    for (guint i = 0; i < unit->pending->len; i++)
        scan_run(unit, g_array_index(unit->pending, uint64_t, i));
    lay_out(unit, entry);
    measure(unit);
    /* Records use up the slack that words would. */
    if (!unit->cache->detailed && !code->allocates)
        spare_checks(unit);
    mark_cycles(unit);
}
