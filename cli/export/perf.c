/*
 * Trace by thread goes without a clock. perf decodes such a thread when it meets its exit, with the
 * mappings seen by then, so each part is written as a whole life.
 *
 * Trace by CPU needs its clock, and dated mappings and switches, which perf sorts.
 */
#include "cli/export/perf_file.h"
#include "lib/perf/format.h"

static bool put_mappings(struct vt_perf_file *file, const GArray *mappings, GError **error)
{
    for (guint i = 0; i < mappings->len; i++)
        if (!vt_perf_file_mapping(file, &g_array_index(mappings, struct vt_mapping, i), error))
            return false;
    return true;
}

static void set_thread(struct vt_perf_file *file, const struct vt_thread *thread)
{
    file->origin.pid = thread->pid ?: thread->tid;
    file->origin.tid = thread->tid;
}

/* To perf, 0 is no time at all. */
static void set_time(struct vt_perf_file *file, uint64_t time_ns)
{
    file->origin.time_ns = MAX(time_ns, file->export->reading->inputs->model->start.time_ns) ?: 1;
}

static bool put_by_thread(struct vt_perf_file *file, const GPtrArray *parts, GError **error)
{
    for (guint i = 0; i < parts->len; i++) {
        const struct vt_trace_part *part = parts->pdata[i];

        if (!part->thread)
            return vt_fail(error, VT_ERROR_UNSUPPORTED,
                           "this trace is by CPU and has no clock, so perf could not tell its "
                           "threads apart: `vtrace export pt` writes each CPU's packets");
        set_thread(file, part->thread);
        vt_perf_file_comm(file, part->thread->name);
        if (!put_mappings(file, part->mappings, error))
            return false;
        vt_perf_file_trace(file, part->pieces);
        vt_perf_file_exit(file);
    }
    return true;
}

/* The layout when the process enters @space, and then each change to it. */
static bool put_space(struct vt_perf_file *file, const struct vt_space *space, uint64_t since_ns,
                      GError **error)
{
    struct vt_moment before = {0}, now = {space, since_ns};
    size_t count, next = 0;
    const struct vt_map *maps = vt_space_maps(space, &count);

    for (;; before = now, now.time_ns = maps[next].time_ns) {
        g_autoptr(GArray) mappings = vt_layout_change(before, now);

        set_time(file, now.time_ns);
        if (!put_mappings(file, mappings, error))
            return false;
        while (next < count && maps[next].time_ns <= now.time_ns)
            next++;
        if (next == count)
            return true;
    }
}

static bool put_threads(struct vt_perf_file *file, const struct vt_model *model, GError **error)
{
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL); /* by process and space */

    for (guint i = 0; i < model->threads->len; i++) {
        const struct vt_thread *thread = model->threads->pdata[i];

        set_thread(file, thread);
        set_time(file, 0);
        vt_perf_file_comm(file, thread->name);
        for (guint j = 0; j < thread->history->len; j++) {
            const struct vt_thread_record *entry =
                &g_array_index(thread->history, struct vt_thread_record, j);
            const struct vt_space *space = vt_model_space(model, entry->space);

            if (space &&
                g_hash_table_add(done,
                                 GSIZE_TO_POINTER((uint64_t)entry->pid << 32 | entry->space)) &&
                !put_space(file, space, entry->time_ns, error))
                return false;
        }
    }
    return true;
}

/* Timestamps are coarse, so trace that seems to come between two threads is the nearer one's. */
static void put_switches(struct vt_perf_file *file, const struct vt_model *model)
{
    g_autoptr(GHashTable) idle_since = g_hash_table_new(NULL, NULL); /* by CPU */

    for (guint i = 0; i < model->records->len; i++) {
        const struct vt_record *record = &g_array_index(model->records, struct vt_record, i);
        struct vt_switch_record change;

        if (record->kind != VT_RECORD_SWITCH)
            continue;
        vt_record_fixed(record, &change, sizeof(change));

        void *cpu = GUINT_TO_POINTER(change.cpu);
        uint64_t idle_ns = GPOINTER_TO_SIZE(g_hash_table_lookup(idle_since, cpu)) ?: change.time_ns;
        const struct vt_thread *thread = change.tid ? vt_model_thread(model, change.tid) : NULL;

        g_hash_table_insert(idle_since, cpu, GSIZE_TO_POINTER(change.tid ? 0 : idle_ns));
        if (!thread)
            continue;
        set_thread(file, thread);
        set_time(file, idle_ns + (change.time_ns - MIN(idle_ns, change.time_ns)) / 2);
        file->origin.cpu = change.cpu;
        vt_perf_file_switch_in(file);
    }
}

static bool put_by_cpu(struct vt_perf_file *file, const GPtrArray *parts, GError **error)
{
    const struct vt_model *model = file->export->reading->inputs->model;
    g_autoptr(GPtrArray) pieces = g_ptr_array_new();

    for (guint i = 0; i < parts->len; i++) {
        const struct vt_trace_part *part = parts->pdata[i];

        g_ptr_array_extend(pieces, part->pieces, NULL, NULL);
        if (i + 1 < parts->len &&
            ((struct vt_trace_part *)parts->pdata[i + 1])->stream == part->stream)
            continue;
        file->origin.cpu = part->stream->record.cpu;
        vt_perf_file_trace(file, pieces);
        g_ptr_array_set_size(pieces, 0);
    }
    if (!put_threads(file, model, error))
        return false;
    put_switches(file, model);
    return true;
}

bool vt_export_perf(const struct vt_export *export, GError **error)
{
    if (ftello(export->file) != 0 || g_str_equal(export->path, "-"))
        return vt_fail(error, VT_ERROR_USAGE,
                       "a perf.data cannot be written to a pipe: give -o FILE");

    g_autoptr(GPtrArray) parts = vt_raw_parts(export->reading, error);

    if (!parts)
        return false;

    const struct vt_stream *stream = ((struct vt_trace_part *)parts->pdata[0])->stream;
    bool by_cpu = !stream->record.tid && stream->record.time_mult;
    struct vt_perf_file file = vt_perf_file_start(export, stream, by_cpu);
    bool written = by_cpu ? put_by_cpu(&file, parts, error) : put_by_thread(&file, parts, error);

    vt_perf_file_finish(&file);
    return written;
}
