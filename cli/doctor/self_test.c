#include "cli/doctor/self_test.h"

#include <inttypes.h>
#include <json-c/json.h>
#include <unistd.h>

#include "cli/doctor/known_path.h"

/* Returns what it printed. If it fails, the error is what it said, on one line. */
static char *run_vtrace(const char *const *argv, GError **error)
{
    g_autofree char *out = NULL, *said = NULL;
    int status;

    if (!g_spawn_sync(NULL, (char **)argv, NULL, 0, NULL, NULL, &out, &said, &status, error))
        return NULL;
    if (!status)
        return g_steal_pointer(&out);

    g_autoptr(GRegex) breaks = g_regex_new("\\s*(^|\\n)\\s*(vtrace: )?", 0, 0, NULL);
    g_autofree char *line =
        g_regex_replace_literal(breaks, g_strchomp(said), -1, 0, " | ", 0, NULL);

    vt_fail(error, VT_ERROR_FAILED, "`vtrace %s` failed%s", argv[1], line ?: "");
    return NULL;
}

static uint64_t reported_calls(json_object *report, const char *function)
{
    json_object *rows = json_object_object_get(report, "rows");

    for (size_t i = 0; rows && i < json_object_array_length(rows); i++) {
        json_object *row = json_object_array_get_idx(rows, i);

        if (!g_strcmp0(json_object_get_string(json_object_object_get(row, "function")), function))
            return json_object_get_uint64(json_object_object_get(row, "calls"));
    }
    return 0;
}

static uint64_t compare(json_object *report, GError **error)
{
    struct vt_known_calls counts[VT_KNOWN_FUNCTIONS] = {0};
    uint64_t total = 0;

    vt_known_path(counts);
    for (int i = 0; i < VT_KNOWN_FUNCTIONS; i++) {
        uint64_t calls = reported_calls(report, counts[i].function);

        if (calls != counts[i].calls)
            return vt_fail(error, VT_ERROR_FAILED,
                           "the trace shows %" PRIu64 " calls of %s, and there were %" PRIu64,
                           calls, counts[i].function, counts[i].calls);
        total += calls;
    }
    if (!json_object_get_boolean(json_object_object_get(report, "exact")))
        return vt_fail(error, VT_ERROR_FAILED, "the calls are right, but the trace has gaps");
    return total;
}

static uint64_t record_and_compare(const char *source, const char *path, GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    const char *record[] = {self, "record", "--source", source,   "--no-values",  "-o",
                            path, "--",     self,       "doctor", "--known-path", NULL};
    const char *report[] = {self, "report", "functions", "--json", "-i", path, NULL};
    g_autofree char *recorded = self ? run_vtrace(record, error) : NULL;
    g_autofree char *text = recorded ? run_vtrace(report, error) : NULL;

    if (!text)
        return 0;

    json_object *document = json_tokener_parse(text);
    uint64_t calls = compare(document, error);

    json_object_put(document);
    return calls;
}

guint64 vt_self_test(const char *source, GError **error)
{
    g_autofree char *folder = g_dir_make_tmp("vtrace-self-test-XXXXXX", error);

    if (!folder)
        return 0;

    g_autofree char *path = g_build_filename(folder, "vtrace.data", NULL);
    uint64_t calls = record_and_compare(source, path, error);

    if (calls)
        unlink(path);
    if (rmdir(folder) && !calls) {
        g_autoptr(GError) cause = g_steal_pointer(error);

        vt_fail(error, VT_ERROR_FAILED, "%s. Please report this, with %s", cause->message, path);
    }
    return calls;
}
