/* A tracefile of the sources that are on this machine, since genhtml fails on any other. */
#include <inttypes.h>
#include <string.h>

#include "cli/export/export.h"
#include "cli/reading/source.h"
#include "decoder/views/lines.h"
#include "decoder/views/place.h"

struct coverage {
    struct vt_reading *reading;
    struct vt_sources *sources;
    GHashTable *lines;
    GHashTable *records; /* by source file: a GString of its FN and BRDA lines */
};

static void free_string(void *string)
{
    g_string_free(string, TRUE);
}

static bool is_here(struct coverage *coverage, const char *file)
{
    return file && vt_sources_get(coverage->sources, file)->lines->len;
}

static GString *records_of(struct coverage *coverage, const char *file)
{
    if (!g_hash_table_contains(coverage->records, file))
        g_hash_table_insert(coverage->records, (void *)file, g_string_new(NULL));
    return g_hash_table_lookup(coverage->records, file);
}

static void add_function(struct coverage *coverage, const struct vt_file *file,
                         const struct vt_function *function, uint64_t calls)
{
    struct vt_source_frame source = vt_file_outer_frame(file, function->entry);

    if (!is_here(coverage, source.file))
        return;

    g_autofree char *name = g_strcanon(g_strdup(vt_image_function_symbol(file->image, function)),
                                       G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.$", '_');

    g_string_append_printf(records_of(coverage, source.file), "FN:%u,%s\nFNDA:%" PRIu64 ",%s\n",
                           source.first_line ?: source.line, name, calls, name);
}

/* Every line and function of @file, as never run. Readers add up the counts of one name. */
static void add_module(struct coverage *coverage, const struct vt_file *file)
{
    g_autoptr(GArray) lines = vt_image_all_lines(file->image);
    size_t count;
    const struct vt_function *functions = vt_image_functions(file->image, &count);

    for (guint i = 0; i < lines->len; i++) {
        const struct vt_line *line = &g_array_index(lines, struct vt_line, i);

        if (line->line && is_here(coverage, line->file))
            vt_lines_get(coverage->lines, line->file, line->line);
    }
    for (size_t i = 0; i < count; i++)
        add_function(coverage, file, &functions[i], 0);
}

static void add_branches(struct coverage *coverage, struct vt_counted_code code)
{
    for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count; insn++) {
        struct vt_line line;

        if (insn->kind != VT_INSN_BRANCH || !vt_file_line(insn->file, insn->offset, &line) ||
            !line.line || !is_here(coverage, line.file))
            continue;
        g_string_append_printf(
            records_of(coverage, line.file),
            "BRDA:%u,%" PRIu64 ",0,%" PRIu64 "\nBRDA:%u,%" PRIu64 ",1,%" PRIu64 "\n", line.line,
            insn->offset, insn->not_taken, line.line, insn->offset, insn->taken);
    }
}

/* Whether any function that ran in @file has its source here. That spares libc's many files. */
static GHashTable *choose_modules(struct coverage *coverage, const GPtrArray *functions)
{
    GHashTable *modules = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < functions->len; i++) {
        const struct vt_routine *routine =
            ((struct vt_merged_function *)functions->pdata[i])->routine;

        if (is_here(coverage, vt_file_outer_frame(routine->file, routine->entry).file) &&
            g_hash_table_add(modules, (void *)routine->file) && routine->file->image &&
            !coverage->reading->options.function)
            add_module(coverage, routine->file);
    }
    return modules;
}

static void write_files(struct coverage *coverage, FILE *out)
{
    g_autoptr(GPtrArray) sorted = vt_lines_sorted(coverage->lines);

    for (guint start = 0, end = 0; start < sorted->len; start = end) {
        const char *file = ((struct vt_counted_line *)sorted->pdata[start])->file;
        const struct vt_source_text *text = vt_sources_get(coverage->sources, file);
        unsigned hit = 0;

        while (end < sorted->len &&
               !strcmp(((struct vt_counted_line *)sorted->pdata[end])->file, file))
            end++;
        if (!text->lines->len)
            continue;
        if (text->warning)
            vt_say("%s", text->warning);
        fputs("TN:\nSF:", out);
        vt_export_put(out, text->path, "");
        fprintf(out, "\n%s", records_of(coverage, file)->str);
        for (guint i = start; i < end; i++) {
            const struct vt_counted_line *line = sorted->pdata[i];

            hit += line->count > 0;
            fprintf(out, "DA:%u,%" PRIu64 "\n", line->line, line->count);
        }
        fprintf(out, "LF:%u\nLH:%u\nend_of_record\n", end - start, hit);
    }
}

bool vt_export_lcov(const struct vt_export *export, GError **error)
{
    struct vt_reading *reading = export->reading;

    if (!vt_reading_count(reading, error))
        return false;

    g_autoptr(GPtrArray) functions = vt_reading_functions(reading);
    g_autoptr(vt_sources) sources = vt_sources_new(reading);
    g_autoptr(GHashTable) lines = vt_lines_new();
    g_autoptr(GHashTable) records =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_string);
    struct coverage coverage = {reading, sources, lines, records};
    g_autoptr(GHashTable) modules = choose_modules(&coverage, functions);

    if (!g_hash_table_size(modules))
        return vt_fail(error, VT_ERROR_FAILED,
                       "no code that ran has its source on this machine: build with -g, or give "
                       "--symfs DIR if the source has moved");
    for (guint i = 0; i < functions->len; i++) {
        const struct vt_merged_function *function = functions->pdata[i];
        const struct vt_routine *routine = function->routine;

        if (!g_hash_table_contains(modules, routine->file))
            continue;
        vt_lines_add(lines, vt_counts_of(reading->counts, function));
        add_branches(&coverage, vt_counts_of(reading->counts, function));
        if (routine->function)
            add_function(&coverage, routine->file, routine->function, function->calls);
    }
    write_files(&coverage, export->file);
    return true;
}
