#include "lib/perf/tasks.h"

struct process {
    uint32_t space;
    GArray *maps; /* struct vt_map_record, for a child to inherit */
};

struct thread {
    uint32_t pid;
    char *name;
};

struct vt_tasks {
    struct vt_writer *writer;
    GArray *queue;
    /* Entries outlive their tasks: the kernel still switches to a thread that has exited. */
    GHashTable *processes;
    GHashTable *threads;
    GHashTable *running; /* the tid on each CPU */
    GArray *kernel_maps;
};

static void process_free(void *data)
{
    struct process *process = data;

    g_array_unref(process->maps);
    g_free(process);
}

static void thread_free(void *data)
{
    struct thread *thread = data;

    g_free(thread->name);
    g_free(thread);
}

struct vt_tasks *vt_tasks_new(struct vt_writer *writer)
{
    struct vt_tasks *tasks = g_new(struct vt_tasks, 1);

    *tasks = (struct vt_tasks){
        .writer = writer,
        .queue = g_array_new(FALSE, FALSE, sizeof(struct vt_task_change)),
        .processes = g_hash_table_new_full(NULL, NULL, NULL, process_free),
        .threads = g_hash_table_new_full(NULL, NULL, NULL, thread_free),
        .running = g_hash_table_new(NULL, NULL),
        .kernel_maps = g_array_new(FALSE, FALSE, sizeof(struct vt_map_record)),
    };
    return tasks;
}

void vt_tasks_free(struct vt_tasks *tasks)
{
    g_array_unref(tasks->queue);
    g_hash_table_unref(tasks->processes);
    g_hash_table_unref(tasks->threads);
    g_hash_table_unref(tasks->running);
    g_array_unref(tasks->kernel_maps);
    g_free(tasks);
}

static void *find(GHashTable *table, uint32_t id)
{
    return g_hash_table_lookup(table, GUINT_TO_POINTER(id));
}

static void write_map(struct vt_tasks *tasks, struct vt_map_record map, uint32_t space,
                      uint64_t time_ns)
{
    map.space = space;
    map.time_ns = time_ns;
    vt_writer_record(tasks->writer, VT_RECORD_MAP, &map, sizeof(map), NULL, 0);
}

static void write_maps(struct vt_tasks *tasks, const GArray *maps, uint32_t space, uint64_t time_ns)
{
    for (guint i = 0; i < maps->len; i++)
        write_map(tasks, g_array_index(maps, struct vt_map_record, i), space, time_ns);
}

static struct process *new_space(struct vt_tasks *tasks, const struct vt_task_change *change,
                                 const struct process *parent)
{
    struct process *process = g_new(struct process, 1);

    process->space = vt_writer_new_id(tasks->writer);
    process->maps = parent ? g_array_copy(parent->maps)
                           : g_array_new(FALSE, FALSE, sizeof(struct vt_map_record));
    write_maps(tasks, tasks->kernel_maps, process->space, change->time_ns);
    write_maps(tasks, process->maps, process->space, change->time_ns);
    g_hash_table_insert(tasks->processes, GUINT_TO_POINTER(change->pid), process);
    return process;
}

static struct process *process_of(struct vt_tasks *tasks, const struct vt_task_change *change)
{
    return find(tasks->processes, change->pid) ?: new_space(tasks, change, NULL);
}

static void name_thread(struct vt_tasks *tasks, const struct vt_task_change *change,
                        const char *name)
{
    struct vt_thread_record record = {change->time_ns, change->pid, change->tid,
                                      process_of(tasks, change)->space};
    struct thread thread = {change->pid, g_strdup(name)};

    vt_writer_text_record(tasks->writer, VT_RECORD_THREAD, &record, sizeof(record), name);
    g_hash_table_insert(tasks->threads, GUINT_TO_POINTER(change->tid),
                        g_memdup2(&thread, sizeof(thread)));
}

static const char *name_of(struct vt_tasks *tasks, uint32_t tid)
{
    const struct thread *thread = find(tasks->threads, tid);

    return thread ? thread->name : "";
}

/* For a thread that no record has announced. */
static void meet_thread(struct vt_tasks *tasks, const struct vt_task_change *change)
{
    if (change->tid && !find(tasks->threads, change->tid))
        name_thread(tasks, change, name_of(tasks, change->pid));
}

static void apply_fork(struct vt_tasks *tasks, const struct vt_task_change *change)
{
    if (change->pid == change->tid)
        new_space(tasks, change,
                  change->parent.shares_maps ? find(tasks->processes, change->parent.pid) : NULL);
    name_thread(tasks, change, name_of(tasks, change->parent.tid));
}

static void apply_map(struct vt_tasks *tasks, const struct vt_task_change *change)
{
    GHashTableIter each;
    struct process *process;

    if (change->pid != VT_PERF_KERNEL_PID) {
        meet_thread(tasks, change);
        process = process_of(tasks, change);
        g_array_append_val(process->maps, change->map);
        write_map(tasks, change->map, process->space, change->time_ns);
        return;
    }
    g_array_append_val(tasks->kernel_maps, change->map);
    g_hash_table_iter_init(&each, tasks->processes);
    while (g_hash_table_iter_next(&each, NULL, (void **)&process))
        write_map(tasks, change->map, process->space, change->time_ns);
}

static void apply_switch(struct vt_tasks *tasks, const struct vt_task_change *change)
{
    struct vt_switch_record record = {change->time_ns, change->cpu, change->tid};
    void *cpu = GUINT_TO_POINTER(change->cpu), *tid;

    meet_thread(tasks, change);
    if (g_hash_table_lookup_extended(tasks->running, cpu, NULL, &tid) &&
        GPOINTER_TO_UINT(tid) == change->tid)
        return;
    g_hash_table_insert(tasks->running, cpu, GUINT_TO_POINTER(change->tid));
    vt_writer_record(tasks->writer, VT_RECORD_SWITCH, &record, sizeof(record), NULL, 0);
}

static void apply(struct vt_tasks *tasks, const struct vt_task_change *change)
{
    struct vt_exit_record exit = {.time_ns = change->time_ns, .tid = change->tid};

    switch (change->kind) {
    case VT_TASK_FORK:
        apply_fork(tasks, change);
        break;
    case VT_TASK_EXEC:
        new_space(tasks, change, NULL);
        name_thread(tasks, change, change->name);
        break;
    case VT_TASK_NAME:
        name_thread(tasks, change, change->name);
        break;
    case VT_TASK_EXIT:
        vt_writer_record(tasks->writer, VT_RECORD_EXIT, &exit, sizeof(exit), NULL, 0);
        break;
    case VT_TASK_MAP:
        apply_map(tasks, change);
        break;
    case VT_TASK_SWITCH:
        apply_switch(tasks, change);
        break;
    }
}

void vt_tasks_queue(struct vt_tasks *tasks, const struct vt_task_change *change)
{
    g_array_append_vals(tasks->queue, change, 1);
}

static int by_time(const void *left, const void *right)
{
    const struct vt_task_change *a = left, *b = right;

    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

void vt_tasks_apply(struct vt_tasks *tasks, uint64_t time_ns)
{
    const struct vt_task_change *changes = (const void *)tasks->queue->data;
    guint count = 0;

    g_array_sort(tasks->queue, by_time); /* stable */
    while (count < tasks->queue->len && changes[count].time_ns <= time_ns)
        apply(tasks, &changes[count++]);
    g_array_remove_range(tasks->queue, 0, count);
}
