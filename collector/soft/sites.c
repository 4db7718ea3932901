#include "collector/soft/sites.h"

#include "collector/markers.h"
#include "collector/soft/output.h"
#include "collector/soft/quick.h"
#include "lib/base/lock.h"
#include "lib/probe/scan.h"

/* As the kind in a key, and added to it. */
#define MARKER 0
#define METERED 4

static const struct vt_plan nothing;

struct vt_sites {
    struct vt_session *session;
    GMutex lock;
    GHashTable *files;
};

struct vt_file_sites {
    struct vt_sites *sites;
    const struct vt_stored_file *file;
    bool defaults;
    bool inside;
    GPtrArray *resolved;
    GPtrArray *metered;
    GHashTable *named; /* by key(); fixed once it is built */
    GHashTable *by_default;
};

static void *key(enum vt_site_kind kind, uint64_t file_offset)
{
    return (void *)(file_offset << 3 | kind);
}

static void site_free(void *data)
{
    struct vt_soft_site *site = data;

    g_clear_pointer(&site->found, vt_site_free);
    g_free(site);
}

static void file_sites_free(void *data)
{
    struct vt_file_sites *sites = data;

    g_hash_table_unref(sites->named);
    g_hash_table_unref(sites->by_default);
    g_clear_pointer(&sites->resolved, g_ptr_array_unref);
    g_clear_pointer(&sites->metered, g_ptr_array_unref);
    g_free(sites);
}

struct vt_sites *vt_sites_new(struct vt_session *session)
{
    struct vt_sites *sites = g_new0(struct vt_sites, 1);

    sites->session = session;
    sites->files = g_hash_table_new_full(NULL, NULL, NULL, file_sites_free);
    return sites;
}

void vt_sites_free(struct vt_sites *sites)
{
    g_hash_table_unref(sites->files);
    g_free(sites);
}

static struct vt_soft_site *add_site(struct vt_file_sites *sites, GHashTable *table,
                                     enum vt_site_kind kind, uint64_t file_offset)
{
    struct vt_soft_site *site = g_new(struct vt_soft_site, 1);

    *site = (struct vt_soft_site){sites->file, file_offset, kind % METERED};
    g_hash_table_insert(table, key(kind, file_offset), site);
    return site;
}

static void add_markers(struct vt_file_sites *sites, struct vt_session *session)
{
    g_autoptr(GArray) markers = vt_markers_find(session->markers, sites->file->image);
    unsigned timed = session->options->slower_than_ns ? VT_ROLE(TRIGGER) : 0;

    for (guint i = 0; i < markers->len; i++) {
        const struct vt_marker *marker = &g_array_index(markers, struct vt_marker, i);
        struct vt_soft_site *site = add_site(sites, sites->named, MARKER, marker->file_offset);

        site->roles = marker->roles;
        site->plan = &nothing;
        site->probe.period = 1;
        site->probe.waits = marker->roles != timed;
        site->probe.watches = !!(marker->roles & VT_ROLE(DURING)) << VT_WATCH_DURING |
                              !!(marker->roles & timed) << VT_WATCH_TRIGGER;
    }
}

static struct vt_soft_site *add_named(struct vt_file_sites *sites, enum vt_site_kind kind,
                                      uint64_t file_offset)
{
    const struct vt_record_options *options = sites->sites->session->options;
    struct vt_soft_site *site = add_site(sites, sites->named, kind, file_offset);

    sites->inside |= kind == VT_SITE_INSIDE;
    site->function = vt_image_function_at(sites->file->image, file_offset).function;
    site->paired = options->keep_slowest && options->value_period != 1 && site->function;
    site->probe.spares = kind != VT_SITE_INSIDE || site->paired;
    site->plan = &nothing;
    return site;
}

static void add_value(struct vt_file_sites *sites, const struct vt_site *resolved)
{
    const struct vt_session *session = sites->sites->session;
    struct vt_soft_site *site = add_named(sites, resolved->kind, resolved->file_offset);

    site->probe.period = session->options->value_period;
    site->probe.quick = site->probe.period == 1 && vt_quick_can_run(&resolved->plan);
    site->semaphore = resolved->semaphore;
    site->plan = &resolved->plan;
    site->id = vt_site_write(resolved, sites->file->id, session->writer);
}

static void add_stamp(struct vt_file_sites *sites, enum vt_site_kind kind, uint64_t file_offset)
{
    if (!g_hash_table_contains(sites->named, key(kind, file_offset)))
        add_named(sites, kind, file_offset);
}

/* A function that has a value is stamped at its entry and its returns. */
static void add_values(struct vt_file_sites *sites, struct vt_specs *specs)
{
    struct vt_image *image = sites->file->image;
    g_autoptr(GHashTable) stamped = g_hash_table_new(NULL, NULL);

    sites->resolved = vt_specs_resolve(specs, image);
    for (guint i = 0; i < sites->resolved->len; i++)
        add_value(sites, sites->resolved->pdata[i]);
    for (guint i = 0; i < sites->resolved->len; i++) {
        const struct vt_site *site = sites->resolved->pdata[i];
        const struct vt_function *function =
            vt_image_function_at(image, site->file_offset).function;

        if (!function || !g_hash_table_add(stamped, (void *)function))
            continue;

        g_autoptr(GArray) returns = vt_scan_returns(image, function);

        add_stamp(sites, VT_SITE_ENTRY, function->entry);
        for (guint j = 0; j < returns->len; j++)
            add_stamp(sites, VT_SITE_RETURN, g_array_index(returns, uint64_t, j));
    }
}

