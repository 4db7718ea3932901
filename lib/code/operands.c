#include "lib/code/operands.h"

#include <Zydis/Zydis.h>
#include <glib.h>

enum {
    PREFIX_FS = 0x64,
    PREFIX_GS = 0x65,
    MAX_VALUE_SIZE = 64,
};

#define REPEATS (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)

struct decoded {
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct vt_operands *out;
    bool valued[2];
    int memory_source; /* which source is the first memory operand, or -1 */
};

static struct vt_slice_of_record reserve(struct vt_operands *out, unsigned size)
{
    struct vt_slice_of_record slice = {out->size, size};

    out->size += (size + 7) & ~7U;
    return slice;
}

static int8_t number_of(ZydisRegister reg)
{
    if (reg == ZYDIS_REGISTER_NONE)
        return VT_NO_REGISTER;
    return ZydisRegisterGetId(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg)
                                  ?: reg);
}

static bool is_vector(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_XMM0 && reg <= ZYDIS_REGISTER_ZMM31;
}

static unsigned width_of(ZydisRegister reg)
{
    return ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg) / 8;
}

static struct vt_slice_of_record log_register(struct vt_operands *out, ZydisRegister reg,
                                              unsigned size)
{
    bool mask = ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_MASK;
    struct vt_logged_register *logged = &out->registers[out->register_count++];

    *logged = (struct vt_logged_register){reserve(out, size),
                                          mask             ? VT_REGISTER_MASK
                                          : is_vector(reg) ? VT_REGISTER_VECTOR
                                                           : VT_REGISTER_GENERAL,
                                          number_of(reg)};
    return logged->slice;
}

static bool has_mask(const struct decoded *d)
{
    return d->insn.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX &&
           d->insn.avx.mask.reg > ZYDIS_REGISTER_K0;
}

static bool is_float(const ZydisDecodedOperand *operand)
{
    return operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
           operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64;
}

/* These name memory without moving its data, or in ways that no record could describe. */
static bool touches_no_data(const ZydisDecodedInstruction *insn)
{
    switch (insn->meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_CLDEMOTE:
    case ZYDIS_CATEGORY_MPX:
    case ZYDIS_CATEGORY_CET:
    case ZYDIS_CATEGORY_AMX_TILE:
    case ZYDIS_CATEGORY_IOSTRINGOP:
    case ZYDIS_CATEGORY_SYSTEM:
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return true;
    default:
        return insn->mnemonic == ZYDIS_MNEMONIC_CLFLUSH ||
               insn->meta.isa_set == ZYDIS_ISA_SET_AVX512PF_512;
    }
}

/* The operand is only roughly what they touch. */
static bool is_inexact(const struct decoded *d)
{
    switch (d->insn.mnemonic) {
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTC:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTS:
        return d->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
    case ZYDIS_MNEMONIC_XLAT:
    case ZYDIS_MNEMONIC_ENTER:
    case ZYDIS_MNEMONIC_MASKMOVQ:
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_VMASKMOVDQU:
        return true;
    default:
        return false;
    }
}

/* Others, such as permutations, read all of their operand whatever the mask. */
static bool mask_selects_elements(const ZydisDecodedInstruction *insn)
{
    switch (insn->meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_E1:
    case ZYDIS_EXCEPTION_CLASS_E2:
    case ZYDIS_EXCEPTION_CLASS_E3:
    case ZYDIS_EXCEPTION_CLASS_E4:
    case ZYDIS_EXCEPTION_CLASS_E5:
    case ZYDIS_EXCEPTION_CLASS_E10:
        return insn->avx.broadcast.mode == ZYDIS_BROADCAST_MODE_INVALID;
    default:
        return false;
    }
}

static void plan_lanes(struct decoded *d, struct vt_memory_operand *memory, ZydisRegister mask)
{
    struct vt_lanes *lanes = &d->out->lanes;

    memory->form = VT_FORM_LANES;
    lanes->count = memory->size / memory->element;
    lanes->element = memory->element;
    lanes->mask_is_vector = is_vector(mask);
    lanes->packed = d->insn.meta.category == ZYDIS_CATEGORY_COMPRESS ||
                    d->insn.meta.category == ZYDIS_CATEGORY_EXPAND;
    log_register(d->out, mask, is_vector(mask) ? memory->size : lanes->count > 16 ? 8 : 2);
}

