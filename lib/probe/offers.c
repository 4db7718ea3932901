#include "lib/probe/offers.h"

#include "lib/probe/planner.h"
#include "lib/probe/scan.h"

#define MAX_MEMBERS 12

static void offer_clear(void *data)
{
    struct vt_offer *offer = data;

    g_free(offer->value);
    g_free(offer->type);
    g_free(offer->unavailable);
}

static GArray *offers_new(void)
{
    GArray *offers = g_array_new(FALSE, FALSE, sizeof(struct vt_offer));

    g_array_set_clear_func(offers, offer_clear);
    return offers;
}

static char *describe_type(struct vt_variable *variable)
{
    if (variable->typed)
        return vt_type_describe(&variable->die);
    if (variable->raw_type == VT_FIELD_WORD)
        return g_strdup("register");
    return g_strdup_printf("%s%u",
                           variable->raw_type == VT_FIELD_FLOAT    ? "float"
                           : variable->raw_type == VT_FIELD_SIGNED ? "int"
                                                                   : "uint",
                           8 * variable->raw_size);
}

static void add_offers(GArray *offers, const char *name, struct vt_object object, int depth)
{
    struct vt_variable *whole = &object.whole;
    bool text = vt_object_is_text(&object);
    uint64_t skipped;
    struct vt_offer offer = {
        .value = g_strconcat(name, text ? "/str" : "", NULL),
        .type = describe_type(whole),
        .unavailable =
            vt_object_fragment(&object, 1, &skipped) ? NULL : g_strdup(vt_object_why(&object)),
        .simple = text || (whole->typed && vt_type_scalar(&whole->type) &&
                           !vt_type_is_pointer(&whole->type)),
    };
    bool pointer = whole->typed && vt_type_is_pointer(&whole->type);

    g_array_append_val(offers, offer);
    /* One pointer deep. Looking for a declared type's definition would be slow for a whole file. */
    if (text || !whole->typed || depth > 1 ||
        (pointer && (depth || !vt_type_of(&whole->type, &whole->type))))
        return;
    if (pointer && whole->place.count)
        whole->place = vt_place_whole(true, vt_term(VT_BASE_ZERO, 0));

    g_autoptr(GArray) members = vt_type_members(&whole->type);

    for (guint i = 0; i < MIN(members->len, MAX_MEMBERS); i++) {
        const struct vt_member *member = &g_array_index(members, struct vt_member, i);
        g_autofree char *inner = g_strjoin(pointer ? "->" : ".", name, member->name, NULL);

        add_offers(offers, inner, vt_object_member(object, member), depth + 1);
    }
}

static void add_point_offers(GArray *offers, struct vt_dwarf *dwarf, const struct vt_point *point)
{
    g_autoptr(GArray) variables = vt_point_variables(dwarf, point);

    for (guint i = 0; i < variables->len; i++) {
        const struct vt_variable *variable = &g_array_index(variables, struct vt_variable, i);
        g_autofree char *name = vt_variable_name(variables, variable);

        if (variable->typed || point->arguments)
            add_offers(offers, name, (struct vt_object){.whole = *variable}, 0);
    }
}

GArray *vt_function_offers(struct vt_image *image, const struct vt_function *function)
{
    GArray *offers = offers_new();

    if (!vt_image_has_dwarf(image) || function->resolver)
        return offers;

    VT_LOCKED_DWARF(dwarf, image);
    g_autoptr(GArray) returns = vt_scan_returns(image, function);
    struct vt_point point = vt_function_point(dwarf, VT_SITE_ENTRY, function->entry);

    add_point_offers(offers, dwarf, &point);
    if (returns->len) {
        point = vt_function_point(dwarf, VT_SITE_RETURN, g_array_index(returns, uint64_t, 0));
        add_point_offers(offers, dwarf, &point);
    }
    return offers;
}

static void place_clear(void *place)
{
    g_array_unref(((struct vt_probe_place *)place)->offers);
}

static int compare_places(const void *a, const void *b)
{
    return strcmp(((const struct vt_probe_place *)a)->where,
                  ((const struct vt_probe_place *)b)->where);
}

GArray *vt_image_probe_places(struct vt_image *image, const char *glob)
{
    VT_LOCKED_DWARF(dwarf, image);
    GArray *places = g_array_new(FALSE, FALSE, sizeof(struct vt_probe_place));
    g_autoptr(GPtrArray) functions = vt_image_find_functions(image, glob);
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(struct vt_point));
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);

    g_array_set_clear_func(places, place_clear);
    for (guint i = 0; i < functions->len; i++) {
        const struct vt_function *function = functions->pdata[i];
        struct vt_probe_place place = {vt_image_function_name(image, function), function->entry,
                                       .offers = vt_function_offers(image, function)};

        g_array_append_val(places, place);
        g_hash_table_insert(numbers,
                            (void *)vt_function_point(dwarf, VT_SITE_ENTRY, function->entry).scope,
                            GUINT_TO_POINTER(places->len));
    }
    vt_find_inlined_points(dwarf, glob, points);
    vt_find_usdt_points(dwarf, glob, points);
    for (guint i = 0; i < points->len; i++) {
        const struct vt_point *point = &g_array_index(points, struct vt_point, i);
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, point->scope));

        if (!number) {
            struct vt_probe_place place = {point->scope, point->file_offset,
                                           .only_inlined = !point->arguments,
                                           .offers = offers_new()};

            add_point_offers(place.offers, dwarf, point);
            number = g_array_append_val(places, place)->len;
            g_hash_table_insert(numbers, (void *)point->scope, GUINT_TO_POINTER(number));
        }
        g_array_index(places, struct vt_probe_place, number - 1).inlined_copies +=
            !point->arguments;
    }
    g_array_sort(places, compare_places);
    return places;
}
