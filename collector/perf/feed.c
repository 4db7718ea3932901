#include "collector/perf/feed.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "collector/perf/event.h"
#include "collector/process.h"
#include "lib/perf/buffer.h"

#define MAX_QUEUED_BYTES (64U << 20)

struct item;
typedef void apply_fn(struct vt_feed *feed, const struct item *item);

struct item {
    apply_fn *apply;
    struct vt_ring_owner owner;
    uint64_t time;
    GBytes *bytes;
    size_t seam;
    union {
        uint64_t flags;
        const char *text;
        double weight;
        pid_t pid;
        struct vt_perf_mapping *mapping;
    };
};

struct vt_feed {
    struct vt_session *session;
    struct vt_perf_converter *converter;
    struct vt_rights *rights; /* of the target, as it was at the start */
    GThreadPool *worker;
    GArray *batch; /* struct item, not yet handed to the worker */
    GAsyncQueue *flushed;
    _Atomic size_t queued_bytes;
};

/* Every 64-bit process has the same vdso, so ours stands in for that of one that has exited. */
static const struct vt_stored_file *store_own_vdso(struct vt_store *store)
{
    g_autoptr(GArray) mappings = vt_process_mappings(getpid(), NULL);

    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct vt_vma *mapping = &g_array_index(mappings, struct vt_vma, i);

        if (!strcmp(mapping->path, "[vdso]"))
            return vt_process_store_mapping(getpid(), mapping, store);
    }
    return NULL;
}

static uint32_t store_file(struct vt_perf_mapping *from, void *data)
{
    const struct vt_feed *feed = data;
    struct vt_store *store = feed->session->store;
    struct vt_vma mapping = {
        .start = from->address,
        .end = from->address + from->size,
        .file_offset = from->file_offset,
        .device = makedev(from->major, from->minor),
        .inode = from->inode,
        .protection = PROT_READ | PROT_EXEC,
        .path = (char *)from->path,
    };
    const struct vt_stored_file *file = vt_process_store_mapping(from->pid, &mapping, store);

    /* A short-lived process is gone by now. Its files may still be where it found them. */
    if (!file && from->inode)
        file = vt_process_store_file(from->pid, &mapping, feed->rights, store);
    if (!file && !strcmp(from->path, "[vdso]") && from->address > UINT32_MAX)
        file = store_own_vdso(store);
    return file ? file->id : 0;
}

static size_t size_of(const struct item *item)
{
    return sizeof *item + (item->bytes ? g_bytes_get_size(item->bytes) : 0);
}

static void apply_batch(void *data, void *user_data)
{
    g_autoptr(GArray) batch = data;
    struct vt_feed *feed = user_data;

    for (guint i = 0; i < batch->len; i++) {
        const struct item *item = &g_array_index(batch, struct item, i);

        item->apply(feed, item);
        feed->queued_bytes -= size_of(item);
        g_bytes_unref(item->bytes);
    }
}

static void queue(struct vt_feed *feed, struct item item)
{
    feed->queued_bytes += size_of(&item);
    g_array_append_val(feed->batch, item);
}

static void submit(struct vt_feed *feed)
{
    g_thread_pool_push(feed->worker, feed->batch, NULL);
    feed->batch = g_array_new(FALSE, FALSE, sizeof(struct item));
}

struct vt_feed *vt_feed_new(struct vt_session *session, const struct vt_trace_unit *unit)
{
    struct vt_feed *feed = g_new0(struct vt_feed, 1);
    struct perf_event_attr attr = vt_event_trace_attr(unit->type, unit->config);

    feed->session = session;
    feed->rights = vt_process_rights(session->pid);
    feed->converter = vt_perf_converter_new(session->writer, session->store, store_file, feed);
    feed->worker = g_thread_pool_new(apply_batch, feed, 1, TRUE, NULL);
    feed->batch = g_array_new(FALSE, FALSE, sizeof(struct item));
    feed->flushed = g_async_queue_new();
    vt_perf_add_event(feed->converter, &attr, NULL, 0);
    vt_perf_set_clock(feed->converter, &unit->clock);
    unit->describe(unit, session->options, feed->converter);
    return feed;
}

void vt_feed_close(struct vt_feed *feed)
{
    submit(feed);
    g_thread_pool_free(feed->worker, FALSE, TRUE);
    vt_perf_converter_close(feed->converter);
    vt_rights_unref(feed->rights);
    g_array_unref(feed->batch);
    g_async_queue_unref(feed->flushed);
    g_free(feed);
}

static struct vt_perf_buffer *buffer_of(struct vt_feed *feed, const struct item *item)
{
    return vt_perf_buffer(feed->converter, item->owner.cpu, item->owner.tid);
}

