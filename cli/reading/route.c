#include "cli/reading/route.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "decoder/views/place.h"

/* A longer route loses its middle. */
#define MAX_SHOWN_STEPS 13
#define MAX_SHOWN_TARGETS 3

const char *vt_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

GArray *vt_path_steps(const struct vt_path *path)
{
    GArray *steps = g_array_new(FALSE, FALSE, sizeof(struct vt_step));
    struct vt_step last = {0};

    for (const struct vt_range *range = path->ranges; range < path->ranges + path->range_count;
         range++) {
        struct vt_line line;

        for (uint64_t at = range->start; at < range->end && vt_file_line(range->file, at, &line);
             at = MAX(line.end, at + 1)) {
            struct vt_source_frame frame = vt_file_outer_frame(range->file, at);
            struct vt_step step = {frame.file ?: line.file, frame.file ? frame.line : line.line};

            if (!step.line || (step.line == last.line && step.file == last.file))
                continue;
            last = step;
            g_array_append_val(steps, step);
        }
    }
    return steps;
}

/* The compiler interleaves neighbouring lines, so each is shown only where it first comes. */
static void add_lines(GPtrArray *words, const GArray *steps)
{
    const struct vt_step *all = (const struct vt_step *)steps->data;
    const char *file = NULL;

    for (guint i = 0; i < steps->len; i++) {
        guint first = 0;

        while (all[first].line != all[i].line || all[first].file != all[i].file)
            first++;
        if (first < i)
            continue;
        g_ptr_array_add(words, g_strdup_printf("%s%s%u",
                                               all[i].file == file ? "" : vt_file_name(all[i].file),
                                               all[i].file == file ? "" : ":", all[i].line));
        file = all[i].file;
    }
}

static void add_addresses(GPtrArray *words, const struct vt_path *path)
{
    for (const struct vt_range *range = path->ranges; range < path->ranges + path->range_count;
         range++)
        g_ptr_array_add(
            words, g_strdup_printf("0x%" PRIx64, vt_file_link_address(range->file, range->start)));
}

static char *format_route(const struct vt_path *path, const GArray *steps)
{
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
    GString *route = g_string_new(NULL);
    guint most = steps->len ? MAX_SHOWN_STEPS : MAX_SHOWN_STEPS / 2;

    if (steps->len)
        add_lines(words, steps);
    else
        add_addresses(words, path);
    for (guint i = 0; i < words->len; i++) {
        g_string_append(route, i ? " → " : "");
        if (words->len > most && i == most / 2) {
            g_string_append_printf(route, "(%u more)", words->len - most + 1);
            i += words->len - most;
        } else {
            g_string_append(route, words->pdata[i]);
        }
    }
    return g_string_free(route, FALSE);
}

char *vt_path_route(const struct vt_path *path)
{
    g_autoptr(GArray) steps = vt_path_steps(path);

    return format_route(path, steps);
}

char *vt_route_with_end(const struct vt_path *path, const GArray *steps)
{
    static const char *const marks[] = {
        [VT_PATH_TO_RETURN] = "", [VT_PATH_TO_BACK_EDGE] = " ↺", [VT_PATH_CUT] = " (cut)"};
    g_autofree char *route = format_route(path, steps);

    return g_strconcat(path->start == VT_PATH_FROM_MIDDLE ? "… " : "", route, marks[path->end],
                       NULL);
}

void vt_list_add_lines(json_object *list, const GArray *steps)
{
    for (guint i = 0; i < steps->len; i++)
        vt_list_add_count(list, g_array_index(steps, struct vt_step, i).line);
}

void vt_row_set_place(json_object *row, const char *file, uint32_t line)
{
    g_autofree char *place =
        file && line ? g_strdup_printf("%s:%u", vt_file_name(file), line) : NULL;

    vt_row_set_text(row, "file", place ? file : NULL);
    vt_row_set(row, "line", place ? json_object_new_uint64(line) : NULL);
    vt_row_set_text(row, "place", place);
}

void vt_row_set_stack(json_object *row, const char *field, const struct vt_context *context)
{
    json_object *stack = vt_row_add_list(row, field);
    g_autoptr(GPtrArray) routines = g_ptr_array_new();

    for (; context && context->routine; context = context->parent)
        g_ptr_array_add(routines, (void *)context->routine);
    for (guint i = routines->len; i--;)
        vt_list_add_text(stack, vt_routine_name(routines->pdata[i]));
}

