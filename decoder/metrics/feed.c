#include "decoder/metrics/feed.h"

#include "lib/probe/hit.h"
#include "lib/recording/events.h"

struct track {
    uint32_t stream;
    uint64_t stalled_ns;
    uint64_t last_ns;
    uint64_t exit_ns;
    double weight;
    bool gone;
};

struct vt_metric_feed *vt_metric_feed_new(const struct vt_metric_program *program,
                                          uint64_t start_ns)
{
    struct vt_metric_feed *feed = g_new(struct vt_metric_feed, 1);

    *feed = (struct vt_metric_feed){
        vt_evaluator_new(program, start_ns),
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vt_site_free),
        g_hash_table_new(NULL, NULL),
        g_hash_table_new(NULL, NULL),
        g_hash_table_new_full(NULL, NULL, NULL, g_free),
        g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .cost.time_ns = start_ns,
        .cost_series = vt_time_series_new(),
        .start_ns = start_ns,
    };
    return feed;
}

void vt_metric_feed_free(struct vt_metric_feed *feed)
{
    vt_evaluator_free(feed->evaluator);
    g_hash_table_unref(feed->sites);
    g_hash_table_unref(feed->probes);
    g_hash_table_unref(feed->streams);
    g_hash_table_unref(feed->tracks);
    g_hash_table_unref(feed->spans);
    g_free(feed->cost_series);
    g_free(feed);
}

static struct track *track_of(struct vt_metric_feed *feed, uint32_t tid)
{
    struct track *track = g_hash_table_lookup(feed->tracks, GUINT_TO_POINTER(tid));

    if (!track) {
        g_hash_table_insert(feed->tracks, GUINT_TO_POINTER(tid), track = g_new0(struct track, 1));
        vt_evaluator_thread(feed->evaluator, tid);
    }
    return track;
}

static void add_uses(struct vt_metric_feed *feed, const struct vt_record *record)
{
    struct vt_site_uses_record fixed;
    struct vt_site *site;

    vt_record_fixed(record, &fixed, sizeof(fixed));
    if (!g_hash_table_steal_extended(feed->sites, GUINT_TO_POINTER(fixed.site), NULL,
                                     (void **)&site))
        return;
    vt_site_read_uses(site, record);
    g_hash_table_insert(feed->probes, GUINT_TO_POINTER(fixed.site),
                        vt_evaluator_add_probe(feed->evaluator, fixed.site, site));
}

static void *span_key(uint32_t stream, uint64_t position)
{
    return (void *)(position << 32 | stream);
}

static void add_cost(struct vt_metric_feed *feed, struct vt_metric_cost_record cost)
{
    if (cost.time_ns < feed->cost.time_ns || cost.cost_ns < feed->cost.cost_ns)
        return;
    vt_time_series_add(feed->cost_series, feed->cost.time_ns - feed->start_ns,
                       cost.time_ns - feed->start_ns,
                       (double)(cost.cost_ns - feed->cost.cost_ns) / 1e9);
    feed->cost = cost;
}

void vt_metric_feed_record(struct vt_metric_feed *feed, const struct vt_record *record)
{
    union {
        struct vt_site_record site;
        struct vt_stream_record stream;
        struct vt_exit_record exit;
        struct vt_lost_samples_record lost;
        struct vt_span_record span;
        struct vt_metric_cost_record cost;
    } fixed;
    struct vt_site *site;

    vt_record_fixed(record, &fixed, sizeof(fixed));
    if (record->kind == VT_RECORD_METRIC_SITE && (site = vt_site_read(record, &fixed.site)))
        g_hash_table_insert(feed->sites, GUINT_TO_POINTER(fixed.site.id), site);
    else if (record->kind == VT_RECORD_SITE_USES)
        add_uses(feed, record);
    else if (record->kind == VT_RECORD_STREAM)
        g_hash_table_insert(feed->streams, GUINT_TO_POINTER(fixed.stream.id),
                            GUINT_TO_POINTER(fixed.stream.tid));
    else if (record->kind == VT_RECORD_EXIT)
        track_of(feed, fixed.exit.tid)->exit_ns = fixed.exit.time_ns;
    else if (record->kind == VT_RECORD_LOST_SAMPLES)
        feed->lost += fixed.lost.count;
    else if (record->kind == VT_RECORD_SPAN)
        g_hash_table_insert(feed->spans, span_key(fixed.span.stream, fixed.span.position),
                            g_memdup2(&fixed.span.weight, sizeof(fixed.span.weight)));
    else if (record->kind == VT_RECORD_METRIC_COST)
        add_cost(feed, fixed.cost);
    else if (record->kind == VT_RECORD_SITE_SAMPLED)
        vt_evaluator_doubt(feed->evaluator,
                           g_hash_table_lookup(feed->probes, GUINT_TO_POINTER(fixed.site.id)));
    feed->gaps += record->kind == VT_RECORD_GAP;
}

