/*
 * Arm's debug snapshot: a folder of ini files that describe cores, their memory dumps, their trace
 * units and the buffers that those wrote to. Each trace unit becomes a thread named after its core.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "decoder/import/import.h"
#include "lib/base/io.h"

#define ETE_DEVARCH 0x47705a13
#define DUMP_LIMIT (1ULL << 30)

struct ini {
    char *path;
    GKeyFile *keys;
    char *text;
};

/* Reading goes on after the first @error, with zeros and empty strings, and does no more work. */
struct snapshot {
    struct vt_import *import;
    const char *folder;
    GPtrArray *inis;
    GHashTable *devices; /* struct ini, by name */
    GHashTable *dumps;   /* struct vt_stored_file, by file, offset and length */
    GStringChunk *strings;
    struct ini *trace;
    uint32_t units;
    GError *error;
};

static void ini_free(void *data)
{
    struct ini *ini = data;

    g_free(ini->path);
    g_key_file_unref(ini->keys);
    g_free(ini->text);
    g_free(ini);
}

/* Dumps are stored as they are, so a snapshot may name only its own files. */
static char *resolve(struct snapshot *snapshot, const char *name)
{
    g_autofree char *relative = g_strdelimit(g_strdup(name), "\\", '/');
    g_autofree char *path = g_build_filename(snapshot->folder, relative, NULL);
    g_autofree char *real = realpath(path, NULL);
    int cause = errno;
    g_autofree char *real_folder = realpath(snapshot->folder, NULL);
    g_autofree char *inside = g_build_filename(real_folder ?: "?", "/", NULL);

    errno = cause;
    if (snapshot->error)
        return NULL;
    if (!real)
        vt_fail_errno(&snapshot->error, "cannot open %s", path);
    else if (!g_str_has_prefix(real, inside))
        vt_fail(&snapshot->error, VT_ERROR_CORRUPT,
                "%s leads outside the snapshot's folder: copy the file into it", path);
    return snapshot->error ? NULL : g_steal_pointer(&path);
}

/* Empty after an error. */
static struct ini *load(struct snapshot *snapshot, const char *name)
{
    struct ini *ini = g_new(struct ini, 1);
    g_autoptr(GError) error = NULL;

    *ini = (struct ini){resolve(snapshot, name), g_key_file_new()};
    g_ptr_array_add(snapshot->inis, ini);
    ini->text = ini->path ? vt_import_read_text(ini->path, &snapshot->error) : NULL;
    if (!ini->text)
        return ini;

    /* The format lets a comment start with either character, and follow a value. */
    for (char *at = ini->text; (at = strpbrk(at, ";#"));) {
        size_t length = strcspn(at, "\r\n");

        memset(at, ' ', length);
        at += length;
    }
    g_strdelimit(ini->text, "\r", '\n');
    if (!g_key_file_load_from_data(ini->keys, ini->text, -1, G_KEY_FILE_NONE, &error))
        vt_fail(&snapshot->error, VT_ERROR_CORRUPT, "%s is not a valid ini file: %s", ini->path,
                error->message);
    return ini;
}

/* NULL if it is not there. A register's key may have a suffix, as in "TRCIDR0(0x078)". */
static const char *find(struct snapshot *snapshot, const struct ini *ini, const char *group,
                        const char *key)
{
    g_auto(GStrv) keys = g_key_file_get_keys(ini->keys, group, NULL, NULL);
    size_t length = strlen(key);

    for (char **each = keys; each && *each; each++) {
        if (g_ascii_strncasecmp(*each, key, length) || !strchr("( ", (*each)[length]))
            continue;

        g_autofree char *value = g_key_file_get_value(ini->keys, group, *each, NULL);

        return g_string_chunk_insert(snapshot->strings, g_strstrip(g_strdelimit(value, "\"", ' ')));
    }
    return NULL;
}

static const char *text_at(struct snapshot *snapshot, const struct ini *ini, const char *group,
                           const char *key)
{
    const char *value = find(snapshot, ini, group, key);

    if ((!value || !*value) && !snapshot->error)
        vt_fail(&snapshot->error, VT_ERROR_CORRUPT, "%s has no %s under [%s]", ini->path, key,
                group);
    return value ?: "";
}

static uint64_t number_at(struct snapshot *snapshot, const struct ini *ini, const char *group,
                          const char *key)
{
    const char *text = text_at(snapshot, ini, group, key);
    uint64_t value = 0;

    if (!vt_import_number(text, UINT64_MAX, &value) && !snapshot->error)
        vt_fail(&snapshot->error, VT_ERROR_CORRUPT,
                "%s: %s under [%s] must be a number such as 0x1000, not '%s'", ini->path, key,
                group, text);
    return value;
}

static uint64_t number_or(struct snapshot *snapshot, const struct ini *ini, const char *group,
                          const char *key, uint64_t otherwise)
{
    return find(snapshot, ini, group, key) ? number_at(snapshot, ini, group, key) : otherwise;
}