static void apply_record(struct vt_feed *feed, const struct item *item)
{
    vt_perf_add_record(feed->converter, g_bytes_get_data(item->bytes, NULL), NULL);
}

void vt_feed_record(struct vt_feed *feed, const struct perf_event_header *record)
{
    queue(feed, (struct item){apply_record, .bytes = g_bytes_new(record, record->size)});
}

static void apply_trace(struct vt_feed *feed, const struct item *item)
{
    vt_perf_buffer_add(buffer_of(feed, item), g_bytes_get_data(item->bytes, NULL),
                       g_bytes_get_size(item->bytes), item->flags);
    vt_perf_buffer_end(buffer_of(feed, item), item->time, item->flags);
}

void vt_feed_trace(struct vt_feed *feed, struct vt_ring_owner owner, GBytes *bytes, uint64_t time,
                   uint64_t flags)
{
    queue(feed, (struct item){apply_trace, owner, time, bytes, .flags = flags});
}

static void apply_snapshot(struct vt_feed *feed, const struct item *item)
{
    if (g_bytes_get_size(item->bytes))
        vt_perf_buffer_snapshot(buffer_of(feed, item), g_bytes_get_data(item->bytes, NULL),
                                g_bytes_get_size(item->bytes), item->seam, item->time, item->flags);
}

void vt_feed_snapshot(struct vt_feed *feed, struct vt_ring_owner owner, GBytes *bytes, size_t seam,
                      uint64_t time, uint64_t flags)
{
    queue(feed, (struct item){apply_snapshot, owner, time, bytes, seam, .flags = flags});
}

static void apply_loss(struct vt_feed *feed, const struct item *item)
{
    vt_perf_buffer_lose(buffer_of(feed, item), item->time, item->text);
}

void vt_feed_loss(struct vt_feed *feed, struct vt_ring_owner owner, uint64_t time,
                  const char *cause)
{
    queue(feed, (struct item){apply_loss, owner, time, .text = cause});
}

static void apply_burst(struct vt_feed *feed, const struct item *item)
{
    vt_perf_begin_span(feed->converter, VT_QUALITY_ESTIMATED, item->weight);
}

void vt_feed_burst(struct vt_feed *feed, double weight)
{
    queue(feed, (struct item){apply_burst, .weight = weight});
}

static GBytes *take_text(char *text)
{
    return g_bytes_new_take(text, strlen(text) + 1);
}

static void apply_thread(struct vt_feed *feed, const struct item *item)
{
    vt_perf_add_thread(feed->converter, item->time, item->pid, item->owner.tid,
                       g_bytes_get_data(item->bytes, NULL));
}

static void apply_mapping(struct vt_feed *feed, const struct item *item)
{
    item->mapping->path = g_bytes_get_data(item->bytes, NULL);
    vt_perf_add_mapping(feed->converter, item->time, *item->mapping);
    g_free(item->mapping);
}

void vt_feed_process(struct vt_feed *feed, pid_t pid, uint64_t time, bool with_maps)
{
    g_autoptr(GArray) threads = vt_process_threads(pid);
    g_autoptr(GArray) mappings = with_maps ? vt_process_mappings(pid, NULL) : NULL;

    for (guint i = 0; i < threads->len; i++) {
        pid_t tid = g_array_index(threads, pid_t, i);

        queue(
            feed,
            (struct item){
                apply_thread, {-1, tid}, time, take_text(vt_process_thread_name(tid)), .pid = pid});
    }
    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct vt_vma *from = &g_array_index(mappings, struct vt_vma, i);
        struct vt_perf_mapping mapping = {pid,
                                          from->start,
                                          from->end - from->start,
                                          from->file_offset,
                                          major(from->device),
                                          minor(from->device),
                                          from->inode};

        if (from->protection & PROT_EXEC)
            queue(feed,
                  (struct item){apply_mapping, .time = time,
                                .bytes = take_text(g_strdup(*from->path ? from->path : "//anon")),
                                .mapping = g_memdup2(&mapping, sizeof mapping)});
    }
}

static void apply_round(struct vt_feed *feed, G_GNUC_UNUSED const struct item *item)
{
    vt_perf_end_round(feed->converter);
}

void vt_feed_end_round(struct vt_feed *feed)
{
    queue(feed, (struct item){apply_round});
    submit(feed);
}

static void apply_flush(struct vt_feed *feed, G_GNUC_UNUSED const struct item *item)
{
    vt_perf_flush(feed->converter);
    g_async_queue_push(feed->flushed, feed);
}

void vt_feed_flush(struct vt_feed *feed)
{
    queue(feed, (struct item){apply_flush});
    submit(feed);
    g_async_queue_pop(feed->flushed);
}

bool vt_feed_is_full(struct vt_feed *feed)
{
    return feed->queued_bytes > MAX_QUEUED_BYTES;
}
