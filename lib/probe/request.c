#include "lib/probe/request.h"

#include <fnmatch.h>

#include "lib/image/headers.h"
#include "lib/probe/globals.h"
#include "lib/probe/nearest.h"

void vt_request_free(struct vt_request *request)
{
    g_clear_pointer(&request->expression, vt_expression_free);
    g_free(request->text);
    g_free(request->module);
    g_free(request->where);
    g_free(request->problem);
    g_free(request);
}

/* Reads the @count parts that come before the values. */
static bool parse_place(struct vt_request *request, char **parts, guint count)
{
    guint64 line;
    guint used = 1;

    if (count >= 3 && !strcmp(parts[count - 3], "usdt")) {
        request->kind = VT_REQUEST_USDT;
        request->where = g_strjoin(":", "usdt", parts[count - 2], parts[count - 1], NULL);
        used = 3;
    } else if (count >= 2 &&
               g_ascii_string_to_unsigned(parts[count - 1], 10, 1, INT32_MAX, &line, NULL)) {
        const char *file = parts[count - 2];

        request->kind = VT_REQUEST_LINE;
        request->where = g_strdup(g_str_has_prefix(file, "./") ? file + 2 : file);
        request->line = line;
        used = 2;
    } else {
        request->where = g_strdup(parts[count - 1]);
    }
    if (count > used)
        request->module = g_strdup(parts[0]);
    return count <= used + 1;
}

bool vt_requests_parse(GPtrArray *requests, const char *text, GError **error)
{
    g_auto(GStrv) parts = g_regex_split_simple("(?<!:):(?!:)", text, G_REGEX_RAW, 0);
    guint count = g_strv_length(parts);
    g_auto(GStrv) values = g_strsplit(count ? parts[count - 1] : "", ",", -1);
    bool valid = count >= 2;

    for (guint i = 0; i < count; i++)
        valid &= *g_strstrip(parts[i]) != '\0';
    for (char **value = values; valid && *value; value++) {
        struct vt_request *request = g_new0(struct vt_request, 1);

        g_ptr_array_add(requests, request);
        request->text = g_strdup(text);
        valid = parse_place(request, parts, count - 1);
        if (!(request->expression = vt_expression_parse(g_strstrip(*value), error)))
            return false;
    }
    return valid ||
           vt_fail(error, VT_ERROR_USAGE,
                   "name a place and a value, as in parse:len, 'parse:*', cache.c:120:n or "
                   "libz.so:inflate:return");
}

/* "libz" and "libz.so" both name libz.so.1.2.13. */
bool vt_request_allows(const struct vt_request *request, const struct vt_image *image)
{
    if (!request->module)
        return true;

    g_autofree char *real = strchr(request->module, '/') ? realpath(request->module, NULL) : NULL;
    g_autofree char *wanted = g_path_get_basename(real ? real : request->module);
    const char *name = vt_image_name(image);

    return !fnmatch(wanted, name, 0) ||
           (g_str_has_prefix(name, wanted) && name[strlen(wanted)] == '.');
}

static void note_problem(struct vt_request *request, char *problem)
{
    if (request->problem)
        g_free(problem);
    else
        request->problem = problem;
}

static struct vt_site *site_at(GHashTable *sites, const struct vt_point *point)
{
    struct vt_site key = {.kind = point->kind, .file_offset = point->file_offset};
    struct vt_site *site = g_hash_table_lookup(sites, &key);

    if (!site) {
        site = vt_site_new(point->kind, point->file_offset);
        site->requested = true;
        g_hash_table_add(sites, site);
    }
    site->semaphore = site->semaphore ? site->semaphore : point->semaphore;
    return site;
}

static const struct vt_variable *find_root(const GArray *variables, const char *root)
{
    const struct vt_variable *all = (const struct vt_variable *)variables->data;
    guint64 number = 0;

    for (guint i = 0; i < variables->len; i++) {
        g_autofree char *name = vt_variable_name(variables, &all[i]);

        if (!strcmp(name, root) || !g_strcmp0(all[i].name, root))
            return &all[i];
    }
    if (g_str_has_prefix(root, "return") && variables->len && all->result &&
        g_ascii_string_to_unsigned(root + strlen("return"), 10, 1, variables->len, &number, NULL))
        return &all[number - 1];
    if (g_str_has_prefix(root, "arg"))
        g_ascii_string_to_unsigned(root + strlen("arg"), 10, 1, UINT32_MAX, &number, NULL);
    for (guint i = 0; number && i < variables->len; i++) {
        if (all[i].number == number)
            return &all[i];
    }
    return NULL;
}

static char *explain_missing(const struct vt_point *point, const GArray *variables,
                             const char *root)
{
    const struct vt_variable *all = (const struct vt_variable *)variables->data;
    struct vt_nearest nearest = {.wanted = root};

    if (point->kind == VT_SITE_RETURN && !variables->len)
        return g_strdup_printf("%s returns nothing", point->scope);
    if (variables->len && !all->typed && !point->arguments)
        return g_strdup_printf("%s has no debug information, so %s is not known: use arg1, arg2... "
                               "or return, or build it with -g or install its debug symbols",
                               point->scope, root);
    for (guint i = 0; i < variables->len; i++) {
        g_autofree char *name = vt_variable_name(variables, &all[i]);

        vt_nearest_offer(&nearest, name);
    }
    if (point->kind == VT_SITE_ENTRY)
        vt_nearest_offer(&nearest, "return");

    g_autofree char *names = vt_nearest_finish(&nearest);

    return g_strdup_printf("%s has no %s called %s%s%s%s", point->scope,
                           point->block.addr ? "variable" : "argument or global", root,
                           names ? ": did you mean " : "", names ? names : "", names ? "?" : "");
}

