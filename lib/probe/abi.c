#include "lib/probe/abi.h"

#include "lib/image/cfi.h"

#define MAX_LEAVES 32
#define MAX_NESTING 12
#define X86_XMM0 17
#define AARCH64_V0 64
#define UNKNOWN "passed in a way that vtrace cannot be sure of"

struct leaf {
    uint32_t offset;
    uint32_t size;
    bool vector; /* floating point */
};

/* A type, flattened to its scalars. */
struct shape {
    uint32_t size;
    uint32_t alignment;
    unsigned count;
    struct leaf leaves[MAX_LEAVES];
    int budget;
    bool aggregate;
    bool unknown;
    bool overflowed; /* it has more leaves than these */
    bool unaligned;
    bool long_double;
    bool has_array;    /* of more than one element */
    bool by_reference; /* C++ must run code to copy it */
};

struct registers {
    const uint8_t *integers;
    unsigned integer_count;
    unsigned first_vector;
    unsigned vector_count;
};

static struct registers registers_of(const struct vt_abi *abi, bool result)
{
    static const uint8_t x86[] = {5, 4, 1, 2, 8, 9};
    static const uint8_t x86_results[] = {0, 1};
    static const uint8_t x86_go[] = {0, 3, 2, 5, 4, 8, 9, 10, 11};
    static const uint8_t aarch64[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    bool go = abi->convention == VT_CONVENTION_GO;

    if (!abi->x86)
        return (struct registers){aarch64, go ? 16 : 8, AARCH64_V0, go ? 16 : 8};
    if (go)
        return (struct registers){x86_go, G_N_ELEMENTS(x86_go), X86_XMM0, 15};
    return result ? (struct registers){x86_results, 2, X86_XMM0, 2}
                  : (struct registers){x86, G_N_ELEMENTS(x86), X86_XMM0, 8};
}

static void add_leaf(struct shape *shape, uint32_t offset, uint32_t size, bool vector)
{
    shape->alignment = MAX(shape->alignment, size);
    shape->unaligned |= offset % size;
    if (shape->count == MAX_LEAVES)
        shape->overflowed = true;
    else
        shape->leaves[shape->count++] = (struct leaf){offset, size, vector};
}

static void add_scalar(struct shape *shape, Dwarf_Die *type, uint32_t offset, uint32_t size)
{
    uint64_t encoding = 0;

    vt_die_number(type, DW_AT_encoding, &encoding);

    bool vector = encoding == DW_ATE_float || encoding == DW_ATE_complex_float;
    uint32_t part = encoding == DW_ATE_complex_float ? size / 2 : vector ? size : MIN(size, 8);

    shape->long_double |= vector && part == 16 && strstr(dwarf_diename(type) ?: "", "long double");
    shape->unknown |= !part || size > 32;
    for (uint32_t at = 0; !shape->unknown && at < size; at += part)
        add_leaf(shape, offset + at, part, vector);
    if (!vector)
        shape->alignment = MAX(shape->alignment, size);
}

static bool is_copy_constructor(Dwarf_Die *method, Dwarf_Die *record)
{
    const char *name = dwarf_diename(method) ?: "";
    const char *class_name = dwarf_diename(record) ?: "";
    unsigned parameters = 0;
    bool copies = false;

    if (strlen(name) != strcspn(class_name, "<") || !g_str_has_prefix(class_name, name))
        return false;
    VT_FOR_EACH_CHILD(parameter, method)
    {
        Dwarf_Die type;

        if (dwarf_tag(&parameter) != DW_TAG_formal_parameter ||
            vt_die_flag(&parameter, DW_AT_artificial))
            continue;
        copies = !parameters++ && vt_type_of(&parameter, &type) && vt_type_is_reference(&type) &&
                 vt_type_of(&type, &type) && type.addr == record->addr;
    }
    return copies;
}

/* Clang states this. For GCC it follows from the methods that the class declares. */
static bool needs_code_to_copy(Dwarf_Die *record, int depth)
{
    uint64_t number;

    if (vt_die_number(record, DW_AT_calling_convention, &number))
        return number == DW_CC_pass_by_reference;
    VT_FOR_EACH_CHILD(child, record)
    {
        Dwarf_Die base;

        if (dwarf_hasattr(&child, DW_AT_virtuality))
            return true;
        if (dwarf_tag(&child) == DW_TAG_inheritance && depth < 4 && vt_type_of(&child, &base) &&
            needs_code_to_copy(&base, depth + 1))
            return true;
        if (dwarf_tag(&child) != DW_TAG_subprogram || vt_die_flag(&child, DW_AT_artificial) ||
            vt_die_flag(&child, DW_AT_deleted) ||
            (vt_die_number(&child, DW_AT_defaulted, &number) && number == DW_DEFAULTED_in_class))
            continue;
        if (*(dwarf_diename(&child) ?: "") == '~' || is_copy_constructor(&child, record))
            return true;
    }
    return false;
}

static void flatten(struct shape *shape, Dwarf_Die *type, uint32_t offset, int depth)
{
    int64_t size = vt_type_size(type);
    uint64_t number;
    Dwarf_Die element;

    if (vt_die_number(type, DW_AT_alignment, &number))
        shape->alignment = MAX(shape->alignment, MIN(number, 4096));
    if (depth > MAX_NESTING || --shape->budget < 0 || (size < 0 && !depth) ||
        dwarf_hasattr(type, DW_AT_declaration)) {
        shape->unknown = true;
    } else if (size > 0 && vt_die_flag(type, DW_AT_GNU_vector)) {
        add_leaf(shape, offset, size, true);
    } else if (vt_type_elements(type, &element, &number)) {
        shape->has_array |= number > 1;
        for (uint64_t i = 0; i < MIN(number, MAX_LEAVES + 1) && !(i && shape->overflowed); i++)
            flatten(shape, &element, offset + i * vt_type_size(&element), depth + 1);
    } else if (vt_type_is_record(type)) {
        g_autoptr(GArray) members = vt_type_members(type);

        shape->by_reference |= needs_code_to_copy(type, 0);
        for (guint i = 0; i < members->len; i++) {
            struct vt_member *member = &g_array_index(members, struct vt_member, i);

            if (member->bit_size)
                add_leaf(shape, offset + member->bit_offset / 8, 1, false);
            else
                flatten(shape, &member->type, offset + member->bit_offset / 8, depth + 1);
        }
    } else if (size) {
        add_scalar(shape, type, offset, size);
    }
}

static struct shape shape_of(Dwarf_Die *type)
{
    struct shape shape = {.size = 8, .alignment = 1, .budget = 4096};

