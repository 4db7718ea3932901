/* BOLT's fdata: a line for each edge, between offsets from symbols. It has no use for returns. */
#include <inttypes.h>

#include "cli/export/export.h"
#include "decoder/views/counts.h"

/* BOLT numbers the local symbols of one name from 1, in order of address. */
static GPtrArray *name_functions(struct vt_image *image)
{
    size_t count;
    const struct vt_function *functions = vt_image_functions(image, &count);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (size_t i = 0; i < count; i++) {
        const char *symbol = vt_image_function_symbol(image, &functions[i]);
        unsigned number = functions[i].local + GPOINTER_TO_UINT(g_hash_table_lookup(seen, symbol));

        g_hash_table_insert(seen, (void *)symbol, GUINT_TO_POINTER(number));
        if (!functions[i].named || functions[i].stub)
            g_ptr_array_add(names, NULL);
        else
            g_ptr_array_add(names, functions[i].local ? g_strdup_printf("%s/%u", symbol, number)
                                                      : g_strdup(symbol));
    }
    return names;
}

struct writer {
    FILE *file;
    const struct vt_file *program;
    GPtrArray *names; /* by function */
};

static void put_place(const struct writer *writer, const struct vt_routine *routine,
                      uint64_t offset)
{
    const char *name = routine->function && vt_same_build(routine->file, writer->program)
                           ? writer->names->pdata[routine->function->index]
                           : NULL;
    uint64_t start = name ? vt_image_function_at(routine->file->image, offset).start : 0;

    if (!name) {
        fputs("0 [unknown] 0 ", writer->file);
        return;
    }
    fputs("1 ", writer->file);
    if (start == routine->entry) {
        vt_export_put(writer->file, name, " ");
    } else {
        vt_export_put(writer->file,
                      vt_image_function_symbol(routine->file->image, routine->function), " ");
        fputs(".cold/1", writer->file);
    }
    fprintf(writer->file, " %" PRIx64 " ", offset - start);
}

static void put_edge(const struct writer *writer, const struct vt_routine *routine, uint64_t from,
                     struct vt_destination to)
{
    if (!to.count)
        return;
    put_place(writer, routine, from);
    put_place(writer, to.function->routine, to.offset);
    fprintf(writer->file, "0 %" PRIu64 "\n", to.count);
}

static void put_function(const struct writer *writer, struct vt_counted_code code)
{
    const struct vt_routine *routine = code.function->routine;
    g_autoptr(GHashTable) leaders = g_hash_table_new(NULL, NULL);

    for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count; insn++) {
        g_hash_table_add(leaders, GSIZE_TO_POINTER(insn->target));
        for (uint32_t i = 0; i < insn->destination_count; i++)
            g_hash_table_add(leaders, GSIZE_TO_POINTER(insn->destinations[i].offset));
    }
    for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count; insn++) {
        struct vt_destination next = {code.function, insn->offset + insn->size, insn->not_taken};
        bool runs_on = insn->kind == VT_INSN_PLAIN || insn->kind == VT_INSN_CALL ||
                       insn->kind == VT_INSN_INDIRECT_CALL;

        for (uint32_t i = 0; i < insn->destination_count; i++)
            put_edge(writer, routine, insn->offset, insn->destinations[i]);
        if (runs_on && insn + 1 < code.insns + code.count && insn[1].offset == next.offset &&
            g_hash_table_contains(leaders, GSIZE_TO_POINTER(next.offset)))
            next.count = MIN(insn->cost.instructions, insn[1].cost.instructions);
        put_edge(writer, routine, insn->offset, next);
    }
}

/* BOLT takes a function's count from the calls to it, so those from outside must be there too. */
static void put_outside_calls(const struct writer *writer, struct vt_counts *counts,
                              const struct vt_merged_function *caller)
{
    struct vt_counted_code code = vt_counts_of(counts, caller);

    for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count; insn++)
        for (uint32_t i = 0; i < insn->destination_count; i++)
            if (vt_same_build(insn->destinations[i].function->routine->file, writer->program))
                put_edge(writer, caller->routine, insn->offset, insn->destinations[i]);
}

bool vt_export_bolt(const struct vt_export *export, GError **error)
{
    struct vt_reading *reading = export->reading;

    g_autoptr(GPtrArray) functions = vt_export_program(reading, error);

    if (!functions)
        return false;

    const struct vt_file *program =
        ((struct vt_merged_function *)functions->pdata[0])->routine->file;
    g_autoptr(GPtrArray) names = name_functions(program->image);
    struct writer writer = {export->file, program, names};
    bool any = false;

    for (guint i = 0; i < functions->len; i++) {
        const struct vt_merged_function *function = functions->pdata[i];

        if (function->routine->function && names->pdata[function->routine->function->index]) {
            put_function(&writer, vt_counts_of(reading->counts, function));
            any = true;
        }
    }
    for (guint i = 0; i < reading->functions->list->len; i++) {
        const struct vt_merged_function *function = reading->functions->list->pdata[i];

        if (!vt_same_build(function->routine->file, program))
            put_outside_calls(&writer, reading->counts, function);
    }
    return any ||
           vt_fail(error, VT_ERROR_FAILED,
                   "%s has no symbols, and BOLT needs them: record a build that is not stripped",
                   program->name);
}
