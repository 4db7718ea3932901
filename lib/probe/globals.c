#include "lib/probe/globals.h"

#include "lib/image/names.h"
#include "lib/probe/location.h"

static bool find_global(Dwarf_Die *scope, const char *name, bool external, int depth,
                        Dwarf_Die *found)
{
    VT_FOR_EACH_CHILD(child, scope)
    {
        int tag = dwarf_tag(&child);

        if (tag == DW_TAG_namespace && depth < VT_DWARF_MAX_DEPTH &&
            find_global(&child, name, external, depth + 1, found))
            return true;
        if (tag == DW_TAG_variable && !dwarf_hasattr(&child, DW_AT_declaration) &&
            (!external || vt_die_flag(&child, DW_AT_external)) &&
            (!g_strcmp0(dwarf_diename(&child), name) ||
             vt_symbol_matches(vt_die_symbol(&child), name))) {
            *found = child;
            return true;
        }
    }
    return false;
}

static bool find_anywhere(struct vt_global *global, struct vt_dwarf *dwarf, Dwarf_Die *die)
{
    GPtrArray *units = dwarf->units;

    for (guint i = 0;
         !global->searched && !global->die.addr && i < (1 + global->any_static) * units->len; i++)
        find_global(units->pdata[i % units->len], global->name, i < units->len, 0, &global->die);
    global->searched = true;
    *die = global->die;
    return die->addr;
}

bool vt_global_at(struct vt_global *global, struct vt_dwarf *dwarf, const struct vt_point *point,
                  struct vt_variable *variable)
{
    struct vt_position position = {dwarf->image, point->file_offset};
    Dwarf_Die *unit =
        vt_dwarf_unit_at(dwarf, vt_image_link_address(dwarf->image, point->file_offset));
    Dwarf_Die die;
    struct vt_location_facts facts;

    if (!(unit && find_global(unit, global->name, false, 0, &die)) &&
        !find_anywhere(global, dwarf, &die))
        return false;
    *variable = vt_variable_of(&die);
    variable->place = vt_locate(&position, &die, &facts);
    return true;
}
