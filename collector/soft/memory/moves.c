#include "collector/soft/memory/moves.h"

#include "collector/soft/encoding.h"

enum {
    PREFIX_FS = 0x64,
    ADDRESS_SIZE = 0x67,
    PREFIX_REP = 0xf3,
    REX_X = 0x02,
    OP2_MOVUPS_STORE = 0x11,
    OP2_KMOV_STORE = 0x91,
    OP2_GROUP15 = 0xae,

    /* In these prefixes, the bits that extend registers are inverted. */
    VEX = 0xc4,
    EVEX = 0x62,
    NOT_R = 0x80,
    NOT_X = 0x40,
    NOT_HIGH_R = 0x10,
    MAP_ESCAPE = 0x01,
    VEX_W = 0x80,
    NO_VVVV = 0x78,
    VEX_256 = 0x04,
    EVEX_FIXED = 0x04,
    EVEX_NO_HIGH_V = 0x08,
    EVEX_LENGTH_SHIFT = 5,
};

/* EVEX scales a short displacement, so it takes a long one. */
static void log_operand(struct vt_asm *a, unsigned reg, unsigned offset, bool may_be_short)
{
    bool is_short = may_be_short && offset <= INT8_MAX;

    PUT(a, fields(is_short ? MOD_DISP8 : MOD_DISP32, reg, VT_LOG_REGISTER));
    vt_asm_number(a, offset, is_short ? 1 : 4);
}

void vt_move_general(struct vt_asm *a, unsigned offset, unsigned reg)
{
    PUT(a, REX_W | (reg >> 3) * REX_R | REX_B, OP_MOV_STORE);
    log_operand(a, reg, offset, true);
}

void vt_move_mask(struct vt_asm *a, unsigned offset, unsigned reg, unsigned size)
{
    PUT(a, REX_W | REX_B, OP_MOV_IMM_MEMORY);
    log_operand(a, 0, offset, true);
    vt_asm_number(a, 0, sizeof(uint32_t));
    PUT(a, VEX, NOT_R | NOT_X | MAP_ESCAPE, (size == 8) * VEX_W | NO_VVVV, OP2_KMOV_STORE);
    log_operand(a, reg, offset, true);
}

void vt_move_vector(struct vt_asm *a, unsigned offset, unsigned reg, unsigned size, bool legacy)
{
    bool evex = reg >= 16 || size > 32;
    uint8_t extensions = !(reg & 8) * NOT_R | NOT_X | MAP_ESCAPE;

    if (legacy)
        PUT(a, REX | (reg >> 3) * REX_R | REX_B, ESCAPE);
    else if (evex)
        PUT(a, EVEX, extensions | (reg < 16) * NOT_HIGH_R, NO_VVVV | EVEX_FIXED,
            size / 32 << EVEX_LENGTH_SHIFT | EVEX_NO_HIGH_V);
    else
        PUT(a, VEX, extensions, NO_VVVV | size / 32 * VEX_256);
    PUT(a, OP2_MOVUPS_STORE);
    log_operand(a, reg, offset, !evex);
}

void vt_move_address(struct vt_asm *a, const struct vt_memory_operand *memory)
{
    bool based = memory->base != VT_NO_REGISTER, indexed = memory->index != VT_NO_REGISTER;
    bool is_short = based && memory->displacement == (int8_t)memory->displacement;

    if (!based && !indexed) {
        vt_asm_set(a, VT_CX,
                   memory->narrow ? (uint32_t)memory->displacement
                                  : (uint64_t)memory->displacement);
        return;
    }
    if (memory->narrow)
        PUT(a, ADDRESS_SIZE);
    PUT(a, REX_W | (memory->index >= 8) * REX_X | (memory->base >= 8) * REX_B, OP_LEA,
        fields(is_short ? MOD_DISP8 : based * MOD_DISP32, VT_CX, RM_SIB),
        fields(indexed ? __builtin_ctz(memory->scale) : 0, indexed ? memory->index : SIB_NO_INDEX,
               based ? memory->base : SIB_NO_BASE));
    vt_asm_number(a, memory->displacement, is_short ? 1 : 4);
}

void vt_move_segment_base(struct vt_asm *a, uint8_t segment_prefix)
{
    PUT(a, PREFIX_REP, REX_W, ESCAPE, OP2_GROUP15,
        fields(MOD_REGISTER, segment_prefix != PREFIX_FS, VT_CX));
}

void vt_move_peek(struct vt_asm *a, uint8_t segment_prefix, unsigned offset, unsigned size)
{
    if (segment_prefix)
        PUT(a, segment_prefix);
    if (size < 4)
        PUT(a, ESCAPE, size == 1 ? OP2_MOVZX_BYTE : OP2_MOVZX_WORD);
    else
        PUT(a, size == 8 ? REX_W : REX, OP_MOV_LOAD);
    PUT(a, fields(MOD_DISP8, VT_CX, VT_CX), offset);
}
