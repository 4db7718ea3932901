/* Java's bytecodes, as chapter 6 of the JVM specification defines them. */
#pragma once

#include <glib.h>

#include "lib/base/cursor.h"
#include "lib/code/insn.h"

enum vt_opcode {
    VT_BC_BIPUSH = 16,
    VT_BC_SIPUSH = 17,
    VT_BC_LDC = 18,
    VT_BC_LDC_W = 19,
    VT_BC_LDC2_W = 20,
    VT_BC_ILOAD = 21,
    VT_BC_ALOAD = 25,
    VT_BC_ALOAD_0 = 42,
    VT_BC_CALOAD = 52,
    VT_BC_ISTORE = 54,
    VT_BC_ASTORE = 58,
    VT_BC_IINC = 132,
    VT_BC_IFEQ = 153,
    VT_BC_IF_ACMPNE = 166,
    VT_BC_GOTO = 167,
    VT_BC_JSR = 168,
    VT_BC_RET = 169,
    VT_BC_TABLESWITCH = 170,
    VT_BC_LOOKUPSWITCH = 171,
    VT_BC_IRETURN = 172,
    VT_BC_RETURN = 177,
    VT_BC_GETSTATIC = 178,
    VT_BC_GETFIELD = 180,
    VT_BC_PUTFIELD = 181,
    VT_BC_INVOKEVIRTUAL = 182,
    VT_BC_INVOKESPECIAL = 183,
    VT_BC_INVOKESTATIC = 184,
    VT_BC_INVOKEINTERFACE = 185,
    VT_BC_INVOKEDYNAMIC = 186,
    VT_BC_NEW = 187,
    VT_BC_NEWARRAY = 188,
    VT_BC_ANEWARRAY = 189,
    VT_BC_ATHROW = 191,
    VT_BC_CHECKCAST = 192,
    VT_BC_INSTANCEOF = 193,
    VT_BC_WIDE = 196,
    VT_BC_MULTIANEWARRAY = 197,
    VT_BC_IFNULL = 198,
    VT_BC_IFNONNULL = 199,
    VT_BC_GOTO_W = 200,
    VT_BC_JSR_W = 201,
    VT_OPCODES,
};

const char *vt_opcode_name(unsigned opcode);

/* The opcode that is called @name, or -1. */
int vt_opcode_named(const char *name);

/* Its like among machine instructions. A switch is an indirect jump, and `athrow` a trap. */
enum vt_insn_kind vt_opcode_kind(unsigned opcode);

/*
 * Returns the size of the bytecode at @bci in @code, or 0 if there is none, and appends the int64_t
 * index of each that it may jump to to @targets.
 */
size_t vt_bytecode_decode(struct vt_cursor code, size_t bci, GArray *targets);
