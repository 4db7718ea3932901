#include "decoder/model.h"

#include "decoder/jvm/java.h"
#include "decoder/space.h"
#include "lib/perf/format.h"

struct model {
    struct vt_model public;
    GPtrArray *owned; /* plain allocations */
    GHashTable *properties;
    GHashTable *files;   /* by id */
    GHashTable *threads; /* by tid */
    GHashTable *spaces;  /* by id */
    GHashTable *streams; /* by id */
    GHashTable *cpus;    /* a GArray of struct vt_switch_record for each, by time */
    GArray *spans;
    uint32_t file_count;
    uint32_t java_space;
};

static void *own(struct model *model, void *memory)
{
    g_ptr_array_add(model->owned, memory);
    return memory;
}

static void *lookup(GHashTable *table, uint32_t id)
{
    return g_hash_table_lookup(table, GUINT_TO_POINTER(id));
}

static void *insert(GHashTable *table, uint32_t id, void *value)
{
    g_hash_table_insert(table, GUINT_TO_POINTER(id), value);
    return value;
}

static void add_gap(struct model *model, uint64_t time_ns, uint32_t tid, uint32_t stream,
                    char *cause)
{
    struct vt_gap gap = {time_ns, tid, stream, own(model, cause)};

    g_array_append_val(model->public.gaps, gap);
}

static struct vt_space *space_of(struct model *model, uint32_t id)
{
    return lookup(model->spaces, id) ?: insert(model->spaces, id, vt_space_begin());
}

static struct vt_thread *thread_of(struct model *model, uint32_t tid)
{
    struct vt_thread *thread = lookup(model->threads, tid);

    if (!thread) {
        thread = insert(model->threads, tid, own(model, g_new(struct vt_thread, 1)));
        *thread = (struct vt_thread){model->public.threads->len, tid, tid, "",
                                     g_array_new(FALSE, FALSE, sizeof(struct vt_thread_record))};
        g_ptr_array_add(model->public.threads, thread);
    }
    return thread;
}

static struct vt_file *new_file(struct model *model)
{
    struct vt_file *file = own(model, g_new0(struct vt_file, 1));

    file->index = model->file_count++;
    return file;
}

/* Declares @name, of struct @type, as the fixed part of @record. */
#define FIXED(type, name, record)                                                                  \
    struct type name;                                                                              \
    vt_record_fixed(record, &name, sizeof(name))

static void add_property(struct model *model, const struct vt_record *record)
{
    struct vt_record rest = *record;
    const char *key = vt_cursor_string(&rest.tail);

    g_hash_table_insert(model->properties, (char *)key, own(model, vt_record_text(&rest)));
}

static void add_file(struct model *model, const struct vt_record *record)
{
    FIXED(vt_file_record, fixed, record);
    struct vt_image *image = vt_images_get(model->public.images, fixed.id);

    if (!image || lookup(model->files, fixed.id))
        return;

    struct vt_file *file = insert(model->files, fixed.id, new_file(model));

    file->id = fixed.id;
    file->image = image;
    file->name = vt_image_name(image);
    g_ptr_array_add(model->public.files, file);
}

static void add_map(struct model *model, const struct vt_record *record)
{
    FIXED(vt_map_record, map, record);
    const struct vt_file *file = lookup(model->files, map.file);

    if (file)
        vt_space_add_map(
            space_of(model, map.space),
            (struct vt_map){map.time_ns, map.address, map.size, map.file_offset, file});
}

static void add_bytes(struct model *model, struct vt_code_record code, struct vt_cursor bytes)
{
    struct vt_space *space = space_of(model, code.space);
    struct vt_file *file = new_file(model);

    file->name = "[generated]";
    file->bytes = bytes.at;
    file->size = vt_cursor_left(&bytes);
    file->java = code.space == model->java_space ? model->public.java : NULL;
    file->space = space;
    file->code = code;
    vt_space_add_map(space,
                     (struct vt_map){code.time_ns, code.address, file->size, code.address, file});
}

