#include "lib/metrics/program.h"

#include <errno.h>
#include <stdio.h>

#include "lib/metrics/builder.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define EXCERPT_COLUMNS 60

extern const char vt_metrics_io[], vt_metrics_alloc[], vt_metrics_locks[], vt_metrics_calls[];

static const struct {
    const char *name;
    const char *text;
} installed[] = {{"io", vt_metrics_io},
                 {"alloc", vt_metrics_alloc},
                 {"locks", vt_metrics_locks},
                 {"calls", vt_metrics_calls}};

static void metric_free(void *data)
{
    g_string_free(((struct vt_metric *)data)->fingerprint, TRUE);
    g_free(data);
}

static void block_free(void *data)
{
    for (int edge = 0; edge < VT_EDGES; edge++)
        g_ptr_array_unref(((struct vt_metric_block *)data)->values[edge]);
    g_free(data);
}

struct vt_metric_program *vt_metric_program_new(void)
{
    struct vt_metric_program *program = g_new0(struct vt_metric_program, 1);

    program->files = g_ptr_array_new_with_free_func(g_free);
    program->metrics = g_ptr_array_new_with_free_func(metric_free);
    program->blocks = g_ptr_array_new_with_free_func(block_free);
    program->values = g_ptr_array_new_with_free_func((GDestroyNotify)vt_expression_free);
    program->lists = g_hash_table_new(g_str_hash, g_str_equal);
    program->pool = g_ptr_array_new_with_free_func(g_free);
    program->arrays = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    return program;
}

void vt_metric_program_free(struct vt_metric_program *program)
{
    g_ptr_array_unref(program->files);
    g_ptr_array_unref(program->metrics);
    g_ptr_array_unref(program->blocks);
    g_ptr_array_unref(program->values);
    g_hash_table_unref(program->lists);
    g_ptr_array_unref(program->pool);
    g_ptr_array_unref(program->arrays);
    g_free(program);
}

bool vt_fail_at(GError **error, struct vt_locus where, const char *format, ...)
{
    const char *text = where.file->text, *at = text + where.start, *start = text;
    unsigned line = 1;
    va_list args;

    for (const char *c = text; c < at; c++) {
        line += *c == '\n';
        start = *c == '\n' ? c + 1 : start;
    }

    long column = g_utf8_strlen(start, at - start);
    long skipped = MAX(column - EXCERPT_COLUMNS, 0);
    g_autofree char *whole = g_strndup(start, strcspn(start, "\n"));
    g_autofree char *excerpt =
        g_utf8_substring(whole, skipped, MIN(column + EXCERPT_COLUMNS, g_utf8_strlen(whole, -1)));

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    return vt_fail(error, VT_ERROR_FAILED, "%s:%u:%ld: %s\n    %s\n    %*s^", where.file->name,
                   line, column + 1, message, g_strdelimit(excerpt, "\t", ' '),
                   (int)(column - skipped), "");
}

static char *clean_text(const char *bytes, size_t size)
{
    GString *text = g_string_sized_new(size);
    size_t mark = strlen(BYTE_ORDER_MARK);

    for (size_t i = size >= mark && !memcmp(bytes, BYTE_ORDER_MARK, mark) ? mark : 0; i < size; i++)
        if (bytes[i] != '\r' || i + 1 == size || bytes[i + 1] != '\n')
            g_string_append_c(text, bytes[i] == '\r' ? '\n' : bytes[i]);
    return g_string_free(text, FALSE);
}

bool vt_metric_program_add(struct vt_metric_program *program, const char *name, const char *bytes,
                           size_t size, GError **error)
{
    if (size > VT_MAX_METRIC_FILE)
        return vt_fail(error, VT_ERROR_LIMIT, "%s: a metric file may have at most 1 MiB", name);
    if (memchr(bytes, 0, size))
        return vt_fail(error, VT_ERROR_FAILED,
                       "%s has NUL bytes, as a UTF-16 or binary file does: save it as UTF-8", name);

    struct vt_metric_file *file = g_new0(struct vt_metric_file, 1);
    g_autofree char *text = clean_text(bytes, size);
    const char *bad;

    g_ptr_array_add(program->files, file);
    file->name = vt_build_keep(program, g_strdup(name));
    file->text = vt_build_keep(program, g_utf8_make_valid(text, -1));
    for (size_t i = 0; i < G_N_ELEMENTS(installed); i++)
        file->installed |= bytes == installed[i].text;
    if (!g_utf8_validate(text, -1, &bad))
        return vt_fail_at(error, (struct vt_locus){file, bad - text},
                          "this is not UTF-8: save the file in that encoding");
    return vt_build_file(program, file, error);
}

static bool add_path(struct vt_metric_program *program, const char *path, GError **error)
{
    g_autofree char *bytes = g_malloc(VT_MAX_METRIC_FILE + 1);
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(bytes, 1, VT_MAX_METRIC_FILE + 1, file) : 0;
    int code = !file || ferror(file) ? errno : 0;

    if (file)
        fclose(file);
    if (code)
        return vt_fail(error, VT_ERROR_FAILED,
                       "cannot read %s: %s. Name a metric file, or io, alloc, locks or calls", path,
                       g_strerror(code));
    return vt_metric_program_add(program, path, bytes, size, error);
}

static const char *installed_text(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(installed); i++)
        if (!strcmp(name, installed[i].name))
            return installed[i].text;
    return NULL;
}

static bool add_named(struct vt_metric_program *program, const char *names, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(names, ",", -1);

    if (!*parts || !installed_text(*parts))
        return add_path(program, names, error);
    for (char **name = parts; *name; name++) {
        const char *text = installed_text(*name);

        if (text ? !vt_metric_program_add(program, *name, text, strlen(text), error)
                 : !add_path(program, *name, error))
            return false;
    }
    return true;
}

struct vt_metric_program *vt_metric_program_load(const GPtrArray *names, GError **error)
{
    g_autoptr(vt_metric_program) program = vt_metric_program_new();

    for (guint i = 0; i < names->len; i++)
        if (!add_named(program, names->pdata[i], error))
            return NULL;
    if (!program->metrics->len) {
        vt_fail(error, VT_ERROR_FAILED, "%s defines no metric", (const char *)names->pdata[0]);
        return NULL;
    }
    return g_steal_pointer(&program);
}