static void plan_scattered(struct decoded *d, const ZydisDecodedOperand *operand,
                           struct vt_memory_operand *memory)
{
    struct vt_lanes *lanes = &d->out->lanes;
    unsigned data = 0, index_size = d->insn.opcode & 1 ? 8 : 4;

    for (unsigned i = 0; i < d->insn.operand_count_visible && !data; i++)
        if (d->operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            is_vector(d->operands[i].reg.value))
            data = width_of(d->operands[i].reg.value);
    memory->index = VT_NO_REGISTER;
    memory->element = (has_mask(d) ? d->insn.raw.evex.W : d->insn.raw.vex.W) ? 8 : 4;
    memory->size =
        MIN(data / memory->element, width_of(operand->mem.index) / index_size) * memory->element;
    plan_lanes(d, memory, has_mask(d) ? d->insn.avx.mask.reg : d->operands[2].reg.value);
    lanes->index_size = index_size;
    lanes->scale = memory->scale;
    log_register(d->out, operand->mem.index, lanes->count * index_size);
}

static void plan_repeated(struct decoded *d, struct vt_memory_operand *memory)
{
    struct vt_operands *out = d->out;
    bool plain =
        d->insn.address_width == 64 &&
        !(d->insn.attributes & (ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS));

    memory->form = VT_FORM_REPEATED;
    if (!plain || !(memory->flags & VT_ACCESS_WRITES))
        return;
    out->has_preface = true;
    if (d->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER)
        out->fill = log_register(out, ZYDIS_REGISTER_RAX, memory->size);
}

/* Returns whether the record can hold the operand's value. */
static bool plan_form(struct decoded *d, const ZydisDecodedOperand *operand,
                      struct vt_memory_operand *memory)
{
    ZydisMnemonic mnemonic = d->insn.mnemonic;

    if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
        plan_scattered(d, operand, memory);
    } else if (d->insn.meta.category == ZYDIS_CATEGORY_STRINGOP && d->insn.attributes & REPEATS) {
        plan_repeated(d, memory);
    } else if (mnemonic == ZYDIS_MNEMONIC_VMASKMOVPS || mnemonic == ZYDIS_MNEMONIC_VMASKMOVPD ||
               mnemonic == ZYDIS_MNEMONIC_VPMASKMOVD || mnemonic == ZYDIS_MNEMONIC_VPMASKMOVQ) {
        memory->element =
            mnemonic == ZYDIS_MNEMONIC_VMASKMOVPS || mnemonic == ZYDIS_MNEMONIC_VPMASKMOVD ? 4 : 8;
        plan_lanes(d, memory, d->operands[1].reg.value);
    } else if (!has_mask(d)) {
        return true;
    } else if (memory->flags & VT_ACCESS_WRITES || mask_selects_elements(&d->insn)) {
        plan_lanes(d, memory, d->insn.avx.mask.reg);
    }
    return memory->form == VT_FORM_LANES && !memory->segment_prefix && !memory->narrow;
}

static void plan_memory(struct decoded *d, const ZydisDecodedOperand *operand)
{
    struct vt_memory_operand *memory = &d->out->memory[d->out->memory_count];
    ZydisInstructionCategory category = d->insn.meta.category;
    bool on_stack = operand->mem.base == ZYDIS_REGISTER_RSP, inexact = is_inexact(d);
    bool implied = on_stack && operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
    bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    unsigned size = operand->size / 8, element = operand->element_size / 8;

    *memory = (struct vt_memory_operand){
        .displacement = operand->mem.disp.value,
        .base = number_of(operand->mem.base),
        .index = number_of(operand->mem.index),
        .scale = MAX(operand->mem.scale, 1),
        .segment_prefix = operand->mem.segment == ZYDIS_REGISTER_FS   ? PREFIX_FS
                          : operand->mem.segment == ZYDIS_REGISTER_GS ? PREFIX_GS
                                                                      : 0,
        .relative =
            operand->mem.base == ZYDIS_REGISTER_RIP || operand->mem.base == ZYDIS_REGISTER_EIP,
        .narrow = d->insn.address_width == 32 && !implied,
        .flags = (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ || inexact) * VT_ACCESS_READS |
                 writes * VT_ACCESS_WRITES | is_float(operand) * VT_ACCESS_FLOAT |
                 on_stack * VT_ACCESS_STACK,
        .element = element && element <= 8 && size % element == 0 ? element : MIN(size & -size, 8),
        .size = size,
    };
    /* A push writes below the stack pointer, and a pop moves it before it works out an address. */
    if (implied && writes)
        memory->displacement = -(int64_t)size;
    else if (on_stack && writes && category == ZYDIS_CATEGORY_POP)
        memory->displacement += size;

    bool readable = plan_form(d, operand, memory);
    bool links = implied && (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_RET);

    d->valued[d->out->memory_count++] = readable && !inexact && !links &&
                                        memory->size <= MAX_VALUE_SIZE &&
                                        !(memory->size & (memory->size - 1));
}

