#include "lib/code/x86.h"

void vt_x86_decoder_init(ZydisDecoder *decoder)
{
    ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
}

/* The opcode 0xff holds near and far forms, told apart by the reg field of ModRM. */
static enum vt_insn_kind jump_or_call(const ZydisDecodedInstruction *detail,
                                      enum vt_insn_kind direct, enum vt_insn_kind indirect)
{
    if (detail->opcode == 0x9a || detail->opcode == 0xea)
        return VT_INSN_FAR;
    if (detail->opcode != 0xff)
        return direct;
    return detail->raw.modrm.reg & 1 ? VT_INSN_FAR : indirect;
}

static enum vt_insn_kind classify(const ZydisDecodedInstruction *detail)
{
    switch (detail->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return jump_or_call(detail, VT_INSN_JUMP, VT_INSN_INDIRECT_JUMP);
    case ZYDIS_MNEMONIC_CALL:
        return jump_or_call(detail, VT_INSN_CALL, VT_INSN_INDIRECT_CALL);
    case ZYDIS_MNEMONIC_RET:
        return detail->opcode == 0xc3 || detail->opcode == 0xc2 ? VT_INSN_RETURN : VT_INSN_FAR;
    case ZYDIS_MNEMONIC_SYSCALL:
        return VT_INSN_SYSCALL;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_INTO:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_SYSEXIT:
    case ZYDIS_MNEMONIC_SYSRET:
    case ZYDIS_MNEMONIC_UIRET:
    case ZYDIS_MNEMONIC_VMCALL:
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME:
        return VT_INSN_FAR;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return VT_INSN_TRAP;
    case ZYDIS_MNEMONIC_XBEGIN: /* an abort is traced as an interrupt */
        return VT_INSN_PLAIN;
    default:
        return detail->raw.imm[0].is_relative ? VT_INSN_BRANCH : VT_INSN_PLAIN;
    }
}

/*
 * Whether a mov or an xchg gives RSP a value from outside the frame. Compilers restore it only from
 * the frame itself and from registers that calls preserve.
 */
static bool switches_stack(const ZydisDecodedInstruction *detail)
{
    enum {
        RBX = 3,
        RSP,
        RBP,
        R10 = 10
    };
    unsigned reg = detail->raw.modrm.reg | detail->raw.rex.R << 3;
    unsigned rm = detail->raw.modrm.rm | detail->raw.rex.B << 3;
    bool loads = detail->opcode != 0x89;
    unsigned source = loads ? rm : reg;

    if (detail->raw.modrm.mod == 3)
        return (loads ? reg : rm) == RSP && source < R10 && (source < RBX || source > RBP);
    if (detail->raw.modrm.rm == RSP)
        source = detail->raw.sib.base | detail->raw.rex.B << 3;
    return loads && reg == RSP && source != RSP && (source != RBP || !detail->raw.modrm.mod);
}

static unsigned flags_of(const ZydisDecodedInstruction *detail)
{
    if (detail->mnemonic == ZYDIS_MNEMONIC_PTWRITE)
        return VT_INSN_WRITES_TRACE;
    if (detail->mnemonic == ZYDIS_MNEMONIC_MOV && detail->opcode == 0x22 &&
        detail->raw.modrm.reg == 3)
        return VT_INSN_SWITCHES_SPACE;
    if (detail->raw.rex.W && detail->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
        (detail->opcode == 0x87 || detail->opcode == 0x89 || detail->opcode == 0x8b))
        return switches_stack(detail) ? VT_INSN_SWITCHES_STACK : 0;
    return 0;
}

bool vt_x86_decode(const ZydisDecoder *decoder, const uint8_t *code, size_t size, uint64_t address,
                   struct vt_insn *insn, ZydisDecodedInstruction *detail)
{
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(decoder, NULL, code, size, detail)))
        return false;
    insn->size = detail->length;
    insn->kind = classify(detail);
    insn->flags = flags_of(detail);
    insn->target =
        detail->raw.imm[0].is_relative ? address + detail->length + detail->raw.imm[0].value.s : 0;
    return true;
}