static void add_code(struct model *model, const struct vt_record *record)
{
    FIXED(vt_code_record, code, record);

    add_bytes(model, code, record->tail);
}

static void add_symbol(struct model *model, const struct vt_record *record)
{
    FIXED(vt_symbol_record, fixed, record);

    vt_space_add_symbol(space_of(model, fixed.space),
                        &(struct vt_symbol){fixed, own(model, vt_record_text(record))});
}

static void add_thread(struct model *model, const struct vt_record *record)
{
    FIXED(vt_thread_record, fixed, record);
    struct vt_thread *thread = thread_of(model, fixed.tid);

    thread->pid = fixed.pid;
    if (vt_cursor_left(&record->tail))
        thread->name = own(model, vt_record_text(record));
    g_array_append_val(thread->history, fixed);
}

static void add_exit(struct model *model, const struct vt_record *record)
{
    FIXED(vt_exit_record, fixed, record);

    thread_of(model, fixed.tid)->exit = fixed;
}

static void add_stream(struct model *model, const struct vt_record *record)
{
    FIXED(vt_stream_record, fixed, record);

    if (lookup(model->streams, fixed.id))
        return;

    struct vt_stream *stream = own(model, g_new(struct vt_stream, 1));

    *stream = (struct vt_stream){model->public.streams->len, fixed, record->tail,
                                 g_array_new(FALSE, FALSE, sizeof(struct vt_piece))};
    g_ptr_array_add(model->public.streams, insert(model->streams, fixed.id, stream));
}

static void add_span(struct model *model, const struct vt_record *record)
{
    /* Keeps scaled counts within 64 bits, whatever the file says. */
    const double max_weight = 1e6;
    FIXED(vt_span_record, fixed, record);

    fixed.weight = fixed.weight > 0 ? MIN(fixed.weight, max_weight) : 1;
    g_array_append_vals(model->spans, &(struct vt_span){fixed, record->tail}, 1);
}

static void add_recorded_gap(struct model *model, const struct vt_record *record)
{
    FIXED(vt_gap_record, gap, record);

    add_gap(model, gap.time_ns, gap.tid, gap.stream, vt_record_text(record));
}

static void add_switch(struct model *model, const struct vt_record *record)
{
    FIXED(vt_switch_record, fixed, record);
    GArray *switches =
        lookup(model->cpus, fixed.cpu)
            ?: insert(model->cpus, fixed.cpu, g_array_new(FALSE, FALSE, sizeof(fixed)));

    g_array_append_val(switches, fixed);
}

static void add_start(struct model *model, const struct vt_record *record)
{
    vt_record_fixed(record, &model->public.start, sizeof(model->public.start));
}

static void add_end(struct model *model, const struct vt_record *record)
{
    vt_record_fixed(record, &model->public.end, sizeof(model->public.end));
    model->public.end_reason = own(model, vt_record_text(record));
}

static void add_record(struct model *model, const struct vt_record *record)
{
    static void (*const adders[])(struct model *, const struct vt_record *) = {
        [VT_RECORD_START] = add_start,       [VT_RECORD_END] = add_end,
        [VT_RECORD_PROPERTY] = add_property, [VT_RECORD_MAP] = add_map,
        [VT_RECORD_CODE] = add_code,         [VT_RECORD_SYMBOL] = add_symbol,
        [VT_RECORD_THREAD] = add_thread,     [VT_RECORD_EXIT] = add_exit,
        [VT_RECORD_STREAM] = add_stream,     [VT_RECORD_SPAN] = add_span,
        [VT_RECORD_GAP] = add_recorded_gap,  [VT_RECORD_SWITCH] = add_switch,
    };

    if (record->kind < G_N_ELEMENTS(adders) && adders[record->kind])
        adders[record->kind](model, record);
}

