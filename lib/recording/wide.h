/*
 * The operands of memory.h eight at a time, by AVX-512. Each returns how many of the @count words
 * it took, which is 0 on a processor without that, and moves *@bytes past theirs.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

size_t vt_wide_pack(const uint64_t *differences, size_t count, uint8_t *codes, uint8_t **bytes);

/* It stops once *@bytes is past @end. */
size_t vt_wide_expand(const uint8_t *codes, size_t count, const uint8_t **bytes, const uint8_t *end,
                      uint64_t *out);
