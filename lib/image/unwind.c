#include "lib/image/unwind.h"

#include <dwarf.h>

#include "lib/image/cfi.h"

#define REGISTER_COUNT 32
#define X86_REGISTER_COUNT 17
#define X86_PC 16
/* Above this, an AArch64 return address may hold a signature. */
#define AARCH64_ADDRESS_MASK ((1ULL << 48) - 1)

struct walk {
    const struct vt_unwind_target *target;
    enum vt_arch arch;
    uint64_t registers[REGISTER_COUNT];
    uint64_t pc;
    bool interrupted; /* @pc is the next instruction to run, and does not follow a call */
    uint64_t cfa;
};

struct stack {
    uint64_t values[8];
    unsigned depth;
};

static bool push(struct stack *stack, uint64_t value)
{
    if (stack->depth == G_N_ELEMENTS(stack->values))
        return false;
    stack->values[stack->depth++] = value;
    return true;
}

static bool combine(struct stack *stack, unsigned operation)
{
    if (stack->depth < 2)
        return false;

    uint64_t right = stack->values[--stack->depth];
    uint64_t *left = &stack->values[stack->depth - 1];

    switch (operation) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right & 63;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

static bool push_register(const struct walk *walk, struct stack *stack, uint64_t number,
                          uint64_t offset)
{
    return number < REGISTER_COUNT && push(stack, walk->registers[number] + offset);
}

/* The operations that compilers, linkers and the C library's assembly use in frame rules. */
static bool apply(const struct walk *walk, struct stack *stack, const Dwarf_Op *op)
{
    uint64_t *top = stack->depth ? &stack->values[stack->depth - 1] : NULL;

    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(stack, op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return push(stack, op->number);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(walk, stack, op->atom - DW_OP_breg0, op->number);
    case DW_OP_bregx:
        return push_register(walk, stack, op->number, op->number2);
    case DW_OP_regx:
        return push_register(walk, stack, op->number, 0);
    case DW_OP_call_frame_cfa:
        return push(stack, walk->cfa);
    case DW_OP_plus_uconst:
        return push(stack, op->number) && combine(stack, DW_OP_plus);
    case DW_OP_deref:
        return top && walk->target->read(walk->target->data, *top, top);
    case DW_OP_stack_value:
        return true;
    default:
        return combine(stack, op->atom);
    }
}

static bool evaluate(const struct walk *walk, const Dwarf_Op *ops, size_t count, uint64_t *result)
{
    struct stack stack = {0};

    for (size_t i = 0; i < count; i++) {
        if (!apply(walk, &stack, &ops[i]))
            return false;
    }
    if (stack.depth)
        *result = stack.values[stack.depth - 1];
    return stack.depth;
}

/* The caller's value of a register. Leaves *@value alone if the frame has not changed it. */
static bool recover(const struct walk *walk, Dwarf_Frame *frame, int number, uint64_t *value)
{
    Dwarf_Op space[3];
    Dwarf_Op *ops;
    size_t count;

    if (dwarf_frame_register(frame, number, space, &ops, &count))
        return false;
    if (!count)
        return !ops;
    if (!evaluate(walk, ops, count, value))
        return false;
    return ops[count - 1].atom == DW_OP_stack_value || ops[count - 1].atom == DW_OP_regx ||
           walk->target->read(walk->target->data, *value, value);
}

static bool step(Dwarf_Frame *frame, void *data)
{
    struct walk *walk = data;
    bool x86 = walk->arch == VT_ARCH_X86_64;
    int stack_pointer = x86 ? VT_X86_SP : VT_AARCH64_SP;
    int count = x86 ? X86_REGISTER_COUNT : REGISTER_COUNT;
    int link = dwarf_frame_info(frame, NULL, NULL, &walk->interrupted);
    uint64_t caller[REGISTER_COUNT];
    Dwarf_Op *ops;
    size_t op_count;

    if (x86)
        walk->registers[X86_PC] = walk->pc;
    if (link < 0 || link >= count || dwarf_frame_cfa(frame, &ops, &op_count) ||
        !evaluate(walk, ops, op_count, &walk->cfa))
        return false;
    memcpy(caller, walk->registers, sizeof(caller));
    for (int i = 0; i < count; i++) {
        if (!recover(walk, frame, i, &caller[i]) && i == link)
            return false;
    }

    uint64_t pc = x86 ? caller[link] : caller[link] & AARCH64_ADDRESS_MASK;
    bool moved = pc != walk->pc || walk->cfa != walk->registers[stack_pointer];

    caller[stack_pointer] = walk->cfa;
    memcpy(walk->registers, caller, sizeof(caller));
    walk->pc = pc;
    return pc && moved;
}

size_t vt_unwind(const struct vt_unwind_target *target, uint64_t *returns, size_t capacity)
{
    struct walk walk = {.target = target, .pc = target->pc, .interrupted = true};
    size_t count = 0;

    memcpy(walk.registers, target->registers, sizeof(walk.registers));
    while (count < capacity) {
        uint64_t file_offset;
        struct vt_image *image =
            target->locate(target->data, walk.pc - !walk.interrupted, &file_offset);

        if (!image)
            break;
        walk.arch = vt_image_arch(image);
        if (!vt_image_with_frame(image, file_offset, step, &walk))
            break;
        returns[count++] = walk.pc;
    }
    return count;
}
