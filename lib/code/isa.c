#include "lib/code/isa.h"

#include "lib/base/cursor.h"
#include "lib/code/aarch64.h"

void vt_isa_init(struct vt_isa_decoder *decoder, enum vt_isa isa)
{
    decoder->isa = isa;
    if (isa == VT_ISA_X86_64)
        vt_x86_decoder_init(&decoder->x86);
    else if (isa == VT_ISA_X86_32)
        ZydisDecoderInit(&decoder->x86, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
    else if (isa == VT_ISA_X86_16)
        ZydisDecoderInit(&decoder->x86, ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16);
}

bool vt_isa_decode(const struct vt_isa_decoder *decoder, const uint8_t *code, size_t size,
                   uint64_t address, struct vt_insn *insn)
{
    ZydisDecodedInstruction detail;

    if (decoder->isa == VT_ISA_AARCH64)
        return vt_aarch64_decode(code, size, address, insn);
    return vt_x86_decode(&decoder->x86, code, size, address, insn, &detail);
}

bool vt_isa_is_plt_head(enum vt_isa isa, const uint8_t *code, size_t size)
{
    const uint32_t save_x16_x30 = 0xa9bf7bf0; /* stp x16, x30, [sp, #-16]! */
    const uint16_t push_memory = 0x35ff;      /* push [rip + ...] */
    struct vt_cursor cursor = vt_cursor(code, size);

    if (isa != VT_ISA_AARCH64)
        return size <= 16 && vt_cursor_uint(&cursor, 2) == push_memory;

    /* A `bti` may come first. */
    uint64_t first_two = vt_cursor_uint(&cursor, 8);

    return (uint32_t)first_two == save_x16_x30 || first_two >> 32 == save_x16_x30;
}