static void load_records(struct model *model, const struct vt_chunk *chunk)
{
    g_autoptr(GError) error = NULL;
    uint8_t *data = own(model, g_malloc(chunk->header.size));
    struct vt_cursor records = vt_cursor(data, chunk->header.size);
    struct vt_record record;

    if (!vt_reader_load(model->public.reader, chunk, data, &error)) {
        add_gap(model, chunk->header.start_ns, 0, 0, g_strdup(error->message));
        return;
    }
    while (vt_record_next(&records, &record)) {
        g_array_append_val(model->public.records, record);
        vt_images_add_record(model->public.images, &record);
    }
    if (records.overrun)
        add_gap(model, 0, 0, 0, g_strdup("the recording is damaged: a record is malformed"));
}

static int compare_pieces(const void *a, const void *b)
{
    return VT_COMPARE(((const struct vt_piece *)a)->trace->header.position,
                      ((const struct vt_piece *)b)->trace->header.position);
}

/* The first piece of the stream with id @id that is at or after @position, or NULL. */
static struct vt_piece *piece_from(struct model *model, uint32_t id, uint64_t position)
{
    const struct vt_stream *stream = lookup(model->streams, id);
    size_t low = 0;

    for (size_t high = stream ? stream->pieces->len : 0; low < high;) {
        size_t middle = (low + high) / 2;

        if (g_array_index(stream->pieces, struct vt_piece, middle).trace->header.position <
            position)
            low = middle + 1;
        else
            high = middle;
    }
    return stream && low < stream->pieces->len
               ? &g_array_index(stream->pieces, struct vt_piece, low)
               : NULL;
}

static void link_pieces(GArray *pieces)
{
    for (guint i = 1; i < pieces->len; i++) {
        struct vt_piece *piece = &g_array_index(pieces, struct vt_piece, i);

        if (!piece->starts_span) {
            piece->span = piece[-1].span;
            piece->follows_hole =
                piece->trace->header.position != piece[-1].trace->header.position + 1;
        }
    }
}

static void index_pieces(struct model *model, const struct vt_chunk *chunks, size_t count)
{
    GPtrArray *streams = model->public.streams;

    for (const struct vt_chunk *chunk = chunks; chunk < chunks + count; chunk++) {
        struct vt_stream *stream = lookup(model->streams, chunk->header.id);

        if (chunk->header.kind == VT_CHUNK_TRACE && stream)
            g_array_append_vals(stream->pieces, &(struct vt_piece){stream, chunk}, 1);
    }
    for (guint i = 0; i < streams->len; i++)
        g_array_sort(((struct vt_stream *)streams->pdata[i])->pieces, compare_pieces);
    for (const struct vt_chunk *chunk = chunks; chunk < chunks + count; chunk++) {
        if (chunk->header.kind != VT_CHUNK_EVENTS && chunk->header.kind != VT_CHUNK_OPERANDS)
            continue;

        struct vt_piece *piece = piece_from(model, chunk->header.id, chunk->header.position);

        if (piece && piece->trace->header.position == chunk->header.position)
            *(chunk->header.kind == VT_CHUNK_EVENTS ? &piece->events : &piece->operands) = chunk;
    }
    for (guint i = 0; i < model->spans->len; i++) {
        const struct vt_span *span = &g_array_index(model->spans, struct vt_span, i);
        struct vt_piece *piece = piece_from(model, span->record.stream, span->record.position);

        if (piece) {
            piece->span = span;
            piece->starts_span = true;
        }
    }
    for (guint i = 0; i < streams->len; i++)
        link_pieces(((struct vt_stream *)streams->pdata[i])->pieces);
}

static void seal_space(G_GNUC_UNUSED void *id, void *space, G_GNUC_UNUSED void *data)
{
    vt_space_seal(space);
}

static void sort_switches(G_GNUC_UNUSED void *cpu, void *switches, G_GNUC_UNUSED void *data)
{
    g_array_sort(switches, vt_compare_keys);
}

