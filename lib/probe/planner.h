/* Turns objects into a site's fields and the plan that reads them. Hold the DWARF's lock. */
#pragma once

#include "lib/probe/object.h"

struct vt_planner {
    struct vt_dwarf *dwarf;
    struct vt_site *site;
    const char *scope;
};

/* `len`, or `arg2` for an argument that has no name, among @variables. Free it with g_free(). */
char *vt_variable_name(const GArray *variables, const struct vt_variable *variable);

/* Adds @object, or each member of it, without following a pointer. */
void vt_plan_object(struct vt_planner *planner, const char *name, const struct vt_object *object);

/* Adds what @expression reaches from @root, which is the variable that it starts with. */
bool vt_plan_expression(struct vt_planner *planner, const struct vt_variable *root,
                        const struct vt_expression *expression, GError **error);

/* Whether /str can read @object, and it is likely to be text. */
bool vt_object_is_text(const struct vt_object *object);
