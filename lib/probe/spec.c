#include "lib/probe/spec.h"

#include "lib/base/lock.h"
#include "lib/image/headers.h"
#include "lib/image/linked.h"
#include "lib/probe/java.h"
#include "lib/probe/nearest.h"
#include "lib/probe/point.h"
#include "lib/probe/request.h"

struct vt_specs {
    GPtrArray *requests;
    GMutex lock;
    GPtrArray *images; /* the paths of those resolved so far, for the nearest names */
};

struct vt_specs *vt_specs_parse(char *const *texts, GError **error)
{
    g_autoptr(vt_specs) specs = g_new0(struct vt_specs, 1);

    specs->requests = g_ptr_array_new_with_free_func((GDestroyNotify)vt_request_free);
    specs->images = g_ptr_array_new_with_free_func(g_free);
    g_mutex_init(&specs->lock);
    for (; *texts; texts++) {
        if (!vt_requests_parse(specs->requests, *texts, error)) {
            g_prefix_error(error, "--value %s: ", *texts);
            return NULL;
        }
    }
    return g_steal_pointer(&specs);
}

void vt_specs_free(struct vt_specs *specs)
{
    if (!specs)
        return;
    g_ptr_array_unref(specs->requests);
    g_ptr_array_unref(specs->images);
    g_mutex_clear(&specs->lock);
    g_free(specs);
}

static uint64_t site_order(const struct vt_site *site)
{
    /* An instruction is entered before it is a line, and is a line before it returns. */
    return site->file_offset * 4 + (site->kind == VT_SITE_RETURN ? 3 : site->kind / 2);
}

static guint hash_site(const void *site)
{
    return (guint)site_order(site);
}

static gboolean same_site(const void *a, const void *b)
{
    return site_order(a) == site_order(b);
}

static int compare_sites(const void *left, const void *right)
{
    uint64_t a = site_order(*(struct vt_site *const *)left);
    uint64_t b = site_order(*(struct vt_site *const *)right);

    return (a > b) - (a < b);
}

GPtrArray *vt_specs_resolve(struct vt_specs *specs, struct vt_image *image)
{
    VT_LOCKED(&specs->lock);
    g_autoptr(GHashTable) found = g_hash_table_new(hash_site, same_site);
    GPtrArray *sites = g_ptr_array_new_with_free_func((GDestroyNotify)vt_site_free);
    GHashTableIter iterator;
    struct vt_site *site;

    if (!g_ptr_array_find_with_equal_func(specs->images, vt_image_path(image), g_str_equal, NULL))
        g_ptr_array_add(specs->images, g_strdup(vt_image_path(image)));
    for (guint i = 0; i < specs->requests->len; i++) {
        if (vt_request_allows(specs->requests->pdata[i], image))
            vt_request_resolve(specs->requests->pdata[i], image, found);
    }
    for (g_hash_table_iter_init(&iterator, found);
         g_hash_table_iter_next(&iterator, (void **)&site, NULL);) {
        if (site->fields->len)
            g_ptr_array_add(sites, site);
        else
            vt_site_free(site);
    }
    g_ptr_array_sort(sites, compare_sites);
    return sites;
}

void vt_specs_resolve_java(struct vt_specs *specs, const struct vt_java_signature *method,
                           struct vt_java_site *site)
{
    VT_LOCKED(&specs->lock);

    for (guint i = 0; i < specs->requests->len; i++)
        vt_request_resolve_java(specs->requests->pdata[i], method, site);
}

static void offer_points(struct vt_nearest *nearest, struct vt_image *image, bool usdt)
{
    VT_LOCKED_DWARF(dwarf, image);
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(struct vt_point));

    (usdt ? vt_find_usdt_points : vt_find_inlined_points)(dwarf, "*", points);
    for (guint i = 0; i < points->len; i++)
        vt_nearest_offer(nearest, g_array_index(points, struct vt_point, i).scope);
}

static void offer_files(struct vt_nearest *nearest, struct vt_image *image)
{
    VT_LOCKED_DWARF(dwarf, image);

    for (guint i = 0; i < dwarf->units->len; i++) {
        g_autofree char *name = g_path_get_basename(dwarf_diename(dwarf->units->pdata[i]) ?: "");

        vt_nearest_offer(nearest, name);
    }
}

static void offer_names(struct vt_nearest *nearest, const struct vt_request *request,
                        struct vt_image *image)
{
    bool own_dwarf = vt_image_has_dwarf(image) && !vt_image_has_packaged_dwarf(image);
    size_t count;
    const struct vt_function *functions = vt_image_functions(image, &count);