/* @length bytes from @offset, or as many as there are if it is 0. NULL if there are none. */
static const struct vt_stored_file *store_dump(struct snapshot *snapshot, const char *name,
                                               uint64_t offset, uint64_t length)
{
    g_autofree char *path = resolve(snapshot, name);

    /* People share snapshots without the code that they may not pass on. */
    if (!path && errno == ENOENT) {
        vt_import_notice(snapshot->import, "%s", snapshot->error->message);
        g_clear_error(&snapshot->error);
    }

    vt_autofd int fd = path ? vt_import_open_regular(path, &snapshot->error) : -1;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || offset >= (uint64_t)status.st_size)
        return NULL;
    length = MIN(length ?: UINT64_MAX, status.st_size - offset);
    if (length > DUMP_LIMIT) {
        vt_fail(&snapshot->error, VT_ERROR_LIMIT,
                "%s is over 1 GiB, the limit for a dump: give it a length that covers the code",
                path);
        return NULL;
    }

    g_autofree uint8_t *bytes = g_malloc(length);

    if (!vt_read_at(fd, bytes, length, offset)) {
        vt_fail_errno(&snapshot->error, "cannot read %s", path);
        return NULL;
    }
    return vt_store_add_bytes(snapshot->import->store, name, bytes, length);
}

/* A dump of a whole ELF file shows it as it was mapped, from its first byte. */
static void map_dump(struct snapshot *snapshot, uint32_t pid, const struct vt_stored_file *file,
                     uint64_t address)
{
    size_t count;
    const struct vt_segment *segments = vt_image_segments(file->image, &count);

    for (size_t i = 0; i < count; i++)
        if (segments[i].executable)
            vt_perf_add_mapping(
                snapshot->import->converter, 0,
                (struct vt_perf_mapping){.pid = pid,
                                         .address = address + segments[i].file_offset,
                                         .size = segments[i].size,
                                         .file_offset = segments[i].file_offset,
                                         .file = file->id});
}

static void add_dumps(struct snapshot *snapshot, const struct ini *core, uint32_t pid)
{
    g_auto(GStrv) groups = g_key_file_get_groups(core->keys, NULL);

    for (char **group = groups; *group && !snapshot->error; group++) {
        if (g_ascii_strncasecmp(*group, "dump", strlen("dump")))
            continue;

        const char *name = text_at(snapshot, core, *group, "file");
        uint64_t address = number_at(snapshot, core, *group, "address");
        uint64_t offset = number_or(snapshot, core, *group, "offset", 0);
        uint64_t length = number_or(snapshot, core, *group, "length", 0);
        char *key = g_strdup_printf("%" PRIx64 " %" PRIx64 " %s", offset, length, name);
        void *file = NULL;

        if (!snapshot->error && !g_hash_table_lookup_extended(snapshot->dumps, key, NULL, &file))
            file = (void *)store_dump(snapshot, name, offset, length);
        g_hash_table_insert(snapshot->dumps, key, file);
        if (file)
            map_dump(snapshot, pid, file, address);
    }
}

/* A core may be listed once for each of its sources, and a key file keeps only the last. */
static char *core_of(const struct snapshot *snapshot, const char *source)
{
    const char *section = strstr(snapshot->trace->text, "[core_trace_sources]");
    g_auto(GStrv) lines = g_strsplit(section ?: "", "\n", 0);

    for (size_t i = 1; section && lines[i] && g_strstrip(lines[i])[0] != '['; i++) {
        char *value = strchr(lines[i], '=');

        if (value && !strcmp(g_strstrip(g_strdelimit(value + 1, "\"", ' ')), source))
            return g_strstrip(g_strndup(lines[i], value - lines[i]));
    }
    return NULL;
}

static struct vt_etm_config read_registers(struct snapshot *snapshot, const struct ini *source,
                                           bool is_ete)
{
    struct vt_etm_config config = {.configr = number_at(snapshot, source, "regs", "TRCCONFIGR")};

    config.idr0 = number_at(snapshot, source, "regs", "TRCIDR0");
    config.idr1 = number_at(snapshot, source, "regs", "TRCIDR1");
    config.idr2 = number_at(snapshot, source, "regs", "TRCIDR2");
    config.idr8 = number_or(snapshot, source, "regs", "TRCIDR8", 0);
    if (is_ete)
        config.devarch = number_or(snapshot, source, "regs", "TRCDEVARCH", ETE_DEVARCH);
    return config;
}

