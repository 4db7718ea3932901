/*
 * A perf.data of per-thread Intel PT with no clock. perf decodes such a thread when it meets its
 * exit, with the mappings seen by then, so each part of the trace is written as a whole life.
 */
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>

#include "cli/export/raw.h"

#define RECORD_AUXTRACE_INFO 70
#define RECORD_AUXTRACE 71
#define AUXTRACE_INTEL_PT 1
#define FEATURE_AUXTRACE 18
/* Any number past the fixed ones: the file itself says which PMU is Intel PT. */
#define PMU_TYPE 8
#define CONFIG_PT 1
#define CONFIG_CYC (1 << 1)
#define CONFIG_MTC (1 << 9)
#define CONFIG_TSC (1 << 10)
#define CONFIG_NORETCOMP (1 << 11)
#define CONFIG_BRANCH (1 << 13)
#define CONFIG_MTC_PERIOD (0xf << 14)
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

struct writer {
    const struct vt_export *export;
    struct vt_code_files code;
    GHashTable *unchanged; /* by file: whether the one at its path is the build that ran */
    uint32_t ids[2];       /* the process and the thread of the part that is being written */
    uint32_t queue;
};

/* @name, if any, follows @body. A kernel's record then ends with its process, thread and event. */
static void put_record(const struct writer *writer, uint32_t type, uint16_t misc, const void *body,
                       size_t size, const char *name)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    struct perf_event_header header = {type, misc};
    size_t length = name ? strnlen(name, MAX_NAME) : 0;

    g_byte_array_append(bytes, body, size);
    if (name) {
        g_byte_array_append(bytes, (const uint8_t *)name, length);
        g_byte_array_append(bytes, (uint8_t[8]){0}, 8 - length % 8);
    }
    if (type < PERF_RECORD_MAX) {
        g_byte_array_append(bytes, (const uint8_t *)writer->ids, sizeof(writer->ids));
        g_byte_array_append(bytes, (const uint8_t *)&(uint64_t){EVENT_ID}, sizeof(uint64_t));
    }
    header.size = sizeof(header) + bytes->len;
    fwrite(&header, sizeof(header), 1, writer->export->file);
    fwrite(bytes->data, 1, bytes->len, writer->export->file);
}

static void put_info(const struct writer *writer)
{
    /* The type; then the PMU, four words of clock, and so on in perf's order. */
    const uint64_t words[] = {AUXTRACE_INTEL_PT,
                              PMU_TYPE,
                              0,
                              1,
                              0,
                              false,
                              CONFIG_TSC,
                              CONFIG_NORETCOMP,
                              0,
                              false,
                              false,
                              CONFIG_MTC,
                              CONFIG_MTC_PERIOD,
                              0,
                              0,
                              CONFIG_CYC,
                              0,
                              0};

    put_record(writer, RECORD_AUXTRACE_INFO, 0, words, sizeof(words), NULL);
}

static bool is_unchanged(struct writer *writer, const struct vt_file *file)
{
    size_t size;

    if (file->image && !g_hash_table_contains(writer->unchanged, file)) {
        g_autoptr(vt_image) image = vt_image_open(vt_image_path(file->image), NULL);

        g_hash_table_insert(
            writer->unchanged, (void *)file,
            GINT_TO_POINTER(image && vt_image_build_id(image, &size) &&
                            vt_same_build(file, &(struct vt_file){.image = image})));
    }
    return g_hash_table_lookup(writer->unchanged, file);
}

/* perf reads code from files, so any that has changed, or never was one, is written beside. */
static bool put_mapping(struct writer *writer, const struct vt_mapping *mapping, GError **error)
{
    struct {
        uint32_t pid, tid;
        uint64_t address, size, offset, unused[3];
        uint32_t protection, flags;
    } body = {writer->ids[0],
              writer->ids[1],
              mapping->start,
              mapping->end - mapping->start,
              .protection = PROT_READ | PROT_EXEC,
              .flags = MAP_PRIVATE};
    g_autofree char *path = NULL;

    if (is_unchanged(writer, mapping->file)) {
        body.offset = mapping->start - mapping->bias;
        path = g_strdup(vt_image_path(mapping->file->image));
    } else {
        const char *name = vt_code_files_add(&writer->code, mapping, error);

        if (!name)
            return false;
        path = g_canonicalize_filename(name, writer->code.folder);
    }
    put_record(writer, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, &body, sizeof(body), path);
    return true;
}