    if (request->kind == VT_REQUEST_USDT && vt_image_section(image, ".note.stapsdt"))
        offer_points(nearest, image, true);
    if (request->kind == VT_REQUEST_LINE && own_dwarf)
        offer_files(nearest, image);
    if (request->kind != VT_REQUEST_FUNCTION)
        return;
    for (size_t i = 0; i < count; i++) {
        if (!functions[i].named)
            continue;

        const char *name = vt_image_function_name(image, &functions[i]);
        g_autofree char *stem = g_strndup(name, vt_name_without_clone(name));

        vt_nearest_offer(nearest, stem);
    }
    if (own_dwarf)
        offer_points(nearest, image, false);
}

static char *nearest_places(const struct vt_specs *specs, const struct vt_request *request)
{
    struct vt_nearest nearest = {.wanted = request->saw_module ? request->where : request->module};

    for (guint i = 0; i < specs->images->len; i++) {
        g_autoptr(vt_image) image = vt_image_open(specs->images->pdata[i], NULL);

        if (image && !request->saw_module)
            vt_nearest_offer(&nearest, vt_image_name(image));
        else if (image && vt_request_allows(request, image))
            offer_names(&nearest, request, image);
    }
    return vt_nearest_finish(&nearest);
}

static char *explain(const struct vt_specs *specs, const struct vt_request *request)
{
    static const char *const kinds[] = {"function", "source file with debug information", "probe"};

    if (request->problem)
        return g_strdup(request->problem);
    if (request->next_line)
        return g_strdup_printf("line %u of %s has no code: the next that has is line %u",
                               request->line, request->where, request->next_line);

    g_autofree char *names = nearest_places(specs, request);

    if (request->kind == VT_REQUEST_LINE && !g_strcmp0(names, request->where))
        return g_strdup_printf("%s has no code from line %u on", request->where, request->line);

    GString *text = g_string_new(NULL);

    if (!request->saw_module && request->module)
        g_string_printf(text, "no module called %s is loaded", request->module);
    else
        g_string_printf(text, "there is no %s called %s", kinds[request->kind], request->where);
    if (names)
        g_string_append_printf(text, ": did you mean %s?", names);
    if (!request->module)
        g_string_append_printf(
            text,
            "%s If it is in a library or program that is loaded later, name that "
            "first, as in libname.so:%s",
            names ? "" : ".", request->text);
    return g_string_free(text, FALSE);
}

static bool check_matched(struct vt_specs *specs, bool unloaded_too, GError **error)
{
    VT_LOCKED(&specs->lock);

    for (guint i = 0; i < specs->requests->len; i++) {
        const struct vt_request *request = specs->requests->pdata[i];

        if (request->matched || (request->module && !request->saw_module && !unloaded_too))
            continue;

        g_autofree char *reason = explain(specs, request);

        return vt_fail(error, VT_ERROR_USAGE, "--value %s: %s", request->text, reason);
    }
    return true;
}

bool vt_specs_all_matched(struct vt_specs *specs, GError **error)
{
    return check_matched(specs, true, error);
}

bool vt_specs_matched_if_loaded(struct vt_specs *specs, GError **error)
{
    return check_matched(specs, false, error);
}

GPtrArray *vt_specs_program_files(const struct vt_specs *specs, const char *path)
{
    GPtrArray *files = vt_program_files(path);

    for (guint i = 0; i < specs->requests->len; i++) {
        const struct vt_request *request = specs->requests->pdata[i];
        g_autofree char *here = request->module ? g_strconcat("./", request->module, NULL) : NULL;
        g_autofree char *found = here ? vt_program_find_library(path, request->module)
                                            ?: vt_program_find_library(path, here)
                                      : NULL;

        if (found && !g_ptr_array_find_with_equal_func(files, found, g_str_equal, NULL))
            g_ptr_array_add(files, g_steal_pointer(&found));
    }
    return files;
}

bool vt_specs_check_program(struct vt_specs *specs, const char *path, GError **error)
{
    g_autoptr(GPtrArray) files = vt_specs_program_files(specs, path);
    bool all_matched = false;

    for (guint i = 0; i < files->len && !all_matched; i++) {
        g_autoptr(vt_image) image = vt_image_open_fetching(files->pdata[i], NULL);

        if (image)
            g_ptr_array_unref(vt_specs_resolve(specs, image));
        all_matched = true;
        for (guint j = 0; j < specs->requests->len; j++)
            all_matched &= ((struct vt_request *)specs->requests->pdata[j])->matched;
    }
    return !files->len || vt_specs_matched_if_loaded(specs, error);
}
