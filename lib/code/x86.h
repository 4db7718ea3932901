/* x86-64 instructions, through Zydis. Any thread may call these. */
#pragma once

#include <Zydis/Zydis.h>

#include "lib/code/insn.h"

/* Sets up @decoder for lengths, mnemonics and raw fields only, which is its fastest mode. */
void vt_x86_decoder_init(ZydisDecoder *decoder);

/* Decodes the instruction at @address from the @size bytes at @code. False if there is none. */
bool vt_x86_decode(const ZydisDecoder *decoder, const uint8_t *code, size_t size, uint64_t address,
                   struct vt_insn *insn, ZydisDecodedInstruction *detail);
