#include "cli/export/perf_file.h"

#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/perf/format.h"

#define RECORD_AUXTRACE_INFO 70
#define RECORD_AUXTRACE 71
#define AUXTRACE_INTEL_PT 1
#define FEATURE_AUXTRACE 18
#define SWITCHES_BY_RECORD 2
/* Any number past the fixed ones: the file itself says which PMU is Intel PT. */
#define PMU_TYPE 8
#define CONFIG_PT 1
#define CONFIG_CYC (1 << 1)
#define CONFIG_MTC (1 << 9)
#define CONFIG_TSC (1 << 10)
#define CONFIG_NORETCOMP (1 << 11)
#define CONFIG_BRANCH (1 << 13)
#define MTC_PERIOD_SHIFT 14
#define EVENT_ID 1
#define MAX_NAME 4000

struct section {
    uint64_t offset;
    uint64_t size;
};

struct head {
    char magic[8];
    uint64_t size;
    uint64_t attr_size;
    struct section attrs;
    struct section data;
    struct section event_types;
    uint64_t features[4];
    /* What the sections above point to. */
    uint64_t id;
    struct perf_event_attr attr;
    struct section ids;
};

static struct vt_pt_config config_of(const struct vt_stream *stream)
{
    struct vt_cursor bytes = stream->config;
    struct vt_pt_config config = {0};

    vt_cursor_read(&bytes, &config, MIN(sizeof(config), vt_cursor_left(&bytes)));
    return config;
}

/* @name, if any, follows @body. A kernel's record then ends with its origin. */
static void put_record(const struct vt_perf_file *file, uint32_t type, const void *body,
                       size_t size, const char *name)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    struct perf_event_header header = {type, type == PERF_RECORD_MMAP2 ? PERF_RECORD_MISC_USER : 0};
    size_t length = name ? strnlen(name, MAX_NAME) : 0;

    g_byte_array_append(bytes, body, size);
    if (name) {
        g_byte_array_append(bytes, (const uint8_t *)name, length);
        g_byte_array_append(bytes, (uint8_t[8]){0}, 8 - length % 8);
    }
    if (type < PERF_RECORD_MAX) {
        g_byte_array_append(bytes, (const uint8_t *)&file->origin,
                            file->by_cpu ? sizeof(file->origin) : 2 * sizeof(uint32_t));
        g_byte_array_append(bytes, (const uint8_t *)&(uint64_t){EVENT_ID}, sizeof(uint64_t));
    }
    header.size = sizeof(header) + bytes->len;
    fwrite(&header, sizeof(header), 1, file->export->file);
    fwrite(bytes->data, 1, bytes->len, file->export->file);
}

static void put_head(const struct vt_perf_file *file, uint64_t data_size)
{
    struct vt_pt_config config = config_of(file->stream);
    uint64_t timing = CONFIG_TSC | (config.tsc_numerator ? CONFIG_MTC : 0) |
                      (config.control & CONFIG_CYC) |
                      (uint64_t)config.mtc_period << MTC_PERIOD_SHIFT;
    size_t attr_size = sizeof(struct head) - offsetof(struct head, attr);
    struct head head = {
        .magic = "PERFILE2",
        .size = offsetof(struct head, id),
        .attr_size = attr_size,
        .attrs = {offsetof(struct head, attr), attr_size},
        .data = {sizeof(struct head), data_size},
        .features = {1 << FEATURE_AUXTRACE},
        .id = EVENT_ID,
        .ids = {offsetof(struct head, id), sizeof(uint64_t)},
    };

    head.attr = (struct perf_event_attr){
        .type = PMU_TYPE,
        .size = sizeof(struct perf_event_attr),
        .config = CONFIG_PT | CONFIG_BRANCH | (config.control & CONFIG_NORETCOMP) |
                  (file->by_cpu ? timing : 0),
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_IDENTIFIER |
                       (file->by_cpu ? PERF_SAMPLE_TIME | PERF_SAMPLE_CPU : 0),
        .exclude_kernel = !(config.flags & VT_PT_KERNEL),
        .exclude_hv = 1,
        .sample_id_all = 1,
        .context_switch = file->by_cpu,
    };
    fwrite(&head, sizeof(head), 1, file->export->file);
}

static void put_info(const struct vt_perf_file *file)
{
    const struct vt_stream_record *stream = &file->stream->record;
    struct vt_pt_config config = config_of(file->stream);
    struct {
        uint64_t type, pmu_type, time_shift, time_mult, time_zero, has_clock;
        uint64_t tsc_bit, noretcomp_bit, switches, snapshots, by_cpu, mtc_bit, mtc_period_bits;
        uint64_t tsc_numerator, tsc_denominator, cyc_bit, nominal_ratio, filter_length;
    } info = {
        .type = AUXTRACE_INTEL_PT,
        .pmu_type = PMU_TYPE,
        .time_shift = stream->time_shift,
        .time_mult = stream->time_mult ?: 1,
        .time_zero = stream->time_zero,
        .has_clock = file->by_cpu,
        .tsc_bit = CONFIG_TSC,
        .noretcomp_bit = CONFIG_NORETCOMP,
        .switches = file->by_cpu ? SWITCHES_BY_RECORD : 0,
        .by_cpu = file->by_cpu,
        .mtc_bit = CONFIG_MTC,
        .mtc_period_bits = 0xf << MTC_PERIOD_SHIFT,
        .tsc_numerator = config.tsc_numerator,
        .tsc_denominator = config.tsc_denominator,
        .cyc_bit = CONFIG_CYC,
        .nominal_ratio = config.nominal_ratio,
    };

    put_record(file, RECORD_AUXTRACE_INFO, &info, sizeof(info), NULL);
}

