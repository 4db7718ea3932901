#include "cli/memory/common.h"

#include <inttypes.h>

#include "cli/reading/route.h"
#include "decoder/views/place.h"
#include "lib/image/names.h"

bool vt_reading_has_operands(const struct vt_reading *reading)
{
    for (size_t i = 0; i < reading->input_count; i++)
        if (vt_model_has_operands(reading->inputs[i].model))
            return true;
    return false;
}

bool vt_reading_need_operands(const struct vt_reading *reading, GError **error)
{
    return vt_reading_has_operands(reading) ||
           vt_fail(error, VT_ERROR_FAILED,
                   "%s holds no loads or stores: record with `vtrace record --memory`",
                   reading->inputs->path);
}

void vt_accesses_qualify(const struct vt_accesses *accesses, const struct vt_flow *flow,
                         struct vt_table *table)
{
    table->exact &= !accesses->estimated && !accesses->damaged;
    table->estimated |= accesses->estimated;
    if (accesses->estimated && !flow->estimated)
        vt_table_note(
            table,
            "counts are estimates (~), from windows that hold %.1f%% of the instructions: "
            "record with --memory=full for exact ones",
            100.0 * (double)accesses->window_instructions /
                (double)MAX(flow->cost.instructions, 1));
    if (accesses->damaged)
        vt_table_note(table,
                      "the operands of %" PRIu64 " pieces of trace are damaged, and left out",
                      accesses->damaged);
}

char *vt_line_key(struct vt_reading *reading, const struct vt_data_insn *insn)
{
    struct vt_line line;

    vt_file_line(insn->file, insn->offset, &line);
    return g_strdup_printf("%u %s %" PRIu64, vt_reading_function(reading, insn->routine)->index,
                           line.line ? line.file : "", line.line ?: insn->offset);
}

static char *format_at(const char *function, const struct vt_file *file, uint64_t offset)
{
    struct vt_line line;

    if (vt_file_line(file, offset, &line) && line.line)
        return g_strdup_printf("%s at %s:%u", function, vt_file_name(line.file), line.line);
    return g_strdup_printf("%s at 0x%" PRIx64, function, vt_file_link_address(file, offset));
}

char *vt_format_code(const struct vt_routine *routine, const struct vt_file *file, uint64_t offset)
{
    return format_at(vt_routine_name(routine), file, offset);
}

static char *format_allocation(const struct vt_file *file, uint64_t return_offset)
{
    if (!file)
        return g_strdup("heap");

    const struct vt_function *function =
        file->image ? vt_image_function_at(file->image, return_offset - 1).function : NULL;
    g_autofree char *site =
        format_at(function ? vt_image_function_name(file->image, function) : file->name, file,
                  return_offset - 1);

    return g_strconcat("heap from ", site, NULL);
}

char *vt_format_object(const struct vt_object *object)
{
    switch (object ? object->kind : VT_OBJECT_UNKNOWN) {
    case VT_OBJECT_STACK:
        return g_strdup("stack");
    case VT_OBJECT_GLOBAL:
        return vt_demangle(object->symbol);
    case VT_OBJECT_MODULE:
        return g_strconcat("data of ", object->file->name, NULL);
    case VT_OBJECT_HEAP:
        return format_allocation(object->file, object->offset);
    default:
        return NULL;
    }
}
