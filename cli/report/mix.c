#include "cli/reading/assembly.h"
#include "cli/report/view.h"
#include "decoder/views/counts.h"

#define SHOWN_MNEMONICS 5

static const struct vt_column columns[] = {
    {"share", "share", VT_COLUMN_SHARE},
    {"instructions", "instructions", VT_COLUMN_COUNT},
    {"loads", "loads", VT_COLUMN_COUNT},
    {"stores", "stores", VT_COLUMN_COUNT},
    {"category", "category"},
    {"mnemonics", "commonest"},
    {"time_ns"},
    {"wait_ns"},
    {0},
};

/* A category, or a mnemonic within one. */
struct tally {
    char *name;
    struct vt_cost cost;
    uint64_t loads;
    uint64_t stores;
    GPtrArray *parts;
    GHashTable *by_name;
};

static void free_tally(void *data)
{
    struct tally *tally = data;

    g_hash_table_destroy(tally->by_name);
    g_ptr_array_unref(tally->parts);
    g_free(tally->name);
    g_free(tally);
}

static struct tally *new_tally(const char *name)
{
    struct tally *tally = g_new(struct tally, 1);

    *tally = (struct tally){g_strdup(name), .parts = g_ptr_array_new_with_free_func(free_tally),
                            .by_name = g_hash_table_new(g_str_hash, g_str_equal)};
    return tally;
}

static struct tally *add_to_part(struct tally *whole, const char *name, struct vt_cost cost)
{
    struct tally *part = g_hash_table_lookup(whole->by_name, name);

    if (!part) {
        part = new_tally(name);
        g_ptr_array_add(whole->parts, part);
        g_hash_table_insert(whole->by_name, part->name, part);
    }
    vt_cost_accumulate(&part->cost, cost);
    return part;
}

static int compare_tallies(const void *left, const void *right, void *reading)
{
    const struct tally *a = *(void *const *)left, *b = *(void *const *)right;

    return vt_descending(vt_reading_rank(reading, a->cost), vt_reading_rank(reading, b->cost));
}

static void set_category(json_object *row, struct vt_reading *reading, struct tally *category)
{
    vt_row_set_text(row, "category", category->name);
    vt_row_set_cost(row, reading, category->cost);
    vt_row_set_count(row, "loads", category->loads);
    vt_row_set_count(row, "stores", category->stores);

    json_object *mnemonics = vt_row_add_list(row, "mnemonics");

    g_ptr_array_sort_with_data(category->parts, compare_tallies, reading);
    for (guint i = 0; i < category->parts->len; i++) {
        const struct tally *mnemonic = category->parts->pdata[i];
        json_object *item = vt_list_add_object(mnemonics);

        vt_row_set_text(item, "mnemonic", mnemonic->name);
        vt_row_set_count(item, "count", mnemonic->cost.instructions);
    }
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    vt_reading_need(reading, VT_NEED_MACHINE_CODE);
    if (!vt_reading_count(reading, error))
        return false;

    g_autoptr(GPtrArray) functions = vt_reading_functions(reading);
    g_autoptr(vt_disassembler) disassembler = vt_disassembler_new(reading);
    struct tally *all = new_tally("");

    for (guint i = 0; i < functions->len; i++) {
        struct vt_counted_code code = vt_counts_of(reading->counts, functions->pdata[i]);

        for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count;
             insn++) {
            struct vt_assembly assembly;

            vt_classify(disassembler, insn->file, insn->offset, &assembly);

            struct tally *category = add_to_part(all, assembly.category, insn->cost);

            add_to_part(category, assembly.mnemonic, insn->cost);
            category->loads += assembly.loads * insn->cost.instructions;
            category->stores += assembly.stores * insn->cost.instructions;
        }
    }
    g_ptr_array_sort_with_data(all->parts, compare_tallies, reading);
    for (guint i = 0; i < all->parts->len; i++) {
        json_object *row = vt_table_add(table);

        if (row)
            set_category(row, reading, all->parts->pdata[i]);
    }
    free_tally(all);
    return true;
}

static void condense(json_object *row)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t i = 0; i < MIN(vt_row_length(row, "mnemonics"), SHOWN_MNEMONICS); i++) {
        const json_object *item = vt_row_item(row, "mnemonics", i);

        g_string_append_printf(text, "%s%s %.0f%%", i ? ", " : "", vt_row_text(item, "mnemonic"),
                               100 * vt_row_real(item, "count") / vt_row_real(row, "instructions"));
    }
    vt_row_set_text(row, "mnemonics", text->str);
}

const struct vt_view vt_mix_view = {
    "mix", "The kinds of instruction that ran", columns, 0, build, .condense = condense};