static enum vt_arithmetic arithmetic_named(const char *name)
{
    static const struct {
        const char *stem;
        enum vt_arithmetic arithmetic;
    } stems[] = {
        {"addsub", VT_ARITHMETIC_NONE},     {"andn", VT_ARITHMETIC_NONE},
        {"add", VT_ARITHMETIC_ADD},         {"sub", VT_ARITHMETIC_SUBTRACT},
        {"muls", VT_ARITHMETIC_MULTIPLY},   {"mulp", VT_ARITHMETIC_MULTIPLY},
        {"mull", VT_ARITHMETIC_MULTIPLY},   {"div", VT_ARITHMETIC_DIVIDE},
        {"sqrt", VT_ARITHMETIC_ROOT},       {"fmadd", VT_ARITHMETIC_MULTIPLY},
        {"fmsub", VT_ARITHMETIC_MULTIPLY},  {"fnmadd", VT_ARITHMETIC_MULTIPLY},
        {"fnmsub", VT_ARITHMETIC_MULTIPLY},
    };

    name += *name == 'v';
    name += *name == 'p';
    for (size_t i = 0; i < G_N_ELEMENTS(stems); i++)
        if (g_str_has_prefix(name, stems[i].stem))
            return stems[i].arithmetic;
    return VT_ARITHMETIC_NONE;
}

static enum vt_arithmetic arithmetic_of(const struct decoded *d)
{
    switch (d->insn.mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
        return VT_ARITHMETIC_ADD;
    case ZYDIS_MNEMONIC_SUB:
        return VT_ARITHMETIC_SUBTRACT;
    case ZYDIS_MNEMONIC_MUL:
    case ZYDIS_MNEMONIC_IMUL:
        return VT_ARITHMETIC_MULTIPLY;
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
        return VT_ARITHMETIC_DIVIDE;
    case ZYDIS_MNEMONIC_AND:
        return VT_ARITHMETIC_AND;
    case ZYDIS_MNEMONIC_OR:
        return VT_ARITHMETIC_OR;
    case ZYDIS_MNEMONIC_XOR:
        return VT_ARITHMETIC_XOR;
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SAR:
    case ZYDIS_MNEMONIC_SHLX:
    case ZYDIS_MNEMONIC_SHRX:
    case ZYDIS_MNEMONIC_SARX:
        return VT_ARITHMETIC_SHIFT;
    default:
        return d->insn.operand_count && d->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                       is_vector(d->operands[0].reg.value) && !has_mask(d)
                   ? arithmetic_named(ZydisMnemonicGetString(d->insn.mnemonic))
                   : VT_ARITHMETIC_NONE;
    }
}

/* The left and the right operand. A root has only a right one, which is then both. */
static void find_sources(const struct decoded *d, enum vt_arithmetic arithmetic,
                         const ZydisDecodedOperand *sources[2])
{
    const ZydisDecodedOperand *operands = d->operands;
    const ZydisDecodedOperand *last = &operands[d->insn.operand_count_visible - 1];
    const char *name = ZydisMnemonicGetString(d->insn.mnemonic);

    sources[0] = arithmetic == VT_ARITHMETIC_ROOT ? last : last == operands ? last + 1 : last - 1;
    sources[1] = last;
    if (strstr(name, "132") || strstr(name, "213"))
        sources[0] = operands;
    if (strstr(name, "213"))
        sources[1] = last - 1;
}

