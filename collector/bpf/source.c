#include "collector/bpf/source.h"

#include <unistd.h>

#include "collector/bpf/catalog.h"
#include "collector/bpf/drift.h"
#include "collector/bpf/hot.h"
#include "collector/bpf/links.h"
#include "collector/bpf/meters.h"
#include "collector/markers.h"
#include "lib/base/lock.h"
#include "lib/base/units.h"

#define MIN_SCAN_NS (10 * VT_MS)
#define MAX_SCAN_NS (250 * VT_MS)
#define SCAN_SPACING 100
#define IDLE_POLL_NS (5 * VT_MS)
#define FLUSH_NS VT_SECOND
#define FLUSH_BYTES (1 << 20)
#define HOT_FUNCTIONS_AT_ONCE 3

/* With no budget and no period: the share of the run that probes may take, after a first grant. */
#define REQUESTED_SHARE 0.1
#define REQUESTED_GRANT_NS (500 * VT_MS)
#define DEFAULT_SHARE 0.02
#define DEFAULT_TURN_NS (20 * VT_MS)
#define MIN_SPELL_NS (2 * VT_MS)

struct thread_hits {
    struct vt_chunk_header header;
    GByteArray *bytes;
};

struct source {
    struct vt_session *session;
    GThread *worker;

    GMutex lock; /* over all that follows */
    GCond wake;
    bool stopping;
    struct vt_bpf *bpf;
    struct vt_catalog *catalog;
    struct vt_family *family;
    struct vt_links *links;
    struct vt_hot *hot;       /* NULL if there is a --value */
    struct vt_meters *meters; /* NULL without metrics */

    bool attached;
    double weight;
    uint64_t start_ns;
    uint64_t attached_ns; /* when the last spell began, and ended */
    uint64_t detached_ns;
    uint64_t next_scan_ns;

    GHashTable *threads; /* from a tid to its struct thread_hits */
    struct vt_drift drift;
    size_t buffered;
    uint64_t flushed_ns;
    uint64_t lost;
};

static void thread_hits_free(void *hits)
{
    g_byte_array_unref(((struct thread_hits *)hits)->bytes);
    g_free(hits);
}

static gboolean write_hits(G_GNUC_UNUSED void *tid, void *value, void *writer)
{
    struct thread_hits *hits = value;

    vt_writer_chunk(writer, hits->header, hits->bytes->data, hits->bytes->len);
    return TRUE;
}

static void write_all(struct source *source)
{
    struct vt_lost_samples_record record = {vt_bpf_totals(source->bpf).lost - source->lost};

    if (record.count)
        vt_writer_record(source->session->writer, VT_RECORD_LOST_SAMPLES, &record, sizeof(record),
                         NULL, 0);
    source->lost += record.count;
    g_hash_table_foreach_remove(source->threads, write_hits, source->session->writer);
    source->buffered = 0;
    source->flushed_ns = vt_now_ns();
}

static void on_event(const struct vt_bpf_event *event, void *data)
{
    struct source *source = data;

    if (!event->hit.site) {
        vt_hot_tick(source->hot, (pid_t)event->pid, event->hit.ordinal);
        return;
    }

    struct thread_hits *hits = g_hash_table_lookup(source->threads, GUINT_TO_POINTER(event->tid));
    struct vt_hit hit = event->hit;

    if (event->pid == (uint32_t)getpid())
        return;
    if (source->meters)
        vt_meters_count(source->meters, hit.site);
    hit.time_ns += source->drift.ns;
    hit.quiet_ns += hit.quiet_ns ? source->drift.ns : 0;
    if (!hits) {
        hits = g_new(struct thread_hits, 1);
        *hits = (struct thread_hits){{VT_CHUNK_HITS, event->tid, .start_ns = hit.time_ns},
                                     g_byte_array_new()};
        g_hash_table_insert(source->threads, GUINT_TO_POINTER(event->tid), hits);
    }
    g_byte_array_append(hits->bytes, (const guint8 *)&hit, sizeof(hit));
    g_byte_array_append(hits->bytes, (const guint8 *)(event + 1), hit.size);
    hits->header.end_ns = hit.time_ns;
    hits->header.count += !(hit.flags & VT_HIT_ANCHOR);
    if ((source->buffered += sizeof(hit) + hit.size) >= FLUSH_BYTES)
        write_all(source);
}

