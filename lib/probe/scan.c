#include "lib/probe/scan.h"

#include "lib/base/cursor.h"
#include "lib/code/adrp.h"
#include "lib/code/x86.h"

#define X86_CALL 0xe8
#define X86_JUMP 0xe9
#define X86_CALL_SIZE 5
#define X86_XMM0 17
#define LOOK_AHEAD 200

typedef void visit_fn(struct vt_image *image, uint64_t file_offset, struct vt_cursor code,
                      void *data);

/* Calls @visit with each instruction of @function. Compilers keep no data among them. */
static void sweep(struct vt_image *image, const struct vt_function *function, visit_fn *visit,
                  void *data)
{
    size_t count;
    const struct vt_function_part *parts = vt_image_function_parts(image, function, &count);
    bool x86 = vt_image_arch(image) == VT_ARCH_X86_64;
    ZydisDecodedInstruction detail;
    ZydisDecoder decoder;

    vt_x86_decoder_init(&decoder);
    for (size_t i = 0; i < count; i++) {
        size_t size = parts[i].end - parts[i].start;
        const uint8_t *code = vt_image_code(image, parts[i].start, &size);
        struct vt_insn insn = {.size = 4};

        for (size_t at = 0; at < size; at += insn.size) {
            if (x86 ? !vt_x86_decode(&decoder, code + at, size - at, 0, &insn, &detail)
                    : size - at < insn.size)
                break;
            visit(image, parts[i].start + at, vt_cursor(code + at, insn.size), data);
        }
    }
}

static void note_return(struct vt_image *image, uint64_t file_offset, struct vt_cursor code,
                        void *returns)
{
    size_t size = vt_cursor_left(&code);
    uint32_t word = vt_cursor_uint(&code, MIN(size, 4));
    /* ret, alone or after rep or bnd; and AArch64's ret, retaa and retab. */
    bool returns_here =
        vt_image_arch(image) == VT_ARCH_X86_64
            ? size <= 2 && (word == 0xc3 || word == 0xc3f3 || word == 0xc3f2)
            : (word & 0xfffffc1f) == 0xd65f0000 || (word & 0xfffffbff) == 0xd65f0bff;

    if (returns_here)
        g_array_append_val(returns, file_offset);
}

GArray *vt_scan_returns(struct vt_image *image, const struct vt_function *function)
{
    GArray *returns = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    sweep(image, function, note_return, returns);
    return returns;
}

struct resolver {
    GPtrArray *targets;
    uint64_t pages[32]; /* what adrp last put in each register */
};

/* The address that `lea offset(%rip)`, or `add` after `adrp`, computes; else 0. */
static uint64_t address_taken(bool x86, uint64_t address, struct vt_cursor code, uint64_t *pages)
{
    size_t size = vt_cursor_left(&code);
    uint32_t word = vt_cursor_uint(&code, x86 ? 3 : 4);

    if (x86)
        return size == 7 && (word & 0xc7fff8) == 0x058d48
                   ? address + size + (int32_t)vt_cursor_uint(&code, 4)
                   : 0;
    if ((word & 0x9f000000) == 0x90000000)
        pages[word & 31] = vt_aarch64_adrp_page(address, word);
    return (word & 0xffc00000) == 0x91000000 ? pages[word >> 5 & 31] + (word >> 10 & 0xfff) : 0;
}

static void note_target(struct vt_image *image, uint64_t file_offset, struct vt_cursor code,
                        void *data)
{
    struct resolver *resolver = data;
    uint64_t address =
        address_taken(vt_image_arch(image) == VT_ARCH_X86_64,
                      vt_image_link_address(image, file_offset), code, resolver->pages);
    uint64_t entry;

    if (!address || !vt_image_file_offset(image, address, &entry))
        return;

    const struct vt_function *target = vt_image_function_at(image, entry).function;

    if (target && target->entry == entry && !g_ptr_array_find(resolver->targets, target, NULL))
        g_ptr_array_add(resolver->targets, (void *)target);
}

GPtrArray *vt_scan_resolver(struct vt_image *image, const struct vt_function *resolver)
{
    struct resolver state = {.targets = g_ptr_array_new()};

    sweep(image, resolver, note_target, &state);
    return state.targets;
}

struct slot_search {
    ZydisDecoder decoder;
    ZydisRegister base;
    int64_t slot;
    int64_t size;
    bool used;
};

static void note_slot(G_GNUC_UNUSED struct vt_image *image, G_GNUC_UNUSED uint64_t file_offset,
                      struct vt_cursor code, void *data)
{
    struct slot_search *search = data;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction insn;

    if (search->used || !ZYAN_SUCCESS(ZydisDecoderDecodeFull(
                            &search->decoder, code.at, vt_cursor_left(&code), &insn, operands)))
        return;
    for (const ZydisDecodedOperand *operand = operands;
         operand < operands + insn.operand_count_visible; operand++)
        search->used |= operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                        operand->mem.base == search->base &&
                        (uint64_t)operand->mem.disp.value - search->slot < (uint64_t)search->size;
}

