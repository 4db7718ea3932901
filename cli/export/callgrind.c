/*
 * Callgrind's format, with a cost for each instruction. The stacks give what each callee cost its
 * caller; where the caller calls it from several places, that is divided by their numbers of calls.
 */
#include <inttypes.h>

#include "cli/export/export.h"
#include "decoder/views/counts.h"
#include "decoder/views/place.h"
#include "decoder/views/tree.h"
#include "lib/base/units.h"

#define UNKNOWN_FILE "???"

struct arc {
    const struct vt_merged_function *callee;
    uint64_t calls;
    struct vt_cost cost;
};

struct writer {
    FILE *file;
    GHashTable **arcs; /* by caller: each `struct arc`, by callee */
    bool timed;
};

static void add_arc(const struct vt_tree_node *stack, size_t depth, void *data)
{
    if (!depth)
        return;

    GHashTable **arcs = &((struct writer *)data)->arcs[stack[depth - 1].function->index];
    const struct vt_tree_node *node = &stack[depth];

    if (!*arcs)
        *arcs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    if (!g_hash_table_contains(*arcs, node->function))
        g_hash_table_insert(*arcs, (void *)node->function,
                            g_memdup2(&(struct arc){node->function}, sizeof(struct arc)));

    struct arc *arc = g_hash_table_lookup(*arcs, node->function);

    arc->calls += node->calls;
    vt_cost_accumulate(&arc->cost, node->total);
}

/* A name that starts with a bracket would be read as the number of an earlier one. */
static void put_name(const struct writer *writer, const char *key, const char *name)
{
    fprintf(writer->file, "%s=%s", key, *name == '(' ? "_" : "");
    vt_export_put(writer->file, name, "");
    fputc('\n', writer->file);
}

/* Returns its source file. */
static const char *put_function(const struct writer *writer,
                                const struct vt_merged_function *function, bool is_callee)
{
    const struct vt_routine *routine = function->routine;
    const char *file = vt_file_outer_frame(routine->file, routine->entry).file ?: UNKNOWN_FILE;

    put_name(writer, is_callee ? "cob" : "ob",
             routine->file->image ? vt_image_path(routine->file->image) : routine->file->name);
    put_name(writer, is_callee ? "cfi" : "fl", file);
    put_name(writer, is_callee ? "cfn" : "fn", vt_routine_name(routine));
    return file;
}

static void put_cost(const struct writer *writer, const struct vt_counted_insn *insn, uint32_t line,
                     struct vt_cost cost)
{
    fprintf(writer->file,
            writer->timed ? "0x%" PRIx64 " %u %" PRIu64 " %" PRIu64 " %" PRIu64 "\n"
                          : "0x%" PRIx64 " %u %" PRIu64 "\n",
            vt_file_link_address(insn->file, insn->offset), line, cost.instructions, cost.ns,
            cost.wait_ns);
}

/* Writes @calls of what is left of @arc, and takes them off it. */
static void put_calls(const struct writer *writer, const struct vt_counted_insn *site,
                      uint32_t line, struct arc *arc, uint64_t calls)
{
    const struct vt_routine *callee = arc->callee->routine;
    double share = calls < arc->calls ? (double)calls / (double)arc->calls : 1;
    struct vt_cost cost = {vt_whole((double)arc->cost.instructions * share),
                           vt_whole((double)arc->cost.ns * share),
                           vt_whole((double)arc->cost.wait_ns * share)};

    if (!arc->cost.instructions)
        return;
    put_function(writer, arc->callee, true);
    /* To the readers, no calls would mean that the cost is the caller's own. */
    fprintf(writer->file, "calls=%" PRIu64 " 0x%" PRIx64 " %u\n", MAX(MIN(calls, arc->calls), 1),
            vt_file_link_address(callee->file, callee->entry),
            vt_file_outer_frame(callee->file, callee->entry).line);
    put_cost(writer, site, line, cost);
    arc->calls -= MIN(calls, arc->calls);
    arc->cost = share < 1
                    ? (struct vt_cost){arc->cost.instructions - cost.instructions,
                                       arc->cost.ns - cost.ns, arc->cost.wait_ns - cost.wait_ns}
                    : (struct vt_cost){0};
}

