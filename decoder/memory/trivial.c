#include "decoder/memory/trivial.h"

enum {
    ZERO = 1,
    ONE = 2,
    ALL_ONES = 4,
};

/* What settles the result, as the left and as the right operand. */
static const uint8_t settling[][2] = {
    [VT_ARITHMETIC_ADD] = {ZERO, ZERO},
    [VT_ARITHMETIC_SUBTRACT] = {0, ZERO},
    [VT_ARITHMETIC_MULTIPLY] = {ZERO | ONE, ZERO | ONE},
    [VT_ARITHMETIC_DIVIDE] = {ZERO, ONE},
    [VT_ARITHMETIC_ROOT] = {0, ZERO | ONE},
    [VT_ARITHMETIC_AND] = {ZERO | ALL_ONES, ZERO | ALL_ONES},
    [VT_ARITHMETIC_OR] = {ZERO | ALL_ONES, ZERO | ALL_ONES},
    [VT_ARITHMETIC_XOR] = {ZERO, ZERO},
    [VT_ARITHMETIC_SHIFT] = {ZERO, ZERO},
};

static inline unsigned class_of(const struct vt_operands *operands, uint64_t number)
{
    if (operands->is_float) {
        double real = vt_access_real(number, operands->lane_size);

        return (real == 0) * ZERO | (real == 1) * ONE;
    }
    return (number == 0) * ZERO | (number == 1) * ONE |
           (number == UINT64_MAX >> (64 - 8 * operands->lane_size)) * ALL_ONES;
}

bool vt_is_trivial(const struct vt_operands *operands, const uint8_t *record, uint64_t *operand)
{
    const uint8_t *settles = settling[operands->arithmetic];

    for (unsigned lane = operands->lane_count; lane--;) {
        uint64_t left = vt_arithmetic_lane(operands, record, 0, lane);
        uint64_t right = vt_arithmetic_lane(operands, record, 1, lane);

        if (operands->arithmetic == VT_ARITHMETIC_SHIFT)
            right &= operands->lane_size == 8 ? 63 : 31;
        if (class_of(operands, right) & settles[1])
            *operand = right;
        else if (class_of(operands, left) & settles[0] &&
                 !(operands->high.size &&
                   vt_access_number(record + operands->high.at, operands->high.size)))
            *operand = left;
        else
            return false;
    }
    return true;
}

double vt_arithmetic_cycles(const struct vt_operands *operands)
{
    switch (operands->arithmetic) {
    case VT_ARITHMETIC_DIVIDE:
    case VT_ARITHMETIC_ROOT:
        return 15;
    case VT_ARITHMETIC_MULTIPLY:
        return operands->is_float ? 4 : 3;
    default:
        return operands->is_float ? 3 : 1;
    }
}
