#include "lib/code/aarch64.h"

#include <string.h>

/* A direct branch holds its distance, in instructions, in @offset_bits bits from @offset_shift. */
struct encoding {
    uint32_t mask;
    uint32_t value;
    uint8_t kind;
    uint8_t flags;
    uint8_t offset_shift;
    uint8_t offset_bits;
};

static const struct encoding encodings[] = {
    {0xff000000, 0x54000000, VT_INSN_BRANCH, 0, 5, 19},        /* b.cond, bc.cond */
    {0x7e000000, 0x34000000, VT_INSN_BRANCH, 0, 5, 19},        /* cbz, cbnz */
    {0x7e000000, 0x36000000, VT_INSN_BRANCH, 0, 5, 14},        /* tbz, tbnz */
    {0x7e000000, 0x74000000, VT_INSN_BRANCH, 0, 5, 9},         /* cb<cc>, cbb<cc>, cbh<cc> */
    {0xfc000000, 0x14000000, VT_INSN_JUMP, 0, 0, 26},          /* b */
    {0xfc000000, 0x94000000, VT_INSN_CALL, 0, 0, 26},          /* bl */
    {0xfeff0000, 0xd61f0000, VT_INSN_INDIRECT_JUMP},           /* br, braa... */
    {0xfeff0000, 0xd63f0000, VT_INSN_INDIRECT_CALL},           /* blr, blraa... */
    {0xffff0000, 0xd65f0000, VT_INSN_RETURN},                  /* ret, retaa... */
    {0xffc0001f, 0x5500001f, VT_INSN_RETURN},                  /* retaasppc, retabsppc */
    {0xffff0000, 0xd69f0000, VT_INSN_FAR},                     /* eret, eretaa, eretab */
    {0xffe0001c, 0xd4000000, VT_INSN_SYSCALL},                 /* svc, hvc, smc */
    {0xffe0001f, 0xd4200000, VT_INSN_TRAP},                    /* brk */
    {0xffff0000, 0x00000000, VT_INSN_TRAP},                    /* udf */
    {0xfffff0ff, 0xd50330df, VT_INSN_PLAIN, VT_INSN_WAYPOINT}, /* isb */
    {0xffffffe0, 0xd5233060, VT_INSN_PLAIN, VT_INSN_WAYPOINT}, /* tstart */
    {0xffffffdf, 0xd503205f, VT_INSN_PLAIN, VT_INSN_WAITS},    /* wfe, wfi */
    {0xffffffc0, 0xd5031000, VT_INSN_PLAIN, VT_INSN_WAITS},    /* wfet, wfit */
};

/* All of the above but udf are in the group of branches, exceptions and system instructions. */
static bool may_end_block(uint32_t word)
{
    return (word & 0x1c000000) == 0x14000000 || word <= UINT16_MAX;
}

static int64_t signed_field(uint32_t word, unsigned shift, unsigned bits)
{
    return (int32_t)(word << (32 - shift - bits)) >> (32 - bits);
}

bool vt_aarch64_decode(const uint8_t *code, size_t size, uint64_t address, struct vt_insn *insn)
{
    uint32_t word;

    if (size < sizeof(word))
        return false;
    memcpy(&word, code, sizeof(word));
    *insn = (struct vt_insn){.size = VT_AARCH64_INSN_SIZE, .kind = VT_INSN_PLAIN};
    for (size_t i = 0; may_end_block(word) && i < sizeof(encodings) / sizeof(*encodings); i++) {
        const struct encoding *encoding = &encodings[i];

        if ((word & encoding->mask) != encoding->value)
            continue;
        insn->kind = encoding->kind;
        insn->flags = encoding->flags;
        if (encoding->offset_bits)
            insn->target =
                address + signed_field(word, encoding->offset_shift, encoding->offset_bits) *
                              VT_AARCH64_INSN_SIZE;
        break;
    }
    return true;
}
