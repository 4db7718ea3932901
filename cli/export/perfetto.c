/* Each thread is a track of nested slices: its calls and, within them, its waits. */
#include "cli/export/export.h"
#include "cli/export/perfetto.pb-c.h"
#include "decoder/views/timeline.h"
#include "decoder/views/waits.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* About 40 MB, which the Perfetto UI opens in seconds. */
#define DEFAULT_CALLS 400000

struct writer {
    FILE *file;
    GByteArray *bytes;
    uint64_t first_track; /* of this input: a thread's track is this plus its id */
    uint64_t origin_ns;   /* where this input starts, after the earliest */
};

static void put_packet(struct writer *writer, Perfetto__TracePacket *packet)
{
    Perfetto__Trace trace = PERFETTO__TRACE__INIT;

    packet->has_trusted_packet_sequence_id = true;
    packet->trusted_packet_sequence_id = 1;
    trace.n_packet = 1;
    trace.packet = &packet;
    vt_export_pack(writer->bytes, &trace);
    fwrite(writer->bytes->data, 1, writer->bytes->len, writer->file);
    g_byte_array_set_size(writer->bytes, 0);
}

static void put_thread(struct writer *writer, const struct vt_thread_cost *cost)
{
    Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
    Perfetto__TrackDescriptor track = PERFETTO__TRACK_DESCRIPTOR__INIT;
    Perfetto__ThreadDescriptor thread = PERFETTO__THREAD_DESCRIPTOR__INIT;
    g_autofree char *name = vt_text_printable(cost->name);

    track.has_uuid = thread.has_pid = thread.has_tid = true;
    track.uuid = writer->first_track + cost->tid;
    thread.pid = (int32_t)(cost->pid ?: cost->tid);
    thread.tid = cost->tid;
    thread.thread_name = name;
    track.thread = &thread;
    packet.track_descriptor = &track;
    put_packet(writer, &packet);
}

struct event {
    Perfetto__TrackEvent__Type type;
    uint32_t tid;
    uint64_t time;
    const char *category;
    const char *name;
    GPtrArray *arguments;
};

static void put_event(struct writer *writer, struct event facts)
{
    Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
    Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;
    g_autofree char *name = facts.name ? vt_text_printable(facts.name) : NULL;

    packet.has_timestamp = event.has_type = event.has_track_uuid = true;
    packet.timestamp = writer->origin_ns + facts.time;
    packet.track_event = &event;
    event.type = facts.type;
    event.track_uuid = writer->first_track + facts.tid;
    event.name = name;
    event.n_categories = facts.category != NULL;
    event.categories = (char **)&facts.category;
    if (facts.arguments) {
        event.n_debug_annotations = facts.arguments->len;
        event.debug_annotations = (Perfetto__DebugAnnotation **)facts.arguments->pdata;
    }
    put_packet(writer, &packet);
}

static void free_argument(void *data)
{
    Perfetto__DebugAnnotation *argument = data;

    g_free(argument->name);
    g_free(argument->string_value);
    g_free(argument);
}

/* The value is @text or, if that is NULL, @number. */
static void add_argument(GPtrArray *arguments, const char *name, const char *text, uint64_t number)
{
    Perfetto__DebugAnnotation argument = PERFETTO__DEBUG_ANNOTATION__INIT;

    argument.name = vt_text_printable(name);
    argument.string_value = text ? vt_text_printable(text) : NULL;
    argument.has_uint_value = !text;
    argument.uint_value = number;
    g_ptr_array_add(arguments, g_memdup2(&argument, sizeof(argument)));
}

static void begin_slice(struct writer *writer, const struct vt_slice *slice)
{
    g_autoptr(GPtrArray) arguments = g_ptr_array_new_with_free_func(free_argument);
    g_autofree char *wait = slice->routine ? NULL : vt_wait_name(slice->syscall);

    if (slice->routine)
        add_argument(arguments, "instructions", NULL, slice->instructions);
    for (guint i = 0; slice->values && i < slice->values->len; i++) {
        const struct vt_named_value *value =
            &g_array_index(slice->values, struct vt_named_value, i);

        add_argument(arguments, value->name, value->text, 0);
    }
    put_event(writer, (struct event){PERFETTO__TRACK_EVENT__TYPE__TYPE_SLICE_BEGIN, slice->tid,
                                     slice->start, wait ? "wait" : "call",
                                     wait ?: vt_routine_name(slice->routine), arguments});
}