/* Makes the trace source @name a CPU that writes to @sink. False if vtrace does not decode it. */
static bool add_unit(struct snapshot *snapshot, const char *name, uint32_t sink)
{
    struct vt_perf_converter *converter = snapshot->import->converter;
    const struct ini *source = g_hash_table_lookup(snapshot->devices, name);
    g_autofree char *core_name = core_of(snapshot, name);
    const struct ini *core = core_name ? g_hash_table_lookup(snapshot->devices, core_name) : NULL;
    const char *type = source ? text_at(snapshot, source, "device", "type") : "";
    bool is_ete = !g_ascii_strncasecmp(type, "ETE", strlen("ETE"));

    if (!is_ete && g_ascii_strncasecmp(type, "ETM4", strlen("ETM4"))) {
        if (source && core)
            vt_import_notice(snapshot->import,
                             "%s is left out: it is %s, and vtrace reads only ETMv4 and ETE", name,
                             type);
        return false;
    }

    struct vt_etm_config config = read_registers(snapshot, source, is_ete);
    uint32_t cpu = snapshot->units++, tid = cpu + 1;

    vt_perf_set_etm(converter, cpu, number_at(snapshot, source, "regs", "TRCTRACEIDR"), &config);
    vt_perf_set_sink(converter, cpu, sink);
    vt_perf_add_thread(converter, 0, tid, tid, core_name ?: name);
    vt_perf_add_switch(converter, (struct vt_perf_origin){0, tid, tid, (int32_t)cpu});
    if (core)
        add_dumps(snapshot, core, tid);
    else
        vt_import_notice(snapshot->import,
                         "%s has no code: [core_trace_sources] in %s gives it no core that a "
                         "device file describes",
                         name, snapshot->trace->path);
    return true;
}

static void add_buffer(struct snapshot *snapshot, const char *group, uint32_t sink)
{
    const struct ini *trace = snapshot->trace;
    const char *name = text_at(snapshot, trace, group, "name");
    const char *format = text_at(snapshot, trace, group, "format");
    g_auto(GStrv) sources = g_key_file_get_keys(trace->keys, "source_buffers", NULL, NULL);
    bool raw = !g_ascii_strcasecmp(format, "source_data"), used = false;

    for (char **source = sources; source && *source; source++)
        if (!strcmp(text_at(snapshot, trace, "source_buffers", *source), name))
            used |= add_unit(snapshot, *source, sink);
    /* A snapshot with one buffer need not say which sources write to it. */
    for (guint i = 0; !sources && !sink && i < snapshot->inis->len; i++) {
        const struct ini *device = snapshot->inis->pdata[i];

        if (!g_strcmp0(find(snapshot, device, "device", "class"), "trace_source"))
            used |= add_unit(snapshot, text_at(snapshot, device, "device", "name"), sink);
    }
    if (!used || snapshot->error)
        return;
    if (!raw && g_ascii_strcasecmp(format, "coresight")) {
        vt_fail(&snapshot->error, VT_ERROR_UNSUPPORTED,
                "%s: [%s] has the format '%s', and vtrace reads coresight and source_data",
                trace->path, group, format);
        return;
    }

    g_autofree char *path = resolve(snapshot, text_at(snapshot, trace, group, "file"));
    vt_autofd int fd = path ? vt_import_open_regular(path, &snapshot->error) : -1;
    int32_t cpu = (int32_t)snapshot->units - 1;

    if (fd >= 0)
        vt_import_trace_file(vt_perf_buffer(snapshot->import->converter, cpu, 0), fd, path,
                             raw ? PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW : 0, &snapshot->error);
}

static void read_snapshot(struct snapshot *snapshot)
{
    const struct ini *root = load(snapshot, "snapshot.ini");
    g_auto(GStrv) devices = g_key_file_get_keys(root->keys, "device_list", NULL, NULL);

    for (char **key = devices; key && *key; key++) {
        struct ini *device = load(snapshot, text_at(snapshot, root, "device_list", *key));

        g_hash_table_insert(snapshot->devices, (void *)text_at(snapshot, device, "device", "name"),
                            device);
    }
    snapshot->trace = load(snapshot, text_at(snapshot, root, "trace", "metadata"));

    g_auto(GStrv) buffers =
        g_strsplit(text_at(snapshot, snapshot->trace, "trace_buffers", "buffers"), ",", 0);

    for (uint32_t i = 0; buffers[i] && !snapshot->error; i++)
        if (*g_strstrip(buffers[i]))
            add_buffer(snapshot, buffers[i], i);
    if (!snapshot->units && !snapshot->error)
        vt_fail(&snapshot->error, VT_ERROR_UNSUPPORTED,
                "%s has no ETMv4 or ETE source under [source_buffers] that [device_list] in %s "
                "describes, and vtrace reads no other kind",
                snapshot->trace->path, root->path);
}

bool vt_import_snapshot(struct vt_import *import, const char *folder, GError **error)
{
    g_autoptr(GPtrArray) inis = g_ptr_array_new_with_free_func(ini_free);
    g_autoptr(GHashTable) devices = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) dumps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(BUFSIZ);
    struct snapshot snapshot = {import, folder, inis, devices, dumps, strings};

    import->source = VT_SOURCE_CORESIGHT;
    import->pid = 1;
    read_snapshot(&snapshot);
    if (snapshot.error)
        g_propagate_error(error, snapshot.error);
    return !snapshot.error;
}
