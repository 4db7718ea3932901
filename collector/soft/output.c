#include "collector/soft/output.h"

#include "collector/soft/events.h"
#include "lib/base/background.h"
#include "lib/base/lock.h"

#define MAX_BACKLOG (48 << 20)
#define MAX_SPARE_BUFFERS 8

struct vt_output {
    struct vt_session *session;
    GThreadPool *trace_writers;
    GThreadPool *event_writer; /* apart, since describing a site may wait for DWARF */
    struct vt_finisher *finisher;
    GAsyncQueue *spare_buffers;
    GAsyncQueue *spare_events;
    GAsyncQueue *spare_operands;

    GMutex lock;
    GCond shrunk;
    size_t backlog;
    /* Jobs not yet done: those since the last sync began, and those before. */
    unsigned pending[2];
    bool era;
    uint64_t cost_ns;
};

static void finish(struct vt_output *output, const struct vt_piece *piece, size_t size)
{
    VT_LOCKED(&output->lock);

    output->backlog -= size;
    output->pending[piece->era]--;
    g_cond_broadcast(&output->shrunk);
}

/* Fresh pages cost more than filling them does. */
static void keep_spare(GAsyncQueue *spares, GByteArray *bytes)
{
    if (g_async_queue_length(spares) < MAX_SPARE_BUFFERS)
        g_async_queue_push_front(spares, g_byte_array_set_size(bytes, 0));
    else
        g_byte_array_unref(bytes);
}

static GByteArray *take_spare(GAsyncQueue *spares)
{
    return g_async_queue_try_pop(spares) ?: g_byte_array_new();
}

static void write_operands(struct vt_output *output, const struct vt_piece *piece)
{
    GByteArray *operands = piece->operands;
    struct vt_chunk_header header = piece->header;

    header.kind = VT_CHUNK_OPERANDS;
    vt_writer_chunk(output->session->writer, header, operands->data, operands->len);
    keep_spare(output->spare_operands, operands);
}

/* What its trace and its operands take until they are written. */
static size_t weight_of(const struct vt_piece *piece)
{
    return VT_PIECE_MAX_SIZE + (piece->operands ? piece->operands->len : 0);
}

static void write_trace(void *data, void *context)
{
    g_autofree struct vt_piece *piece = data;
    struct vt_output *output = context;
    size_t size = weight_of(piece);

    vt_store_sync(output->session->store);
    if (piece->operands)
        write_operands(output, piece);
    vt_writer_chunk(output->session->writer, piece->header, piece->trace->data, piece->size);
    keep_spare(output->spare_buffers, piece->trace);
    finish(output, piece, size);
}

static void write_events(void *data, void *context)
{
    g_autofree struct vt_piece *piece = data;
    struct vt_output *output = context;
    size_t size = piece->events.bytes->len;

    if (piece->unfinished) {
        vt_store_await_debug(output->session->store);
        vt_finisher_run(output->finisher, piece);
    }
    piece->header.kind = VT_CHUNK_EVENTS;
    piece->header.count = piece->samples;
    if (piece->events.bytes->len)
        vt_writer_chunk(output->session->writer, piece->header, piece->events.bytes->data,
                        piece->events.bytes->len);
    keep_spare(output->spare_events, piece->events.bytes);
    finish(output, piece, size + 1);
}

struct vt_output *vt_output_new(struct vt_session *session)
{
    struct vt_output *output = g_new0(struct vt_output, 1);
    /* Operands take longer to compress than to log. */
    int writers = (int)g_get_num_processors() / (session->options->memory ? 1 : 2);

    output->session = session;
    output->trace_writers = vt_background_pool_new(write_trace, output, MAX(writers, 1));
    output->event_writer = vt_background_pool_new(write_events, output, 1);
    output->finisher = vt_finisher_new(session);
    output->spare_buffers = g_async_queue_new_full((GDestroyNotify)g_byte_array_unref);
    output->spare_events = g_async_queue_new_full((GDestroyNotify)g_byte_array_unref);
    output->spare_operands = g_async_queue_new_full((GDestroyNotify)g_byte_array_unref);
    return output;
}

void vt_output_sync(struct vt_output *output)
{
    /* Samples may be waiting for their DWARF. */
    double pace = vt_store_pace(output->session->store, 0);

    g_mutex_lock(&output->lock);
    output->era = !output->era;
    while (output->pending[!output->era])
        g_cond_wait(&output->shrunk, &output->lock);
    g_mutex_unlock(&output->lock);
    vt_store_pace(output->session->store, pace);
}

void vt_output_free(struct vt_output *output)
{
    vt_store_pace(output->session->store, 0);
    g_thread_pool_free(output->trace_writers, FALSE, TRUE);
    g_thread_pool_free(output->event_writer, FALSE, TRUE);
    vt_finisher_free(output->finisher);
    g_async_queue_unref(output->spare_buffers);
    g_async_queue_unref(output->spare_events);
    g_async_queue_unref(output->spare_operands);
    g_free(output);
}

struct vt_piece *vt_output_new_piece(struct vt_output *output)
{
    struct vt_piece *piece = g_new0(struct vt_piece, 1);

    piece->trace = g_byte_array_set_size(take_spare(output->spare_buffers), VT_PIECE_MAX_SIZE);
    piece->events.bytes = take_spare(output->spare_events);
    return piece;
}

GByteArray *vt_output_new_operands(struct vt_output *output)
{
    return take_spare(output->spare_operands);
}

void vt_output_add(struct vt_output *output, struct vt_piece *piece)
{
    VT_LOCKED(&output->lock);

    while (output->backlog > MAX_BACKLOG)
        g_cond_wait(&output->shrunk, &output->lock);
    piece->era = output->era;
    output->pending[piece->era] += 2;
    output->cost_ns += piece->cost_ns;
    output->backlog += weight_of(piece) + piece->events.bytes->len + 1;
    g_thread_pool_push(output->event_writer, g_memdup2(piece, sizeof(*piece)), NULL);
    g_thread_pool_push(output->trace_writers, piece, NULL);
}

uint64_t vt_output_cost_ns(struct vt_output *output)
{
    VT_LOCKED(&output->lock);

    return output->cost_ns;
}
