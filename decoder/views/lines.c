#include "decoder/views/lines.h"

#include <string.h>

#include "decoder/views/place.h"

/* Code of one line, in one inlined instance. */
struct copy {
    struct vt_counted_line *line;
    uint64_t instance;
    uint64_t count;
};

static guint hash_line(const void *key)
{
    const struct vt_counted_line *line = key;

    return g_str_hash(line->file) * 31 + line->line;
}

static int compare_lines(const struct vt_counted_line *a, const struct vt_counted_line *b)
{
    return strcmp(a->file, b->file) ?: vt_descending(b->line, a->line);
}

static gboolean same_line(const void *a, const void *b)
{
    return !compare_lines(a, b);
}

GHashTable *vt_lines_new(void)
{
    return g_hash_table_new_full(hash_line, same_line, g_free, NULL);
}

struct vt_counted_line *vt_lines_get(GHashTable *lines, const char *file, uint32_t line)
{
    struct vt_counted_line key = {file, line};
    struct vt_counted_line *entry = g_hash_table_lookup(lines, &key);

    if (!entry) {
        entry = g_memdup2(&key, sizeof(key));
        g_hash_table_add(lines, entry);
    }
    return entry;
}

static struct copy start_copy(GHashTable *lines, struct vt_counted_code code,
                              const struct vt_counted_insn *insn, const struct vt_line *place)
{
    struct vt_source_frame frames[VT_MAX_INLINING];
    size_t depth = vt_file_frames(insn->file, insn->offset, frames);
    struct copy copy = {vt_lines_get(lines, place->file, place->line)};

    if (!copy.line->function)
        copy.line->function = depth > 1 ? frames[0].function : vt_merged_name(code.function);
    for (size_t i = 1; i < depth; i++)
        copy.instance = copy.instance * 1000003 + frames[i].line;
    return copy;
}

static int compare_copies(const void *left, const void *right)
{
    const struct copy *a = left, *b = right;

    return vt_descending((uintptr_t)a->line, (uintptr_t)b->line) ?: vt_descending(a->instance, b->instance) ?: vt_descending(a->count, b->count);
}

uint64_t vt_lines_add(GHashTable *lines, struct vt_counted_code code)
{
    g_autoptr(GArray) copies = g_array_new(FALSE, FALSE, sizeof(struct copy));
    struct vt_line place = {0};
    uint64_t unplaced = 0;

    for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count; insn++) {
        if (insn->offset >= place.end) {
            if (!vt_file_line(insn->file, insn->offset, &place) || !place.line) {
                unplaced += insn->cost.instructions;
                place.end = 0;
                continue;
            }

            struct copy copy = start_copy(lines, code, insn, &place);

            g_array_append_val(copies, copy);
        }

        struct copy *copy = &g_array_index(copies, struct copy, copies->len - 1);

        copy->count = MAX(copy->count, insn->cost.instructions);
        vt_cost_accumulate(&copy->line->cost, insn->cost);
    }
    g_array_sort(copies, compare_copies);
    for (guint i = 0; i < copies->len; i++) {
        const struct copy *copy = &g_array_index(copies, struct copy, i);

        if (!i || copy[-1].line != copy->line || copy[-1].instance != copy->instance)
            copy->line->count += copy->count;
    }
    return unplaced;
}

static int compare_entries(const void *a, const void *b)
{
    return compare_lines(*(struct vt_counted_line *const *)a, *(struct vt_counted_line *const *)b);
}

GPtrArray *vt_lines_sorted(GHashTable *lines)
{
    guint count;
    void **entries = g_hash_table_get_keys_as_array(lines, &count);
    GPtrArray *sorted = g_ptr_array_sized_new(count);

    for (guint i = 0; i < count; i++)
        g_ptr_array_add(sorted, entries[i]);
    g_free(entries);
    g_ptr_array_sort(sorted, compare_entries);
    return sorted;
}
