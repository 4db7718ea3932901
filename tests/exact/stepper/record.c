#include "tests/exact/stepper/record.h"

#include "lib/base/io.h"
#include "lib/base/units.h"
#include "tests/exact/stepper/maps.h"

#define FILE_CHUNK_SIZE (4U << 20)

struct range {
    uint64_t start;
    uint64_t end;
};

struct space {
    uint32_t id;
    GArray *recorded; /* struct range */
};

struct stream {
    struct space *space;
    struct vt_packets *packets;
    struct vt_chunk_header piece;
    uint64_t resumed_ns; /* a timestamp comes before the instruction, and before its uprobe's hit */
};

struct vt_step_recorder {
    struct vt_writer *writer;
    struct vt_packet_options options;
    size_t piece_bytes;
    uint64_t virtual_ns;
    GHashTable *files;   /* path to id */
    GHashTable *streams; /* by tid */
    GHashTable *spaces;  /* the current one, by pid */
    GPtrArray *all_spaces;
};

static uint64_t now(const struct vt_step_recorder *recorder)
{
    return recorder->options.timing ? recorder->virtual_ns : vt_now_ns();
}

static uint32_t add_file(struct vt_step_recorder *recorder, const char *path, const char *bytes,
                         size_t size)
{
    struct vt_file_record file = {.id = vt_writer_new_id(recorder->writer),
                                  .flags = bytes ? 0 : VT_FILE_MISSING,
                                  .size = size};

    vt_writer_text_record(recorder->writer, VT_RECORD_FILE, &file, sizeof file, path);
    for (size_t at = 0; at < size; at += FILE_CHUNK_SIZE)
        vt_writer_chunk(recorder->writer, (struct vt_chunk_header){VT_CHUNK_FILE, file.id, at},
                        bytes + at, MIN(FILE_CHUNK_SIZE, size - at));
    g_hash_table_insert(recorder->files, g_strdup(path), GUINT_TO_POINTER(file.id));
    return file.id;
}

static void add_map(struct vt_step_recorder *recorder, struct space *space, pid_t tid,
                    const struct vt_step_map *map)
{
    uint32_t file = GPOINTER_TO_UINT(g_hash_table_lookup(recorder->files, map->path));
    g_autofree char *bytes = NULL;
    size_t size = 0;

    if (!file && *map->path == '/') {
        g_file_get_contents(map->path, &bytes, &size, NULL);
    } else if (!file && strcmp(map->path, "[uprobes]")) {
        vt_autofd int memory = vt_step_open_memory(tid);

        size = map->end - map->start;
        bytes = g_malloc0(size);
        vt_read_at(memory, bytes, size, map->start);
    }
    if (*map->path) {
        struct vt_map_record record = {
            now(recorder),    map->start, map->end - map->start,
            map->file_offset, space->id,  file ?: add_file(recorder, map->path, bytes, size)};

        vt_writer_record(recorder->writer, VT_RECORD_MAP, &record, sizeof record, NULL, 0);
    } else {
        struct vt_code_record record = {now(recorder), map->start, space->id};

        vt_writer_record(recorder->writer, VT_RECORD_CODE, &record, sizeof record, bytes, size);
    }
    g_array_append_vals(space->recorded, &(struct range){map->start, map->end}, 1);
}

static bool is_recorded(const struct space *space, uint64_t address)
{
    for (guint i = 0; i < space->recorded->len; i++) {
        const struct range *range = &g_array_index(space->recorded, struct range, i);

        if (address >= range->start && address < range->end)
            return true;
    }
    return false;
}

static void record_maps(struct vt_step_recorder *recorder, struct space *space,
                        const struct vt_step *step)
{
    struct vt_step_map map;

    if (!is_recorded(space, step->address) && vt_step_find_map(step->tid, step->address, &map))
        add_map(recorder, space, step->tid, &map);
    if (step->probe == VT_STEP_OUT_OF_LINE && !is_recorded(space, VT_PACKETS_SLOT)) {
        map = (struct vt_step_map){VT_PACKETS_SLOT, VT_PACKETS_SLOT + 4096, 0, "[uprobes]"};
        add_map(recorder, space, step->tid, &map);
    }
}

static void write_piece(struct vt_step_recorder *recorder, struct stream *stream, uint64_t end_ns)
{
    GByteArray *bytes = vt_packets_bytes(stream->packets);

    stream->piece.end_ns = end_ns;
    if (bytes->len)
        vt_writer_chunk(recorder->writer, stream->piece, bytes->data, bytes->len);
    g_byte_array_set_size(bytes, 0);
    stream->piece.start_ns = stream->piece.end_ns;
    stream->piece.position++;
}

static void free_space(void *data)
{
    g_array_unref(((struct space *)data)->recorded);
    g_free(data);
}

