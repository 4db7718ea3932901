/* A64 instructions. Only those that end a block are told apart, so any word is an instruction. */
#pragma once

#include "lib/code/insn.h"

#define VT_AARCH64_INSN_SIZE 4

/* Decodes the instruction at @address from the @size bytes at @code. False if they are too few. */
bool vt_aarch64_decode(const uint8_t *code, size_t size, uint64_t address, struct vt_insn *insn);
