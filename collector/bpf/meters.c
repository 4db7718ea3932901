#include "collector/bpf/meters.h"

#include "collector/bpf/links.h"
#include "lib/base/units.h"

/* A function's probes come and go together. Each link is slow to close, so functions share them. */
#define GROUPS_PER_FILE 32
/* What a group may save up, so that a short rush leaves it exact; and what it needs to come back.
 */
#define MAX_CREDIT_SECONDS 1
#define GRANT_NS (5.0 * VT_MS)
#define SPELL_NS (3.0 * VT_MS)
/* While attached the target is taken to run at this share of its speed, at the least. */
#define MIN_SPEED 0.02

struct group {
    const struct vt_stored_file *file;
    GArray *probes;
    struct vt_links *links;
    bool resting;
    bool sampled;
    double credit_ns;
    double spell_cost_ns;
    uint64_t since_ns; /* when it was last attached, or detached */
    double native_ns;  /* what the last spell would have taken with no probes */
    double weight;
};

struct metered {
    struct group *group;
    uint32_t cost_ns;
};

struct vt_meters {
    struct vt_session *session;
    struct vt_bpf *bpf;
    struct vt_catalog *catalog;
    GHashTable *files;
    GHashTable *sites; /* by id, to a struct metered */
    GPtrArray *groups;
    uint64_t paced_ns;
    bool pressed;
};

static void group_free(void *data)
{
    struct group *group = data;

    vt_links_free(group->links);
    g_array_unref(group->probes);
    g_free(group);
}

struct vt_meters *vt_meters_new(struct vt_session *session, struct vt_bpf *bpf,
                                struct vt_catalog *catalog)
{
    struct vt_meters *meters = g_new(struct vt_meters, 1);

    *meters = (struct vt_meters){session,
                                 bpf,
                                 catalog,
                                 g_hash_table_new(NULL, NULL),
                                 g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                 g_ptr_array_new_with_free_func(group_free),
                                 vt_now_ns()};
    return meters;
}

void vt_meters_free(struct vt_meters *meters)
{
    for (guint i = 0; i < meters->groups->len; i++)
        vt_links_detach(((struct group *)meters->groups->pdata[i])->links);
    g_ptr_array_unref(meters->groups);
    g_hash_table_unref(meters->files);
    g_hash_table_unref(meters->sites);
    g_free(meters);
}

static struct group *add_group(struct vt_meters *meters, const struct vt_stored_file *file)
{
    struct group *group = g_new(struct group, 1);

    *group = (struct group){file,
                            g_array_new(FALSE, FALSE, sizeof(struct vt_uprobe)),
                            vt_links_new(meters->bpf, false),
                            .credit_ns = GRANT_NS,
                            .since_ns = vt_now_ns(),
                            .weight = 1};
    g_ptr_array_add(meters->groups, group);
    return group;
}

static void report_missing(struct vt_meters *meters, uint32_t count)
{
    g_autofree char *cause = g_strdup_printf(
        "%u of the metrics' places could not take a uprobe: `--source soft` can probe any", count);
    struct vt_gap_record gap = {vt_now_ns()};

    vt_writer_text_record(meters->session->writer, VT_RECORD_GAP, &gap, sizeof(gap), cause);
    vt_session_notice(meters->session, "%s", cause);
}

static void add_file(struct vt_meters *meters, const struct vt_stored_file *file)
{
    g_autoptr(GPtrArray) sites = g_ptr_array_new_with_free_func((GDestroyNotify)vt_site_free);
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    struct group *groups[GROUPS_PER_FILE] = {0};
    unsigned most = meters->session->options->budget_percent ? GROUPS_PER_FILE : 1, missing = 0;

    vt_places_add_sites(meters->session->metrics, file->image, sites);
    for (guint i = 0; i < sites->len; i++) {
        struct vt_site *site = sites->pdata[i];

        if (!g_hash_table_contains(numbers, site->name))
            g_hash_table_insert(numbers, site->name, GUINT_TO_POINTER(g_hash_table_size(numbers)));

        struct group **group =
            &groups[GPOINTER_TO_UINT(g_hash_table_lookup(numbers, site->name)) % most];
        GArray *probes = (*group = *group ?: add_group(meters, file))->probes;

        if (vt_catalog_add(meters->catalog, file, site, probes))
            g_hash_table_insert(
                meters->sites,
                GUINT_TO_POINTER(g_array_index(probes, struct vt_uprobe, probes->len - 1).site),
                g_memdup2(&(struct metered){*group, site->cost_ns}, sizeof(struct metered)));
        else
            missing++;
    }
    if (missing)
        report_missing(meters, missing);
}

