#include "cli/html/detail.h"

#include <inttypes.h>

#include "cli/reading/route.h"
#include "decoder/views/place.h"

#define MOST_PATHS 8
#define MOST_VALUES 6
#define MOST_LINES 1500
#define MOST_INSTRUCTIONS 400
#define LONGEST_LINE 200
/* Lines this near to one that ran are shown. */
#define CONTEXT_LINES 6

struct listing {
    json_object *lines;
    GHashTable *rows; /* one more than the index in @lines, by line number or offset */
};

static void add_line(struct listing *listing, uint64_t key, const char *label, const char *text,
                     uint64_t count)
{
    json_object *line = json_object_new_array_ext(3);
    g_autofree char *cut = g_strndup(text, LONGEST_LINE);

    vt_list_add_text(line, label);
    vt_list_add_text(line, cut);
    vt_list_add_count(line, count);
    json_object_array_add(listing->lines, line);
    if (*label)
        g_hash_table_insert(listing->rows, GSIZE_TO_POINTER(key),
                            GSIZE_TO_POINTER(json_object_array_length(listing->lines)));
}

static void add_step(json_object *steps, const struct listing *listing, uint64_t key)
{
    size_t row = GPOINTER_TO_SIZE(g_hash_table_lookup(listing->rows, GSIZE_TO_POINTER(key)));

    if (row)
        vt_list_add_count(steps, row - 1);
}

static void mark_near(bool *shown, const struct vt_source_text *text, uint32_t line)
{
    for (uint32_t near = line - MIN(line - 1, CONTEXT_LINES);
         near <= MIN(line + CONTEXT_LINES, text->lines->len); near++)
        shown[near] = true;
}

/* In a very long function, only what is near the paths. */
static void list_source(struct listing *listing, struct vt_counted_code code,
                        struct vt_source_frame entry, const struct vt_source_text *text,
                        const json_object *detail)
{
    g_autofree uint64_t *counts = g_new0(uint64_t, text->lines->len + 1);
    g_autofree bool *shown = g_new0(bool, text->lines->len + 1);
    uint32_t first = CLAMP(entry.first_line ?: entry.line, 1, text->lines->len), last = first;

    for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count; insn++) {
        struct vt_source_frame frame = vt_file_outer_frame(insn->file, insn->offset);

        if (frame.file != entry.file || !vt_source_line(text, frame.line))
            continue;
        counts[frame.line] = MAX(counts[frame.line], insn->cost.instructions);
        first = MIN(first, frame.line);
        last = MAX(last, frame.line);
    }
    for (uint32_t line = first; line <= last && last - first < MOST_LINES; line++)
        if (counts[line] || line == first)
            mark_near(shown, text, line);
    for (size_t i = 0; i < vt_row_length(detail, "paths"); i++)
        for (size_t j = 0; j < vt_row_length(vt_row_item(detail, "paths", i), "lines"); j++)
            mark_near(
                shown, text,
                json_object_get_uint64(vt_row_item(vt_row_item(detail, "paths", i), "lines", j)));
    if (vt_source_line(text, last + 1) && *vt_source_line(text, last + 1) == '}')
        last++;
    for (uint32_t line = first; line <= last; line++) {
        g_autofree char *label = g_strdup_printf("%u", line);

        if (shown[line])
            add_line(listing, line, label, vt_source_line(text, line), counts[line]);
        else if (line == first || shown[line - 1])
            add_line(listing, 0, "", "", 0);
    }
}

/* Appends the index in @code of each instruction of @path. */
static void find_insns(GArray *indexes, struct vt_counted_code code, const struct vt_path *path)
{
    for (const struct vt_range *range = path->ranges; range < path->ranges + path->range_count;
         range++)
        for (size_t i = vt_counted_code_find(code, range->start);
             i < code.count && code.insns[i].offset < range->end; i++)
            g_array_append_val(indexes, i);
}

static void list_assembly(struct listing *listing, const struct vt_detail_maker *maker,
                          struct vt_counted_code code, const GArray *indexes)
{
    g_autofree bool *shown = g_new0(bool, code.count);
    uint64_t next = 0;

    for (guint i = 0, count = 0; i < indexes->len && count < MOST_INSTRUCTIONS; i++) {
        count += !shown[g_array_index(indexes, size_t, i)];
        shown[g_array_index(indexes, size_t, i)] = true;
    }
    for (size_t i = 0; i < code.count; i++) {
        const struct vt_counted_insn *insn = &code.insns[i];
        struct vt_assembly assembly;

        if (!shown[i])
            continue;

        g_autofree char *label =
            g_strdup_printf("%" PRIx64, vt_file_link_address(insn->file, insn->offset));

        if (next && next != insn->offset)
            add_line(listing, 0, "", "", 0);
        vt_disassemble(maker->disassembler, insn->file, insn->offset, &assembly);
        add_line(listing, i, label, assembly.text, insn->cost.instructions);
        next = insn->offset + insn->size;
    }
}

static void set_steps(json_object *row, const struct listing *listing, const struct vt_path *path,
                      struct vt_counted_code code, const char *file)
{
    json_object *steps = vt_row_add_list(row, "steps");
    g_autoptr(GArray) keys = file ? vt_path_steps(path) : g_array_new(FALSE, FALSE, sizeof(size_t));

    if (!file)
        find_insns(keys, code, path);
    for (guint i = 0; i < keys->len; i++) {
        if (!file)
            add_step(steps, listing, g_array_index(keys, size_t, i));
        else if (g_array_index(keys, struct vt_step, i).file == file)
            add_step(steps, listing, g_array_index(keys, struct vt_step, i).line);
    }
}

json_object *vt_detail_make(const struct vt_detail_maker *maker,
                            const struct vt_merged_function *function, const GPtrArray *paths)
{
    const struct vt_merged_path *const *all = (const struct vt_merged_path *const *)paths->pdata;
    struct vt_counted_code code = vt_counts_of(maker->counts, function);
    struct vt_source_frame entry =
        vt_file_outer_frame(function->routine->file, function->routine->entry);
    const struct vt_source_text *text =
        entry.file ? vt_sources_get(maker->sources, entry.file) : NULL;
    const char *file = text && text->lines->len ? entry.file : NULL;
    g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) indexes = g_array_new(FALSE, FALSE, sizeof(size_t));
    json_object *detail = json_object_new_object();
    json_object *path_rows = vt_row_add_list(detail, "paths");
    struct listing listing = {vt_row_add_list(detail, "listing"), rows};
    guint count = MIN(paths->len, MOST_PATHS);

    vt_row_set_text(detail, "file", file);
    vt_row_set_text(detail, "warning", text ? text->warning : NULL);
    vt_row_set_count(detail, "path_count", paths->len);
    for (guint i = 0; i < count; i++) {
        json_object *row = vt_list_add_object(path_rows);

        vt_row_set_path(row, maker->reading, all[i], maker->values);
        if (vt_row_length(row, "values") > MOST_VALUES)
            json_object_array_del_idx(json_object_object_get(row, "values"), MOST_VALUES,
                                      vt_row_length(row, "values") - MOST_VALUES);
        find_insns(indexes, code, all[i]->copies[0]);
    }
    if (file)
        list_source(&listing, code, entry, text, detail);
    else
        list_assembly(&listing, maker, code, indexes);
    for (guint i = 0; i < count; i++)
        set_steps(vt_row_item(detail, "paths", i), &listing, all[i]->copies[0], code, file);
    return detail;
}
