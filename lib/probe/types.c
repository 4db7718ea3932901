#include "lib/probe/types.h"

#define MAX_NESTING 16
#define MAX_MEMBERS 4096

bool vt_type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Die in_type_unit;

    if (!vt_die_reference(die, DW_AT_type, type) || dwarf_peel_type(type, type))
        return false;
    if (vt_die_reference(type, DW_AT_signature, &in_type_unit))
        *type = in_type_unit;
    return dwarf_tag(type) != DW_TAG_unspecified_type;
}

struct search {
    const char *name;
    Dwarf_Die found;
    bool ambiguous;
};

static bool note_definition(Dwarf_Die *die, void *data)
{
    struct search *search = data;

    if (vt_type_is_record(die) && !dwarf_hasattr(die, DW_AT_declaration) &&
        !g_strcmp0(dwarf_diename(die), search->name)) {
        /* Two files may each have a private type of this name, and then it could be either. */
        search->ambiguous |=
            search->found.addr && vt_type_size(&search->found) != vt_type_size(die);
        search->found = *die;
    }
    return dwarf_tag(die) == DW_TAG_namespace;
}

void vt_type_complete(struct vt_dwarf *dwarf, Dwarf_Die *type)
{
    struct search search = {dwarf_diename(type)};

    if (!search.name || !vt_type_is_record(type) || !dwarf_hasattr(type, DW_AT_declaration))
        return;
    for (guint i = 0; i < dwarf->units->len; i++)
        vt_die_walk(dwarf->units->pdata[i], note_definition, &search);
    if (search.found.addr && !search.ambiguous)
        *type = search.found;
}

int64_t vt_type_size(Dwarf_Die *type)
{
    Dwarf_Word size;

    return dwarf_aggregate_size(type, &size) || size > INT32_MAX ? -1 : (int64_t)size;
}

bool vt_type_is_reference(Dwarf_Die *type)
{
    return dwarf_tag(type) == DW_TAG_reference_type ||
           dwarf_tag(type) == DW_TAG_rvalue_reference_type;
}

bool vt_type_is_pointer(Dwarf_Die *type)
{
    return dwarf_tag(type) == DW_TAG_pointer_type || vt_type_is_reference(type);
}

bool vt_type_is_record(Dwarf_Die *type)
{
    int tag = dwarf_tag(type);

    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool vt_type_is_character(Dwarf_Die *type)
{
    return dwarf_tag(type) == DW_TAG_base_type && !g_strcmp0(dwarf_diename(type), "char") &&
           vt_type_size(type) == 1;
}

enum vt_field_type vt_type_scalar(Dwarf_Die *type)
{
    int64_t size = vt_type_size(type);
    uint64_t encoding = DW_ATE_signed;
    int tag = dwarf_tag(type);
    Dwarf_Die base;

    /* Go gives a function value the type of the function. */
    if (vt_type_is_pointer(type) || (tag == DW_TAG_subroutine_type && dwarf_bytesize(type) == 8))
        return VT_FIELD_POINTER;
    if ((tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type) || size < 1 || size > 8)
        return 0;
    vt_die_number(tag == DW_TAG_enumeration_type && vt_type_of(type, &base) ? &base : type,
                  DW_AT_encoding, &encoding);
    switch (encoding) {
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        return VT_FIELD_SIGNED;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
        return VT_FIELD_UNSIGNED;
    case DW_ATE_boolean:
        return VT_FIELD_BOOL;
    case DW_ATE_address:
        return VT_FIELD_POINTER;
    case DW_ATE_float:
        return size >= 4 ? VT_FIELD_FLOAT : 0;
    default:
        return 0;
    }
}

/* False where only running code could tell, as for a virtual base. */
static bool member_bit_offset(Dwarf_Die *member, Dwarf_Die *type, uint64_t *bit_offset)
{
    Dwarf_Attribute location;
    uint64_t from_top;
    Dwarf_Op *ops;
    size_t count;

    *bit_offset = 0;
    if (vt_die_number(member, DW_AT_data_bit_offset, bit_offset))
        return true;
    if (dwarf_attr(member, DW_AT_data_member_location, &location)) {
        if (dwarf_getlocation(&location, &ops, &count) || count != 1 ||
            ops->atom != DW_OP_plus_uconst)
            return false;
        *bit_offset = ops->number * 8;
    }
    /* Before DWARF 5, a bit-field counts from the top bit of its storage unit. */
    if (vt_die_number(member, DW_AT_bit_offset, &from_top)) {
        int64_t unit = dwarf_bytesize(member) > 0 ? dwarf_bytesize(member) : vt_type_size(type);

        *bit_offset += unit * 8 - from_top - dwarf_bitsize(member);
    }
    return true;
}

static void add_members(GArray *members, Dwarf_Die *record, uint64_t bit_offset, int *budget)
{
    VT_FOR_EACH_CHILD(child, record)
    {
        struct vt_member member = {.name = dwarf_diename(&child), .die = child};
        int tag = dwarf_tag(&child);

        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || --*budget < 0 ||
            dwarf_hasattr(&child, DW_AT_declaration) || !vt_type_of(&child, &member.type) ||
            !member_bit_offset(&child, &member.type, &member.bit_offset))
            continue;
        member.bit_offset += bit_offset;
        member.bit_size = MAX(dwarf_bitsize(&child), 0);
        if (member.name)
            g_array_append_val(members, member);
        else if (vt_type_is_record(&member.type))
            add_members(members, &member.type, member.bit_offset, budget);
    }
}

