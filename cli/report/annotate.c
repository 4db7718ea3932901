#include <string.h>

#include "cli/reading/assembly.h"
#include "cli/reading/route.h"
#include "cli/reading/source.h"
#include "cli/report/paths.h"
#include "cli/report/view.h"
#include "decoder/views/place.h"

/* A longer stretch that never ran is folded in the text. */
#define MAX_IDLE_RUN 6
#define SOURCE_INDENT 24
#define ASSEMBLY_WIDTH 40

static const struct vt_column columns[] = {
    {"share", "share", VT_COLUMN_SHARE},
    {"count", "count", VT_COLUMN_COUNT},
    {"address", "address"},
    {"assembly", "assembly"},
    {"place", "line"},
    {"function"},
    {"file"},
    {"line"},
    {"source"},
    {"inlined"},
    {"time_ns"},
    {"taken"},
    {"not_taken"},
    {"targets"},
    {0},
};

struct annotator {
    struct vt_reading *reading;
    struct vt_table *table;
    struct vt_disassembler *disassembler;
    struct vt_sources *sources;
};

static void set_source(struct annotator *annotator, json_object *row,
                       const struct vt_counted_insn *insn)
{
    struct vt_source_frame frames[VT_MAX_INLINING];
    size_t depth = vt_file_frames(insn->file, insn->offset, frames);
    json_object *inlined = vt_row_add_list(row, "inlined");
    struct vt_line line;

    for (size_t i = depth; i-- > 1;)
        vt_list_add_text(inlined, frames[i - 1].function);
    vt_file_line(insn->file, insn->offset, &line);
    vt_row_set_place(row, line.file, line.line);
    if (!line.file)
        return;

    const struct vt_source_text *text = vt_sources_get(annotator->sources, line.file);

    vt_row_set_text(row, "source", vt_source_line(text, line.line));
    if (text->warning)
        vt_table_note(annotator->table, "%s", text->warning);
}

/* Returns the size of the instruction. */
static unsigned add_insn(struct annotator *annotator, const struct vt_merged_function *function,
                         const struct vt_counted_insn *insn)
{
    json_object *row = vt_table_add(annotator->table);
    struct vt_assembly assembly;

    vt_disassemble(annotator->disassembler, insn->file, insn->offset, &assembly);
    if (!row)
        return assembly.size;
    vt_row_set_text(row, "function", vt_merged_name(function));
    vt_row_set_address(row, "address", vt_file_link_address(insn->file, insn->offset));
    vt_row_set_text(row, "assembly", assembly.text);
    vt_row_set_count(row, "count", insn->cost.instructions);
    vt_row_set_count(row, "time_ns", insn->cost.ns);
    vt_row_set_real(row, "share",
                    (double)vt_reading_rank(annotator->reading, insn->cost) /
                        (double)MAX(vt_reading_rank(annotator->reading, function->self), 1));
    set_source(annotator, row, insn);
    vt_row_set_branch(row, insn);
    if ((insn->kind == VT_INSN_CALL || insn->kind == VT_INSN_JUMP) && insn->destination_count &&
        insn->destinations->function != function)
        vt_row_set_text(row, "callee", vt_merged_name(insn->destinations->function));
    return assembly.size;
}

/* What ran, and between that whatever a sweep finds. */
static void add_part(struct annotator *annotator, struct vt_counted_code code, uint64_t start,
                     uint64_t end)
{
    size_t next = vt_counted_code_find(code, start);

    for (uint64_t at = start; at < end || (next < code.count && code.insns[next].offset < end);) {
        if (next < code.count && code.insns[next].offset <= at) {
            add_insn(annotator, code.function, &code.insns[next]);
            at = code.insns[next].offset + code.insns[next].size;
            next++;
        } else {
            at += add_insn(annotator, code.function,
                           &(struct vt_counted_insn){code.function->routine->file, at})
                      ?: end - at;
        }
    }
}

static void add_function(struct annotator *annotator, struct vt_counted_code code)
{
    const struct vt_routine *routine = code.function->routine;
    size_t count = 0;
    const struct vt_function_part *parts =
        routine->function ? vt_image_function_parts(routine->file->image, routine->function, &count)
                          : NULL;

    for (size_t i = 0; i < count; i++)
        add_part(annotator, code, parts[i].start, parts[i].end);
    for (size_t i = 0; !count && i < code.count; i++)
        add_insn(annotator, code.function, &code.insns[i]);
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    g_autoptr(vt_path_values) values = vt_path_values_new(reading);

    vt_reading_need(reading, VT_NEED_MACHINE_CODE);
    if (!vt_reading_count(reading, error))
        return false;

    g_autoptr(GPtrArray) functions = vt_reading_functions(reading);
    g_autoptr(vt_disassembler) disassembler = vt_disassembler_new(reading);
    g_autoptr(vt_sources) sources = vt_sources_new(reading);
    struct annotator annotator = {reading, table, disassembler, sources};
    json_object *heads = vt_row_add_list(table->document, "functions");

    if (!reading->options.function && functions->len > 1) {
        g_ptr_array_set_size(functions, 1);
        vt_table_note(table, "this is the costliest function: --function chooses another");
    }
    for (guint i = 0; i < functions->len; i++) {
        const struct vt_merged_function *function = functions->pdata[i];
        json_object *head = vt_list_add_object(heads);
        size_t first = table->drained + vt_table_length(table);

        add_function(&annotator, vt_counts_of(reading->counts, function));
        vt_row_set_text(head, "function", vt_merged_name(function));
        vt_row_set_text(head, "module", function->routine->file->name);
        vt_row_set_count(head, "calls", function->calls);
        vt_row_set_cost(head, reading, function->self);
        vt_row_set_count(head, "row_count", table->drained + vt_table_length(table) - first);
        vt_function_values_set(values, function, head);
    }
    return true;
}

