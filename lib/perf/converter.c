#include "lib/perf/converter.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "lib/perf/buffer.h"
#include "lib/perf/state.h"

#define BUILD_ID_FIELD 20

struct vt_perf_converter *vt_perf_converter_new(struct vt_writer *writer, struct vt_store *store,
                                                vt_perf_file_fn *file, void *data)
{
    struct vt_perf_converter *converter = g_new(struct vt_perf_converter, 1);

    *converter = (struct vt_perf_converter){
        .writer = writer,
        .store = store,
        .find_file = file,
        .find_data = data,
        .tasks = vt_tasks_new(writer),
        .units = g_array_new(FALSE, FALSE, sizeof(struct vt_etm_unit)),
        .buffers = g_hash_table_new_full(NULL, NULL, NULL, vt_perf_buffer_free),
        .span = {.weight = 1},
    };
    vt_perf_layouts_init(&converter->layouts);
    return converter;
}

void vt_perf_converter_close(struct vt_perf_converter *converter)
{
    vt_perf_flush(converter);
    g_hash_table_unref(converter->buffers);
    g_array_unref(converter->units);
    vt_tasks_free(converter->tasks);
    vt_perf_layouts_clear(&converter->layouts);
    g_free(converter);
}

void vt_perf_add_event(struct vt_perf_converter *converter, const struct perf_event_attr *attr,
                       const uint64_t *ids, size_t count)
{
    vt_perf_layouts_add(&converter->layouts, attr, ids, count);
    converter->kernel_traced |= attr->type >= PERF_TYPE_MAX && !attr->exclude_kernel;
}

void vt_perf_set_clock(struct vt_perf_converter *converter, const struct vt_perf_clock *clock)
{
    converter->clock = *clock;
}

void vt_perf_set_pt(struct vt_perf_converter *converter, const struct vt_pt_config *config)
{
    converter->source = VT_SOURCE_INTEL_PT;
    converter->pt = *config;
}

struct vt_etm_unit *vt_perf_unit(const struct vt_perf_converter *converter, uint32_t cpu)
{
    for (guint i = 0; i < converter->units->len; i++)
        if (g_array_index(converter->units, struct vt_etm_unit, i).cpu == cpu)
            return &g_array_index(converter->units, struct vt_etm_unit, i);
    return NULL;
}

void vt_perf_set_etm(struct vt_perf_converter *converter, uint32_t cpu, uint8_t trace_id,
                     const struct vt_etm_config *config)
{
    struct vt_etm_unit unit = {cpu, 0, trace_id ?: 0x10 + 2 * cpu, *config};

    converter->source = VT_SOURCE_CORESIGHT;
    g_array_append_val(converter->units, unit);
}

void vt_perf_set_sink(struct vt_perf_converter *converter, uint32_t cpu, uint32_t sink)
{
    struct vt_etm_unit *unit = vt_perf_unit(converter, cpu);

    if (unit)
        unit->sink = sink;
}

void vt_etm_config_from_perf(struct vt_etm_config *config, uint64_t attr_config)
{
    static const struct {
        uint64_t attr_bits;
        uint32_t configr;
        uint32_t flags;
    } options[] = {
        {1 << 8, VT_ETM_CONFIGR_BROADCAST},
        {1 << 12, VT_ETM_CONFIGR_CYCLES},
        {1 << 14, VT_ETM_CONFIGR_CONTEXT, VT_ETM_TID_IN_CONTEXT},
        {1 << 15, VT_ETM_CONFIGR_VMID | VT_ETM_CONFIGR_VMID_IS_CONTEXT, VT_ETM_TID_IN_VMID},
        {1 << 28 | 0xf0, VT_ETM_CONFIGR_TIMESTAMPS}, /* newer kernels take an interval there */
        {1 << 29, VT_ETM_CONFIGR_RETURN_STACK},
    };

    config->configr = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        if (attr_config & options[i].attr_bits) {
            config->configr |= options[i].configr;
            config->flags |= options[i].flags;
        }
    }
}

uint64_t vt_perf_note_time(struct vt_perf_converter *converter, uint64_t time)
{
    struct vt_perf_totals *totals = &converter->totals;
    uint64_t time_ns = time + converter->clock.offset_ns;

    /* perf writes all ones in the records that it makes up at the end of a run. */
    if (!time || time == UINT64_MAX)
        return 0;
    totals->first_ns = MIN(totals->first_ns ?: time_ns, time_ns);
    totals->last_ns = MAX(totals->last_ns, time_ns);
    return time_ns;
}

