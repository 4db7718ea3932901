#include "lib/probe/object.h"

#include "lib/probe/nearest.h"

const char *vt_object_why(const struct vt_object *object)
{
    return object->whole.place.why ? object->whole.place.why : "optimised out";
}

const struct vt_fragment *vt_object_fragment(const struct vt_object *object, uint64_t bits,
                                             uint64_t *bit_offset)
{
    const struct vt_place *place = &object->whole.place;

    for (unsigned i = 0; i < place->count; i++) {
        const struct vt_fragment *fragment = &place->fragments[i];
        uint64_t room = 8ULL * (fragment->in_memory ? fragment->size : MIN(fragment->size, 8));

        *bit_offset = object->bit_offset - 8ULL * fragment->offset;
        if (*bit_offset < room && bits <= room - *bit_offset)
            return fragment;
    }
    return NULL;
}

const char *vt_object_pointer(const struct vt_object *object, struct vt_term *address)
{
    uint64_t bit_offset;
    const struct vt_fragment *fragment = vt_object_fragment(object, 64, &bit_offset);

    if (!fragment)
        return vt_object_why(object);
    *address = fragment->term;
    if (!fragment->in_memory)
        return NULL;
    vt_term_add(address, (int64_t)(bit_offset / 8));
    return vt_term_load(address) ? NULL : "behind more pointers than a probe follows";
}

struct vt_object vt_object_member(struct vt_object record, const struct vt_member *member)
{
    record.whole.die = member->die;
    record.whole.type = member->type;
    record.bit_offset += member->bit_offset;
    record.bit_size = member->bit_size;
    return record;
}

bool vt_object_follow(struct vt_dwarf *dwarf, struct vt_object *object, const char *name,
                      GError **error)
{
    struct vt_variable *whole = &object->whole;
    struct vt_term address;
    const char *why = vt_object_pointer(object, &address);

    if (whole->typed && !vt_type_is_pointer(&whole->type))
        return vt_fail(error, VT_ERROR_USAGE, "%s is not a pointer", name);
    whole->place = why ? vt_place_nowhere(why) : vt_place_whole(true, address);
    whole->die = whole->type;
    whole->typed = whole->typed && vt_type_of(&whole->die, &whole->type);
    whole->raw_type = VT_FIELD_WORD;
    whole->raw_size = 8;
    object->bit_offset = 0;
    if (whole->typed)
        vt_type_complete(dwarf, &whole->type);
    return true;
}

static bool find_member(Dwarf_Die *record, const char *wanted, struct vt_member *found,
                        struct vt_nearest *nearest)
{
    g_autoptr(GArray) members = vt_type_members(record);

    /* A class's own members come after those of its bases, which they hide. */
    for (guint i = members->len; i--;) {
        *found = g_array_index(members, struct vt_member, i);
        if (!strcmp(found->name, wanted))
            return true;
        if (nearest)
            vt_nearest_offer(nearest, found->name);
    }
    return false;
}

static bool enter_member(struct vt_dwarf *dwarf, struct vt_object *object, const char *wanted,
                         const char *name, GError **error)
{
    struct vt_nearest nearest = {.wanted = wanted};
    struct vt_member member;

    for (int i = 0; i < 2 && object->whole.typed && vt_type_is_pointer(&object->whole.type); i++)
        vt_object_follow(dwarf, object, name, NULL);
    if (!object->whole.typed || dwarf_hasattr(&object->whole.type, DW_AT_declaration))
        return vt_fail(error, VT_ERROR_USAGE,
                       "the members of %s are not known: that takes debug information, from -g",
                       name);

    bool found = find_member(&object->whole.type, wanted, &member, &nearest);
    g_autofree char *names = vt_nearest_finish(&nearest);

    if (!found && !names)
        return vt_fail(error, VT_ERROR_USAGE, "%s has no members", name);
    if (!found)
        return vt_fail(error, VT_ERROR_USAGE, "%s has no member %s: did you mean %s?", name, wanted,
                       names);
    *object = vt_object_member(*object, &member);
    return true;
}

static bool enter_element(struct vt_dwarf *dwarf, struct vt_object *object, uint64_t index,
                          const char *name, GError **error)
{
    struct vt_variable *whole = &object->whole;
    struct vt_member data;
    Dwarf_Die element;
    uint64_t count;

    /* A slice, in Go and in Rust. */
    if (whole->typed && (find_member(&whole->type, "array", &data, NULL) ||
                         find_member(&whole->type, "data_ptr", &data, NULL)))
        *object = vt_object_member(*object, &data);
    if (whole->typed && vt_type_elements(&whole->type, &element, &count)) {
        if (count && index >= count)
            return vt_fail(error, VT_ERROR_USAGE, "%s has only %" G_GUINT64_FORMAT " elements",
                           name, count);
        whole->die = whole->type;
        whole->type = element;
    } else if (!vt_object_follow(dwarf, object, name, error)) {
        return false;
    }
    object->bit_offset += index * 8 * (whole->typed ? MAX(vt_type_size(&whole->type), 0) : 8);
    return true;
}

bool vt_object_access(struct vt_dwarf *dwarf, struct vt_object *object,
                      const struct vt_accessor *access, const char *name, GError **error)
{
    return access->member ? enter_member(dwarf, object, access->member, name, error)
                          : enter_element(dwarf, object, access->index, name, error);
}