static void add_metrics(struct vt_file_sites *sites, const struct vt_session *session)
{
    sites->metered = g_ptr_array_new_with_free_func((GDestroyNotify)vt_site_free);
    vt_places_add_sites(session->metrics, sites->file->image, sites->metered);
    for (guint i = 0; i < sites->metered->len; i++) {
        struct vt_site *resolved = sites->metered->pdata[i];
        struct vt_soft_site *site =
            add_site(sites, sites->named, METERED + resolved->kind, resolved->file_offset);

        sites->inside |= resolved->kind == VT_SITE_INSIDE;
        site->probe.period = 1;
        site->probe.quick = !resolved->timed && vt_quick_can_run(&resolved->plan);
        site->plan = &resolved->plan;
        resolved->cost_ns = site->probe.quick ? VT_QUICK_SAMPLE_NS : VT_STAMPED_SAMPLE_NS;
        site->id = vt_site_write(resolved, sites->file->id, session->writer);
    }
}

static struct vt_file_sites *file_sites_new(struct vt_sites *all, const struct vt_stored_file *file)
{
    const struct vt_record_options *options = all->session->options;
    struct vt_file_sites *sites = g_new0(struct vt_file_sites, 1);

    sites->sites = all;
    sites->file = file;
    sites->defaults = options->default_values && vt_image_has_dwarf(file->image);
    sites->named = g_hash_table_new_full(NULL, NULL, NULL, site_free);
    sites->by_default = g_hash_table_new_full(NULL, NULL, NULL, site_free);
    add_markers(sites, all->session);
    if (options->values)
        add_values(sites, options->values);
    if (all->session->metrics)
        add_metrics(sites, all->session);
    return sites;
}

struct vt_file_sites *vt_sites_of_file(struct vt_sites *sites, const struct vt_stored_file *file)
{
    VT_LOCKED(&sites->lock);
    struct vt_file_sites *found = g_hash_table_lookup(sites->files, file);

    if (!found) {
        found = file_sites_new(sites, file);
        g_hash_table_insert(sites->files, (void *)file, found);
    }
    return found->defaults || g_hash_table_size(found->named) ? found : NULL;
}

struct vt_file_sites *vt_sites_of_generated(struct vt_sites *all)
{
    VT_LOCKED(&all->lock);
    struct vt_file_sites *sites = g_new(struct vt_file_sites, 1);

    /* A log may name a site long after its code is gone, so @by_default keeps them all. */
    *sites =
        (struct vt_file_sites){all, .inside = true, .named = g_hash_table_new(NULL, NULL),
                               .by_default = g_hash_table_new_full(NULL, NULL, NULL, site_free)};
    g_hash_table_insert(all->files, sites, sites);
    return sites;
}

void vt_sites_put(struct vt_file_sites *sites, uint64_t address, const struct vt_soft_site *site)
{
    struct vt_soft_site *copy = g_memdup2(site, sizeof(*site));

    copy->file_offset = address;
    copy->kind = VT_SITE_INSIDE;
    g_hash_table_add(sites->by_default, copy);
    g_hash_table_insert(sites->named, key(copy->kind, address), copy);
}

static gboolean is_within(G_GNUC_UNUSED void *key, void *site, void *range)
{
    uint64_t address = ((struct vt_soft_site *)site)->file_offset;

    return vt_ranges_overlap((struct vt_range){address, address + 1}, *(struct vt_range *)range);
}

void vt_sites_remove(struct vt_file_sites *sites, struct vt_range range)
{
    g_hash_table_foreach_remove(sites->named, is_within, &range);
}

static struct vt_soft_site *default_site(struct vt_file_sites *sites, enum vt_site_kind kind,
                                         uint64_t file_offset)
{
    VT_LOCKED(&sites->sites->lock);
    struct vt_soft_site *site = g_hash_table_lookup(sites->by_default, key(kind, file_offset));

    return site ? site : add_site(sites, sites->by_default, kind, file_offset);
}

bool vt_sites_are_inside(const struct vt_file_sites *sites)
{
    return sites->inside;
}

GList *vt_sites_named(const struct vt_file_sites *sites)
{
    return g_hash_table_get_values(sites->named);
}

unsigned vt_sites_at(struct vt_file_sites *sites, enum vt_site_kind kind, uint64_t file_offset,
                     const struct vt_function *function,
                     struct vt_soft_site *found[VT_SITES_PER_PLACE])
{
    bool edge =
        function && !function->stub &&
        (kind == VT_SITE_RETURN || (kind == VT_SITE_ENTRY && function->entry == file_offset));

    unsigned count = 0;

    found[count] =
        kind == VT_SITE_ENTRY ? g_hash_table_lookup(sites->named, key(MARKER, file_offset)) : NULL;
    count += found[count] != NULL;
    found[count] = g_hash_table_lookup(sites->named, key(kind, file_offset));
    count += found[count] != NULL;
    found[count] = g_hash_table_lookup(sites->named, key(METERED + kind, file_offset));
    count += found[count] != NULL;
    if (edge && sites->defaults)
        found[count++] = default_site(sites, kind, file_offset);
    return count;
}

const struct vt_plan *vt_site_describe(struct vt_soft_site *site, struct vt_session *session)
{
    if (!site->described) {
        site->described = true;
        site->found = vt_site_new_default(site->file->image, site->kind, site->file_offset);
        if (site->found)
            site->id = vt_site_write(site->found, site->file->id, session->writer);
    }
    return site->found ? &site->found->plan : NULL;
}
