/*
 * What `record --memory` logs of an x86-64 instruction, and where in its record each part lies.
 *
 * A record has no header. The tracer and the decoder both work its layout out from the instruction,
 * so these rules are part of the format: docs/format/memory.md has them.
 */
#pragma once

#include <lanes.h>
#include <stddef.h>

#define VT_OPERANDS_MAX_SIZE 216
#define VT_NO_REGISTER (-1)

enum vt_register_file {
    VT_REGISTER_GENERAL,
    VT_REGISTER_VECTOR,
    VT_REGISTER_MASK,
};

/* Part of a record, which starts at a 64-bit word. Its size is 0 if there is none. */
struct vt_slice_of_record {
    uint8_t at;
    uint8_t size;
};

struct vt_logged_register {
    struct vt_slice_of_record slice;
    uint8_t file; /* enum vt_register_file */
    uint8_t number;
};

enum vt_access_form {
    VT_FORM_PLAIN,
    VT_FORM_LANES,    /* only the elements that a mask selects */
    VT_FORM_REPEATED, /* a string instruction's, up to where its register stops */
};

enum vt_access_flag {
    VT_ACCESS_READS = 1,
    VT_ACCESS_WRITES = 2,
    VT_ACCESS_FLOAT = 4,
    VT_ACCESS_STACK = 8, /* relative to the stack pointer */
};

struct vt_memory_operand {
    int64_t displacement;
    int8_t base; /* registers by their encoding */
    int8_t index;
    uint8_t scale;
    uint8_t segment_prefix; /* that of FS or GS, or 0 */
    bool relative;   /* at @displacement from the next instruction, so no address is logged */
    bool narrow;     /* the address has 32 bits */
    uint8_t form;    /* enum vt_access_form */
    uint8_t flags;   /* enum vt_access_flag */
    uint8_t element; /* in bytes */
    uint16_t size;
    /* @after is the value that it leaves or, if it is repeated, the address at which it stops. */
    struct vt_slice_of_record address, segment, before, after;
};

enum vt_arithmetic {
    VT_ARITHMETIC_NONE,
    VT_ARITHMETIC_ADD,
    VT_ARITHMETIC_SUBTRACT,
    VT_ARITHMETIC_MULTIPLY, /* or the product in a fused multiply-add */
    VT_ARITHMETIC_DIVIDE,
    VT_ARITHMETIC_ROOT,
    VT_ARITHMETIC_AND,
    VT_ARITHMETIC_OR,
    VT_ARITHMETIC_XOR,
    VT_ARITHMETIC_SHIFT,
};

struct vt_operands {
    uint8_t size; /* of the record, which may be 0 even with accesses */
    uint8_t register_count;
    uint8_t memory_count;
    bool legacy; /* neither VEX nor EVEX */
    bool orders; /* it is atomic, or a fence */
    struct vt_logged_register registers[3];
    struct vt_memory_operand memory[2];
    struct vt_lanes lanes;
    bool has_preface;               /* as lanes.h has it */
    struct vt_slice_of_record fill; /* what `rep stos` stores */

    uint8_t arithmetic; /* enum vt_arithmetic */
    bool is_float;
    uint8_t lane_size;
    uint8_t lane_count;
    struct vt_slice_of_record sources[2]; /* one that is too short for the lanes repeats */
    struct vt_slice_of_record high;       /* the upper half of an integer dividend */
};

/* Returns false if the instruction has neither accesses nor arithmetic, and orders nothing. */
bool vt_operands_of(const uint8_t *bytes, size_t size, struct vt_operands *operands);