/* A PLT stub is entered by the call, and then replaced by the function that it jumps to. */
static void put_site(const struct writer *writer, struct vt_counts *counts, GHashTable *arcs,
                     const struct vt_counted_insn *site, uint32_t line)
{
    for (const struct vt_destination *to = site->destinations;
         to < site->destinations + site->destination_count; to++) {
        struct arc *arc = g_hash_table_lookup(arcs, to->function);
        const struct vt_routine *routine = to->function->routine;

        if (!arc || to->offset != routine->entry)
            continue;
        put_calls(writer, site, line, arc, to->count);
        if (!routine->function || !routine->function->stub)
            continue;

        struct vt_counted_code stub = vt_counts_of(counts, to->function);

        for (size_t i = 0; i < stub.count; i++) {
            arc = stub.insns[i].destination_count
                      ? g_hash_table_lookup(arcs, stub.insns[i].destinations->function)
                      : NULL;
            if (arc && arc->callee != to->function && stub.insns[i].kind == VT_INSN_INDIRECT_JUMP)
                put_calls(writer, site, line, arc, to->count);
        }
    }
}

static int compare_arcs(const void *a, const void *b)
{
    return vt_descending(((const struct arc *)b)->callee->index,
                         ((const struct arc *)a)->callee->index);
}

static void put_code(const struct writer *writer, struct vt_counts *counts,
                     struct vt_counted_code code)
{
    GHashTable *arcs = writer->arcs[code.function->index];
    const struct vt_routine *routine = code.function->routine;
    const char *own = put_function(writer, code.function, false), *file = own;

    for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count; insn++) {
        struct vt_line line;

        if (vt_file_line(insn->file, insn->offset, &line) && line.file != file)
            put_name(writer, "fi", file = line.file);
        put_cost(writer, insn, line.line, insn->cost);
        if (arcs)
            put_site(writer, counts, arcs, insn, line.line);
    }
    if (file != own)
        put_name(writer, "fe", own);

    /* What no instruction called: signal handlers, and calls from before the trace. */
    g_autoptr(GList) rest = arcs ? g_list_sort(g_hash_table_get_values(arcs), compare_arcs) : NULL;

    for (const GList *link = rest; link; link = link->next)
        put_calls(writer, &(struct vt_counted_insn){routine->file, routine->entry}, 0, link->data,
                  UINT64_MAX);
    fputc('\n', writer->file);
}

static void put_header(const struct writer *writer, const struct vt_reading *reading)
{
    g_autoptr(vt_table) notes = vt_table_new("", NULL, 0);

    vt_reading_qualify(reading, notes);
    vt_reading_qualify_times(reading, notes);
    fputs("# callgrind format\nversion: 1\ncreator: vtrace " VT_VERSION "\ncmd: ", writer->file);
    vt_export_put(writer->file,
                  vt_model_property(reading->inputs->model, "command") ?: reading->inputs->path,
                  "");
    for (size_t i = 0; i < vt_row_length(notes->document, "notes"); i++)
        fprintf(writer->file, "\ndesc: Note: %s",
                json_object_get_string(vt_row_item(notes->document, "notes", i)));
    fprintf(writer->file, "\npositions: instr line\nevents: Ir%s\nsummary: %" PRIu64,
            writer->timed ? " WallNs WaitNs" : "", reading->cost.instructions);
    if (writer->timed)
        fprintf(writer->file, " %" PRIu64 " %" PRIu64, reading->cost.ns, reading->cost.wait_ns);
    fputs("\n\n", writer->file);
}

bool vt_export_callgrind(const struct vt_export *export, GError **error)
{
    struct vt_reading *reading = export->reading;

    vt_reading_need(reading, VT_NEED_CONTEXTS);
    if (!vt_reading_count(reading, error))
        return false;

    g_autoptr(GPtrArray) functions = vt_reading_functions(reading);
    guint count = reading->functions->list->len;
    g_autofree GHashTable **arcs = g_new0(GHashTable *, count);
    struct writer writer = {export->file, arcs, reading->cost.ns};

    vt_tree_walk(reading->functions, VT_BY_INSTRUCTIONS, 1, add_arc, &writer);
    put_header(&writer, reading);
    for (guint i = 0; i < functions->len; i++)
        put_code(&writer, reading->counts, vt_counts_of(reading->counts, functions->pdata[i]));
    for (guint i = 0; i < count; i++)
        g_clear_pointer(&arcs[i], g_hash_table_destroy);
    return true;
}