static void put_trace(const struct writer *writer, const struct vt_trace_part *part)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    struct {
        uint64_t size, offset, reference;
        uint32_t queue, tid, cpu, reserved;
    } body = {.queue = writer->queue, .tid = writer->ids[1], .cpu = UINT32_MAX};

    for (guint i = 0; i < part->pieces->len && !ferror(writer->export->file);
         i++, body.offset += body.size) {
        vt_raw_load(writer->export->reading, part->pieces->pdata[i], bytes);
        /* A zero is a padding packet. */
        g_byte_array_append(bytes, (uint8_t[8]){0}, -bytes->len % 8);
        body.size = bytes->len;
        put_record(writer, RECORD_AUXTRACE, 0, &body, sizeof(body), NULL);
        fwrite(bytes->data, 1, bytes->len, writer->export->file);
    }
}

static bool put_part(struct writer *writer, const struct vt_trace_part *part, GError **error)
{
    if (!part->thread)
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "this trace is by CPU, with several threads in it, and only a trace by "
                       "thread can go to perf: `vtrace export pt` writes each CPU's packets");

    uint32_t tid = part->thread->tid, pid = part->thread->pid ?: tid;

    writer->ids[0] = pid;
    writer->ids[1] = tid;
    put_record(writer, PERF_RECORD_COMM, 0, writer->ids, sizeof(writer->ids), part->thread->name);
    for (guint i = 0; i < part->mappings->len; i++)
        if (!put_mapping(writer, &g_array_index(part->mappings, struct vt_mapping, i), error))
            return false;
    put_trace(writer, part);
    put_record(writer, PERF_RECORD_EXIT, 0, (uint32_t[6]){pid, pid, tid, tid}, sizeof(uint32_t[6]),
               NULL);
    writer->queue++;
    return true;
}

static struct head make_head(const struct vt_stream *stream)
{
    struct vt_cursor config = stream->config;
    uint64_t control = stream->record.source == VT_SOURCE_INTEL_PT ? vt_cursor_uint(&config, 8) : 0;
    size_t attr_size = sizeof(struct head) - offsetof(struct head, attr);

    return (struct head){
        .magic = "PERFILE2",
        .size = offsetof(struct head, id),
        .attr_size = attr_size,
        .attrs = {offsetof(struct head, attr), attr_size},
        .data = {sizeof(struct head)},
        .features = {1 << FEATURE_AUXTRACE},
        .id = EVENT_ID,
        .attr =
            {
                .type = PMU_TYPE,
                .size = sizeof(struct perf_event_attr),
                .config = CONFIG_PT | CONFIG_BRANCH | (control & CONFIG_NORETCOMP),
                .sample_period = 1,
                .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_IDENTIFIER,
                .exclude_kernel = 1,
                .exclude_hv = 1,
                .sample_id_all = 1,
            },
        .ids = {offsetof(struct head, id), sizeof(uint64_t)},
    };
}

bool vt_export_perf(const struct vt_export *export, GError **error)
{
    if (ftello(export->file) != 0 || g_str_equal(export->path, "-"))
        return vt_fail(error, VT_ERROR_USAGE,
                       "a perf.data cannot be written to a pipe: give -o FILE");

    g_autoptr(GPtrArray) parts = vt_raw_parts(export->reading, error);

    if (!parts)
        return false;

    g_autofree char *beside = g_strconcat(export->path, ".code", NULL);
    g_autofree char *folder = g_canonicalize_filename(beside, NULL);
    g_autoptr(GHashTable) unchanged = g_hash_table_new(NULL, NULL);
    struct writer writer = {export, {folder}, unchanged};
    struct head head = make_head(((struct vt_trace_part *)parts->pdata[0])->stream);
    bool written = true;

    fwrite(&head, sizeof(head), 1, export->file);
    put_info(&writer);
    for (guint i = 0; written && i < parts->len; i++)
        written = put_part(&writer, parts->pdata[i], error);
    vt_code_files_clear(&writer.code);
    head.data.size = ftello(export->file) - head.data.offset;
    /*
     * perf queues at once all the trace that the index lists, or all there is if the index is
     * empty. With one entry that is not trace, it takes each part as it comes.
     */
    fwrite((uint64_t[]){ftello(export->file) + sizeof(struct section), 3 * sizeof(uint64_t), 1,
                        head.data.offset, sizeof(struct perf_event_header)},
           sizeof(uint64_t), 5, export->file);
    fseeko(export->file, 0, SEEK_SET);
    fwrite(&head, sizeof(head), 1, export->file);
    return written;
}