/* A constant is no news, and neither is the stack pointer. */
static bool is_worth_logging(const struct decoded *d, const ZydisDecodedOperand *source)
{
    if (source->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return d->valued[0];
    return source->type == ZYDIS_OPERAND_TYPE_REGISTER && source->reg.value != ZYDIS_REGISTER_RSP &&
           (source->reg.value < ZYDIS_REGISTER_AH || source->reg.value > ZYDIS_REGISTER_BH);
}

static void plan_arithmetic(struct decoded *d)
{
    struct vt_operands *out = d->out;
    enum vt_arithmetic arithmetic = arithmetic_of(d);
    const ZydisDecodedOperand *sources[2], *result = d->operands;

    if (!arithmetic)
        return;
    find_sources(d, arithmetic, sources);

    bool vector = result->type == ZYDIS_OPERAND_TYPE_REGISTER && is_vector(result->reg.value);
    bool clears = (arithmetic == VT_ARITHMETIC_XOR || arithmetic == VT_ARITHMETIC_SUBTRACT) &&
                  sources[0]->type == sources[1]->type &&
                  sources[0]->reg.value == sources[1]->reg.value;
    unsigned lane = (vector ? sources[1]->element_size : result->size) / 8;
    unsigned size = vector && d->insn.avx.broadcast.mode ? d->insn.avx.vector_length / 8
                    : vector                             ? sources[1]->size / 8
                                                         : lane;

    bool divides = arithmetic == VT_ARITHMETIC_DIVIDE && !vector;

    if (clears || (divides && lane == 1) || !is_worth_logging(d, sources[0]) ||
        !is_worth_logging(d, sources[1]) || !lane || lane > 8 ||
        sources[1]->element_type == ZYDIS_ELEMENT_TYPE_FLOAT16)
        return;
    out->arithmetic = arithmetic;
    out->is_float = is_float(sources[1]);
    out->lane_size = lane;
    out->lane_count = size / lane;
    for (int i = arithmetic == VT_ARITHMETIC_ROOT; i < 2; i++) {
        if (sources[i]->type == ZYDIS_OPERAND_TYPE_MEMORY)
            d->memory_source = i;
        else
            out->sources[i] = log_register(out, sources[i]->reg.value,
                                           MIN(size, width_of(sources[i]->reg.value)));
    }
    if (divides)
        out->high = log_register(out, ZYDIS_REGISTER_RDX, lane);
}

/* What is known only afterwards comes last. */
static void lay_out_memory(struct decoded *d)
{
    struct vt_operands *out = d->out;

    for (unsigned i = 0; i < out->memory_count; i++) {
        struct vt_memory_operand *memory = &out->memory[i];

        if (memory->form == VT_FORM_LANES)
            out->lanes.address_word = out->size / 8;
        if (!memory->relative || memory->form == VT_FORM_LANES)
            memory->address = reserve(out, sizeof(uint64_t));
        if (memory->segment_prefix)
            memory->segment = reserve(out, sizeof(uint64_t));
        if (d->valued[i])
            memory->before = reserve(out, memory->size);
    }
    for (unsigned i = 0; i < out->memory_count; i++) {
        struct vt_memory_operand *memory = &out->memory[i];

        if (memory->form == VT_FORM_REPEATED)
            memory->after = reserve(out, sizeof(uint64_t));
        else if (d->valued[i] && memory->flags & VT_ACCESS_WRITES)
            memory->after = reserve(out, memory->size);
    }
    if (d->memory_source >= 0)
        out->sources[d->memory_source] = out->memory[0].before;
}

bool vt_operands_of(const uint8_t *bytes, size_t size, struct vt_operands *operands)
{
    struct decoded d = {.out = operands, .memory_source = -1};
    ZydisDecoder decoder;

    *operands = (struct vt_operands){0};
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &d.insn, d.operands)) ||
        touches_no_data(&d.insn) || d.insn.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
        return false;
    for (unsigned i = 0; i < d.insn.operand_count && operands->memory_count < 2; i++) {
        const ZydisDecodedOperand *operand = &d.operands[i];

        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->size < 8 ||
            (operand->mem.type != ZYDIS_MEMOP_TYPE_MEM &&
             operand->mem.type != ZYDIS_MEMOP_TYPE_VSIB))
            continue;
        plan_memory(&d, operand);
    }
    operands->legacy = d.insn.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    operands->orders = d.insn.attributes & ZYDIS_ATTRIB_HAS_LOCK ||
                       (d.insn.mnemonic == ZYDIS_MNEMONIC_XCHG && operands->memory_count) ||
                       d.insn.mnemonic == ZYDIS_MNEMONIC_MFENCE ||
                       d.insn.mnemonic == ZYDIS_MNEMONIC_PAUSE;
    plan_arithmetic(&d);
    lay_out_memory(&d);
    return operands->memory_count || operands->arithmetic || operands->orders;
}
