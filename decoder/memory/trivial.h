/* Arithmetic whose result is known from one operand: x * 0, x + 0, x / 1, the root of 1. */
#pragma once

#include "decoder/memory/accesses.h"

/* Whether that is so in every lane. *@operand is then the one that settles the first lane. */
bool vt_is_trivial(const struct vt_operands *operands, const uint8_t *record, uint64_t *operand);

/* Roughly, the cycles that the instruction takes. */
double vt_arithmetic_cycles(const struct vt_operands *operands);