static void note_damage(struct model *model, const struct vt_chunk *chunks, size_t count)
{
    struct vt_model *public = &model->public;
    const char *damage = vt_reader_damage(public->reader);

    if (!public->end_reason) {
        public->end.time_ns = public->start.time_ns;
        for (size_t i = 0; i < count; i++)
        public->end.time_ns = MAX(public->end.time_ns, chunks[i].header.end_ns);
    }
    if (damage || !public->end_reason)
        add_gap(model, public->end.time_ns, 0, 0,
                g_strconcat("the recording is ", damage ?: "cut short: it has no end", NULL));
}

/* The JVM runs in the last space that its process had. */
static void find_java(struct model *model)
{
    const GArray *records = model->public.records;
    struct vt_java *java = model->public.java = vt_java_new(records);
    uint64_t latest_ns = 0;

    if (!java)
        return;

    struct vt_file *file = insert(model->files, 0, new_file(model));

    file->name = "[java]";
    file->java = java;
    model->public.bytecodes = java->file = file;
    for (guint i = 0; i < records->len; i++) {
        const struct vt_record *record = &g_array_index(records, struct vt_record, i);
        FIXED(vt_thread_record, thread, record);

        if (record->kind == VT_RECORD_THREAD && thread.pid == java->pid && thread.space &&
            thread.time_ns >= latest_ns) {
            latest_ns = thread.time_ns;
            model->java_space = thread.space;
        }
    }
}

static void add_java(struct model *model)
{
    const struct vt_java *java = model->public.java;

    for (guint i = 0; i < java->codes->len; i++) {
        struct vt_java_code *code = java->codes->pdata[i];
        struct vt_symbol_record named = {code->since_ns, code->address, code->size,
                                         model->java_space};

        if (code->kind == VT_JAVA_COPY)
            add_bytes(model,
                      (struct vt_code_record){code->since_ns, code->address, model->java_space},
                      code->tail);
        else
            vt_space_add_symbol(space_of(model, model->java_space),
                                &(struct vt_symbol){named, code->name, code});
    }
    /* The kernel keeps only the start of a name. */
    for (guint i = 0; i < model->public.threads->len; i++) {
        struct vt_thread *thread = model->public.threads->pdata[i];

        thread->name = lookup(java->thread_names, thread->tid) ?: thread->name;
    }
}

static void apply_records(struct model *model)
{
    const GArray *records = model->public.records;

    /* A map may be written before the file that it shows. */
    for (guint i = 0; i < records->len; i++)
        if (g_array_index(records, struct vt_record, i).kind == VT_RECORD_FILE)
            add_file(model, &g_array_index(records, struct vt_record, i));
    find_java(model);
    for (guint i = 0; i < records->len; i++)
        add_record(model, &g_array_index(records, struct vt_record, i));
    if (model->public.java)
        add_java(model);
    g_hash_table_foreach(model->spaces, seal_space, NULL);
    g_hash_table_foreach(model->cpus, sort_switches, NULL);
    for (guint i = 0; i < model->public.threads->len; i++)
        g_array_sort(((struct vt_thread *)model->public.threads->pdata[i])->history,
                     vt_compare_keys);
}

static void clear_thread(void *thread)
{
    g_array_unref(((struct vt_thread *)thread)->history);
}

static void clear_stream(void *stream)
{
    g_array_unref(((struct vt_stream *)stream)->pieces);
}

struct vt_model *vt_model_new(struct vt_reader *reader, G_GNUC_UNUSED GError **error)
{
    struct model *model = g_new(struct model, 1);
    size_t count;
    const struct vt_chunk *chunks = vt_reader_chunks(reader, &count);

