/* One way to decode instructions of every set that vtrace knows. */
#pragma once

#include "lib/code/x86.h"

enum vt_isa {
    VT_ISA_X86_64,
    VT_ISA_X86_32,
    VT_ISA_X86_16,
    VT_ISA_AARCH64,
};

struct vt_isa_decoder {
    enum vt_isa isa;
    ZydisDecoder x86;
};

void vt_isa_init(struct vt_isa_decoder *decoder, enum vt_isa isa);

/* Decodes the instruction at @address from the @size bytes at @code. False if there is none. */
bool vt_isa_decode(const struct vt_isa_decoder *decoder, const uint8_t *code, size_t size,
                   uint64_t address, struct vt_insn *insn);

/*
 * Whether @code, which ends in an indirect jump after @size bytes, is the head of a PLT: the entry
 * that sends a call of a symbol that is not bound yet to the dynamic linker.
 */
bool vt_isa_is_plt_head(enum vt_isa isa, const uint8_t *code, size_t size);