static void queue(struct vt_perf_converter *converter, uint64_t time, struct vt_task_change change)
{
    change.time_ns = vt_perf_note_time(converter, time);
    vt_tasks_queue(converter->tasks, &change);
}

static void add_name(struct vt_perf_converter *converter, uint64_t time,
                     struct vt_task_change change, const char *name)
{
    g_strlcpy(change.name, name, sizeof(change.name));
    queue(converter, time, change);
}

void vt_perf_add_thread(struct vt_perf_converter *converter, uint64_t time, uint32_t pid,
                        uint32_t tid, const char *name)
{
    add_name(converter, time, (struct vt_task_change){VT_TASK_NAME, pid, tid}, name);
}

void vt_perf_add_mapping(struct vt_perf_converter *converter, uint64_t time,
                         struct vt_perf_mapping mapping)
{
    uint32_t file = mapping.file ?: converter->find_file(&mapping, converter->find_data);
    struct vt_task_change change = {VT_TASK_MAP, mapping.pid, mapping.pid};

    if (!file)
        file = vt_store_add_missing(converter->store, mapping.path, mapping.build_id,
                                    mapping.build_id_size)
                   ->id;
    change.map = (struct vt_map_record){.address = mapping.address,
                                        .size = MIN(mapping.size, UINT64_MAX - mapping.address),
                                        .file_offset = mapping.file_offset,
                                        .file = file};
    queue(converter, time, change);
}

void vt_perf_add_switch(struct vt_perf_converter *converter, struct vt_perf_origin at)
{
    /* A thread that has been reaped has the id -1. */
    uint32_t tid = at.tid == UINT32_MAX ? 0 : at.tid;

    if (at.cpu >= 0)
        queue(converter, at.time,
              (struct vt_task_change){VT_TASK_SWITCH, at.pid, tid, .cpu = at.cpu});
}

static void read_mmap(struct vt_perf_converter *converter, const struct perf_event_header *record,
                      struct vt_cursor *body, uint64_t time)
{
    struct vt_perf_mapping mapping = {.pid = vt_cursor_uint(body, 4)};
    bool executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);

    vt_cursor_take(body, 4);
    mapping.address = vt_cursor_uint(body, 8);
    mapping.size = vt_cursor_uint(body, 8);
    mapping.file_offset = vt_cursor_uint(body, 8);
    if (record->type == PERF_RECORD_MMAP2) {
        if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
            size_t size = vt_cursor_uint(body, 4) & 0xff;

            mapping.build_id_size = MIN(size, BUILD_ID_FIELD);
            mapping.build_id = vt_cursor_take(body, BUILD_ID_FIELD);
        } else {
            mapping.major = vt_cursor_uint(body, 4);
            mapping.minor = vt_cursor_uint(body, 4);
            mapping.inode = vt_cursor_uint(body, 8);
            vt_cursor_take(body, 8);
        }

        uint32_t protection = vt_cursor_uint(body, 8);

        /* Older versions of perf leave the protection out of the records that they make up. */
        executable = protection ? protection & PROT_EXEC : executable;
    }
    mapping.path = vt_cursor_string(body);
    if (executable && !body->overrun &&
        (mapping.pid != VT_PERF_KERNEL_PID || converter->kernel_traced))
        vt_perf_add_mapping(converter, time, mapping);
}

static void read_comm(struct vt_perf_converter *converter, const struct perf_event_header *record,
                      struct vt_cursor *body, uint64_t time)
{
    struct vt_task_change change = {record->misc & PERF_RECORD_MISC_COMM_EXEC ? VT_TASK_EXEC
                                                                              : VT_TASK_NAME};

    change.pid = vt_cursor_uint(body, 4);
    change.tid = vt_cursor_uint(body, 4);
    add_name(converter, time, change, vt_cursor_string(body));
}

static void read_task(struct vt_perf_converter *converter, const struct perf_event_header *record,
                      struct vt_cursor *body, uint64_t time)
{
    struct vt_task_change change = {record->type == PERF_RECORD_FORK ? VT_TASK_FORK : VT_TASK_EXIT};

    change.pid = vt_cursor_uint(body, 4);
    change.parent.pid = vt_cursor_uint(body, 4);
    change.tid = vt_cursor_uint(body, 4);
    change.parent.tid = vt_cursor_uint(body, 4);
    change.parent.shares_maps = !(record->misc & PERF_RECORD_MISC_FORK_EXEC);
    queue(converter, time, change);
}

static void read_switch(struct vt_perf_converter *converter, const struct perf_event_header *record,
                        struct vt_cursor *body, struct vt_perf_origin at)
{
    bool out =
        record->type != PERF_RECORD_ITRACE_START && record->misc & PERF_RECORD_MISC_SWITCH_OUT;

