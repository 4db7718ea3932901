#include "lib/image/debug_info.h"

#include "lib/image/private.h"

/* libdw's own mark for a dwz file that it has looked for in vain. Else it opens whatever is named.
 */
#define NO_ALT ((Dwarf *)-1)

struct range {
    uint64_t start;
    uint64_t end;
    guint owner;
};

struct unit_index {
    GArray *functions; /* Dwarf_Die */
    GArray *ranges;
    bool nested;
};

static void unit_index_free(void *data)
{
    struct unit_index *index = data;

    g_array_unref(index->functions);
    g_array_unref(index->ranges);
    g_free(index);
}

/* Returns whether @die has code. Linkers move the ranges of discarded code to 0, 1 or -1. */
static bool add_ranges(GArray *ranges, Dwarf_Die *die, guint owner)
{
    struct range range = {.owner = owner};
    guint before = ranges->len;
    Dwarf_Addr base;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;) {
        if (range.start > 1 && range.start < range.end)
            g_array_append_val(ranges, range);
    }
    return ranges->len > before;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;

    /* Of the units that share a template's code, the first is the one that the linker kept. */
    if (a->start == b->start)
        return (a->owner < b->owner) - (a->owner > b->owner);
    return a->start > b->start ? 1 : -1;
}

static const struct range *find_range(GArray *ranges, uint64_t address)
{
    const struct range *all = (const struct range *)ranges->data;
    guint low = 0;

    for (guint high = ranges->len; low < high;) {
        guint middle = (low + high) / 2;

        if (all[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < all[low - 1].end ? &all[low - 1] : NULL;
}

static Dwarf *begin(struct vt_image *image, struct vt_dwarf_file *file)
{
    const struct vt_elf *headers = vt_image_elf(image);

    file->unpacked = vt_image_unpack_dwarf(image);
    for (size_t i = 0; !file->unpacked.data && i < headers->section_count; i++) {
        if (vt_dwarf_reads_section(headers->sections[i].name))
            vt_section_bytes(image, &headers->sections[i]);
    }
    elf_version(EV_CURRENT);
    file->elf = file->unpacked.data
                    ? elf_memory((char *)file->unpacked.data, file->unpacked.size)
                    : elf_memory((char *)image->contents.data, image->contents.size);
    file->handle = file->elf ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
    if (file->handle)
        dwarf_setalt(file->handle, NO_ALT);
    return file->handle;
}

static void end(struct vt_dwarf_file *file)
{
    dwarf_end(file->handle);
    elf_end(file->elf);
    vt_unpacked_clear(&file->unpacked);
}

static void list_units(struct vt_dwarf *dwarf)
{
    Dwarf_Die unit;
    uint8_t type;

    for (Dwarf_CU *at = NULL;
         !dwarf_get_units(dwarf->main.handle, at, &at, NULL, &type, &unit, NULL);) {
        if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
            add_ranges(dwarf->unit_ranges, &unit, dwarf->units->len))
            g_ptr_array_add(dwarf->units, g_memdup2(&unit, sizeof(unit)));
    }
    g_array_sort(dwarf->unit_ranges, compare_ranges);
}

static void *open_dwarf(struct vt_image *image)
{
    struct vt_dwarf *dwarf = g_new0(struct vt_dwarf, 1);
    struct vt_image *holder = vt_image_holds_dwarf(image) ? image : image->debug;

    dwarf->image = image;
    g_rec_mutex_init(&dwarf->lock);
    dwarf->units = g_ptr_array_new_with_free_func(g_free);
    dwarf->unit_ranges = g_array_new(FALSE, FALSE, sizeof(struct range));
    dwarf->indexes = g_hash_table_new_full(NULL, NULL, NULL, unit_index_free);
    dwarf->paths = g_hash_table_new(NULL, NULL);
    dwarf->strings = g_string_chunk_new(4096);
    if (!vt_image_has_dwarf(image) || !begin(holder, &dwarf->main))
        return dwarf;
    if (holder->alt && begin(holder->alt, &dwarf->alt))
        dwarf_setalt(dwarf->main.handle, dwarf->alt.handle);
    list_units(dwarf);
    return dwarf;
}

void vt_dwarf_free(struct vt_dwarf *dwarf)
{
    end(&dwarf->main);
    end(&dwarf->alt);
    g_ptr_array_unref(dwarf->units);
    g_array_unref(dwarf->unit_ranges);
    g_hash_table_unref(dwarf->indexes);
    g_hash_table_unref(dwarf->paths);
    g_string_chunk_free(dwarf->strings);
    g_rec_mutex_clear(&dwarf->lock);
    g_free(dwarf);
}

struct vt_dwarf *vt_dwarf_lock(struct vt_image *image)
{
    struct vt_dwarf *dwarf = vt_image_once(image, &image->dwarf, open_dwarf);

    g_rec_mutex_lock(&dwarf->lock);
    return dwarf;
}

void vt_dwarf_unlock(struct vt_dwarf **dwarf)
{
    g_rec_mutex_unlock(&(*dwarf)->lock);
}

Dwarf_Die *vt_dwarf_unit_at(struct vt_dwarf *dwarf, uint64_t address)
{
    const struct range *range = find_range(dwarf->unit_ranges, address);

    return range ? dwarf->units->pdata[range->owner] : NULL;
}

struct walk {
    bool (*visit)(Dwarf_Die *die, void *data);
    void *data;
    const void *last;
};

static void walk_children(struct walk *walk, Dwarf_Die *parent, int depth)
{
    VT_FOR_EACH_CHILD(child, parent)
    {
        if (child.addr <= walk->last)
            return;
        walk->last = child.addr;
        if (walk->visit(&child, walk->data) && depth < VT_DWARF_MAX_DEPTH)
            walk_children(walk, &child, depth + 1);
    }
}

void vt_die_walk(Dwarf_Die *root, bool (*visit)(Dwarf_Die *die, void *data), void *data)
{
    walk_children(&(struct walk){visit, data}, root, 0);
}

static bool index_function(Dwarf_Die *die, void *data)
{
    struct unit_index *index = data;
    int tag = dwarf_tag(die);

    if (tag == DW_TAG_subprogram && add_ranges(index->ranges, die, index->functions->len))
        g_array_append_vals(index->functions, die, 1);
    return tag == DW_TAG_namespace || tag == DW_TAG_module ||
           (index->nested && (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
                              tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
                              tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type));
}

static struct unit_index *unit_index(struct vt_dwarf *dwarf, Dwarf_Die *unit)
{
    struct unit_index *index = g_hash_table_lookup(dwarf->indexes, unit);
    int language = vt_unit_language(unit);

    if (index)
        return index;
    index = g_new(struct unit_index, 1);
    index->functions = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
    index->ranges = g_array_new(FALSE, FALSE, sizeof(struct range));
    /* Methods and lambdas lie inside types and functions, which C need not be searched for. */
    index->nested = language != DW_LANG_C99 && language != DW_LANG_C11;
    vt_die_walk(unit, index_function, index);
    g_array_sort(index->ranges, compare_ranges);
    g_hash_table_insert(dwarf->indexes, unit, index);
    return index;
}

GArray *vt_dwarf_unit_functions(struct vt_dwarf *dwarf, Dwarf_Die *unit)
{
    return unit_index(dwarf, unit)->functions;
}

static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    VT_FOR_EACH_CHILD(child, scope)
    {
        int tag = dwarf_tag(&child);

        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

GArray *vt_dwarf_scopes(struct vt_dwarf *dwarf, uint64_t address)
{
    GArray *scopes = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
    Dwarf_Die *unit = vt_dwarf_unit_at(dwarf, address);
    struct unit_index *index = unit ? unit_index(dwarf, unit) : NULL;
    const struct range *range = index ? find_range(index->ranges, address) : NULL;

    if (!range)
        return scopes;

    Dwarf_Die scope = g_array_index(index->functions, Dwarf_Die, range->owner);

    do {
        g_array_append_val(scopes, scope);
    } while (scopes->len < VT_DWARF_MAX_DEPTH && enter_scope(&scope, address));
    return scopes;
}

const char *vt_dwarf_path(struct vt_dwarf *dwarf, Dwarf_Die *unit, const char *name)
{
    const char *path = g_hash_table_lookup(dwarf->paths, name);
    Dwarf_Attribute attribute;

    if (path || !name)
        return path;

    const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    /* A reproducible build has a relative folder, which libdw has put before some names. */
    bool complete = *name == '/' || !folder || (*folder != '/' && g_str_has_prefix(name, folder));
    g_autofree char *joined = complete ? g_strdup(name) : g_build_filename(folder, name, NULL);
    g_autofree char *clean = *joined == '/' ? g_canonicalize_filename(joined, NULL) : NULL;

    path = g_string_chunk_insert_const(dwarf->strings, clean ? clean : joined);
    g_hash_table_insert(dwarf->paths, (void *)name, (void *)path);
    return path;
}

const char *vt_unit_name(Dwarf_Die *unit)
{
    Dwarf_Attribute found;

    return dwarf_formstring(dwarf_attr(unit, DW_AT_name, &found));
}

int vt_unit_language(Dwarf_Die *unit)
{
    Dwarf_Attribute found;
    Dwarf_Word language;

    return dwarf_formudata(dwarf_attr(unit, DW_AT_language, &found), &language) ? -1
                                                                                : (int)language;
}

bool vt_die_number(Dwarf_Die *die, unsigned attribute, uint64_t *value)
{
    Dwarf_Attribute found;

    return !dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), value);
}

bool vt_die_flag(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    bool flag;

    return !dwarf_formflag(dwarf_attr_integrate(die, attribute, &found), &flag) && flag;
}

bool vt_die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *result)
{
    Dwarf_Attribute found;

    return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), result);
}

const char *vt_die_symbol(Dwarf_Die *die)
{
    Dwarf_Attribute found;

    return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &found))
               ?: dwarf_diename(die) ?: "";
}