/* Ends the slices of @open that do not hold @next, which is all of them if that is NULL. */
static void end_slices(struct writer *writer, GPtrArray *open, const struct vt_slice *next)
{
    while (open->len) {
        const struct vt_slice *slice = open->pdata[open->len - 1];
        uint64_t end = slice->start + slice->duration;

        if (next && next->tid == slice->tid && next->depth > slice->depth &&
            next->start + next->duration <= end)
            return;
        if (next && next->tid == slice->tid)
            end = MIN(end, next->start);
        put_event(writer,
                  (struct event){PERFETTO__TRACK_EVENT__TYPE__TYPE_SLICE_END, slice->tid, end});
        g_ptr_array_set_size(open, (int)open->len - 1);
    }
}

/* Gaps go on their threads' tracks, and notes at the start of the first. */
static void put_marks(struct writer *writer, const struct vt_flow *flow,
                      const struct vt_table *notes)
{
    uint32_t first_tid = g_array_index(flow->threads, struct vt_thread_cost, 0).tid;

    for (size_t i = 0; i < vt_row_length(notes->document, "notes"); i++)
        put_event(writer,
                  (struct event){PERFETTO__TRACK_EVENT__TYPE__TYPE_INSTANT, first_tid, 0, "note",
                                 json_object_get_string(vt_row_item(notes->document, "notes", i))});
    for (guint i = 0; i < flow->gaps->len; i++) {
        const struct vt_gap *gap = &g_array_index(flow->gaps, struct vt_gap, i);
        g_autofree char *name = g_strconcat("gap: ", gap->cause, NULL);

        put_event(writer,
                  (struct event){PERFETTO__TRACK_EVENT__TYPE__TYPE_INSTANT, gap->tid ?: first_tid,
                                 vt_model_elapsed(flow->model, gap->time_ns), "gap", name});
    }
}

static void put_input(struct writer *writer, const struct vt_reading *reading,
                      const struct vt_flow *flow, struct vt_slices slices)
{
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    g_autoptr(vt_table) notes = vt_table_new("", NULL, 0);
    g_autofree char *times = vt_reading_time_note(reading, true);
    g_autofree char *shortest =
        slices.timed ? vt_format_time(slices.shortest) : vt_format_count(slices.shortest);

    if (slices.shortest)
        vt_table_note(notes,
                      "calls shorter than %s%s are left out, so that the trace opens: --time A-B "
                      "or --top N keeps more",
                      shortest, slices.timed ? "" : " instructions");
    if (!slices.timed)
        vt_table_note(notes,
                      "this trace has no clock, so each instruction is drawn as one nanosecond");
    vt_table_say_notes(notes);
    vt_reading_qualify(reading, notes);
    if (slices.timed)
        vt_table_note(notes, "%s", times);
    for (guint i = 0; i < flow->threads->len; i++)
        put_thread(writer, &g_array_index(flow->threads, struct vt_thread_cost, i));
    if (flow->threads->len)
        put_marks(writer, flow, notes);
    for (size_t i = 0; i < slices.count; i++) {
        end_slices(writer, open, &slices.list[i]);
        begin_slice(writer, &slices.list[i]);
        g_ptr_array_add(open, (void *)&slices.list[i]);
    }
    end_slices(writer, open, NULL);
}

bool vt_export_perfetto(const struct vt_export *export, GError **error)
{
    struct vt_reading *reading = export->reading;
    size_t most = MIN(reading->options.top ?: DEFAULT_CALLS, G_MAXINT) / reading->input_count + 1;
    g_autoptr(GPtrArray) timelines = vt_reading_timelines(
        reading, (struct vt_timeline_options){most, most / 4 + 1, most / 4 + 1});
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    uint64_t earliest_ns = UINT64_MAX;

    if (!vt_reading_run(reading, error))
        return false;
    for (size_t i = 0; i < reading->input_count; i++)
        earliest_ns = MIN(earliest_ns, reading->inputs[i].model->start.realtime_ns);
    for (size_t i = 0; i < reading->input_count; i++) {
        struct writer writer = {export->file, bytes, (uint64_t)(i + 1) << 32,
                                reading->inputs[i].model->start.realtime_ns - earliest_ns};

        put_input(&writer, reading, reading->inputs[i].flow,
                  vt_timeline_finish(timelines->pdata[i]));
    }
    return true;
}
