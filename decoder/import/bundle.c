/* LLDB's trace bundle: a JSON file that names Intel PT traces by thread or by CPU, and modules. */
#include <inttypes.h>
#include <json-c/json.h>

#include "decoder/import/finder.h"
#include "lib/base/cursor.h"
#include "lib/base/io.h"

#define KERNEL_LOAD_ADDRESS 0xffffffff81000000
#define KERNEL_PID 0
/* LLDB gives a file with no build ID a 4-byte checksum as its UUID. */
#define SHORTEST_BUILD_ID 8

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_tokener, json_tokener_free)

/* Reading goes on after the first @error, with zeros and empty lists, and does no more work. */
struct bundle {
    struct vt_import *import;
    const char *folder;
    GError *error;
};

static void reject(struct bundle *bundle, const char *key, const char *needed)
{
    if (!bundle->error)
        vt_fail(&bundle->error, VT_ERROR_CORRUPT,
                "%s is not a valid LLDB trace bundle: \"%s\" must be %s", bundle->import->path, key,
                needed);
}

static json_object *member(json_object *object, const char *key)
{
    json_object *value = NULL;

    json_object_object_get_ex(object, key, &value);
    return value;
}

static const char *text_at(struct bundle *bundle, json_object *object, const char *key)
{
    if (json_object_get_string_len(member(object, key)))
        return json_object_get_string(member(object, key));
    reject(bundle, key, "a string that is not empty");
    return "";
}

/* LLDB writes large numbers as strings, in decimal or hexadecimal. */
static uint64_t number_at(struct bundle *bundle, json_object *object, const char *key, uint64_t max)
{
    const char *text = json_object_get_string(member(object, key)) ?: "";
    g_autofree char *whole = g_strndup(text, strlen(text) - (g_str_has_suffix(text, ".0") ? 2 : 0));
    uint64_t value = 0;

    if (!vt_import_number(whole, max, &value)) {
        g_autofree char *needed = g_strdup_printf("a whole number up to %" PRIu64, max);

        reject(bundle, key, needed);
    }
    return value;
}

/* Element @index of the list @key, which may be left out, or NULL past its end. */
static json_object *item_at(struct bundle *bundle, json_object *object, const char *key,
                            size_t index)
{
    json_object *list = member(object, key), *item = NULL;
    bool is_list = json_object_is_type(list, json_type_array);

    if (bundle->error || !list || (is_list && index >= json_object_array_length(list)))
        return NULL;
    if (is_list)
        item = json_object_array_get_idx(list, index);
    if (json_object_is_type(item, json_type_object))
        return item;
    reject(bundle, key, "a list of objects");
    return NULL;
}

static char *path_at(struct bundle *bundle, json_object *object, const char *key)
{
    const char *path = text_at(bundle, object, key);

    return g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(bundle->folder, path, NULL);
}

static struct vt_build_id read_uuid(const char *uuid)
{
    uint8_t bytes[VT_BUILD_ID_SIZE] = {0};
    size_t digits = 0;

    for (; *uuid && digits < 2 * sizeof(bytes); uuid++) {
        if (g_ascii_isxdigit(*uuid)) {
            bytes[digits / 2] = bytes[digits / 2] << 4 | g_ascii_xdigit_value(*uuid);
            digits++;
        }
    }
    return vt_build_id(bytes, digits / 2 < SHORTEST_BUILD_ID ? 0 : digits / 2);
}

static void add_module(struct bundle *bundle, uint32_t pid, json_object *module, uint64_t base)
{
    g_autofree char *copy = member(module, "file") ? path_at(bundle, module, "file") : NULL;
    struct vt_wanted_file wanted = {
        .path = text_at(bundle, module, pid == KERNEL_PID ? "file" : "systemPath"),
        .copy = copy,
        .build_id = read_uuid(json_object_get_string(member(module, "uuid")) ?: ""),
    };

    if (!bundle->error)
        vt_import_map(bundle->import, pid, vt_finder_find(bundle->import->finder, &wanted), &base);
}

static void add_trace(struct bundle *bundle, json_object *owner, int32_t cpu, uint32_t tid)
{
    g_autofree char *path = path_at(bundle, owner, "iptTrace");
    vt_autofd int fd = bundle->error ? -1 : vt_import_open_regular(path, &bundle->error);

    if (fd >= 0)
        vt_import_trace_file(vt_perf_buffer(bundle->import->converter, cpu, tid), fd, path, 0,
                             &bundle->error);
}

static void add_process(struct bundle *bundle, json_object *process)
{
    uint32_t pid = number_at(bundle, process, "pid", INT32_MAX);
    json_object *item = item_at(bundle, process, "modules", 0);
    g_autofree char *name =
        item ? g_path_get_basename(text_at(bundle, item, "systemPath")) : g_strdup("");

    bundle->import->pid = bundle->import->pid ?: pid;
    for (size_t i = 0; (item = item_at(bundle, process, "threads", i)); i++)
        vt_perf_add_thread(bundle->import->converter, 0, pid,
                           number_at(bundle, item, "tid", INT32_MAX), name);
    for (size_t i = 0; (item = item_at(bundle, process, "modules", i)); i++)
        add_module(bundle, pid, item, number_at(bundle, item, "loadAddress", UINT64_MAX));
    for (size_t i = 0; (item = item_at(bundle, process, "threads", i)); i++)
        if (member(item, "iptTrace"))
            add_trace(bundle, item, -1, number_at(bundle, item, "tid", INT32_MAX));
}

