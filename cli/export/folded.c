#include <inttypes.h>

#include "cli/export/export.h"
#include "decoder/views/tree.h"
#include "lib/base/text.h"

struct folder {
    const struct vt_export *export;
    GPtrArray *names; /* by function */
};

static void write_stack(const struct vt_tree_node *stack, size_t depth, void *data)
{
    const struct folder *folder = data;
    const struct vt_reading *reading = folder->export->reading;
    const struct vt_merged_function *function = stack[depth].function;
    void **names = folder->names->pdata;
    uint64_t cost = vt_reading_rank(reading, stack[depth].self);

    if (!names[function->index])
        names[function->index] =
            g_strdelimit(vt_text_printable(vt_merged_name(function)), ";", '_');
    if (!cost || !vt_reading_selects(reading, function->routine))
        return;
    for (size_t i = 0; i <= depth; i = vt_stack_next(i, depth)) {
        fputs_unlocked(names[stack[i].function->index], folder->export->file);
        fputc_unlocked(i < depth ? ';' : ' ', folder->export->file);
    }
    fprintf(folder->export->file, "%" PRIu64 "\n", cost);
}

bool vt_export_folded(const struct vt_export *export, GError **error)
{
    struct vt_reading *reading = export->reading;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    vt_reading_need(reading, VT_NEED_CONTEXTS);
    if (!vt_reading_run(reading, error))
        return false;
    g_ptr_array_set_size(names, (int)reading->functions->list->len);
    vt_tree_walk(reading->functions, reading->options.ranking, 1, write_stack,
                 &(struct folder){export, names});
    return true;
}