static void write_stream(struct vt_step_recorder *recorder, uint32_t id, pid_t tid)
{
    struct vt_stream_record record = {id, VT_SOURCE_INTEL_PT, VT_ARCH_X86_64, tid, .time_mult = 1};
    struct vt_pt_config config = vt_packets_config(&recorder->options);

    vt_writer_record(recorder->writer, VT_RECORD_STREAM, &record, sizeof record, &config,
                     sizeof config);
}

static void on_begin(void *data, pid_t pid, pid_t tid)
{
    struct vt_step_recorder *recorder = data;
    struct stream *stream = g_new0(struct stream, 1);
    g_autofree char *path = g_strdup_printf("/proc/%d/comm", tid);
    g_autofree char *name = NULL;

    if (pid == tid) {
        struct space *space = g_new(struct space, 1);

        space->id = vt_writer_new_id(recorder->writer);
        space->recorded = g_array_new(FALSE, FALSE, sizeof(struct range));
        g_ptr_array_add(recorder->all_spaces, space);
        g_hash_table_insert(recorder->spaces, GINT_TO_POINTER(pid), space);
    }
    stream->space = g_hash_table_lookup(recorder->spaces, GINT_TO_POINTER(pid));
    stream->packets = vt_packets_new(&recorder->options);
    stream->piece = (struct vt_chunk_header){VT_CHUNK_TRACE, vt_writer_new_id(recorder->writer),
                                             .start_ns = now(recorder)};
    stream->resumed_ns = stream->piece.start_ns;
    g_hash_table_insert(recorder->streams, GINT_TO_POINTER(tid), stream);

    struct vt_thread_record thread = {stream->piece.start_ns, pid, tid, stream->space->id};

    g_file_get_contents(path, &name, NULL, NULL);
    vt_writer_text_record(recorder->writer, VT_RECORD_THREAD, &thread, sizeof thread,
                          name ? g_strchomp(name) : "");
    write_stream(recorder, stream->piece.id, tid);
}

static void on_step(void *data, const struct vt_step *step)
{
    struct vt_step_recorder *recorder = data;
    struct stream *stream = g_hash_table_lookup(recorder->streams, GINT_TO_POINTER(step->tid));
    uint64_t time_ns = recorder->options.timing ? now(recorder) : stream->resumed_ns;

    record_maps(recorder, stream->space, step);
    if (vt_packets_sync_due(stream->packets) &&
        vt_packets_bytes(stream->packets)->len >= recorder->piece_bytes)
        write_piece(recorder, stream, time_ns);
    vt_packets_step(stream->packets, step, time_ns);
    recorder->virtual_ns++;
    stream->resumed_ns = now(recorder);
}

static void on_end(void *data, pid_t tid, int signal)
{
    struct vt_step_recorder *recorder = data;
    struct stream *stream = g_hash_table_lookup(recorder->streams, GINT_TO_POINTER(tid));
    struct vt_exit_record record = {.time_ns = now(recorder), .tid = tid, .signal = signal};

    vt_packets_interrupt(stream->packets);
    write_piece(recorder, stream, record.time_ns);
    /* A thread that can still be signalled has done an exec. */
    if (kill(tid, 0))
        vt_writer_record(recorder->writer, VT_RECORD_EXIT, &record, sizeof record, NULL, 0);
    vt_packets_free(stream->packets);
    g_hash_table_remove(recorder->streams, GINT_TO_POINTER(tid));
}

struct vt_step_recorder *vt_step_recorder_new(struct vt_writer *writer, pid_t pid,
                                              const struct vt_packet_options *options,
                                              size_t piece_bytes)
{
    struct vt_step_recorder *recorder = g_new(struct vt_step_recorder, 1);

    *recorder = (struct vt_step_recorder){
        .writer = writer,
        .options = *options,
        .piece_bytes = MAX(piece_bytes, 1),
        .virtual_ns = VT_SECOND,
        .files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .streams = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .spaces = g_hash_table_new(NULL, NULL),
        .all_spaces = g_ptr_array_new_with_free_func(free_space),
    };

    struct vt_start_record start = {now(recorder), g_get_real_time() * VT_US, VT_SOURCE_INTEL_PT,
                                    pid};

    vt_writer_record(writer, VT_RECORD_START, &start, sizeof start, NULL, 0);
    return recorder;
}

struct vt_step_observer vt_step_recorder_observer(struct vt_step_recorder *recorder)
{
    return (struct vt_step_observer){on_begin, on_step, on_end, recorder};
}

void vt_step_recorder_close(struct vt_step_recorder *recorder)
{
    struct vt_end_record end = {.time_ns = now(recorder)};

    vt_writer_text_record(recorder->writer, VT_RECORD_END, &end, sizeof end, "the command exited");
    g_hash_table_unref(recorder->files);
    g_hash_table_unref(recorder->streams);
    g_hash_table_unref(recorder->spaces);
    g_ptr_array_unref(recorder->all_spaces);
    g_free(recorder);
}