    if (record->type == PERF_RECORD_SWITCH) {
        at.tid = out ? 0 : at.tid;
    } else if (out || record->type == PERF_RECORD_ITRACE_START) {
        at.pid = vt_cursor_uint(body, 4);
        at.tid = vt_cursor_uint(body, 4);
    }
    vt_perf_add_switch(converter, at);
}

static void read_lost(struct vt_perf_converter *converter, struct vt_cursor *body, uint64_t time)
{
    struct vt_gap_record gap = {vt_perf_note_time(converter, time)};

    vt_cursor_take(body, 8);

    g_autofree char *cause = g_strdup_printf("the kernel dropped %" PRIu64
                                             " records of maps, threads and context switches",
                                             vt_cursor_uint(body, 8));

    vt_writer_text_record(converter->writer, VT_RECORD_GAP, &gap, sizeof(gap), cause);
}

/* The trace ID is in bits 0-7, the sink in 8-39 (0 before minor version 1), the major in 60-63. */
static void read_trace_id(struct vt_perf_converter *converter, struct vt_cursor *body, int32_t cpu)
{
    struct vt_etm_unit *unit = vt_perf_unit(converter, cpu);
    uint64_t hardware_id = vt_cursor_uint(body, 8);

    if (!unit || hardware_id >> 60)
        return;
    unit->trace_id = hardware_id;
    unit->sink = hardware_id >> 8;
    /* Another CPU may still hold this ID by default. */
    for (guint i = 0; i < converter->units->len; i++) {
        struct vt_etm_unit *other = &g_array_index(converter->units, struct vt_etm_unit, i);

        if (other != unit && other->trace_id == unit->trace_id && other->sink == unit->sink)
            other->trace_id = 0;
    }
}

static bool read_sample(struct vt_perf_converter *converter, struct vt_cursor body,
                        struct vt_perf_origin *origin)
{
    struct vt_cursor trace;

    if (!vt_perf_read_sample(&converter->layouts, body, origin, &trace))
        return false;
    if (vt_cursor_left(&trace))
        vt_perf_buffer_snapshot(vt_perf_buffer(converter, -1, origin->tid), trace.at,
                                vt_cursor_left(&trace), 0, origin->time, 0);
    return true;
}

bool vt_perf_add_record(struct vt_perf_converter *converter, const struct perf_event_header *record,
                        struct vt_perf_origin *origin)
{
    struct vt_cursor body = vt_cursor(record, record->size);
    struct vt_perf_origin unwanted;

    origin = origin ?: &unwanted;
    if (!vt_cursor_take(&body, sizeof(*record)))
        return false;
    if (record->type == PERF_RECORD_SAMPLE)
        return read_sample(converter, body, origin);
    if (!vt_perf_read_origin(&converter->layouts, &body, origin))
        return false;
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        read_mmap(converter, record, &body, origin->time);
        break;
    case PERF_RECORD_COMM:
        read_comm(converter, record, &body, origin->time);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        read_task(converter, record, &body, origin->time);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
    case PERF_RECORD_ITRACE_START:
        read_switch(converter, record, &body, *origin);
        break;
    case PERF_RECORD_LOST:
        read_lost(converter, &body, origin->time);
        break;
    case PERF_RECORD_AUX_OUTPUT_HW_ID:
        read_trace_id(converter, &body, origin->cpu);
        break;
    default:
        break;
    }
    return !body.overrun;
}

void vt_perf_end_round(struct vt_perf_converter *converter)
{
    vt_tasks_apply(converter->tasks, converter->round_ns);
    converter->round_ns = converter->totals.last_ns;
}

static void flush_buffers(struct vt_perf_converter *converter, bool new_span)
{
    GHashTableIter each;
    void *buffer;

    g_hash_table_iter_init(&each, converter->buffers);
    while (g_hash_table_iter_next(&each, NULL, &buffer))
        vt_perf_buffer_flush(buffer, new_span);
}

void vt_perf_flush(struct vt_perf_converter *converter)
{
    vt_tasks_apply(converter->tasks, UINT64_MAX);
    flush_buffers(converter, false);
}

void vt_perf_begin_span(struct vt_perf_converter *converter, enum vt_quality quality, double weight)
{
    flush_buffers(converter, true);
    converter->span = (struct vt_span_record){.weight = weight, .quality = quality};
}

struct vt_perf_totals vt_perf_totals(const struct vt_perf_converter *converter)
{
    return converter->totals;
}