    if (!type) {
        add_leaf(&shape, 0, 8, false);
        return shape;
    }
    shape.size = MAX(vt_type_size(type), 0);
    shape.aggregate = vt_type_is_record(type) || dwarf_tag(type) == DW_TAG_array_type;
    flatten(&shape, type, 0, 0);
    return shape;
}

/* Gives each of @leaves a register, or none of them. */
static bool assign(struct vt_abi *abi, bool result, const struct leaf *leaves, unsigned count,
                   struct vt_place *place)
{
    struct registers registers = registers_of(abi, result);
    unsigned integers = abi->integers;
    unsigned vectors = abi->vectors;

    for (unsigned i = 0; i < count; i++) {
        if (leaves[i].vector ? vectors == registers.vector_count
                             : integers == registers.integer_count)
            return false;

        unsigned number =
            leaves[i].vector ? registers.first_vector + vectors++ : registers.integers[integers++];

        vt_place_add(place, leaves[i].offset, leaves[i].size, false, vt_term(number, 0));
    }
    abi->integers = integers;
    abi->vectors = vectors;
    return true;
}

static uint64_t round_up(uint64_t number, uint64_t unit)
{
    return (number + unit - 1) / unit * unit;
}

static struct vt_place on_stack(struct vt_abi *abi, const struct shape *shape)
{
    bool go = abi->convention == VT_CONVENTION_GO;
    uint64_t at = round_up(abi->stack_bytes, go ? shape->alignment : MAX(shape->alignment, 8));
    /* The return address lies below them on x86. On AArch64, Go leaves a slot for one. */
    int64_t offset = (int64_t)at + (abi->x86 || go ? 8 : 0);

    abi->stack_bytes = at + shape->size;
    return vt_place_whole(true, vt_term(abi->x86 ? VT_X86_SP : VT_AARCH64_SP, offset));
}

/* Splits a small object into the words that travel in registers. False if it goes in memory. */
static bool x86_words(const struct shape *shape, struct leaf *words, unsigned *count)
{
    *count = 0;
    if (shape->size > 16 || shape->unaligned || shape->long_double)
        return false;
    for (uint32_t offset = 0; offset < shape->size; offset += 8) {
        struct leaf word = {offset, 8, true};
        bool used = false;

        for (unsigned i = 0; i < shape->count; i++) {
            if (shape->leaves[i].offset / 8 == offset / 8) {
                used = true;
                word.vector &= shape->leaves[i].vector;
            }
        }
        if (used)
            words[(*count)++] = word;
    }
    return true;
}

/* Whether it is one to four floating-point numbers of one type. */
static bool is_homogeneous(const struct shape *shape)
{
    for (unsigned i = 0; i < shape->count; i++) {
        if (!shape->leaves[i].vector || shape->leaves[i].size != shape->leaves[0].size)
            return false;
    }
    return shape->count && shape->count <= 4 && shape->size == shape->count * shape->leaves[0].size;
}

static bool aarch64_words(const struct shape *shape, struct leaf *words, unsigned *count)
{
    if (is_homogeneous(shape)) {
        *count = shape->count;
        memcpy(words, shape->leaves, shape->count * sizeof(*words));
        return true;
    }
    *count = shape->count ? (shape->size + 7) / 8 : 0;
    words[0] = (struct leaf){0, 8, false};
    words[1] = (struct leaf){8, 8, false};
    return shape->size <= 16;
}

static struct vt_place through_pointer(struct vt_place pointer)
{
    struct vt_fragment *fragment = &pointer.fragments[0];

