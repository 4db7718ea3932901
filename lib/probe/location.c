#include "lib/probe/location.h"

#include <gelf.h>

#include "lib/image/cfi.h"
#include "lib/image/headers.h"

#define COMPUTED "computed by an expression that a probe cannot run"
#define AARCH64_FP 29
#define X86_FP 6

/* Evaluates with terms in place of numbers, so it takes only what a term can express. */
struct machine {
    const struct vt_position *position;
    Dwarf_Attribute *attribute;
    struct vt_term stack[4];
    unsigned depth;
    bool is_value; /* the top is the object, and not its address */
    bool in_frame; /* it depends on the prologue */
    bool from_cfa;
    unsigned level; /* of frame bases within frame bases */
};

static bool run(struct machine *machine, const Dwarf_Op *ops, size_t count);

static bool is_x86(const struct vt_position *position)
{
    return vt_image_arch(position->image) == VT_ARCH_X86_64;
}

static bool push(struct machine *machine, struct vt_term term)
{
    if (machine->depth == G_N_ELEMENTS(machine->stack))
        return false;
    machine->stack[machine->depth++] = term;
    return true;
}

static bool push_register(struct machine *machine, uint64_t number, int64_t offset)
{
    bool x86 = is_x86(machine->position);

    machine->in_frame |= x86 ? number == VT_X86_SP || number == X86_FP
                             : number == VT_AARCH64_SP || number == AARCH64_FP;
    return (x86 ? number <= 32 && number != 16 : number < 32 || (number >= 64 && number < 96)) &&
           push(machine, vt_term(number, offset));
}

static bool add_to_top(struct machine *machine, int64_t offset)
{
    if (machine->depth)
        vt_term_add(&machine->stack[machine->depth - 1], offset);
    return machine->depth;
}

static bool is_constant(const struct vt_term *term)
{
    return term->base == VT_BASE_ZERO && !term->loads;
}

static bool add_or_subtract(struct machine *machine, bool subtract)
{
    if (machine->depth < 2 || !is_constant(&machine->stack[machine->depth - 1]))
        return false;

    uint64_t constant = machine->stack[--machine->depth].offsets[0];

    return add_to_top(machine, (int64_t)(subtract ? -constant : constant));
}

static bool run_cfa_rule(Dwarf_Frame *frame, void *machine)
{
    Dwarf_Op *ops;
    size_t count;

    return !dwarf_frame_cfa(frame, &ops, &count) && count && run(machine, ops, count);
}

static struct vt_term entry_cfa(const struct vt_position *position)
{
    return is_x86(position) ? vt_term(VT_X86_SP, 8) : vt_term(VT_AARCH64_SP, 0);
}

static bool push_cfa(struct machine *machine)
{
    const struct vt_position *position = machine->position;

    machine->from_cfa = true;
    if (position->at_entry)
        return push(machine, entry_cfa(position));
    return machine->level++ < 2 &&
           vt_image_with_frame(position->image, position->file_offset, run_cfa_rule, machine);
}

static bool push_frame_base(struct machine *machine)
{
    const struct vt_position *position = machine->position;
    uint64_t address = vt_image_link_address(position->image, position->file_offset);
    Dwarf_Attribute base;
    Dwarf_Op *ops;
    size_t count;

    if (machine->level++ || !position->function ||
        dwarf_getlocation_addr(dwarf_attr_integrate(position->function, DW_AT_frame_base, &base),
                               address, &ops, &count, 1) != 1 ||
        !run(machine, ops, count))
        return false;
    machine->is_value = false;
    machine->in_frame |= !machine->from_cfa;
    return true;
}

/* Another module may have its own copy of a library's variable, and then the GOT leads to that. */
static struct vt_term global_address(struct vt_image *image, uint64_t address)
{
    const struct vt_section *section = vt_image_section(image, ".rela.dyn");
    struct vt_cursor relocations = vt_section_bytes(image, section);
    struct vt_cursor symbols = vt_section_bytes(image, vt_section_link(image, section));

