#include "lib/probe/globals.h"

#include "lib/image/names.h"
#include "lib/probe/location.h"

struct search {
    const char *name;
    bool external;
    Dwarf_Die found;
};

static bool note_global(Dwarf_Die *die, void *data)
{
    struct search *search = data;

    if (!search->found.addr && dwarf_tag(die) == DW_TAG_variable &&
        !dwarf_hasattr(die, DW_AT_declaration) &&
        (!search->external || vt_die_flag(die, DW_AT_external)) &&
        (!g_strcmp0(dwarf_diename(die), search->name) ||
         vt_symbol_matches(vt_die_symbol(die), search->name)))
        search->found = *die;
    return dwarf_tag(die) == DW_TAG_namespace;
}

static bool find_global(Dwarf_Die *unit, const char *name, bool external, Dwarf_Die *found)
{
    struct search search = {name, external};

    vt_die_walk(unit, note_global, &search);
    *found = search.found;
    return found->addr;
}

static bool find_anywhere(struct vt_global *global, struct vt_dwarf *dwarf, Dwarf_Die *die)
{
    GPtrArray *units = dwarf->units;

    for (guint i = 0;
         !global->searched && !global->die.addr && i < (1 + global->any_static) * units->len; i++)
        find_global(units->pdata[i % units->len], global->name, i < units->len, &global->die);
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

    if (!(unit && find_global(unit, global->name, false, &die)) &&
        !find_anywhere(global, dwarf, &die))
        return false;
    *variable = vt_variable_of(&die);
    variable->place = vt_locate(&position, &die, &facts);
    return true;
}
