/* A point in a program, and the variables that can be read there. Hold the DWARF's lock. */
#pragma once

#include "lib/probe/place.h"
#include "lib/probe/site.h"
#include "lib/probe/types.h"

struct vt_point {
    enum vt_site_kind kind;
    uint64_t file_offset;
    uint64_t view;
    const char *scope;     /* what reports call it; lives as long as the image */
    Dwarf_Die copy;        /* the inlined copy that begins here, unless its addr is NULL */
    Dwarf_Die block;       /* the innermost scope of a line, unless its addr is NULL */
    const char *arguments; /* a USDT probe's, or NULL */
    uint64_t semaphore;
};

struct vt_variable {
    const char *name; /* NULL if it has none */
    unsigned number;  /* an argument's, from 1; else 0 */
    bool result;
    bool typed;
    Dwarf_Die die; /* these two if it is typed */
    Dwarf_Die type;
    enum vt_field_type raw_type; /* these two if not */
    unsigned raw_size;
    struct vt_place place;
};

/* The point at the entry, or at one of the returns, of the function at @file_offset. */
struct vt_point vt_function_point(struct vt_dwarf *dwarf, enum vt_site_kind kind,
                                  uint64_t file_offset);

/* Each adds a struct vt_point to @points. The functions are vt_image_find_functions()'s. */
void vt_find_function_points(struct vt_dwarf *dwarf, GPtrArray *functions, const char *glob,
                             enum vt_site_kind kind, GArray *points);
void vt_find_inlined_points(struct vt_dwarf *dwarf, const char *glob, GArray *points);
void vt_find_usdt_points(struct vt_dwarf *dwarf, const char *glob, GArray *points);

/* Also lowers *@next_line, unless it is 0 and then sets it, to the file's next line with code. */
void vt_find_line_points(struct vt_dwarf *dwarf, const char *file, unsigned line, GArray *points,
                         unsigned *next_line);

/*
 * Each struct vt_variable at @point: arguments at an entry, results at a return, and at a line all
 * that is in scope, innermost first. With no DWARF, they are the ABI's first registers, untyped.
 */
GArray *vt_point_variables(struct vt_dwarf *dwarf, const struct vt_point *point);

/* The variable that @die declares, with no place yet. */
struct vt_variable vt_variable_of(Dwarf_Die *die);

/* Adds the arguments that a USDT probe describes as "-4@%edi 8@16(%rsp)". */
void vt_usdt_variables(enum vt_arch arch, const char *arguments, GArray *variables);