GArray *vt_type_members(Dwarf_Die *type)
{
    GArray *members = g_array_new(FALSE, FALSE, sizeof(struct vt_member));
    int budget = MAX_MEMBERS;

    if (vt_type_is_record(type))
        add_members(members, type, 0, &budget);
    return members;
}

bool vt_type_elements(Dwarf_Die *type, Dwarf_Die *element, uint64_t *count)
{
    if (dwarf_tag(type) != DW_TAG_array_type || !vt_type_of(type, element))
        return false;
    *count = vt_type_size(element) > 0 ? MAX(vt_type_size(type), 0) / vt_type_size(element) : 0;
    return true;
}

void vt_type_name_values(Dwarf_Die *type, struct vt_field *field)
{
    int64_t size = vt_type_size(type);

    if (dwarf_tag(type) != DW_TAG_enumeration_type || size < 1 || size > 8)
        return;

    unsigned spare = 64 - 8 * size;

    VT_FOR_EACH_CHILD(child, type)
    {
        uint64_t value;

        if (!dwarf_diename(&child) || !vt_die_number(&child, DW_AT_const_value, &value))
            continue;
        value <<= spare;
        value =
            field->type == VT_FIELD_SIGNED ? (uint64_t)((int64_t)value >> spare) : value >> spare;
        vt_field_name_value(field, value, dwarf_diename(&child));
    }
}

static void describe(GString *out, Dwarf_Die *die, int depth)
{
    Dwarf_Die type;

    if (depth > MAX_NESTING || !vt_die_reference(die, DW_AT_type, &type)) {
        g_string_append(out, "void");
        return;
    }

    const char *name = dwarf_diename(&type);
    int tag = dwarf_tag(&type);

    if (name || vt_type_is_record(&type) || tag == DW_TAG_enumeration_type) {
        g_string_append(out, name ? name : "{...}");
        return;
    }
    if (tag == DW_TAG_const_type)
        g_string_append(out, "const ");
    describe(out, &type, depth + 1);
    if (vt_type_is_pointer(&type))
        g_string_append(out, vt_type_is_reference(&type) ? " &" : " *");
    else if (tag == DW_TAG_array_type || tag == DW_TAG_subroutine_type)
        g_string_append(out, tag == DW_TAG_array_type ? "[]" : " ()");
}

char *vt_type_describe(Dwarf_Die *die)
{
    GString *out = g_string_new(NULL);

    describe(out, die, 0);
    return g_string_free(out, FALSE);
}
