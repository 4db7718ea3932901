#include "cli/reading/route.h"
#include "cli/report/view.h"

static const struct vt_column columns[] = {
    {"count", "count", VT_COLUMN_COUNT},
    {"taken_share", "taken", VT_COLUMN_SHARE},
    {"taken", "times", VT_COLUMN_COUNT},
    {"not_taken", "not taken", VT_COLUMN_COUNT},
    {"place", "branch"},
    {"function", "function", VT_COLUMN_NAME},
    {"file"},
    {"line"},
    {"address"},
    {"targets"},
    {"time_ns"},
    {0},
};

struct branch {
    const struct vt_merged_function *function;
    const struct vt_counted_insn *insn;
    uint64_t rank;
};

static int compare_ranks(const void *a, const void *b)
{
    return vt_descending(((const struct branch *)a)->rank, ((const struct branch *)b)->rank);
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    if (!vt_reading_count(reading, error))
        return false;

    g_autoptr(GPtrArray) functions = vt_reading_functions(reading);
    g_autoptr(GArray) branches = g_array_new(FALSE, FALSE, sizeof(struct branch));

    for (guint i = 0; i < functions->len; i++) {
        struct vt_counted_code code = vt_counts_of(reading->counts, functions->pdata[i]);

        for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count;
             insn++)
            if (vt_insn_chooses(insn))
                g_array_append_val(
                    branches,
                    ((struct branch){code.function, insn, vt_reading_rank(reading, insn->cost)}));
    }
    g_array_sort(branches, compare_ranks);
    for (guint i = 0; i < branches->len; i++) {
        const struct branch *branch = &g_array_index(branches, struct branch, i);
        json_object *row = vt_table_add(table);

        if (!row)
            continue;
        vt_row_set_code(row, branch->function->routine, branch->insn->file, branch->insn->offset);
        vt_row_set_count(row, "count", branch->insn->cost.instructions);
        vt_row_set_count(row, "time_ns", branch->insn->cost.ns);
        vt_row_set_branch(row, branch->insn);
    }
    return true;
}

static void condense(json_object *row)
{
    g_autofree char *targets = vt_format_targets(row);

    if (*targets)
        vt_list_add_text(vt_row_add_list(row, "below"), targets);
}

const struct vt_view vt_branches_view = {
    "branches",     "Which way each conditional branch went, and where indirect ones led",
    columns,        30,
    build,          .condense = condense,
    .streams = true};
