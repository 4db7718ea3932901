/*
 * An image's DWARF, through libdw. libdw is not thread-safe, so hold the lock while using any DIE.
 *
 * Addresses here are link addresses.
 */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "lib/image/unpack.h"

struct vt_dwarf_file {
    Dwarf *handle; /* NULL if there is none, or it is damaged */
    Elf *elf;
    struct vt_unpacked unpacked;
};

struct vt_dwarf {
    struct vt_image *image;
    GRecMutex lock;
    struct vt_dwarf_file main;
    struct vt_dwarf_file alt;
    GPtrArray *units;    /* the Dwarf_Die of each unit that has code */
    GArray *unit_ranges; /* by address */
    GHashTable *indexes; /* from a unit to its functions by address, made on first use */
    GHashTable *paths;   /* from libdw's name of a file to ours */
    GStringChunk *strings;
};

/* Opens the DWARF if need be, and locks it until the end of the scope. Never NULL. */
#define VT_LOCKED_DWARF(name, image)                                                               \
    __attribute__((cleanup(vt_dwarf_unlock))) struct vt_dwarf *name = vt_dwarf_lock(image)

struct vt_dwarf *vt_dwarf_lock(struct vt_image *image);
void vt_dwarf_unlock(struct vt_dwarf **dwarf);

/* The unit whose code covers @address, or NULL. */
Dwarf_Die *vt_dwarf_unit_at(struct vt_dwarf *dwarf, uint64_t address);

/* The Dwarf_Die of each function in @unit that has code. */
GArray *vt_dwarf_unit_functions(struct vt_dwarf *dwarf, Dwarf_Die *unit);

/* The Dwarf_Die of the function at @address, then of each block and inlined copy down to it. */
GArray *vt_dwarf_scopes(struct vt_dwarf *dwarf, uint64_t address);

/* The one copy of the path that @unit calls @name, or NULL if @name is. */
const char *vt_dwarf_path(struct vt_dwarf *dwarf, Dwarf_Die *unit, const char *name);

/* These follow abstract origins and specifications. */
bool vt_die_number(Dwarf_Die *die, unsigned attribute, uint64_t *value);
bool vt_die_flag(Dwarf_Die *die, unsigned attribute);
bool vt_die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *result);

/* The linkage name, or else the plain one, or else "". */
const char *vt_die_symbol(Dwarf_Die *die);

#define VT_FOR_EACH_CHILD(child, parent)                                                           \
    for (Dwarf_Die child, *more_##child = dwarf_child(parent, &child) ? NULL : &child;             \
         more_##child; more_##child = dwarf_siblingof(&child, &child) ? NULL : &child)

/* Real programs nest far less deeply: this bounds recursion over a damaged file. */
#define VT_DWARF_MAX_DEPTH 200

/*
 * Calls @visit with each DIE below @root, in order, but only descends where it returns true.
 * Damaged sibling links cannot make it visit one twice.
 */
void vt_die_walk(Dwarf_Die *root, bool (*visit)(Dwarf_Die *die, void *data), void *data);

/* As dwarf_diename() and dwarf_srclang(), which would open the .dwo file that a unit names. */
const char *vt_unit_name(Dwarf_Die *unit);
int vt_unit_language(Dwarf_Die *unit);