static void plan_all(struct vt_planner *planner, const GArray *variables, bool untyped_too)
{
    for (guint i = 0; i < variables->len; i++) {
        const struct vt_variable *variable = &g_array_index(variables, struct vt_variable, i);
        g_autofree char *name = vt_variable_name(variables, variable);

        /* With no types, the registers may be arguments; the stack very likely is not. */
        if (variable->typed || untyped_too || !variable->place.fragments[0].in_memory)
            vt_plan_object(planner, name, &(struct vt_object){.whole = *variable});
    }
}

static bool plan_named(struct vt_planner *planner, const struct vt_point *point,
                       const GArray *variables, const struct vt_expression *expression,
                       struct vt_global *search, GError **error)
{
    const struct vt_variable *variable = find_root(variables, expression->root);
    struct vt_variable global;

    if (!variable && search && vt_global_at(search, planner->dwarf, point, &global))
        variable = &global;
    if (variable)
        return vt_plan_expression(planner, variable, expression, error);

    g_autofree char *problem = explain_missing(point, variables, expression->root);

    return vt_fail(error, VT_ERROR_USAGE, "%s", problem);
}

bool vt_plan_value(struct vt_planner *planner, const struct vt_point *point,
                   const GArray *variables, const struct vt_expression *expression, GError **error)
{
    return plan_named(planner, point, variables, expression,
                      &(struct vt_global){expression->root, true}, error);
}

static void plan_point(struct vt_request *request, struct vt_dwarf *dwarf,
                       const struct vt_point *point, struct vt_global *search, GHashTable *sites)
{
    g_autoptr(GArray) variables = vt_point_variables(dwarf, point);
    struct vt_planner planner = {dwarf, site_at(sites, point), point->scope};
    const char *root = request->expression->root;
    const struct vt_variable *variable = find_root(variables, root);
    g_autoptr(GError) error = NULL;

    if (!strcmp(root, "*") || (!variable && !strcmp(request->expression->text, "return"))) {
        plan_all(&planner, variables, point->arguments);
        request->matched |= variables->len > 0;
        note_problem(request, g_strdup_printf("%s has %s", point->scope,
                                              *root == '*' ? "nothing to read" : "no result"));
        return;
    }
    if (plan_named(&planner, point, variables, request->expression,
                   point->kind == VT_SITE_RETURN ? NULL : search, &error))
        request->matched = true;
    else
        note_problem(request, g_strdup(error->message));
}

bool vt_request_is_worth_searching(const struct vt_request *request, struct vt_image *image)
{
    return vt_image_has_dwarf(image) && (request->module || !vt_image_has_packaged_dwarf(image) ||
                                         !strstr(vt_image_name(image), ".so"));
}

static bool names_result(const char *root)
{
    return g_str_has_prefix(root, "return") &&
           !root[strlen("return") + strspn(root + strlen("return"), "0123456789")];
}

static void find_in_functions(struct vt_request *request, struct vt_dwarf *dwarf,
                              GPtrArray *functions, GArray *points)
{
    const char *root = request->expression->root;
    bool result = names_result(root);

    if (!result)
        vt_find_function_points(dwarf, functions, request->where, VT_SITE_ENTRY, points);
    if (result || !strcmp(root, "*"))
        vt_find_function_points(dwarf, functions, request->where, VT_SITE_RETURN, points);
    if (!result || !points->len)
        vt_find_inlined_points(dwarf, request->where, points);
    if (result && (points->len ? g_array_index(points, struct vt_point, 0).copy.addr != NULL
                               : functions->len > 0)) {
        g_array_set_size(points, 0);
        note_problem(request, g_strdup_printf("%s has no return instruction to probe: it is always "
                                              "inlined, or ends in a jump to another function",
                                              request->where));
    }
}

void vt_request_resolve(struct vt_request *request, struct vt_image *image, GHashTable *sites)
{
    g_autoptr(GPtrArray) functions = request->kind == VT_REQUEST_FUNCTION
                                         ? vt_image_find_functions(image, request->where)
                                         : NULL;
    bool found = request->kind == VT_REQUEST_USDT ? vt_image_section(image, ".note.stapsdt") != NULL
                                                  : functions && functions->len;

    request->saw_module = true;
    if (!vt_image_arch(image) || (!found && (request->kind == VT_REQUEST_USDT ||
                                             !vt_request_is_worth_searching(request, image))))
        return;

    VT_LOCKED_DWARF(dwarf, image);
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(struct vt_point));
    struct vt_global search = {request->expression->root, !strpbrk(request->where, "*?[")};

    if (functions)
        find_in_functions(request, dwarf, functions, points);
    else if (request->kind == VT_REQUEST_LINE)
        vt_find_line_points(dwarf, request->where, request->line, points, &request->next_line);
    else
        vt_find_usdt_points(dwarf, request->where, points);
    for (guint i = 0; i < points->len; i++)
        plan_point(request, dwarf, &g_array_index(points, struct vt_point, i), &search, sites);
}
