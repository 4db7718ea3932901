#include "collector/preamble.h"

#include <unistd.h>

#include "collector/process.h"
#include "lib/base/units.h"

bool vt_preamble_check_values(struct vt_session *session, GError **error)
{
    struct vt_specs *specs = session->options->values;

    if (!specs)
        return true;

    g_autoptr(GPtrArray) images = vt_process_images(session->pid, session->store, error);

    for (guint i = 0; images && i < images->len; i++)
        g_ptr_array_unref(vt_specs_resolve(specs, images->pdata[i]));
    return images && vt_specs_matched_if_loaded(specs, error);
}

static char *command_line(const struct vt_session *session)
{
    gsize size = 0;

    if (session->options->command)
        return g_strjoinv(" ", session->options->command);

    char *line = vt_process_file(session->pid, "cmdline", &size);

    for (gsize i = 0; i + 1 < size; i++)
        line[i] = line[i] ? line[i] : ' ';
    return line ? g_strchomp(line) : g_strdup("");
}

static char *cpu_name(void)
{
    g_autofree char *text = NULL;
    const char *field =
        g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL) ? strstr(text, "model name") : NULL;
    const char *name = field ? field + strcspn(field, ":") + 1 : "";

    return g_strstrip(g_strndup(name, strcspn(name, "\n")));
}

/* As `report memory --cache` takes them. */
static void write_caches(struct vt_writer *writer)
{
    static const int levels[][3] = {
        {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL1_DCACHE_ASSOC, _SC_LEVEL1_DCACHE_LINESIZE},
        {_SC_LEVEL2_CACHE_SIZE, _SC_LEVEL2_CACHE_ASSOC, _SC_LEVEL2_CACHE_LINESIZE},
        {_SC_LEVEL3_CACHE_SIZE, _SC_LEVEL3_CACHE_ASSOC, _SC_LEVEL3_CACHE_LINESIZE},
    };
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(levels) && sysconf(levels[i][1]) > 0; i++)
        g_string_append_printf(text, "%s%ldK:%ld:%ld", i ? "," : "", sysconf(levels[i][0]) >> 10,
                               sysconf(levels[i][1]), sysconf(levels[i][2]));
    vt_writer_property(writer, "caches", text->str);
}

void vt_preamble_write(struct vt_session *session, enum vt_source source, uint64_t start_ns)
{
    struct vt_start_record start = {start_ns, g_get_real_time() * VT_US - (vt_now_ns() - start_ns),
                                    source, session->pid};
    g_autofree char *command = command_line(session);
    g_autofree char *cpu = cpu_name();

    vt_writer_record(session->writer, VT_RECORD_START, &start, sizeof(start), NULL, 0);
    vt_writer_property(session->writer, "command", command);
    vt_writer_property(session->writer, "cpu", cpu);
    vt_writer_property(session->writer, "host", g_get_host_name());
    vt_writer_property(session->writer, "version", VT_VERSION);
    if (session->options->memory) {
        vt_writer_property(session->writer, "memory",
                           session->options->memory == VT_MEMORY_FULL ? "full" : "windows");
        write_caches(session->writer);
    }
    vt_writer_flush(session->writer);
}
