#include "cli/reading/assembly.h"

#include <Zydis/Zydis.h>
#include <capstone/capstone.h>

#include "decoder/views/place.h"

struct vt_disassembler {
    enum vt_arch default_arch; /* for code that is not in an ELF file */
    ZydisDecoder decoder;
    ZydisFormatter formatter;
    csh aarch64;
};

struct vt_disassembler *vt_disassembler_new(const struct vt_reading *reading)
{
    static const ZydisFormatterProperty off[] = {
        ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
        ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_FORMATTER_PROP_IMM_PADDING};
    struct vt_disassembler *disassembler = g_new0(struct vt_disassembler, 1);
    const GPtrArray *streams = reading->inputs[0].model->streams;

    if (streams->len)
        disassembler->default_arch = ((struct vt_stream *)streams->pdata[0])->record.arch;
    ZydisDecoderInit(&disassembler->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisFormatterInit(&disassembler->formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    for (size_t i = 0; i < G_N_ELEMENTS(off); i++)
        ZydisFormatterSetProperty(&disassembler->formatter, off[i], 0);
    cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &disassembler->aarch64);
    return disassembler;
}

void vt_disassembler_free(struct vt_disassembler *disassembler)
{
    cs_close(&disassembler->aarch64);
    g_free(disassembler);
}

static const char *x86_category(const ZydisDecodedInstruction *insn,
                                const ZydisDecodedOperand *operands)
{
    for (unsigned i = 0; i < insn->operand_count_visible; i++) {
        ZydisRegisterClass class = operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER
                                       ? ZydisRegisterGetClass(operands[i].reg.value)
                                       : ZYDIS_REGCLASS_INVALID;

        if (class >= ZYDIS_REGCLASS_X87 && class <= ZYDIS_REGCLASS_TMM)
            return "vector and floating point";
    }
    if (insn->attributes & ZYDIS_ATTRIB_HAS_LOCK)
        return "atomic";
    switch (insn->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return "conditional branch";
    case ZYDIS_CATEGORY_UNCOND_BR:
    case ZYDIS_CATEGORY_CALL:
    case ZYDIS_CATEGORY_RET:
        return "jump, call and return";
    case ZYDIS_CATEGORY_DATAXFER:
    case ZYDIS_CATEGORY_CMOV:
    case ZYDIS_CATEGORY_PUSH:
    case ZYDIS_CATEGORY_POP:
        return "move";
    case ZYDIS_CATEGORY_BINARY:
    case ZYDIS_CATEGORY_LOGICAL:
    case ZYDIS_CATEGORY_SHIFT:
    case ZYDIS_CATEGORY_ROTATE:
    case ZYDIS_CATEGORY_BITBYTE:
    case ZYDIS_CATEGORY_BMI1:
    case ZYDIS_CATEGORY_BMI2:
    case ZYDIS_CATEGORY_SETCC:
    case ZYDIS_CATEGORY_CONVERT:
        return "arithmetic and logic";
    case ZYDIS_CATEGORY_STRINGOP:
        return "string";
    case ZYDIS_CATEGORY_X87_ALU:
        return "vector and floating point";
    default:
        return insn->mnemonic == ZYDIS_MNEMONIC_LEA ? "arithmetic and logic" : "other";
    }
}

/* It formats the text unless @address is NULL. */
static void read_x86(struct vt_disassembler *disassembler, const uint8_t *code, size_t size,
                     const uint64_t *address, struct vt_assembly *assembly)
{
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];

    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&disassembler->decoder, code, size, &insn, operands)))
        return;
    g_strlcpy(assembly->mnemonic, ZydisMnemonicGetString(insn.mnemonic),
              sizeof(assembly->mnemonic));
    assembly->size = insn.length;
    assembly->category = x86_category(&insn, operands);
    for (unsigned i = 0; i < insn.operand_count && insn.mnemonic != ZYDIS_MNEMONIC_NOP; i++) {
        if (operands[i].type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        assembly->loads |= !!(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_READ);
        assembly->stores |= !!(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
    }
    if (address)
        ZydisFormatterFormatInstruction(&disassembler->formatter, &insn, operands,
                                        insn.operand_count_visible, assembly->text,
                                        sizeof(assembly->text), *address, NULL);
}

/* By bits 25 to 28, the top level of the A64 encoding. */
static const char *aarch64_category(uint32_t word)
{
    unsigned group = word >> 25 & 0xf;

    if ((group & 0x5) == 0x4)
        return "move";
    if ((group & 0x7) == 0x7 || group == 0x2)
        return "vector and floating point";
    if ((group & 0xe) == 0x8 || (group & 0x7) == 0x5)
        return "arithmetic and logic";
    if (word >> 24 == 0x54 || (word >> 26 & 0x1f) == 0x0d)
        return "conditional branch";
    return (word >> 26 & 0x1f) == 0x05 || word >> 25 == 0x6b ? "jump, call and return" : "other";
}

static void read_aarch64(struct vt_disassembler *disassembler, const uint8_t *code, size_t size,
                         uint64_t address, struct vt_assembly *assembly)
{
    struct vt_cursor cursor = vt_cursor(code, size);
    uint32_t word = vt_cursor_uint(&cursor, 4);
    cs_insn *insn;

    assembly->size = sizeof(word);
    assembly->category = aarch64_category(word);
    g_snprintf(assembly->text, sizeof(assembly->text), ".inst 0x%08x", word);
    if (!cs_disasm(disassembler->aarch64, code, size, address, 1, &insn))
        return;
    g_strlcpy(assembly->mnemonic, insn->mnemonic, sizeof(assembly->mnemonic));
    g_snprintf(assembly->text, sizeof(assembly->text), "%s%s%s", insn->mnemonic,
               *insn->op_str ? " " : "", insn->op_str);
    assembly->loads = g_str_has_prefix(insn->mnemonic, "ld");
    assembly->stores = g_str_has_prefix(insn->mnemonic, "st");
    cs_free(insn, 1);
}

static void read_insn(struct vt_disassembler *disassembler, const struct vt_file *file,
                      uint64_t offset, bool with_text, struct vt_assembly *assembly)
{
    size_t size = ZYDIS_MAX_INSTRUCTION_LENGTH;
    const uint8_t *code = vt_file_code(file, offset, &size);
    enum vt_arch arch =
        (file->image ? vt_image_arch(file->image) : 0) ?: disassembler->default_arch;
    uint64_t address = with_text ? vt_file_link_address(file, offset) : 0;

    *assembly = (struct vt_assembly){"(unknown)", "(unknown)", "other"};
    if (code && arch == VT_ARCH_AARCH64)
        read_aarch64(disassembler, code, size, address, assembly);
    else if (code)
        read_x86(disassembler, code, size, with_text ? &address : NULL, assembly);
}

void vt_disassemble(struct vt_disassembler *disassembler, const struct vt_file *file,
                    uint64_t offset, struct vt_assembly *assembly)
{
    read_insn(disassembler, file, offset, true, assembly);
}

void vt_classify(struct vt_disassembler *disassembler, const struct vt_file *file, uint64_t offset,
                 struct vt_assembly *assembly)
{
    read_insn(disassembler, file, offset, false, assembly);
}