    *model = (struct model){
        .public.reader = reader,
        .public.images = vt_images_new(reader),
        .public.files = g_ptr_array_new(),
        .public.threads = g_ptr_array_new_with_free_func(clear_thread),
        .public.streams = g_ptr_array_new_with_free_func(clear_stream),
        .public.gaps = g_array_new(FALSE, FALSE, sizeof(struct vt_gap)),
        .public.records = g_array_new(FALSE, FALSE, sizeof(struct vt_record)),
        .owned = g_ptr_array_new_with_free_func(g_free),
        .properties = g_hash_table_new(g_str_hash, g_str_equal),
        .files = g_hash_table_new(NULL, NULL),
        .threads = g_hash_table_new(NULL, NULL),
        .spaces = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vt_space_destroy),
        .streams = g_hash_table_new(NULL, NULL),
        .cpus = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        .spans = g_array_new(FALSE, FALSE, sizeof(struct vt_span)),
    };
    for (size_t i = 0; i < count; i++)
        if (chunks[i].header.kind == VT_CHUNK_RECORDS)
            load_records(model, &chunks[i]);
    apply_records(model);
    index_pieces(model, chunks, count);
    note_damage(model, chunks, count);
    return &model->public;
}

void vt_model_free(struct vt_model *model)
{
    struct model *whole = (struct model *)model;

    g_ptr_array_unref(model->files);
    g_ptr_array_unref(model->threads);
    g_ptr_array_unref(model->streams);
    g_array_unref(model->gaps);
    g_array_unref(model->records);
    g_hash_table_unref(whole->properties);
    g_hash_table_unref(whole->files);
    g_hash_table_unref(whole->threads);
    g_hash_table_unref(whole->spaces);
    g_hash_table_unref(whole->streams);
    g_hash_table_unref(whole->cpus);
    g_array_unref(whole->spans);
    g_clear_pointer(&model->java, vt_java_free);
    vt_images_free(model->images);
    vt_reader_free(model->reader);
    g_ptr_array_unref(whole->owned);
    g_free(whole);
}

const char *vt_model_property(const struct vt_model *model, const char *key)
{
    return g_hash_table_lookup(((const struct model *)model)->properties, key);
}

const struct vt_file *vt_model_file(const struct vt_model *model, uint32_t id)
{
    return lookup(((const struct model *)model)->files, id);
}

const struct vt_thread *vt_model_thread(const struct vt_model *model, uint32_t tid)
{
    return lookup(((const struct model *)model)->threads, tid);
}

const struct vt_space *vt_model_space(const struct vt_model *model, uint32_t id)
{
    return lookup(((const struct model *)model)->spaces, id);
}

uint32_t vt_thread_space(const struct vt_thread *thread, uint64_t time_ns)
{
    size_t past = vt_count_up_to(thread->history, time_ns);

    if (!thread->history->len)
        return 0;
    return g_array_index(thread->history, struct vt_thread_record, past ? past - 1 : 0).space;
}

uint32_t vt_model_tid_on(const struct vt_model *model, uint32_t cpu, uint64_t time_ns)
{
    const GArray *array = lookup(((const struct model *)model)->cpus, cpu);

    if (!array)
        return 0;

    const struct vt_switch_record *switches = (const struct vt_switch_record *)array->data;
    size_t past = vt_count_up_to(array, time_ns);
    size_t before = past;
    size_t after = past;

    /* Timestamps in trace are coarse. When they say that no thread runs, the nearest one does. */
    while (before && !switches[before - 1].tid)
        before--;
    while (after < array->len && !switches[after].tid)
        after++;
    if (after == array->len)
        return before ? switches[before - 1].tid : 0;
    if (before &&
        (before == past || time_ns - switches[before].time_ns < switches[after].time_ns - time_ns))
        return switches[before - 1].tid;
    return switches[after].tid;
}

uint64_t vt_stream_time(const struct vt_stream *stream, uint64_t timestamp)
{
    const struct vt_stream_record *record = &stream->record;

    return record->time_zero + (uint64_t)((unsigned __int128)timestamp * record->time_mult >>
                                          (record->time_shift & 127));
}

const uint8_t *vt_file_code(const struct vt_file *file, uint64_t file_offset, size_t *size)
{
    uint64_t skipped = file_offset - file->code.address;

    if (file->image)
        return vt_image_code(file->image, file_offset, size);
    if (skipped >= file->size)
        return NULL;
    *size = MIN(*size, file->size - skipped);
    return file->bytes + skipped;
}
