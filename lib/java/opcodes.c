#include "lib/java/opcodes.h"

#include <endian.h>

/* clang-format off */
static const char *const names[VT_OPCODES] = {
    "nop", "aconst_null", "iconst_m1", "iconst_0", "iconst_1", "iconst_2", "iconst_3", "iconst_4",
    "iconst_5", "lconst_0", "lconst_1", "fconst_0", "fconst_1", "fconst_2", "dconst_0", "dconst_1",
    "bipush", "sipush", "ldc", "ldc_w", "ldc2_w", "iload", "lload", "fload", "dload", "aload",
    "iload_0", "iload_1", "iload_2", "iload_3", "lload_0", "lload_1", "lload_2", "lload_3",
    "fload_0", "fload_1", "fload_2", "fload_3", "dload_0", "dload_1", "dload_2", "dload_3",
    "aload_0", "aload_1", "aload_2", "aload_3", "iaload", "laload", "faload", "daload", "aaload",
    "baload", "caload", "saload", "istore", "lstore", "fstore", "dstore", "astore", "istore_0",
    "istore_1", "istore_2", "istore_3", "lstore_0", "lstore_1", "lstore_2", "lstore_3", "fstore_0",
    "fstore_1", "fstore_2", "fstore_3", "dstore_0", "dstore_1", "dstore_2", "dstore_3", "astore_0",
    "astore_1", "astore_2", "astore_3", "iastore", "lastore", "fastore", "dastore", "aastore",
    "bastore", "castore", "sastore", "pop", "pop2", "dup", "dup_x1", "dup_x2", "dup2", "dup2_x1",
    "dup2_x2", "swap", "iadd", "ladd", "fadd", "dadd", "isub", "lsub", "fsub", "dsub", "imul",
    "lmul", "fmul", "dmul", "idiv", "ldiv", "fdiv", "ddiv", "irem", "lrem", "frem", "drem", "ineg",
    "lneg", "fneg", "dneg", "ishl", "lshl", "ishr", "lshr", "iushr", "lushr", "iand", "land",
    "ior", "lor", "ixor", "lxor", "iinc", "i2l", "i2f", "i2d", "l2i", "l2f", "l2d", "f2i", "f2l",
    "f2d", "d2i", "d2l", "d2f", "i2b", "i2c", "i2s", "lcmp", "fcmpl", "fcmpg", "dcmpl", "dcmpg",
    "ifeq", "ifne", "iflt", "ifge", "ifgt", "ifle", "if_icmpeq", "if_icmpne", "if_icmplt",
    "if_icmpge", "if_icmpgt", "if_icmple", "if_acmpeq", "if_acmpne", "goto", "jsr", "ret",
    "tableswitch", "lookupswitch", "ireturn", "lreturn", "freturn", "dreturn", "areturn", "return",
    "getstatic", "putstatic", "getfield", "putfield", "invokevirtual", "invokespecial",
    "invokestatic", "invokeinterface", "invokedynamic", "new", "newarray", "anewarray",
    "arraylength", "athrow", "checkcast", "instanceof", "monitorenter", "monitorexit", "wide",
    "multianewarray", "ifnull", "ifnonnull", "goto_w", "jsr_w",
};
/* clang-format on */

const char *vt_opcode_name(unsigned opcode)
{
    return opcode < VT_OPCODES ? names[opcode] : "(unknown)";
}

int vt_opcode_named(const char *name)
{
    for (int opcode = 0; opcode < VT_OPCODES; opcode++)
        if (!strcmp(names[opcode], name))
            return opcode;
    return -1;
}

enum vt_insn_kind vt_opcode_kind(unsigned opcode)
{
    switch (opcode) {
    case VT_BC_IFEQ ... VT_BC_IF_ACMPNE:
    case VT_BC_IFNULL ... VT_BC_IFNONNULL:
        return VT_INSN_BRANCH;
    case VT_BC_GOTO ... VT_BC_JSR:
    case VT_BC_GOTO_W ... VT_BC_JSR_W:
        return VT_INSN_JUMP;
    case VT_BC_RET ... VT_BC_LOOKUPSWITCH:
        return VT_INSN_INDIRECT_JUMP;
    case VT_BC_IRETURN ... VT_BC_RETURN:
        return VT_INSN_RETURN;
    case VT_BC_INVOKEVIRTUAL ... VT_BC_INVOKEDYNAMIC:
        return VT_INSN_INDIRECT_CALL;
    case VT_BC_ATHROW:
        return VT_INSN_TRAP;
    default:
        return VT_INSN_PLAIN;
    }
}

/* For those that neither jump nor vary in size. */
static size_t operand_size(unsigned opcode)
{
    switch (opcode) {
    case VT_BC_BIPUSH:
    case VT_BC_LDC:
    case VT_BC_ILOAD ... VT_BC_ALOAD:
    case VT_BC_ISTORE ... VT_BC_ASTORE:
    case VT_BC_RET:
    case VT_BC_NEWARRAY:
        return 1;
    case VT_BC_SIPUSH:
    case VT_BC_LDC_W ... VT_BC_LDC2_W:
    case VT_BC_IINC:
    case VT_BC_GETSTATIC ... VT_BC_INVOKESTATIC:
    case VT_BC_NEW:
    case VT_BC_ANEWARRAY:
    case VT_BC_CHECKCAST ... VT_BC_INSTANCEOF:
        return 2;
    case VT_BC_MULTIANEWARRAY:
        return 3;
    case VT_BC_INVOKEINTERFACE ... VT_BC_INVOKEDYNAMIC:
        return 4;
    default:
        return 0;
    }
}

static int64_t read_32(struct vt_cursor *code)
{
    return (int32_t)be32toh(vt_cursor_uint(code, 4));
}

static void add_target(GArray *targets, size_t bci, int64_t offset)
{
    g_array_append_vals(targets, &(int64_t){(int64_t)bci + offset}, 1);
}

static void read_switch(struct vt_cursor *code, size_t bci, bool is_table, GArray *targets)
{
    vt_cursor_take(code, 3 - bci % 4);
    add_target(targets, bci, read_32(code));

    int64_t first = read_32(code);

    for (int64_t left = is_table ? read_32(code) - first + 1 : first; left > 0 && !code->overrun;
         left--) {
        vt_cursor_take(code, is_table ? 0 : 4);
        add_target(targets, bci, read_32(code));
    }
}

size_t vt_bytecode_decode(struct vt_cursor code, size_t bci, GArray *targets)
{
    vt_cursor_take(&code, bci);

    const uint8_t *start = code.at;
    unsigned opcode = vt_cursor_uint(&code, 1);
    enum vt_insn_kind kind = vt_opcode_kind(opcode);

    if (opcode == VT_BC_TABLESWITCH || opcode == VT_BC_LOOKUPSWITCH)
        read_switch(&code, bci, opcode == VT_BC_TABLESWITCH, targets);
    else if (opcode == VT_BC_GOTO_W || opcode == VT_BC_JSR_W)
        add_target(targets, bci, read_32(&code));
    else if (kind == VT_INSN_BRANCH || kind == VT_INSN_JUMP)
        add_target(targets, bci, (int16_t)be16toh(vt_cursor_uint(&code, 2)));
    else if (opcode == VT_BC_WIDE)
        vt_cursor_take(&code, 2 * operand_size(vt_cursor_uint(&code, 1)));
    else
        vt_cursor_take(&code, operand_size(opcode));
    return code.overrun || opcode >= VT_OPCODES ? 0 : code.at - start;
}