/* Hits come in runs, so the last probe is worth trying first. */
static struct vt_metric_probe *find_probe(const struct vt_metric_feed *feed, uint32_t id,
                                          struct vt_metric_probe *last)
{
    return last && last->id == id ? last : g_hash_table_lookup(feed->probes, GUINT_TO_POINTER(id));
}

static void feed_events(struct vt_metric_feed *feed, const struct vt_chunk_header *header,
                        struct vt_cursor events, bool follows_hole)
{
    uint32_t tid =
        GPOINTER_TO_UINT(g_hash_table_lookup(feed->streams, GUINT_TO_POINTER(header->id)));
    struct track *track = track_of(feed, tid);
    struct vt_metric_thread *thread = vt_evaluator_thread(feed->evaluator, tid);
    struct vt_metric_hit hit = {header->start_ns, track->stalled_ns};
    struct vt_metric_probe *probe = NULL;
    struct vt_event event = {0};

    g_autofree double *span = NULL;

    g_hash_table_steal_extended(feed->spans, span_key(header->id, header->position), NULL,
                                (void **)&span);

    double weight = span ? *span : track->stream == header->id ? track->weight : 1;

    if (span || follows_hole || track->stream != header->id)
        vt_evaluator_cut(feed->evaluator, thread, track->last_ns);
    while (vt_event_next(&events, &event)) {
        uint64_t number = vt_cursor_varint(&event.body);

        if (event.kind == VT_EVENT_TIME) {
            hit.time_ns = header->start_ns + number;
        } else if (event.kind == VT_EVENT_STALL) {
            hit.stalled_ns += number;
        } else if (event.kind == VT_EVENT_SAMPLE && (probe = find_probe(feed, number, probe))) {
            hit.weight = weight * (double)vt_cursor_varint(&event.body);
            hit.unreadable = vt_cursor_varint(&event.body);
            hit.bytes = event.body.at;
            hit.size = vt_cursor_left(&event.body);
            vt_evaluator_hit(feed->evaluator, thread, probe, &hit);
        }
    }
    *track = (struct track){header->id, hit.stalled_ns, header->end_ns, track->exit_ns, weight};
}

static void feed_hits(struct vt_metric_feed *feed, const struct vt_chunk_header *header,
                      struct vt_cursor hits)
{
    struct vt_metric_thread *thread = vt_evaluator_thread(feed->evaluator, header->id);
    struct vt_metric_probe *probe = NULL;
    struct vt_hit hit;

    track_of(feed, header->id)->last_ns = header->end_ns;
    while (vt_cursor_read(&hits, &hit, sizeof(hit))) {
        const uint8_t *bytes = vt_cursor_take(&hits, hit.size);

        if (bytes && !(hit.flags & VT_HIT_ANCHOR) && (probe = find_probe(feed, hit.site, probe)))
            vt_evaluator_hit(feed->evaluator, thread, probe,
                             &(struct vt_metric_hit){hit.time_ns, 0, hit.weight, bytes, hit.size,
                                                     hit.unreadable});
    }
}

void vt_metric_feed_chunk(struct vt_metric_feed *feed, const struct vt_chunk_header *header,
                          struct vt_cursor bytes)
{
    if (header->kind == VT_CHUNK_EVENTS)
        feed_events(feed, header, bytes, false);
    else if (header->kind == VT_CHUNK_HITS)
        feed_hits(feed, header, bytes);
}

struct reaper {
    struct vt_metric_feed *feed;
    bool (*is_gone)(uint32_t tid);
};

