/* The parts of x86-64 instructions, for the files that write them. */
#pragma once

#include "collector/soft/asm.h"

enum {
    OPERAND_SIZE = 0x66,
    REX = 0x40,
    REX_W = 0x48,
    REX_R = 0x04,
    REX_B = 0x01,
    ESCAPE = 0x0f,

    OP_ADD_AL = 0x04,
    OP_CMP_STORE = 0x39,
    OP_PUSH = 0x50,
    OP_POP = 0x58,
    OP_PUSH_IMM32 = 0x68,
    OP_JCC_SHORT = 0x70,
    OP_GROUP1_BYTE = 0x80,
    OP_GROUP1 = 0x81,
    OP_MOV_STORE = 0x89,
    OP_MOV_LOAD = 0x8b,
    OP_LEA = 0x8d,
    OP_POP_MEMORY = 0x8f,
    OP_SAHF = 0x9e,
    OP_LAHF = 0x9f,
    OP_MOV_IMM = 0xb8,
    OP_RET = 0xc3,
    OP_MOV_IMM_MEMORY = 0xc7,
    OP_INT3 = 0xcc,
    OP_JRCXZ = 0xe3,
    OP_CALL = 0xe8,
    OP_JMP = 0xe9,
    OP_JMP_SHORT = 0xeb,
    OP_GROUP5 = 0xff,
    OP2_JCC = 0x80,
    OP2_SETO = 0x90,
    OP2_MOVZX_BYTE = 0xb6,
    OP2_MOVZX_WORD = 0xb7,
    OP2_BSWAP = 0xc8,
    GROUP1_CMP = 7,
    GROUP5_JMP = 4,

    MOD_DISP8 = 1,
    MOD_DISP32 = 2,
    MOD_REGISTER = 3,
    RM_SIB = 4,
    RM_RIP = 5,
    SIB_NO_INDEX = 4,
    SIB_NO_BASE = 5,
};

#define PUT(a, ...)                                                                                \
    vt_asm_bytes(a, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* ModRM, and SIB too, which has the same shape. */
static inline uint8_t fields(unsigned mod, unsigned reg, unsigned rm)
{
    return mod << 6 | (reg & 7) << 3 | (rm & 7);
}