/* Resolves them even while detached, so that a burst need not wait for DWARF. */
static void cover_requested(struct source *source)
{
    for (guint i = 0; i < source->family->members->len; i++) {
        const struct vt_relative *relative = source->family->members->pdata[i];

        for (guint j = 0; j < relative->files->len; j++) {
            GArray *probes = vt_catalog_requested(source->catalog, relative->files->pdata[j]);

            if (source->attached)
                vt_links_attach(source->links, relative->pid, relative->files->pdata[j], probes,
                                source->weight);
        }
    }
}

static void attach(struct source *source, double weight)
{
    source->attached = true;
    source->weight = weight;
    if (!source->hot)
        cover_requested(source);
    for (int i = 0; source->hot && i < HOT_FUNCTIONS_AT_ONCE; i++) {
        const struct vt_hot_function *next = vt_hot_next(source->hot);

        if (next)
            vt_links_attach(source->links, next->pid, next->file,
                            vt_catalog_defaults(source->catalog, next->file, next->function),
                            weight);
    }
    source->attached_ns = vt_now_ns();
}

static void detach(struct source *source)
{
    vt_links_detach(source->links);
    source->attached = false;
    source->detached_ns = vt_now_ns();
}

static void pace(struct source *source, uint64_t now_ns)
{
    double allowed_ns =
        source->hot ? DEFAULT_SHARE * (double)(now_ns - source->start_ns)
                    : REQUESTED_SHARE * (double)(now_ns - source->start_ns) + REQUESTED_GRANT_NS;
    double credit_ns = allowed_ns - (double)vt_links_cost_ns(source->links);
    double spell_ns = (double)(source->detached_ns - source->attached_ns);

    if (source->attached &&
        (credit_ns < 0 || (source->hot && now_ns - source->attached_ns > DEFAULT_TURN_NS)))
        detach(source);
    else if (!source->attached && !vt_links_cost_is_pending(source->links) &&
             credit_ns > (source->hot ? 0 : MIN_SPELL_NS))
        attach(source, source->hot ? 1 : (double)(now_ns - source->attached_ns) / spell_ns);
}

static bool paces_itself(const struct source *source)
{
    const struct vt_record_options *options = source->session->options;

    return !options->budget_percent && (source->hot || (options->values && !options->value_period));
}

static bool is_pressed(const struct source *source)
{
    return (source->attached && paces_itself(source)) ||
           (source->meters && vt_meters_are_pressed(source->meters));
}

static void *work(void *data)
{
    struct source *source = data;
    VT_LOCKED(&source->lock);

    while (!source->stopping) {
        uint64_t now_ns = vt_now_ns();

        if (now_ns >= source->next_scan_ns) {
            vt_family_scan(source->family);
            vt_links_prune(source->links);
            if (source->meters)
                vt_meters_cover(source->meters, source->family);
            if (!source->hot)
                cover_requested(source);
            /* Looking must itself stay cheap, however many threads there are. */
            source->next_scan_ns =
                now_ns + CLAMP(SCAN_SPACING * (vt_now_ns() - now_ns), MIN_SCAN_NS, MAX_SCAN_NS);
        }
        vt_drift_measure(&source->drift);
        vt_bpf_drain(source->bpf);
        if (source->meters)
            vt_meters_pace(source->meters, source->family);
        if (paces_itself(source))
            pace(source, vt_now_ns());
        if (now_ns - source->flushed_ns >= FLUSH_NS)
            write_all(source);
        g_cond_wait_until(&source->wake, &source->lock,
                          g_get_monotonic_time() +
                              (is_pressed(source) ? VT_MS : IDLE_POLL_NS) / VT_US);
    }
    return NULL;
}

static void flush(void *data)
{
    struct source *source = data;
    VT_LOCKED(&source->lock);

    vt_bpf_drain(source->bpf);
    write_all(source);
}

