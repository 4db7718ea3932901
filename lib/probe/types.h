/* DWARF types, as far as reading values needs them. The caller holds the DWARF's lock. */
#pragma once

#include "lib/image/debug_info.h"
#include "lib/probe/field.h"

/* The type of @die, without typedefs and qualifiers. False for void, and where it is unknown. */
bool vt_type_of(Dwarf_Die *die, Dwarf_Die *type);

/* Replaces a type that is only declared with its definition in another unit, if there is one. */
void vt_type_complete(struct vt_dwarf *dwarf, Dwarf_Die *type);

/* In bytes, or -1 if it is not known. */
int64_t vt_type_size(Dwarf_Die *type);

/* How to show a number or a pointer. 0 for anything else, and for those wider than 8 bytes. */
enum vt_field_type vt_type_scalar(Dwarf_Die *type);

bool vt_type_is_pointer(Dwarf_Die *type);
bool vt_type_is_reference(Dwarf_Die *type);
bool vt_type_is_record(Dwarf_Die *type); /* a structure, class or union */
bool vt_type_is_character(Dwarf_Die *type);

struct vt_member {
    const char *name;
    Dwarf_Die die;
    Dwarf_Die type;
    uint64_t bit_offset;
    uint32_t bit_size; /* 0 unless it is a bit-field */
};

/* Each struct vt_member of a record, those of its bases and anonymous members included. */
GArray *vt_type_members(Dwarf_Die *type);

/* An array's element type and the number of elements, over all its dimensions. */
bool vt_type_elements(Dwarf_Die *type, Dwarf_Die *element, uint64_t *count);

/* Names the values of @field if @type is an enumeration. */
void vt_type_name_values(Dwarf_Die *type, struct vt_field *field);

/* The type of @die as C would write it. Free it with g_free(). */
char *vt_type_describe(Dwarf_Die *die);
