/*
 * `--trigger` and `--stop-at` where no translator sees the calls: a uprobe on each such function
 * and, for `--slower-than`, on each of its returns. The trace runs on until a hit has been heard
 * of.
 */
#include "collector/bpf/catalog.h"
#include "collector/bpf/family.h"
#include "collector/bpf/links.h"
#include "collector/markers.h"
#include "collector/perf/source.h"
#include "lib/base/units.h"
#include "lib/probe/scan.h"

#define POLL_MS 1
#define MIN_SCAN_NS (10 * VT_MS)
#define SCAN_SPACING 100

/* A site's id is its roles, or this for a return. */
#define RETURN_SITE (1U << VT_ROLES)

/* The stack pointer's place in struct pt_regs. */
#ifdef __x86_64__
#define STACK_POINTER 19
#else
#define STACK_POINTER 31
#endif

struct triggers {
    struct vt_session *session;
    struct vt_bpf *bpf;
    struct vt_family *family;
    struct vt_links *links;
    GHashTable *probes; /* from a file to its array of struct vt_uprobe */
    GHashTable *calls;  /* from a thread and its stack pointer to when that call began */
    guint timer;
    uint64_t next_scan_ns;
};

/* The stack pointer is the same at a call's entry and return, whatever was unwound in between. */
static void on_hit(const struct vt_bpf_event *event, void *data)
{
    struct triggers *self = data;
    uint64_t stack_pointer;

    memcpy(&stack_pointer, event + 1, sizeof stack_pointer);

    void *call = GSIZE_TO_POINTER(stack_pointer ^ (uint64_t)event->tid << 42), *start_ns;

    if (event->hit.site == RETURN_SITE) {
        if (g_hash_table_steal_extended(self->calls, call, NULL, &start_ns))
            vt_markers_trigger_returned(self->session->markers, GPOINTER_TO_SIZE(start_ns),
                                        event->hit.time_ns);
        return;
    }

    unsigned roles = vt_markers_enter(self->session->markers, event->hit.site, event->hit.time_ns);

    if (roles & VT_ROLE(TRIGGER) && self->session->options->slower_than_ns)
        g_hash_table_insert(self->calls, call, GSIZE_TO_POINTER(event->hit.time_ns));
}

static void tell_of_blind_spot(struct triggers *self, struct vt_image *image, uint64_t file_offset)
{
    vt_session_notice(self->session,
                      "%s+%#" G_GINT64_MODIFIER "x cannot take a uprobe, so "
                      "calls there go unseen: `--source soft` sees them",
                      vt_image_name(image), vt_image_link_address(image, file_offset));
}

static void add_probe(struct triggers *self, GArray *probes, struct vt_image *image,
                      uint64_t file_offset, uint32_t id)
{
    struct vt_site site = {.file_offset = file_offset};
    struct vt_bpf_site capture = {
        .plan = {1, sizeof(uint64_t), {{.base = STACK_POINTER, .size = sizeof(uint64_t)}}},
        .period = 1,
    };

    if (!vt_catalog_place(image, &site)) {
        tell_of_blind_spot(self, image, file_offset);
        return;
    }
    vt_bpf_add_site(self->bpf, id, &capture);
    g_array_append_vals(probes, &(struct vt_uprobe){site.file_offset, .site = id}, 1);
}

static GArray *find_probes(struct triggers *self, struct vt_image *image)
{
    GArray *probes = g_array_new(FALSE, FALSE, sizeof(struct vt_uprobe));
    g_autoptr(GArray) markers = vt_markers_find(self->session->markers, image);

    for (guint i = 0; i < markers->len; i++) {
        struct vt_marker marker = g_array_index(markers, struct vt_marker, i);

        add_probe(self, probes, image, marker.file_offset, marker.roles);
        if (!(marker.roles & VT_ROLE(TRIGGER)) || !self->session->options->slower_than_ns)
            continue;

        g_autoptr(GArray) returns =
            vt_scan_returns(image, vt_image_function_at(image, marker.file_offset).function);

        if (!returns->len)
            vt_session_notice(self->session, "the trigger has no return instruction of its own, so "
                                             "uprobes cannot time it: `--source soft` can");
        for (guint j = 0; j < returns->len; j++)
            add_probe(self, probes, image, g_array_index(returns, uint64_t, j), RETURN_SITE);
    }
    return probes;
}

static void cover_family(struct triggers *self)
{
    for (guint i = 0; i < self->family->members->len; i++) {
        const struct vt_relative *relative = self->family->members->pdata[i];

        for (guint j = 0; j < relative->files->len; j++) {
            struct vt_stored_file *file = relative->files->pdata[j];

            if (!g_hash_table_contains(self->probes, file))
                g_hash_table_insert(self->probes, file, find_probes(self, file->image));
            vt_links_attach(self->links, relative->pid, file,
                            g_hash_table_lookup(self->probes, file), 1);
        }
    }
}

/* On the session's thread, which so hears of the target's exec before it hears of any hit. */
static gboolean poll_hits(void *data)
{
    struct triggers *self = data;
    uint64_t now_ns = vt_now_ns();

    vt_bpf_drain(self->bpf);
    if (now_ns < self->next_scan_ns)
        return G_SOURCE_CONTINUE;
    vt_family_scan(self->family);
    vt_links_prune(self->links);
    cover_family(self);
    self->next_scan_ns =
        now_ns + CLAMP(SCAN_SPACING * (vt_now_ns() - now_ns), MIN_SCAN_NS, VT_SECOND / 4);
    return G_SOURCE_CONTINUE;
}

static void *start(struct vt_session *session, GError **error)
{
    g_autofree struct triggers *self = g_new0(struct triggers, 1);

    if (!(self->bpf = vt_bpf_new(on_hit, self, error)))
        return NULL;
    self->session = session;
    self->family = vt_family_new(session);
    self->links = vt_links_new(self->bpf, false);
    self->probes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    self->calls = g_hash_table_new(NULL, NULL);
    cover_family(self);
    self->timer = g_timeout_add(POLL_MS, poll_hits, self);
    return g_steal_pointer(&self);
}

static void flush(G_GNUC_UNUSED void *source)
{
}

static void tell_of_refusals(struct triggers *self)
{
    GHashTableIter each;
    const struct vt_stored_file *file;
    GArray *probes;

    g_hash_table_iter_init(&each, self->probes);
    while (g_hash_table_iter_next(&each, (void **)&file, (void **)&probes))
        for (guint i = 0; i < probes->len; i++)
            if (g_array_index(probes, struct vt_uprobe, i).refused)
                tell_of_blind_spot(self, file->image,
                                   g_array_index(probes, struct vt_uprobe, i).file_offset);
}

static void stop(void *source)
{
    g_autofree struct triggers *self = source;

    g_source_remove(self->timer);
    vt_bpf_drain(self->bpf);
    tell_of_refusals(self);
    vt_links_free(self->links);
    vt_family_free(self->family);
    vt_bpf_free(self->bpf);
    g_hash_table_unref(self->probes);
    g_hash_table_unref(self->calls);
}

bool vt_trigger_source_covers(const struct vt_record_options *options, GError **error)
{
    if (options->markers[VT_ROLE_START] || options->markers[VT_ROLE_DURING])
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "--start-at and --during work only with `--source soft`");
    if (!vt_markers_are_given(options) || vt_bpf_check(error))
        return true;
    g_prefix_error(error, "--trigger and --stop-at need uprobes or `--source soft`: ");
    return false;
}

const struct vt_source_ops vt_trigger_source = {VT_SOURCE_NONE, .check = vt_bpf_check,
                                                .start = start, .flush = flush, .stop = stop};
