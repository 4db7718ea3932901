/* Variables of static storage, by name. Hold the DWARF's lock. */
#pragma once

#include "lib/probe/point.h"

/* A search in one image, which remembers what it found beyond a point's own file. */
struct vt_global {
    const char *name;
    bool any_static; /* another file's static variable will do, if there is nothing better */
    bool searched;
    Dwarf_Die die;
};

/* The variable as the code at @point sees it: its file's own, or else an exported one. */
bool vt_global_at(struct vt_global *global, struct vt_dwarf *dwarf, const struct vt_point *point,
                  struct vt_variable *variable);