static unsigned count_refused(const struct group *group)
{
    unsigned count = 0;

    for (guint i = 0; i < group->probes->len; i++)
        count += g_array_index(group->probes, struct vt_uprobe, i).refused;
    return count;
}

static void attach(struct vt_meters *meters, struct group *group, const struct vt_family *family)
{
    unsigned refused = count_refused(group);

    for (guint i = 0; i < family->members->len; i++) {
        const struct vt_relative *relative = family->members->pdata[i];

        if (g_ptr_array_find(relative->files, group->file, NULL))
            vt_links_attach(group->links, relative->pid, group->file, group->probes, group->weight);
    }
    if (count_refused(group) > refused)
        report_missing(meters, count_refused(group) - refused);
}

void vt_meters_cover(struct vt_meters *meters, const struct vt_family *family)
{
    for (guint i = 0; i < family->members->len; i++) {
        const GPtrArray *files = ((const struct vt_relative *)family->members->pdata[i])->files;

        for (guint j = 0; j < files->len; j++)
            if (g_hash_table_add(meters->files, files->pdata[j]))
                add_file(meters, files->pdata[j]);
    }
    for (guint i = 0; i < meters->groups->len; i++) {
        struct group *group = meters->groups->pdata[i];

        vt_links_prune(group->links);
        if (!group->resting)
            attach(meters, group, family);
    }
}

void vt_meters_count(struct vt_meters *meters, uint32_t site)
{
    const struct metered *metered = g_hash_table_lookup(meters->sites, GUINT_TO_POINTER(site));

    if (metered) {
        metered->group->credit_ns -= metered->cost_ns;
        metered->group->spell_cost_ns += metered->cost_ns;
    }
}

static void rest(struct vt_meters *meters, struct group *group, uint64_t now_ns)
{
    double spell_ns = (double)(now_ns - group->since_ns);

    vt_links_detach(group->links);
    for (guint i = 0; !group->sampled && i < group->probes->len; i++)
        vt_writer_record(meters->session->writer, VT_RECORD_SITE_SAMPLED,
                         &g_array_index(group->probes, struct vt_uprobe, i).site, sizeof(uint32_t),
                         NULL, 0);
    /* The next spell lasts until it has cost about SPELL_NS, as the first one need not have. */
    group->native_ns = MAX(spell_ns - group->spell_cost_ns, MIN_SPEED * spell_ns) *
                       (group->sampled ? 1 : SPELL_NS / group->spell_cost_ns);
    group->resting = group->sampled = true;
    group->since_ns = now_ns;
}

/* Those that have saved all they may leave their share to the rest. */
static void pay(struct vt_meters *meters, double income_ns, double most_ns)
{
    unsigned needy = 0;

    for (guint i = 0; i < meters->groups->len; i++)
        needy += ((struct group *)meters->groups->pdata[i])->credit_ns < GRANT_NS;
    for (guint i = 0; i < meters->groups->len; i++) {
        struct group *group = meters->groups->pdata[i];

        if (!needy)
            group->credit_ns = MIN(group->credit_ns + income_ns / meters->groups->len, most_ns);
        else if (group->credit_ns < GRANT_NS)
            group->credit_ns += income_ns / needy;
    }
}

void vt_meters_pace(struct vt_meters *meters, const struct vt_family *family)
{
    double share = meters->session->options->budget_percent / 100;
    uint64_t now_ns = vt_now_ns();

    if (!share)
        return;
    pay(meters, share * (double)(now_ns - meters->paced_ns),
        GRANT_NS + share * MAX_CREDIT_SECONDS * VT_SECOND);
    meters->paced_ns = now_ns;
    meters->pressed = false;
    for (guint i = 0; i < meters->groups->len; i++) {
        struct group *group = meters->groups->pdata[i];

        if (!group->resting &&
            (group->credit_ns < 0 || (group->weight > 1 && group->spell_cost_ns > SPELL_NS))) {
            rest(meters, group, now_ns);
        } else if (group->resting && group->credit_ns > SPELL_NS) {
            group->weight = 1 + (double)(now_ns - group->since_ns) / group->native_ns;
            group->resting = false;
            group->spell_cost_ns = 0;
            attach(meters, group, family);
            group->since_ns = vt_now_ns();
        }
        meters->pressed |=
            !group->resting && group->credit_ns < GRANT_NS / 2 + SPELL_NS * group->sampled;
    }
}

bool vt_meters_are_pressed(const struct vt_meters *meters)
{
    return meters->pressed;
}