bool vt_scan_uses_slot(struct vt_image *image, const struct vt_function *function,
                       bool frame_pointer, int64_t slot, int64_t size)
{
    struct slot_search search = {.base = frame_pointer ? ZYDIS_REGISTER_RBP : ZYDIS_REGISTER_RSP,
                                 .slot = slot,
                                 .size = size};

    ZydisDecoderInit(&search.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (vt_image_arch(image) == VT_ARCH_X86_64)
        sweep(image, function, note_slot, &search);
    return search.used;
}

struct follower {
    struct vt_image *image;
    ZydisDecoder decoder;
    ZydisRegister watched;
    bool passed_on;
    int budget;
};

static bool is_watched(const struct follower *follower, ZydisRegister reg)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) == follower->watched;
}

/* The ZydisOperandActions of an instruction on the watched register. */
static unsigned actions_on_watched(const struct follower *follower,
                                   const ZydisDecodedInstruction *insn,
                                   const ZydisDecodedOperand *operands)
{
    bool clears = insn->mnemonic == ZYDIS_MNEMONIC_XOR || insn->mnemonic == ZYDIS_MNEMONIC_PXOR ||
                  insn->mnemonic == ZYDIS_MNEMONIC_XORPS || insn->mnemonic == ZYDIS_MNEMONIC_XORPD;
    /* These keep the upper part of their target, which is no use of what it held. */
    bool merges =
        insn->mnemonic == ZYDIS_MNEMONIC_CVTSI2SD || insn->mnemonic == ZYDIS_MNEMONIC_CVTSI2SS;
    unsigned actions = 0;

    for (unsigned i = 0; insn->mnemonic != ZYDIS_MNEMONIC_NOP && i < insn->operand_count; i++) {
        const ZydisDecodedOperand *operand = &operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            is_watched(follower, operand->reg.value))
            actions |= merges && !i ? ZYDIS_OPERAND_ACTION_WRITE : operand->actions;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            (is_watched(follower, operand->mem.base) || is_watched(follower, operand->mem.index)))
            actions |= ZYDIS_OPERAND_ACTION_READ;
    }
    if (actions && clears && operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operands[0].reg.value == operands[1].reg.value)
        return ZYDIS_OPERAND_ACTION_WRITE;
    return actions;
}

static bool is_read_from(struct follower *follower, uint64_t at)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction insn;

    while (follower->budget-- > 0) {
        size_t size = ZYDIS_MAX_INSTRUCTION_LENGTH;
        const uint8_t *code = vt_image_code(follower->image, at, &size);

        if (!code ||
            !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&follower->decoder, code, size, &insn, operands)))
            return false;

        unsigned actions = actions_on_watched(follower, &insn, operands);
        uint64_t target = at + insn.length + insn.raw.imm[0].value.s;

        at += insn.length;
        if (actions || insn.meta.category == ZYDIS_CATEGORY_CALL)
            return actions & ZYDIS_OPERAND_ACTION_MASK_READ;
        if (insn.meta.category == ZYDIS_CATEGORY_RET)
            return follower->passed_on;
        if (insn.meta.category == ZYDIS_CATEGORY_COND_BR && is_read_from(follower, target))
            return true;
        if (insn.meta.category == ZYDIS_CATEGORY_UNCOND_BR) {
            if (!insn.raw.imm[0].is_relative)
                return false;
            at = target;
        }
    }
    return false;
}

bool vt_scan_reads_register(struct vt_image *image, const struct vt_function *function,
                            unsigned dwarf_number)
{
    static const ZydisRegister integers[] = {
        [1] = ZYDIS_REGISTER_RDX, [2] = ZYDIS_REGISTER_RCX, [4] = ZYDIS_REGISTER_RSI,
        [5] = ZYDIS_REGISTER_RDI, [8] = ZYDIS_REGISTER_R8,  [9] = ZYDIS_REGISTER_R9};
    struct follower follower = {
        .image = image,
        .watched = dwarf_number < G_N_ELEMENTS(integers)
                       ? integers[dwarf_number]
                       : ZYDIS_REGISTER_ZMM0 + (dwarf_number - X86_XMM0),
        .budget = LOOK_AHEAD,
    };

    ZydisDecoderInit(&follower.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return vt_image_arch(image) == VT_ARCH_X86_64 && is_read_from(&follower, function->entry);
}

void vt_scan_result_use(struct vt_image *image, const struct vt_function *function, bool floating,
                        uint64_t start, uint64_t end,
                        bool (*passes_on)(struct vt_image *image, uint64_t file_offset,
                                          bool floating),
                        struct vt_result_use *use)
{
    struct follower follower = {.image = image,
                                .watched = floating ? ZYDIS_REGISTER_ZMM0 : ZYDIS_REGISTER_RAX};
    size_t size = end - start;
    const uint8_t *code = vt_image_code(image, start, &size);

    if (vt_image_arch(image) != VT_ARCH_X86_64) {
        use->callers++;
        return;
    }
    ZydisDecoderInit(&follower.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t at = 0; !use->used && at + X86_CALL_SIZE <= size; at++) {
        uint64_t after = start + at + X86_CALL_SIZE;
        int32_t distance;

        memcpy(&distance, code + at + 1, sizeof(distance));
        if (after + distance != function->entry || (code[at] != X86_CALL && code[at] != X86_JUMP))
            continue;
        use->callers++;
        follower.budget = LOOK_AHEAD;
        follower.passed_on = vt_image_function_at(image, start + at).function != function &&
                             passes_on(image, start + at, floating);
        use->used = code[at] == X86_JUMP ? follower.passed_on : is_read_from(&follower, after);
    }
}
