#include "lib/probe/point.h"

#include "lib/image/names.h"
#include "lib/probe/scan.h"

static const char *keep(struct vt_dwarf *dwarf, char *text)
{
    g_autofree char *owned = text;

    return g_string_chunk_insert_const(dwarf->strings, owned);
}

/* A clone stands for its function, but a part that was split off is called by it. */
static const char *scope_name(struct vt_dwarf *dwarf, const struct vt_function *function)
{
    const char *name = function ? vt_image_function_name(dwarf->image, function) : "";

    return strstr(name, ".part.") ? name
                                  : keep(dwarf, g_strndup(name, vt_name_without_clone(name)));
}

struct vt_point vt_function_point(struct vt_dwarf *dwarf, enum vt_site_kind kind,
                                  uint64_t file_offset)
{
    return (struct vt_point){
        .kind = kind,
        .file_offset = file_offset,
        .scope = scope_name(dwarf, vt_image_function_at(dwarf->image, file_offset).function),
    };
}

static void add_function_points(struct vt_dwarf *dwarf, const struct vt_function *function,
                                struct vt_point point, GArray *points)
{
    g_autoptr(GArray) returns =
        point.kind == VT_SITE_RETURN ? vt_scan_returns(dwarf->image, function) : NULL;

    for (guint i = 0; i < (returns ? returns->len : 1); i++) {
        point.file_offset = returns ? g_array_index(returns, uint64_t, i) : function->entry;
        g_array_append_val(points, point);
    }
}

void vt_find_function_points(struct vt_dwarf *dwarf, GPtrArray *functions, const char *glob,
                             enum vt_site_kind kind, GArray *points)
{
    for (guint i = 0; i < functions->len; i++) {
        const struct vt_function *function = functions->pdata[i];
        struct vt_point point = {.kind = kind, .scope = scope_name(dwarf, function)};

        if (strstr(point.scope, ".part.") && !strstr(glob, ".part"))
            continue;
        if (!function->resolver) {
            add_function_points(dwarf, function, point, points);
            continue;
        }

        /* Only the target that the resolver picks will run. */
        g_autoptr(GPtrArray) targets = vt_scan_resolver(dwarf->image, function);

        for (guint j = 0; j < targets->len; j++)
            add_function_points(dwarf, targets->pdata[j], point, points);
    }
}

struct inline_search {
    struct vt_dwarf *dwarf;
    const char *glob;
    GHashTable *names; /* from an origin to its scope's name, or to NULL if it does not match */
    GArray *points;
};

static const char *matching_name(struct inline_search *search, Dwarf_Die *origin)
{
    void *name;

    if (!g_hash_table_lookup_extended(search->names, origin->addr, NULL, &name)) {
        const char *symbol = vt_die_symbol(origin);

        name = vt_symbol_matches(symbol, search->glob)
                   ? (void *)keep(search->dwarf, vt_demangle(symbol))
                   : NULL;
        g_hash_table_insert(search->names, origin->addr, name);
    }
    return name;
}

static bool same_number(Dwarf_Die *die, unsigned first, unsigned second)
{
    uint64_t a = 0;
    uint64_t b = 0;

    vt_die_number(die, first, &a);
    vt_die_number(die, second, &b);
    return a == b;
}

/* GCC describes a part that it split off and then inlined again as a call at the declaration. */
static bool is_rejoined_part(Dwarf_Die *copy)
{
    return dwarf_hasattr(copy, DW_AT_call_column) &&
           same_number(copy, DW_AT_call_line, DW_AT_decl_line) &&
           same_number(copy, DW_AT_call_column, DW_AT_decl_column);
}

static void add_copy(struct inline_search *search, Dwarf_Die *copy)
{
    struct vt_point point = {.kind = VT_SITE_INSIDE, .copy = *copy};
    Dwarf_Die origin;
    Dwarf_Addr entry;
    Dwarf_Addr base;
    Dwarf_Addr end;

    if (!vt_die_reference(copy, DW_AT_abstract_origin, &origin) ||
        !(point.scope = matching_name(search, &origin)) || is_rejoined_part(copy) ||
        (dwarf_entrypc(copy, &entry) && dwarf_ranges(copy, 0, &base, &entry, &end) <= 0))
        return;
    vt_die_number(copy, DW_AT_GNU_entry_view, &point.view);
    if (vt_image_file_offset(search->dwarf->image, entry, &point.file_offset))
        g_array_append_val(search->points, point);
}

static bool search_scope(Dwarf_Die *scope, void *search)
{
    int tag = dwarf_tag(scope);

    if (tag == DW_TAG_inlined_subroutine)
        add_copy(search, scope);
    return tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block;
}