static void print_head(const struct vt_table *table, const json_object *head, struct vt_out *out)
{
    g_autofree char *calls = vt_table_format(table, head, "calls", VT_COLUMN_COUNT);
    g_autofree char *instructions = vt_table_format(table, head, "instructions", VT_COLUMN_COUNT);
    g_autofree char *share = vt_table_format(table, head, "share", VT_COLUMN_SHARE);

    vt_print(out, VT_STYLE_BOLD, "%s", vt_row_text(head, "function"));
    vt_print(out, VT_STYLE_PLAIN, "   %s, %s %s, %s instructions of its own (%s)\n",
             vt_row_text(head, "module"), calls,
             vt_row_count(head, "calls") == 1 ? "call" : "calls", instructions, share);
    vt_print_values(head, 2, SIZE_MAX, out);
    vt_print(out, VT_STYLE_DIM, "%7s%15s\n", "share", "count");
}

static void print_source(const json_object *row, struct vt_out *out)
{
    const char *source = vt_row_text(row, "source");

    vt_print(out, VT_STYLE_DIM, "%*s%s", SOURCE_INDENT, "", vt_row_text(row, "place"));
    if (*source)
        vt_print(out, VT_STYLE_BOLD, "  %s", source + strspn(source, " "));
    for (size_t i = 0; i < vt_row_length(row, "inlined"); i++)
        vt_print(out, VT_STYLE_DIM, "%s%s",
                 i ? " → " : "  inlined: ", json_object_get_string(vt_row_item(row, "inlined", i)));
    vt_print(out, VT_STYLE_PLAIN, "\n");
}

static void print_insn(const struct vt_table *table, const json_object *row, struct vt_out *out)
{
    bool ran = vt_row_count(row, "count");
    g_autofree char *share = vt_table_format(table, row, "share", VT_COLUMN_SHARE);
    g_autofree char *count = vt_table_format(table, row, "count", VT_COLUMN_COUNT);
    g_autofree char *bias = vt_table_format(table, row, "taken_share", VT_COLUMN_SHARE);
    g_autofree char *targets = vt_format_targets(row);
    const char *callee = vt_row_text(row, "callee");

    vt_print(out, vt_row_real(row, "share") >= 0.02 ? VT_STYLE_BAD : VT_STYLE_PLAIN, "%7s%15s",
             ran ? share : "", ran ? count : "");
    vt_print(out, VT_STYLE_DIM, "    %s  ", vt_row_text(row, "address"));
    vt_print(out, ran ? VT_STYLE_PLAIN : VT_STYLE_DIM, "%-*s",
             *bias || *targets || *callee ? ASSEMBLY_WIDTH : 0, vt_row_text(row, "assembly"));
    vt_print(out, VT_STYLE_VALUE, "%s%s%s%s%s\n", *bias ? "taken " : "", bias, targets,
             *callee ? "→ " : "", callee);
}

static void print_function(const struct vt_table *table, size_t first, size_t end,
                           struct vt_out *out)
{
    const char *place = "";

    for (size_t i = first; i < end; i++) {
        const json_object *row = vt_table_row(table, i);
        size_t idle = 0;

        while (i + idle < end && !vt_row_count(vt_table_row(table, i + idle), "count"))
            idle++;
        if (idle > MAX_IDLE_RUN) {
            vt_print(out, VT_STYLE_DIM, "%*s  ⋮ %zu instructions that never ran\n", SOURCE_INDENT,
                     "", idle);
            i += idle - 1;
            continue;
        }
        if (*vt_row_text(row, "place") && strcmp(place, vt_row_text(row, "place")))
            print_source(row, out);
        place = vt_row_text(row, "place");
        print_insn(table, row, out);
    }
}

static void print(const struct vt_table *table, struct vt_out *out)
{
    for (size_t i = 0, first = 0; first < vt_table_length(table); i++) {
        const json_object *head = vt_row_item(table->document, "functions", i);
        size_t end = first + vt_row_count(head, "row_count");

        if (i)
            vt_print(out, VT_STYLE_PLAIN, "\n");
        print_head(table, head, out);
        print_function(table, first, end, out);
        first = end;
    }
}

const struct vt_view vt_annotate_view = {
    "annotate",     "The source and assembly of --function, with counts, branch bias and values",
    columns,        0,
    build,          print,
    .streams = true};
