/*
 * A capture plan: what to read from a thread when it reaches a site, and the one interpreter of it.
 *
 * The interpreter runs inside the target, in the kernel as BPF, and in vtrace on saved registers,
 * so it needs no library and every loop has a constant bound.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VT_PLAN_MAX_OPERANDS 24
#define VT_PLAN_MAX_LOADS 6
#define VT_PLAN_MAX_BYTES 512

/* In place of a DWARF register number: the operand starts from zero, or from the load bias. */
#define VT_BASE_ZERO 254
#define VT_BASE_BIAS 255
/* Read as a register, if the back end can: the thread's CPU time in nanoseconds. */
#define VT_BASE_CPU_CLOCK 252

/* The operand is text: reading may stop at its NUL, and what follows the NUL is cleared. */
#define VT_OPERAND_STRING 1
/* No more is read than the 8-byte length that lies just before the operand in the sample. */
#define VT_OPERAND_COUNTED 2

/*
 * x = base + offsets[0]. With no loads, the operand is the low 1, 2, 4 or 8 bytes of x. Otherwise
 * each load but the last does x = *x + offsets[i], and the operand is the @size bytes at x.
 */
struct vt_operand {
    uint8_t base;
    uint8_t loads;
    uint8_t flags;
    uint16_t size;
    uint16_t sample_offset;
    int64_t offsets[VT_PLAN_MAX_LOADS];
};

struct vt_plan {
    uint32_t operand_count;
    uint32_t sample_size;
    struct vt_operand operands[VT_PLAN_MAX_OPERANDS];
};

/* How a back end reads its thread. A hook returns false if it cannot, and never faults. */
struct vt_capture_hooks {
    /* The low 8 bytes of a register, by its DWARF number. */
    bool (*read_register)(void *thread, unsigned number, uint64_t *value);
    bool (*read_memory)(void *thread, uint64_t address, void *out, unsigned size, bool string);
};

static inline __attribute__((always_inline)) bool
vt_capture_operand(const struct vt_operand *operand, struct vt_capture_hooks hooks, void *thread,
                   uint64_t bias, uint8_t *out)
{
    uint64_t x = operand->base == VT_BASE_BIAS ? bias : 0;

    if (operand->base < VT_BASE_ZERO && !hooks.read_register(thread, operand->base, &x))
        return false;
    x += operand->offsets[0];
    if (!operand->loads) {
        if (operand->size == 8)
            __builtin_memcpy(out, &x, 8);
        else if (operand->size == 4)
            __builtin_memcpy(out, &x, 4);
        else if (operand->size == 2)
            __builtin_memcpy(out, &x, 2);
        else
            *out = (uint8_t)x;
        return true;
    }
    for (unsigned i = 1; i < VT_PLAN_MAX_LOADS && i < operand->loads; i++) {
        if (!hooks.read_memory(thread, x, &x, sizeof(x), false))
            return false;
        x += operand->offsets[i];
    }

    uint64_t size = operand->size;

    if (operand->flags & VT_OPERAND_COUNTED) {
        __builtin_memcpy(&size, out - sizeof(size), sizeof(size));
        size = size < operand->size ? size : operand->size;
    }
    return !size || hooks.read_memory(thread, x, out, size, operand->flags & VT_OPERAND_STRING);
}

/*
 * Runs @plan into @sample, which holds plan->sample_size cleared bytes. Returns a bit for each
 * operand that could not be read.
 */
static inline __attribute__((always_inline)) uint32_t vt_capture(const struct vt_plan *plan,
                                                                 struct vt_capture_hooks hooks,
                                                                 void *thread, uint64_t bias,
                                                                 uint8_t *sample)
{
    uint32_t unreadable = 0;

    for (unsigned i = 0; i < VT_PLAN_MAX_OPERANDS && i < plan->operand_count; i++) {
        const struct vt_operand *operand = &plan->operands[i];
        /* The remainder changes nothing, but shows the BPF verifier that it is in bounds. */
        uint8_t *out = sample + operand->sample_offset % VT_PLAN_MAX_BYTES;

        if (!vt_capture_operand(operand, hooks, thread, bias, out))
            unreadable |= 1U << i;
    }
    return unreadable;
}