static uint64_t end_if_gone(uint32_t tid, void *data)
{
    const struct reaper *reaper = data;
    struct track *track = track_of(reaper->feed, tid);
    uint64_t end_ns = track->gone ? MAX(track->exit_ns ?: track->last_ns, 1) : 0;

    track->gone = reaper->is_gone(tid);
    if (end_ns) {
        g_hash_table_remove(reaper->feed->streams, GUINT_TO_POINTER(track->stream));
        g_hash_table_remove(reaper->feed->tracks, GUINT_TO_POINTER(tid));
    }
    return end_ns;
}

void vt_metric_feed_reap(struct vt_metric_feed *feed, bool (*is_gone)(uint32_t tid))
{
    vt_evaluator_end_threads(feed->evaluator, end_if_gone, &(struct reaper){feed, is_gone});
}

void vt_metric_feed_finish(struct vt_metric_feed *feed, uint64_t end_ns)
{
    GHashTableIter iterator;
    struct track *track;
    void *tid;

    for (g_hash_table_iter_init(&iterator, feed->tracks);
         g_hash_table_iter_next(&iterator, &tid, (void **)&track);)
        vt_evaluator_cut(feed->evaluator, vt_evaluator_thread(feed->evaluator, GPOINTER_TO_UINT(tid)),
                         track->stream ? track->last_ns : track->exit_ns ?: end_ns);
}

struct vt_metric_feed *vt_metric_feed_change(struct vt_metric_feed *old,
                                             const struct vt_metric_program *program,
                                             uint64_t now_ns)
{
    struct vt_metric_feed *feed = vt_metric_feed_new(program, old->start_ns);

    vt_metric_feed_finish(old, now_ns);
    vt_evaluator_inherit(feed->evaluator, old->evaluator);
    feed->cost = old->cost;
    *feed->cost_series = *old->cost_series;
    feed->lost = old->lost;
    feed->gaps = old->gaps;
    vt_metric_feed_free(old);
    return feed;
}

struct vt_metric_program *vt_recorded_metrics(const struct vt_model *model, GError **error)
{
    g_autoptr(vt_metric_program) program = vt_metric_program_new();

    for (guint i = 0; i < model->records->len; i++) {
        struct vt_record record = g_array_index(model->records, struct vt_record, i);
        const char *name =
            record.kind == VT_RECORD_METRIC_FILE ? vt_cursor_string(&record.tail) : NULL;

        if (name && !vt_metric_program_add(program, name, (const char *)record.tail.at,
                                           vt_cursor_left(&record.tail), error))
            return NULL;
    }
    return program->files->len ? g_steal_pointer(&program) : NULL;
}

static bool load(struct vt_metric_feed *feed, const struct vt_model *model,
                 const struct vt_chunk *chunk, GByteArray *bytes)
{
    bool loaded = vt_reader_load(model->reader, chunk,
                                 g_byte_array_set_size(bytes, chunk->header.size)->data, NULL);

    feed->gaps += !loaded;
    return loaded;
}

void vt_metric_feed_model(struct vt_metric_feed *feed, const struct vt_model *model)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    size_t count;
    const struct vt_chunk *chunks = vt_reader_chunks(model->reader, &count);

    for (guint i = 0; i < model->records->len; i++)
        vt_metric_feed_record(feed, &g_array_index(model->records, struct vt_record, i));
    feed->gaps = model->gaps->len;
    for (guint i = 0; i < model->streams->len; i++) {
        const GArray *pieces = ((struct vt_stream *)model->streams->pdata[i])->pieces;

        for (guint j = 0; j < pieces->len; j++) {
            const struct vt_piece *piece = &g_array_index(pieces, struct vt_piece, j);
            bool loaded = piece->events && load(feed, model, piece->events, bytes);

            feed_events(feed, &piece->trace->header,
                        vt_cursor(bytes->data, loaded ? bytes->len : 0), piece->follows_hole);
        }
    }
    for (size_t i = 0; i < count; i++)
        if (chunks[i].header.kind == VT_CHUNK_HITS && load(feed, model, &chunks[i], bytes))
            feed_hits(feed, &chunks[i].header, vt_cursor(bytes->data, bytes->len));
    vt_metric_feed_finish(feed, model->end.time_ns);
}