struct vt_perf_file vt_perf_file_start(const struct vt_export *export,
                                       const struct vt_stream *stream, bool by_cpu)
{
    g_autofree char *beside = g_strconcat(export->path, ".code", NULL);
    struct vt_perf_file file = {export, stream, by_cpu,
                                .code_folder = g_canonicalize_filename(beside, NULL),
                                .unchanged = g_hash_table_new(NULL, NULL)};

    file.code.folder = file.code_folder;
    put_head(&file, 0);
    put_info(&file);
    return file;
}

void vt_perf_file_finish(struct vt_perf_file *file)
{
    FILE *out = file->export->file;
    uint64_t end = ftello(out);
    /*
     * perf queues at once all the trace that the index lists, or all there is if the index is
     * empty. With one entry that is not trace, it takes the trace as it comes.
     */
    struct {
        struct section place;
        uint64_t count;
        struct section entry;
    } index = {{end + sizeof(index.place), sizeof(index) - sizeof(index.place)},
               1,
               {sizeof(struct head), sizeof(struct perf_event_header)}};

    fwrite(&index, sizeof(index), 1, out);
    fseeko(out, 0, SEEK_SET);
    put_head(file, end - sizeof(struct head));
    vt_code_files_clear(&file->code);
    g_hash_table_destroy(file->unchanged);
    g_free(file->code_folder);
}

void vt_perf_file_comm(const struct vt_perf_file *file, const char *name)
{
    put_record(file, PERF_RECORD_COMM, (uint32_t[]){file->origin.pid, file->origin.tid},
               2 * sizeof(uint32_t), name);
}

void vt_perf_file_exit(const struct vt_perf_file *file)
{
    uint32_t body[6] = {file->origin.pid, file->origin.pid, file->origin.tid, file->origin.tid};

    put_record(file, PERF_RECORD_EXIT, body, sizeof(body), NULL);
}

void vt_perf_file_switch_in(const struct vt_perf_file *file)
{
    put_record(file, PERF_RECORD_SWITCH, "", 0, NULL);
}

static bool is_unchanged(struct vt_perf_file *file, const struct vt_file *code)
{
    size_t size;

    if (code->image && !g_hash_table_contains(file->unchanged, code)) {
        g_autoptr(vt_image) image = vt_image_open(vt_image_path(code->image), NULL);
        bool same = image && vt_image_build_id(image, &size) &&
                    vt_same_build(code, &(struct vt_file){.image = image});

        g_hash_table_insert(file->unchanged, (void *)code, GINT_TO_POINTER(same));
    }
    return g_hash_table_lookup(file->unchanged, code);
}

bool vt_perf_file_mapping(struct vt_perf_file *file, const struct vt_mapping *mapping,
                          GError **error)
{
    struct {
        uint32_t pid, tid;
        uint64_t address, size, offset, unused[3];
        uint32_t protection, flags;
    } body = {file->origin.pid,
              file->origin.tid,
              mapping->start,
              mapping->end - mapping->start,
              .protection = PROT_READ | PROT_EXEC,
              .flags = MAP_PRIVATE};
    g_autofree char *path = NULL;

    if (is_unchanged(file, mapping->file)) {
        body.offset = mapping->start - mapping->bias;
        path = g_strdup(vt_image_path(mapping->file->image));
    } else {
        const char *name = vt_code_files_add(&file->code, mapping, error);

        if (!name)
            return false;
        path = g_build_filename(file->code_folder, name, NULL);
    }
    put_record(file, PERF_RECORD_MMAP2, &body, sizeof(body), path);
    return true;
}

/* A TSC packet has only seven bytes, and perf takes the eighth from a nearby reading. */
static uint64_t timestamp_near(const struct vt_piece *piece)
{
    const struct vt_stream_record *stream = &piece->stream->record;
    unsigned __int128 since_zero = piece->trace->header.end_ns - stream->time_zero;

    return stream->time_mult
               ? (uint64_t)((since_zero << (stream->time_shift % 64)) / stream->time_mult)
               : 0;
}

void vt_perf_file_trace(struct vt_perf_file *file, const GPtrArray *pieces)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    struct {
        uint64_t size, offset, reference;
        uint32_t queue, tid, cpu, reserved;
    } body = {.queue = file->queues++,
              .tid = file->by_cpu ? UINT32_MAX : file->origin.tid,
              .cpu = file->by_cpu ? file->origin.cpu : UINT32_MAX};

    for (guint i = 0; i < pieces->len && !ferror(file->export->file); i++) {
        vt_raw_load(file->export->reading, pieces->pdata[i], bytes);
        /* A zero is a padding packet. */
        g_byte_array_append(bytes, (uint8_t[8]){0}, -bytes->len % 8);
        body.offset += body.size;
        body.size = bytes->len;
        body.reference = timestamp_near(pieces->pdata[i]);
        put_record(file, RECORD_AUXTRACE, &body, sizeof(body), NULL);
        fwrite(bytes->data, 1, bytes->len, file->export->file);
    }
}