    if (fragment->in_memory)
        vt_term_load(&fragment->term);
    return vt_place_whole(true, fragment->term);
}

static struct vt_place c_argument(struct vt_abi *abi, const struct shape *shape)
{
    struct vt_place place = {0};
    struct leaf words[4];
    unsigned count;
    bool fits = (abi->x86 ? x86_words : aarch64_words)(shape, words, &count);

    if (shape->by_reference || (!abi->x86 && !fits))
        return through_pointer(vt_abi_argument(abi, NULL));
    if (!abi->x86 && count && !words[0].vector && shape->alignment == 16)
        abi->integers = round_up(abi->integers, 2);
    if (fits && assign(abi, false, words, count, &place))
        return place;
    /* Older Clang splits a 128-bit integer between a register and the stack, or misaligns it.
     */
    abi->lost |= abi->x86 && !shape->aggregate && shape->count == 2 && !shape->leaves[0].vector;
    if (abi->lost)
        return vt_place_nowhere(UNKNOWN);
    /* On AArch64, what follows may not take the registers that were too few for this. */
    if (!abi->x86)
        *(words[0].vector ? &abi->vectors : &abi->integers) = 8;
    return on_stack(abi, shape);
}

/* Rust promises nothing, but has always passed numbers as C does, and a slice as two of them. */
static bool is_plain_rust(const struct shape *shape)
{
    const struct leaf *leaves = shape->leaves;

    if (!shape->aggregate || !shape->size)
        return shape->size <= 8;
    return shape->size == 16 && shape->count == 2 && !shape->has_array && !leaves[0].offset &&
           leaves[0].size == 8 && leaves[1].size == 8 && !leaves[0].vector && !leaves[1].vector;
}

struct vt_abi vt_abi(enum vt_arch arch, enum vt_convention convention)
{
    return (struct vt_abi){.x86 = arch == VT_ARCH_X86_64, .convention = convention};
}

struct vt_place vt_abi_argument(struct vt_abi *abi, Dwarf_Die *type)
{
    struct shape shape = shape_of(type);
    struct vt_place place = {0};

    abi->lost |= shape.unknown || (shape.size > 16 && shape.leaves[0].size > 16);
    if (abi->convention == VT_CONVENTION_RUST) {
        abi->lost |=
            !is_plain_rust(&shape) ||
            (shape.count == 2 && abi->integers + 1 == registers_of(abi, false).integer_count);
    }
    if (abi->lost)
        return vt_place_nowhere(UNKNOWN);
    if (abi->convention != VT_CONVENTION_GO)
        return c_argument(abi, &shape);
    if (!shape.has_array && !shape.overflowed &&
        assign(abi, false, shape.leaves, shape.count, &place))
        return place;
    return on_stack(abi, &shape);
}

struct vt_place vt_abi_result(struct vt_abi *abi, Dwarf_Die *type)
{
    struct shape shape = shape_of(type);
    struct vt_abi results = *abi;
    struct vt_place place = {0};
    struct leaf words[4];
    unsigned count;
    bool rust = abi->convention == VT_CONVENTION_RUST;

    if (shape.unknown || (rust && !is_plain_rust(&shape))) {
        abi->lost |= abi->x86 && (!rust || shape.size > 8);
        return vt_place_nowhere(UNKNOWN);
    }
    if (abi->x86 && shape.long_double && (!shape.aggregate || shape.size == 16))
        return vt_place_nowhere("in an x87 register");
    if (!shape.by_reference && (abi->x86 ? x86_words : aarch64_words)(&shape, words, &count) &&
        assign(&results, true, words, count, &place))
        return place;
    if (!abi->x86)
        return vt_place_nowhere("in memory whose address the function need not keep");
    /* The caller passes the address as a first argument, and gets it back as the result. */
    abi->integers++;
    return vt_place_whole(true, vt_term(0, 0));
}

void vt_abi_begin_results(struct vt_abi *abi)
{
    abi->integers = 0;
    abi->vectors = 0;
    abi->stack_bytes = round_up(abi->stack_bytes, 8);
}

bool vt_abi_passes_in(const struct vt_abi *abi, unsigned dwarf_register)
{
    struct registers registers = registers_of(abi, false);

    return dwarf_register - registers.first_vector < registers.vector_count ||
           memchr(registers.integers, (int)dwarf_register, registers.integer_count);
}
