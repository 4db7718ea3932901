#include "lib/metrics/members.h"

#include "lib/image/names.h"
#include "lib/metrics/calls.h"
#include "lib/probe/request.h"
#include "lib/probe/scan.h"

GPtrArray *vt_members_named(struct vt_image *image, const char *glob)
{
    bool global = g_str_has_prefix(glob, "::");
    g_autoptr(GPtrArray) found = vt_image_find_functions(image, global ? glob + 2 : glob);
    GPtrArray *functions = g_ptr_array_new();

    for (guint i = 0; i < found->len; i++) {
        const struct vt_function *function = found->pdata[i];
        const char *name = vt_image_function_name(image, function);

        /* A part that was split off a function is called by it. */
        if ((global && strpbrk(name, ":.")) || (strstr(name, ".part.") && !strstr(glob, ".part")) ||
            (!function->named && strchr(glob, '*')))
            continue;
        if (function->resolver)
            g_ptr_array_extend_and_steal(functions, vt_scan_resolver(image, function));
        else
            g_ptr_array_add(functions, (void *)function);
    }
    return functions;
}

void vt_name_sets_add(GHashTable *sets, const void *key, char *name)
{
    GHashTable *set = g_hash_table_lookup(sets, key);

    if (!set) {
        set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        g_hash_table_insert(sets, (void *)key, set);
    }
    g_hash_table_add(set, name);
}

GPtrArray *vt_name_sets_find(GHashTable *sets, const void *key, struct vt_image *image)
{
    GHashTable *set = g_hash_table_lookup(sets, key);
    g_autofree const char **names = set ? (void *)g_hash_table_get_keys_as_array(set, NULL) : NULL;
    GPtrArray *functions = g_ptr_array_new();

    for (const char **name = names; name && *name; name++) {
        g_autofree char *glob = g_strconcat(strstr(*name, "::") ? "" : "::", *name, NULL);

        g_ptr_array_extend_and_steal(functions, vt_members_named(image, glob));
    }
    return functions;
}

static void apply(const struct vt_member_search *search, const struct vt_list_term *term,
                  GHashTable *members, uint64_t file_offset, void *member)
{
    g_hash_table_add(search->matched, (void *)term);
    g_hash_table_insert(members, (void *)file_offset, member);
    if (term->excludes)
        g_hash_table_remove(members, (void *)file_offset);
}

static void apply_function(const struct vt_member_search *search, const struct vt_list_term *term,
                           GHashTable *members, const struct vt_function *function)
{
    const char *name = vt_image_function_name(search->image, function);

    apply(search, term, members, function->entry, g_strndup(name, vt_name_without_clone(name)));
}

static void apply_calls(const struct vt_member_search *search, const struct vt_list_term *term,
                        GHashTable *members, const struct vt_function *caller)
{
    g_autoptr(GArray) sites = vt_function_calls(search->image, caller);

    for (guint i = 0; i < sites->len; i++) {
        const struct vt_call_site *site = &g_array_index(sites, struct vt_call_site, i);
        g_autofree char *name = site->callee ? vt_callee_name(search->image, site->callee) : NULL;

        if (term->kind == VT_TERM_CALLS) {
            if (vt_name_matches(name ?: "", term->callee) && (name || !strcmp(term->callee, "*")))
                apply(search, term, members, site->file_offset, g_memdup2(site, sizeof(*site)));
        } else if (name && site->callee->stub) {
            vt_name_sets_add(search->imports, term, g_steal_pointer(&name));
        } else if (name) {
            apply_function(search, term, members, site->callee);
        }
    }
}

GHashTable *vt_members_find(const struct vt_member_search *search, const GArray *list)
{
    GHashTable *members = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    for (guint i = 0; i < list->len; i++) {
        const struct vt_list_term *term = &g_array_index(list, struct vt_list_term, i);
        struct vt_request in_module = {.module = (char *)term->module};
        bool here = vt_request_allows(&in_module, search->image) &&
                    (term->kind != VT_TERM_PROGRAM || search->is_program);
        g_autoptr(GPtrArray) named = here ? vt_members_named(search->image, term->glob) : NULL;
        g_autoptr(GPtrArray) imported = vt_name_sets_find(search->imports, term, search->image);

        for (guint j = 0; here && j < named->len; j++)
            (term->kind >= VT_TERM_CALLEES ? apply_calls : apply_function)(search, term, members,
                                                                           named->pdata[j]);
        for (guint j = 0; j < imported->len; j++)
            apply_function(search, term, members, imported->pdata[j]);
    }
    return members;
}