    for (Elf64_Rela entry; vt_cursor_read(&relocations, &entry, sizeof(entry));) {
        unsigned type = ELF64_R_TYPE(entry.r_info);
        struct vt_cursor at = symbols;
        Elf64_Sym symbol;

        if (type != R_X86_64_GLOB_DAT && type != R_AARCH64_GLOB_DAT)
            continue;
        vt_cursor_take(&at, ELF64_R_SYM(entry.r_info) * sizeof(symbol));
        if (vt_cursor_read(&at, &symbol, sizeof(symbol)) && symbol.st_value == address &&
            symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT)
            return (struct vt_term){VT_BASE_BIAS, 1, {(int64_t)entry.r_offset}};
    }
    return vt_term(VT_BASE_BIAS, (int64_t)address);
}

static bool push_address(struct machine *machine, const Dwarf_Op *op)
{
    Dwarf_Addr address = op->number;
    Dwarf_Attribute indexed;

    if (op->atom != DW_OP_addr && (dwarf_getlocation_attr(machine->attribute, op, &indexed) ||
                                   dwarf_formaddr(&indexed, &address)))
        return false;
    return address && push(machine, global_address(machine->position->image, address));
}

static bool push_block(struct machine *machine, const Dwarf_Block *block)
{
    struct vt_cursor bytes = vt_cursor(block->data, block->length);

    machine->is_value = true;
    return block->length <= 8 &&
           push(machine, vt_term(VT_BASE_ZERO, (int64_t)vt_cursor_uint(&bytes, block->length)));
}

static bool apply(struct machine *machine, const Dwarf_Op *op)
{
    Dwarf_Block block;

    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(machine, vt_term(VT_BASE_ZERO, op->atom - DW_OP_lit0));
    case DW_OP_const1u ... DW_OP_consts:
        return push(machine, vt_term(VT_BASE_ZERO, (int64_t)op->number));
    case DW_OP_addr:
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        return push_address(machine, op);
    case DW_OP_reg0 ... DW_OP_reg31:
    case DW_OP_regx:
        machine->is_value = true;
        return push_register(
            machine, op->atom == DW_OP_regx ? op->number : op->atom - (uint64_t)DW_OP_reg0, 0);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(machine, op->atom - DW_OP_breg0, (int64_t)op->number);
    case DW_OP_bregx:
        return push_register(machine, op->number, (int64_t)op->number2);
    case DW_OP_fbreg:
        return push_frame_base(machine) && add_to_top(machine, (int64_t)op->number);
    case DW_OP_call_frame_cfa:
        return push_cfa(machine);
    case DW_OP_plus_uconst:
        return add_to_top(machine, (int64_t)op->number);
    case DW_OP_plus:
    case DW_OP_minus:
        return add_or_subtract(machine, op->atom == DW_OP_minus);
    case DW_OP_deref:
        return machine->depth && vt_term_load(&machine->stack[machine->depth - 1]);
    case DW_OP_stack_value:
        machine->is_value = true;
        return true;
    case DW_OP_implicit_value:
        return !dwarf_getlocation_implicit_value(machine->attribute, op, &block) &&
               push_block(machine, &block);
    default:
        return false;
    }
}

static bool run(struct machine *machine, const Dwarf_Op *ops, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!apply(machine, &ops[i]))
            return false;
    }
    return machine->depth;
}

static const char *why_not(const Dwarf_Op *ops, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        switch (ops[i].atom) {
        case DW_OP_form_tls_address:
        case DW_OP_GNU_push_tls_address:
            return "thread-local";
        case DW_OP_entry_value:
        case DW_OP_GNU_entry_value:
        case DW_OP_GNU_parameter_ref:
        case DW_OP_implicit_pointer:
        case DW_OP_GNU_implicit_pointer:
            return NULL;
        default:
            break;
        }
    }
    return count ? COMPUTED : NULL;
}

static void add_fragment(struct vt_place *place, struct machine machine, const Dwarf_Op *ops,
                         size_t count, uint32_t offset, uint32_t size)
{
    if (!run(&machine, ops, count)) {
        place->why = why_not(ops, count) ?: place->why;
        return;
    }

    struct vt_term term = machine.stack[machine.depth - 1];
    bool below_caller =
        machine.from_cfa && term.offsets[0] < entry_cfa(machine.position).offsets[0];

    if (!machine.position->at_entry || !(machine.in_frame || below_caller))
        vt_place_add(place, offset, size, !machine.is_value, term);
}