void vt_find_inlined_points(struct vt_dwarf *dwarf, const char *glob, GArray *points)
{
    g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
    struct inline_search search = {dwarf, glob, names, points};

    for (guint i = 0; i < dwarf->units->len; i++) {
        GArray *functions = vt_dwarf_unit_functions(dwarf, dwarf->units->pdata[i]);

        for (guint j = 0; j < functions->len; j++)
            vt_die_walk(&g_array_index(functions, Dwarf_Die, j), search_scope, &search);
    }
}

static bool is_file(const char *path, const char *wanted)
{
    if (!path || !g_str_has_suffix(path, wanted))
        return false;

    size_t before = strlen(path) - strlen(wanted);

    return !before || path[before - 1] == '/';
}

/* The line at which @function is declared, or 0 if that is not in a file named as @path is. */
static int first_line_in(Dwarf_Die *function, const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Die unit;
    Dwarf_Word index;
    int line;

    /* dwarf_decl_file() takes file 0 for none, though DWARF 5 uses it. */
    if (dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_file, &attribute), &index) ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) || dwarf_decl_line(function, &line))
        return 0;
    return is_file(dwarf_filesrc(files, index, NULL, NULL), name) ? line : 0;
}

/* A line has one point in each function or inlined copy: its first statement there. */
static void add_line_point(struct vt_dwarf *dwarf, struct vt_point point, const char *path,
                           unsigned line, GHashTable *done, GArray *points)
{
    uint64_t address = vt_image_link_address(dwarf->image, point.file_offset);
    g_autoptr(GArray) scopes = vt_dwarf_scopes(dwarf, address);
    const struct vt_function_part part = vt_image_function_at(dwarf->image, point.file_offset);
    void *owner = NULL;
    bool inside = true;
    int best = 0;

    for (guint i = 0; i < scopes->len; i++) {
        Dwarf_Die *scope = &g_array_index(scopes, Dwarf_Die, i);

        /* Of the functions here, the line is in the last one to be declared before it. */
        if (dwarf_tag(scope) != DW_TAG_lexical_block) {
            int first = first_line_in(scope, path);

            inside = !i || (first > best && first <= (int)line);
            if (inside) {
                best = first <= (int)line ? first : 0;
                owner = scope->addr;
            }
        }
        if (inside)
            point.block = *scope;
    }

    guint known = GPOINTER_TO_UINT(g_hash_table_lookup(done, owner));

    if (owner && !known) {
        g_array_append_val(points, point);
        g_hash_table_insert(done, owner, GUINT_TO_POINTER(points->len));
    } else if (owner && part.function &&
               g_array_index(points, struct vt_point, known - 1).file_offset <
                   part.function->entry &&
               point.file_offset >= part.function->entry) {
        /* The first was in a cold part, which lies before its function. */
        g_array_index(points, struct vt_point, known - 1) = point;
    }
}

static bool unit_has_file(struct vt_dwarf *dwarf, Dwarf_Die *unit, const char *file)
{
    Dwarf_Files *files;
    size_t count;

    if (dwarf_getsrcfiles(unit, &files, &count))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (is_file(vt_dwarf_path(dwarf, unit, dwarf_filesrc(files, i, NULL, NULL)), file))
            return true;
    }
    return false;
}

void vt_find_line_points(struct vt_dwarf *dwarf, const char *file, unsigned line, GArray *points,
                         unsigned *next_line)
{
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    struct vt_point point = {.kind = VT_SITE_INSIDE,
                             .scope = keep(dwarf, g_strdup_printf("%s:%u", file, line))};

    for (guint i = 0; i < dwarf->units->len; i++) {
        Dwarf_Die *unit = dwarf->units->pdata[i];
        Dwarf_Addr previous = 0;
        Dwarf_Lines *rows;
        size_t count;

        if (!unit_has_file(dwarf, unit, file) || dwarf_getsrclines(unit, &rows, &count))
            continue;
        for (size_t j = 0; j < count; j++) {
            Dwarf_Line *row = dwarf_onesrcline(rows, j);
            const char *path = vt_dwarf_path(dwarf, unit, dwarf_linesrc(row, NULL, NULL));
            Dwarf_Addr address;
            bool statement;
            bool ends;
            int number;

            if (dwarf_lineendsequence(row, &ends) || ends || dwarf_lineaddr(row, &address))
                continue;
            point.view = address == previous ? point.view + 1 : 0;
            previous = address;
            if (dwarf_lineno(row, &number) || number < (int)line ||
                dwarf_linebeginstatement(row, &statement) || !statement || !is_file(path, file))
                continue;
            if (number > (int)line)
                *next_line = *next_line ? MIN(*next_line, (unsigned)number) : (unsigned)number;
            else if (vt_image_file_offset(dwarf->image, address, &point.file_offset))
                add_line_point(dwarf, point, path, line, done, points);
        }
    }
}