/* The file is a copy of a perf ring of SWITCH_CPU_WIDE records, each ending in TID and TIME. */
static void add_switches(struct bundle *bundle, json_object *owner, int32_t cpu)
{
    g_autofree char *path = path_at(bundle, owner, "contextSwitchTrace");
    int fd = bundle->error ? -1 : vt_import_open_regular(path, &bundle->error);
    g_autoptr(FILE) file = fd < 0 ? NULL : fdopen(fd, "r");
    struct {
        struct perf_event_header header;
        uint32_t other_pid, other_tid, pid, tid;
        uint64_t time;
    } record;

    while (file && fread(&record, sizeof(record), 1, file) &&
           record.header.size >= sizeof(record.header)) {
        bool out = record.header.misc & PERF_RECORD_MISC_SWITCH_OUT;

        if (record.header.type == PERF_RECORD_SWITCH_CPU_WIDE)
            vt_perf_add_switch(bundle->import->converter,
                               (struct vt_perf_origin){record.time,
                                                       out ? record.other_pid : record.pid,
                                                       out ? record.other_tid : record.tid, cpu});
        if (record.header.size != sizeof(record))
            fseeko(file, (off_t)record.header.size - (off_t)sizeof(record), SEEK_CUR);
    }
}

static void add_cpus(struct bundle *bundle, json_object *root)
{
    json_object *kernel = member(root, "kernel"), *item;

    for (size_t i = 0; (item = item_at(bundle, root, "cpus", i)); i++) {
        int32_t cpu = (int32_t)number_at(bundle, item, "id", INT32_MAX - 1);
        g_autofree char *name = g_strdup_printf("cpu%d", cpu);

        /* A kernel's trace has a thread for each CPU, and 0 is no thread's id. */
        if (kernel)
            vt_perf_add_thread(bundle->import->converter, 0, KERNEL_PID, cpu + 1, name);
        else
            add_switches(bundle, item, cpu);
        add_trace(bundle, item, kernel ? -1 : cpu, cpu + 1);
    }
    if (kernel)
        add_module(bundle, KERNEL_PID, kernel,
                   member(kernel, "loadAddress")
                       ? number_at(bundle, kernel, "loadAddress", UINT64_MAX)
                       : KERNEL_LOAD_ADDRESS);
}

static void describe(struct bundle *bundle, json_object *root)
{
    json_object *cpu = member(root, "cpuInfo"), *time = member(root, "tscPerfZeroConversion");
    struct vt_pt_config config = {.flags = member(root, "kernel") ? VT_PT_KERNEL : 0};

    if (strcmp(text_at(bundle, root, "type"), "intel-pt"))
        reject(bundle, "type", "\"intel-pt\"");
    if (!json_object_is_type(cpu, json_type_object))
        reject(bundle, "cpuInfo", "an object with the family, model and stepping");
    config.family = number_at(bundle, cpu, "family", UINT16_MAX);
    config.model = number_at(bundle, cpu, "model", UINT8_MAX);
    config.stepping = number_at(bundle, cpu, "stepping", UINT8_MAX);
    if (time) {
        struct vt_perf_clock clock = {.zero = number_at(bundle, time, "timeZero", UINT64_MAX)};

        clock.mult = number_at(bundle, time, "timeMult", UINT32_MAX);
        clock.shift = number_at(bundle, time, "timeShift", 63);
        config.control = VT_PT_CONTROL_TSC;
        vt_perf_set_clock(bundle->import->converter, &clock);
    } else if (member(root, "cpus")) {
        reject(bundle, "tscPerfZeroConversion", "given along with \"cpus\"");
    }
    vt_perf_set_pt(bundle->import->converter, &config);
    bundle->import->source = VT_SOURCE_INTEL_PT;
}

static json_object *parse(const char *path, GError **error)
{
    g_autofree char *text = vt_import_read_text(path, error);
    g_autoptr(json_tokener) tokener = json_tokener_new();

    if (!text)
        return NULL;

    g_autoptr(json_object) root = json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
    size_t end = json_tokener_get_parse_end(tokener), line = 1;

    if (root && end >= strlen(text))
        return g_steal_pointer(&root);
    for (size_t i = 0; i < end && text[i]; i++)
        line += text[i] == '\n';
    vt_fail(error, VT_ERROR_CORRUPT, "%s is not valid JSON at line %zu: %s", path, line,
            root ? "more follows the bundle's end"
                 : json_tokener_error_desc(json_tokener_get_error(tokener)));
    return NULL;
}

bool vt_import_bundle(struct vt_import *import, const char *json_path, GError **error)
{
    g_autoptr(json_object) root = parse(json_path, error);
    g_autofree char *folder = g_path_get_dirname(json_path);
    struct bundle bundle = {import, folder};
    json_object *process;

    if (!root)
        return false;
    describe(&bundle, root);
    for (size_t i = 0; (process = item_at(&bundle, root, "processes", i)); i++)
        add_process(&bundle, process);
    add_cpus(&bundle, root);
    if (bundle.error)
        g_propagate_error(error, bundle.error);
    return !bundle.error;
}
