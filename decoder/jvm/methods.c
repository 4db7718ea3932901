/* A method's bytecodes, as a graph. */
#include "decoder/jvm/java.h"
#include "decoder/space.h"

static int compare_bci(const void *bci, const void *bytecode)
{
    return VT_COMPARE(*(const int64_t *)bci, ((const struct vt_bytecode *)bytecode)->bci);
}

static int index_in(const struct vt_bytecode *bytecodes, uint32_t count, int64_t bci)
{
    const struct vt_bytecode *found =
        count ? bsearch(&bci, bytecodes, count, sizeof(*bytecodes), compare_bci) : NULL;

    return found ? (int)(found - bytecodes) : -1;
}

static void add_lines(struct vt_bytecode *bytecodes, uint32_t count, struct vt_cursor lines)
{
    for (struct vt_java_line line; vt_cursor_read(&lines, &line, sizeof(line));) {
        int index = index_in(bytecodes, count, line.bci);

        if (index >= 0)
            bytecodes[index].line = line.line;
    }
    for (uint32_t i = 1; i < count; i++)
        bytecodes[i].line = bytecodes[i].line ?: bytecodes[i - 1].line;
}

/* JVMTI gives no exception table, but a handler is the only code that nothing else leads to. */
static void link_up(struct vt_java *java, struct vt_bytecode *bytecodes, uint32_t count,
                    const int64_t *targets)
{
    for (uint32_t i = 1; i < count; i++) {
        uint8_t before = bytecodes[i - 1].kind;

        bytecodes[i].catches =
            before != VT_INSN_PLAIN && before != VT_INSN_BRANCH && before != VT_INSN_INDIRECT_CALL;
    }
    for (struct vt_bytecode *bytecode = bytecodes; bytecode < bytecodes + count; bytecode++) {
        uint16_t *indexes = vt_arena_alloc(&java->arena, bytecode->target_count * sizeof(*indexes));

        for (unsigned i = 0; i < bytecode->target_count; i++) {
            indexes[i] = MAX(index_in(bytecodes, count, *targets), 0);
            bytecodes[indexes[i]].catches = false;
            targets++;
        }
        bytecode->targets = indexes;
    }
}

struct vt_java_method *vt_java_decode(struct vt_java *java, struct vt_java_method *method)
{
    if (G_LIKELY(method->bytecodes))
        return method;

    struct vt_cursor code =
        vt_cursor(method->recorded.bytecodes ?: (const uint8_t *)"", method->recorded.entry.size);
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct vt_bytecode));
    g_autoptr(GArray) targets = g_array_new(FALSE, FALSE, sizeof(int64_t));

    for (size_t bci = 0, size, before = 0; (size = vt_bytecode_decode(code, bci, targets));
         bci += size, before = targets->len) {
        struct vt_bytecode bytecode = {bci, 0, code.at[bci], vt_opcode_kind(code.at[bci]),
                                       .target_count = targets->len - before};

        g_array_append_val(list, bytecode);
    }

    struct vt_bytecode *bytecodes =
        vt_arena_copy(&java->arena, list->data, list->len * sizeof(*bytecodes));

    link_up(java, bytecodes, list->len, (const int64_t *)targets->data);
    add_lines(bytecodes, list->len, method->recorded.lines);
    method->count = list->len;
    method->bytecodes = bytecodes;
    return method;
}

int vt_java_index(struct vt_java *java, struct vt_java_method *method, int64_t bci)
{
    vt_java_decode(java, method);
    return index_in(method->bytecodes, method->count, bci);
}

struct vt_java_method *vt_java_find_bytecode(struct vt_java *java, uint64_t address, int *index)
{
    size_t past = vt_count_up_to(java->addresses, address);
    const uint64_t *entry = past ? &g_array_index(java->addresses, uint64_t, 2 * (past - 1)) : NULL;

    *index = entry ? vt_java_index(java, (void *)entry[1], (int64_t)(address - entry[0])) : -1;
    return *index >= 0 ? (void *)entry[1] : NULL;
}

bool vt_java_callee(const struct vt_java_method *method, int index, struct vt_java_callee *callee)
{
    const struct vt_bytecode *bytecode = &method->bytecodes[index];
    const uint8_t *operand = method->recorded.bytecodes + bytecode->bci + 1;
    struct vt_cursor callees = method->class->callees;

    if (bytecode->kind != VT_INSN_INDIRECT_CALL)
        return false;

    uint32_t wanted = operand[0] << 8 | operand[1];

    for (size_t low = 0, high = vt_cursor_left(&callees) / sizeof(*callee); low < high;) {
        size_t middle = (low + high) / 2;

        memcpy(callee, callees.at + middle * sizeof(*callee), sizeof(*callee));
        if (callee->index == wanted)
            return true;
        *(callee->index < wanted ? &low : &high) = middle + (callee->index < wanted);
    }
    return false;
}

uint64_t vt_java_bci_at(struct vt_java *java, uint64_t offset)
{
    const struct vt_java_method *method = vt_java_decode(java, vt_java_method_at(java, offset));
    uint32_t index = vt_java_index_at(offset);

    return index < method->count ? method->bytecodes[index].bci : 0;
}