static struct vt_place evaluate(struct machine machine, const Dwarf_Op *ops, size_t count)
{
    struct vt_place place = {0};
    uint32_t offset = 0;
    size_t first = 0;

    for (size_t i = 0; i < count; i++) {
        if (ops[i].atom == DW_OP_bit_piece)
            return vt_place_nowhere(COMPUTED);
        if (ops[i].atom != DW_OP_piece)
            continue;
        add_fragment(&place, machine, ops + first, i - first, offset, ops[i].number);
        offset += ops[i].number;
        first = i + 1;
    }
    if (!first)
        add_fragment(&place, machine, ops, count, 0, UINT32_MAX);
    return place;
}

/* GCC's pairs of first and last view, one for each entry of the variable's location list. */
static struct vt_cursor find_views(Dwarf_Die *variable)
{
    Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(variable->cu));
    Dwarf_Attribute attribute;
    Dwarf_Half version;
    size_t names;

    if (!dwarf_attr(variable, DW_AT_GNU_locviews, &attribute) ||
        attribute.form != DW_FORM_sec_offset || elf_getshdrstrndx(elf, &names) ||
        dwarf_cu_info(variable->cu, &version, NULL, NULL, NULL, NULL, NULL, NULL))
        return vt_cursor("", 0);

    /* libdw does not know which section this attribute points into. */
    struct vt_cursor offset = vt_cursor(attribute.valp, 4);

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        Elf_Data *data = !g_strcmp0(name, version >= 5 ? ".debug_loclists" : ".debug_loc")
                             ? elf_getdata(section, NULL)
                             : NULL;

        if (data && data->d_buf) {
            struct vt_cursor views = vt_cursor(data->d_buf, data->d_size);

            vt_cursor_take(&views, vt_cursor_uint(&offset, 4));
            return views;
        }
    }
    return vt_cursor("", 0);
}

static struct vt_place constant_place(struct machine machine)
{
    Dwarf_Block block;
    Dwarf_Word value;

    if (!dwarf_formudata(machine.attribute, &value))
        return vt_place_whole(false, vt_term(VT_BASE_ZERO, (int64_t)value));
    if (!dwarf_formblock(machine.attribute, &block) && push_block(&machine, &block))
        return vt_place_whole(false, machine.stack[0]);
    return vt_place_nowhere(COMPUTED);
}

static struct vt_location_facts facts_of(const Dwarf_Op *ops, size_t count, bool listed)
{
    struct vt_location_facts facts = {listed, .in_slot = count == 1 && ops->atom == DW_OP_fbreg};

    facts.slot = facts.in_slot ? (int64_t)ops->number : 0;
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_breg31)
            facts.registers |= (unsigned __int128)1 << (op->atom - DW_OP_reg0) % 32;
        else if (op->atom == DW_OP_regx || op->atom == DW_OP_bregx)
            facts.registers |= (unsigned __int128)1 << op->number % 128;
    }
    return facts;
}

struct vt_place vt_locate(const struct vt_position *position, Dwarf_Die *variable,
                          struct vt_location_facts *facts)
{
    uint64_t address = vt_image_link_address(position->image, position->file_offset);
    Dwarf_Attribute attribute;
    struct machine machine = {.position = position, .attribute = &attribute};
    struct vt_cursor views = find_views(variable);
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    Dwarf_Op *ops;
    size_t count;

    *facts = (struct vt_location_facts){0};
    if (!dwarf_attr_integrate(variable, DW_AT_location, &attribute))
        return dwarf_attr_integrate(variable, DW_AT_const_value, &attribute)
                   ? constant_place(machine)
                   : vt_place_nowhere(NULL);
    for (ptrdiff_t at = 0;
         (at = dwarf_getlocations(&attribute, at, &base, &start, &end, &ops, &count)) > 0;) {
        uint64_t first_view = vt_cursor_varint(&views);
        uint64_t end_view = vt_cursor_varint(&views);
        /* Views before the first statement differ only in what the compiler has said so far. */
        bool begun = start < address ||
                     (start == address && (first_view <= position->view || position->at_entry));
        bool ended = end < address || (end == address && end_view <= position->view);

        if (begun && !ended) {
            *facts = facts_of(ops, count, end != (Dwarf_Addr)-1);
            return evaluate(machine, ops, count);
        }
    }
    return vt_place_nowhere(NULL);
}
