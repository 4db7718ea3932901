/* The views that need DWARF: source lines, and inlined functions. */
#include <string.h>

#include "cli/reading/route.h"
#include "cli/reading/source.h"
#include "cli/report/view.h"
#include "decoder/views/lines.h"
#include "decoder/views/place.h"

static const struct vt_column line_columns[] = {
    {"share", "share", VT_COLUMN_SHARE},
    {"instructions", "instructions", VT_COLUMN_COUNT},
    {"time_ns", "time", VT_COLUMN_TIME},
    {"count", "count", VT_COLUMN_COUNT},
    {"place", "line"},
    {"function", "function", VT_COLUMN_NAME},
    {"source", "source"},
    {"file"},
    {"line"},
    {"wait_ns"},
    {0},
};

static int compare_lines(const void *left, const void *right, void *reading)
{
    const struct vt_counted_line *a = *(void *const *)left, *b = *(void *const *)right;

    return vt_descending(vt_reading_rank(reading, a->cost), vt_reading_rank(reading, b->cost));
}

static void set_line(struct vt_table *table, json_object *row, struct vt_sources *sources,
                     const struct vt_counted_line *line)
{
    const struct vt_source_text *text = vt_sources_get(sources, line->file);
    const char *source = vt_source_line(text, line->line);

    vt_row_set_place(row, line->file, line->line);
    vt_row_set_text(row, "function", line->function);
    vt_row_set_count(row, "count", line->count);
    vt_row_set_text(row, "source", source ? source + strspn(source, " ") : NULL);
    if (text->warning && text->lines->len)
        vt_table_note(table, "%s", text->warning);
}

static bool build_lines(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    if (!vt_reading_count(reading, error))
        return false;

    g_autoptr(GPtrArray) functions = vt_reading_functions(reading);
    g_autoptr(vt_sources) sources = vt_sources_new(reading);
    g_autoptr(GHashTable) lines = vt_lines_new();
    uint64_t unplaced = 0, all = 0;

    for (guint i = 0; i < functions->len; i++) {
        const struct vt_merged_function *function = functions->pdata[i];

        all += function->self.instructions;
        unplaced += vt_file_has_source(function->routine->file)
                        ? vt_lines_add(lines, vt_counts_of(reading->counts, function))
                        : function->self.instructions;
    }

    g_autoptr(GPtrArray) sorted = vt_lines_sorted(lines);

    g_ptr_array_sort_with_data(sorted, compare_lines, reading);
    for (guint i = 0; i < sorted->len; i++) {
        const struct vt_counted_line *line = sorted->pdata[i];
        json_object *row = vt_table_add(table);

        if (!row)
            continue;
        set_line(table, row, sources, line);
        vt_row_set_cost(row, reading, line->cost);
    }
    if (unplaced > all / 100)
        vt_table_note(table,
                      "%.0f%% of the instructions have no line: build with -g, or install the "
                      "debug package, and record again",
                      100.0 * (double)unplaced / (double)all);
    vt_reading_qualify_times(reading, table);
    return true;
}

const struct vt_view vt_lines_view = {"lines",      "How often each source line ran, and its cost",
                                      line_columns, 30,
                                      build_lines,  .streams = true};

static const struct vt_column inlined_columns[] = {
    {"total_share", "total", VT_COLUMN_SHARE},
    {"self_share", "self", VT_COLUMN_SHARE},
    {"total", "instructions", VT_COLUMN_COUNT},
    {"total_ns", "time", VT_COLUMN_TIME},
    {"place", "inlined at"},
    {"caller", "in", VT_COLUMN_NAME},
    {"function", "function", VT_COLUMN_NAME},
    {"host"},
    {"file"},
    {"line"},
    {"self"},
    {"self_ns"},
    {0},
};

/* A function, at one line of the function that it was inlined into. */
struct inlined {
    const struct vt_merged_function *host;
    const char *function;
    struct vt_source_frame caller;
    struct vt_cost self;
    struct vt_cost total;
};

/* Those of the host, which is the last to have any, start at @first. */
static struct inlined *find_inlined(GArray *all, guint first, struct inlined key)
{
    for (guint i = all->len; i-- > first;) {
        struct inlined *known = &g_array_index(all, struct inlined, i);

        if (known->caller.line == key.caller.line && known->caller.file == key.caller.file &&
            !g_strcmp0(known->function, key.function))
            return known;
    }
    g_array_append_val(all, key);
    return &g_array_index(all, struct inlined, all->len - 1);
}

static void add_inlined(GArray *all, struct vt_counted_code code)
{
    guint first = all->len;

    for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count; insn++) {
        struct vt_source_frame frames[VT_MAX_INLINING];
        size_t depth = vt_file_frames(insn->file, insn->offset, frames);

        for (size_t i = 0; i + 1 < depth; i++) {
            struct inlined *inlined = find_inlined(
                all, first, (struct inlined){code.function, frames[i].function, frames[i + 1]});

            vt_cost_accumulate(&inlined->total, insn->cost);
            if (i == 0)
                vt_cost_accumulate(&inlined->self, insn->cost);
        }
    }
}

static int compare_inlined(const void *left, const void *right, void *reading)
{
    const struct inlined *a = left, *b = right;

    return vt_descending(vt_reading_rank(reading, a->total), vt_reading_rank(reading, b->total));
}

static bool build_inlined(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    if (!vt_reading_count(reading, error))
        return false;

    g_autoptr(GPtrArray) functions = vt_reading_functions(reading);
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct inlined));

    for (guint i = 0; i < functions->len; i++) {
        const struct vt_merged_function *function = functions->pdata[i];

        if (vt_file_has_source(function->routine->file))
            add_inlined(all, vt_counts_of(reading->counts, function));
    }
    g_array_sort_with_data(all, compare_inlined, reading);
    for (guint i = 0; i < all->len; i++) {
        const struct inlined *inlined = &g_array_index(all, struct inlined, i);
        json_object *row = vt_table_add(table);

        if (!row)
            continue;
        vt_row_set_text(row, "function", inlined->function);
        vt_row_set_text(row, "caller", inlined->caller.function);
        vt_row_set_text(row, "host", vt_merged_name(inlined->host));
        vt_row_set_place(row, inlined->caller.file, inlined->caller.line);
        vt_row_set_self_and_total(row, reading, inlined->self, inlined->total);
    }
    vt_table_note(table, "a total includes what was inlined further in, but no real calls");
    vt_reading_qualify_times(reading, table);
    return true;
}

const struct vt_view vt_inlined_view = {
    "inlined",       "The cost of each inlined function, where it was inlined",
    inlined_columns, 30,
    build_inlined,   .streams = true};