char *vt_code_label(const struct vt_routine *routine, uint64_t offset)
{
    const char *name = vt_routine_name(routine);

    if (offset == routine->entry)
        return g_strdup(name);
    /* Code with no symbol is named by its address already. */
    if (!routine->symbol && !(routine->function && routine->function->named))
        return g_strdup_printf("%s+0x%" PRIx64, routine->file->name,
                               vt_file_link_address(routine->file, offset));
    return offset > routine->entry
               ? g_strdup_printf("%s+0x%" PRIx64, name, offset - routine->entry)
               : g_strdup_printf("%s-0x%" PRIx64, name, routine->entry - offset);
}

void vt_row_set_code(json_object *row, const struct vt_routine *routine, const struct vt_file *file,
                     uint64_t offset)
{
    struct vt_line line;

    vt_file_line(file, offset, &line);
    vt_row_set_text(row, "function", vt_routine_name(routine));
    vt_row_set_address(row, "address", vt_file_link_address(file, offset));
    vt_row_set_place(row, line.file, line.line);
    if (!*vt_row_text(row, "place"))
        vt_row_set_address(row, "place", vt_file_link_address(file, offset));
}

/* A rotated loop starts in its body, and then the branch that leads there has the line of its `for`
 * or `while`.
 */
static struct vt_source_frame loop_statement(const struct vt_loop *loop,
                                             struct vt_counted_code code)
{
    struct vt_source_frame best[VT_MAX_INLINING], frames[VT_MAX_INLINING];
    size_t depth = vt_file_frames(loop->file, loop->header, best);

    for (size_t i = 0; depth && i < code.count; i++) {
        const struct vt_counted_insn *insn = &code.insns[i];
        bool leads_there = insn->target == loop->header
                               ? insn->offset >= loop->header
                               : insn->not_taken && insn->offset + insn->size == loop->header;
        size_t count = leads_there ? vt_file_frames(loop->file, insn->offset, frames) : 0;

        if (count && (count < depth || (count == depth && frames->file == best->file &&
                                        frames->line < best->line))) {
            *best = *frames;
            depth = count;
        }
    }
    return depth ? *best : (struct vt_source_frame){0};
}

void vt_row_set_loop(json_object *row, struct vt_reading *reading, const struct vt_loop *loop)
{
    vt_row_set_code(row, loop->routine, loop->file, loop->header);
    if (!vt_file_has_source(loop->file))
        return;

    struct vt_source_frame statement = loop_statement(
        loop, vt_counts_of(reading->counts, vt_reading_function(reading, loop->routine)));

    if (statement.file && statement.line)
        vt_row_set_place(row, statement.file, statement.line);
}

void vt_row_set_branch(json_object *row, const struct vt_counted_insn *insn)
{
    bool conditional = insn->kind == VT_INSN_BRANCH;

    if (!vt_insn_chooses(insn))
        return;
    vt_row_set_count(row, "taken", insn->taken);
    vt_row_set_count(row, "not_taken", insn->not_taken);
    vt_row_set_real(row, "taken_share",
                    conditional ? (double)insn->taken / (double)(insn->taken + insn->not_taken)
                                : NAN);

    json_object *targets = vt_row_add_list(row, "targets");

    for (uint32_t i = 0; !conditional && i < insn->destination_count; i++) {
        const struct vt_destination *to = &insn->destinations[i];
        g_autofree char *label = vt_code_label(to->function->routine, to->offset);
        json_object *target = vt_list_add_object(targets);

        vt_row_set_text(target, "target", label);
        vt_row_set_address(target, "address",
                           vt_file_link_address(to->function->routine->file, to->offset));
        vt_row_set_count(target, "count", to->count);
    }
}

char *vt_format_targets(const json_object *row)
{
    GString *text = g_string_new(NULL);
    size_t count = vt_row_length(row, "targets");

    for (size_t i = 0; i < MIN(count, MAX_SHOWN_TARGETS); i++) {
        const json_object *target = vt_row_item(row, "targets", i);

        g_string_append_printf(text, "%s%s %.0f%%", i ? ", " : "→ ", vt_row_text(target, "target"),
                               100 * vt_row_real(target, "count") / vt_row_real(row, "taken"));
    }
    if (count > MAX_SHOWN_TARGETS)
        g_string_append_printf(text, " and %zu more", count - MAX_SHOWN_TARGETS);
    return g_string_free(text, FALSE);
}