static void source_free(struct source *source)
{
    g_clear_pointer(&source->meters, vt_meters_free);
    vt_links_free(source->links);
    flush(source);
    if (source->lost)
        vt_session_notice(source->session,
                          "%" G_GUINT64_FORMAT " value samples were lost, as they came "
                          "faster than they could be written: use a longer --value-period",
                          source->lost);
    g_clear_pointer(&source->hot, vt_hot_free);
    vt_family_free(source->family);
    vt_catalog_free(source->catalog);
    vt_bpf_free(source->bpf);
    g_hash_table_unref(source->threads);
    g_cond_clear(&source->wake);
    g_mutex_clear(&source->lock);
    g_free(source);
}

static bool is_beside_trace(const struct vt_record_options *options)
{
    return options->any_source || options->source != VT_SOURCE_NONE;
}

static void *start(struct vt_session *session, GError **error)
{
    const struct vt_record_options *options = session->options;

    if (session->metrics && vt_places_program(session->metrics)->uses_cpu_clock) {
        vt_fail(error, VT_ERROR_UNSUPPORTED,
                "a uprobe cannot read a thread's CPU clock: use `--source soft` for CPU timers");
        return NULL;
    }

    struct source *source = g_new0(struct source, 1);

    if (!(source->bpf = vt_bpf_new(on_event, source, error))) {
        g_free(source);
        return NULL;
    }
    g_mutex_init(&source->lock);
    g_cond_init(&source->wake);
    source->session = session;
    if (is_beside_trace(options) && options->source != VT_SOURCE_SOFT)
        vt_drift_start(&source->drift);
    source->threads = g_hash_table_new_full(NULL, NULL, NULL, thread_hits_free);
    source->catalog = vt_catalog_new(session, source->bpf);
    source->family = vt_family_new(session);
    source->links = vt_links_new(source->bpf, is_beside_trace(options));
    if (vt_markers_are_given(options))
        vt_links_expect_others(source->links);
    source->start_ns = source->flushed_ns = vt_now_ns();
    if (options->values)
        cover_requested(source);
    else if (options->default_values || !session->metrics)
        source->hot = vt_hot_new(source->bpf, source->family);
    if (options->values && !session->launched &&
        !vt_specs_matched_if_loaded(options->values, error)) {
        source_free(source);
        return NULL;
    }
    if (session->metrics) {
        source->meters = vt_meters_new(session, source->bpf, source->catalog);
        vt_meters_cover(source->meters, source->family);
    }
    if (!options->budget_percent)
        attach(source, 1);
    source->worker = g_thread_new("uprobes", work, source);
    return source;
}

static void begin_burst(void *data, double weight)
{
    struct source *source = data;
    VT_LOCKED(&source->lock);
    double allowed_ns =
        source->session->options->budget_percent / 100 * (double)(vt_now_ns() - source->start_ns);

    /* Closing can cost more than the controller will wait for at one time. */
    if (vt_links_cost_is_pending(source->links) ||
        (double)vt_links_cost_ns(source->links) > allowed_ns + MIN_SPELL_NS)
        return;
    /* A trace's span carries the weight already. */
    attach(source, is_beside_trace(source->session->options) ? 1 : weight);
}

static void end_burst(void *data)
{
    struct source *source = data;
    VT_LOCKED(&source->lock);

    detach(source);
}

static uint64_t cost_ns(void *data)
{
    return vt_links_cost_ns(((struct source *)data)->links);
}

static void stop(void *data)
{
    struct source *source = data;

    g_mutex_lock(&source->lock);
    source->stopping = true;
    g_cond_signal(&source->wake);
    g_mutex_unlock(&source->lock);
    g_thread_join(source->worker);
    source_free(source);
}

const struct vt_source_ops vt_uprobe_source = {
    .source = VT_SOURCE_NONE,
    .check = vt_bpf_check,
    .start = start,
    .begin_burst = begin_burst,
    .end_burst = end_burst,
    .cost_ns = cost_ns,
    .flush = flush,
    .stop = stop,
};
