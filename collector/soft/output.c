#include "collector/soft/output.h"

#include <wire.h>

#include "collector/soft/sites.h"
#include "lib/base/lock.h"

#define MAX_BACKLOG (48 << 20)
#define MAX_SPARE_BUFFERS 8

struct vt_output {
    struct vt_session *session;
    GThreadPool *trace_writers;
    GThreadPool *event_writer; /* apart, since describing a site may wait for DWARF */
    GAsyncQueue *spare_buffers;

    GMutex lock;
    GCond shrunk;
    size_t backlog;
};

static void finish(struct vt_output *output, size_t size)
{
    VT_LOCKED(&output->lock);

    output->backlog -= size;
    g_cond_broadcast(&output->shrunk);
}

static void write_trace(void *data, void *context)
{
    g_autofree struct vt_piece *piece = data;
    struct vt_output *output = context;

    vt_store_sync(output->session->store);
    vt_writer_chunk(output->session->writer, piece->header, piece->trace, piece->size);
    if (g_async_queue_length(output->spare_buffers) < MAX_SPARE_BUFFERS)
        g_async_queue_push_front(output->spare_buffers, piece->trace);
    else
        g_free(piece->trace);
    finish(output, VT_PIECE_MAX_SIZE);
}

static bool snapshot_register(void *thread, unsigned number, uint64_t *value)
{
    const struct vt_snapshot *snapshot = thread;

    if (number < G_N_ELEMENTS(snapshot->general))
        *value = snapshot->general[number];
    else if (number - VT_XMM0 < G_N_ELEMENTS(snapshot->vector))
        *value = snapshot->vector[number - VT_XMM0];
    else
        return false;
    return true;
}

static bool snapshot_memory(void *thread, uint64_t address, void *out, unsigned size,
                            G_GNUC_UNUSED bool string)
{
    const struct vt_snapshot *snapshot = thread;
    uint64_t top = snapshot->general[VT_RSP];
    struct vt_cursor stack =
        vt_cursor(snapshot->stack, MIN(snapshot->stack_size, sizeof(snapshot->stack)));

    return vt_cursor_take(&stack, address - top) && vt_cursor_read(&stack, out, size);
}

/* Keeps only the parts of a snapshot that DWARF says are values. */
static bool put_sample(struct vt_output *output, struct vt_event_writer *out,
                       struct vt_event *event)
{
    struct vt_soft_site *site = (void *)vt_cursor_varint(&event->body);
    uint64_t weight = vt_cursor_varint(&event->body);
    const struct vt_plan *plan = vt_site_describe(site, output->session);
    struct vt_snapshot snapshot;
    uint8_t sample[VT_PLAN_MAX_BYTES];

    if (!plan)
        return false;
    vt_cursor_read(&event->body, &snapshot, sizeof(snapshot));
    memset(sample, 0, plan->sample_size);

    uint32_t unreadable = vt_capture(
        plan, (struct vt_capture_hooks){snapshot_register, snapshot_memory}, &snapshot, 0, sample);

    vt_event_put(out, VT_EVENT_SAMPLE, event->instruction,
                 (uint64_t[]){site->id, weight, unreadable}, 3, sample, plan->sample_size);
    return true;
}

static void replace_snapshots(struct vt_output *output, struct vt_piece *piece)
{
    g_autoptr(GByteArray) raw = piece->events.bytes;
    struct vt_cursor events = vt_cursor(raw->data, raw->len);
    struct vt_event event = {0};

    piece->events = (struct vt_event_writer){g_byte_array_new()};
    while (vt_event_next(&events, &event)) {
        if (event.kind == VT_EVENT_SNAPSHOT)
            piece->samples -= !put_sample(output, &piece->events, &event);
        else
            vt_event_put(&piece->events, event.kind, event.instruction, NULL, 0, event.body.at,
                         vt_cursor_left(&event.body));
    }
}

static void write_events(void *data, void *context)
{
    g_autofree struct vt_piece *piece = data;
    struct vt_output *output = context;
    size_t size = piece->events.bytes->len;

    if (piece->has_snapshots)
        replace_snapshots(output, piece);
    piece->header.kind = VT_CHUNK_EVENTS;
    piece->header.count = piece->samples;
    if (piece->events.bytes->len)
        vt_writer_chunk(output->session->writer, piece->header, piece->events.bytes->data,
                        piece->events.bytes->len);
    g_byte_array_unref(piece->events.bytes);
    finish(output, size + 1);
}

struct vt_output *vt_output_new(struct vt_session *session)
{
    struct vt_output *output = g_new0(struct vt_output, 1);

    output->session = session;
    output->trace_writers =
        g_thread_pool_new(write_trace, output, MAX(g_get_num_processors() / 2, 1), FALSE, NULL);
    output->event_writer = g_thread_pool_new(write_events, output, 1, FALSE, NULL);
    output->spare_buffers = g_async_queue_new_full(g_free);
    return output;
}

void vt_output_sync(struct vt_output *output)
{
    VT_LOCKED(&output->lock);

    while (output->backlog)
        g_cond_wait(&output->shrunk, &output->lock);
}

void vt_output_free(struct vt_output *output)
{
    g_thread_pool_free(output->trace_writers, FALSE, TRUE);
    g_thread_pool_free(output->event_writer, FALSE, TRUE);
    g_async_queue_unref(output->spare_buffers);
    g_free(output);
}

struct vt_piece *vt_output_new_piece(struct vt_output *output)
{
    struct vt_piece *piece = g_new0(struct vt_piece, 1);

    piece->trace = g_async_queue_try_pop(output->spare_buffers);
    if (!piece->trace)
        piece->trace = g_malloc(VT_PIECE_MAX_SIZE);
    piece->events.bytes = g_byte_array_new();
    return piece;
}

void vt_output_add(struct vt_output *output, struct vt_piece *piece)
{
    VT_LOCKED(&output->lock);

    while (output->backlog > MAX_BACKLOG)
        g_cond_wait(&output->shrunk, &output->lock);
    output->backlog += VT_PIECE_MAX_SIZE + piece->events.bytes->len + 1;
    g_thread_pool_push(output->event_writer, g_memdup2(piece, sizeof(*piece)), NULL);
    g_thread_pool_push(output->trace_writers, piece, NULL);
}
