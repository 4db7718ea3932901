#include <inttypes.h>

#include "cli/export/export.h"
#include "decoder/views/tree.h"
#include "lib/base/text.h"

struct folder {
    const struct vt_export *export;
    GString *stack;
    GArray *ends;     /* of each frame's name in @stack */
    GPtrArray *names; /* by function */
};

static void write_stack(const struct vt_tree_node *stack, size_t depth, void *data)
{
    struct folder *folder = data;
    const struct vt_reading *reading = folder->export->reading;
    const struct vt_merged_function *function = stack[depth].function;
    void **name = &folder->names->pdata[function->index];
    uint64_t cost = vt_reading_rank(reading, stack[depth].self);

    if (!*name)
        *name = g_strdelimit(vt_text_printable(vt_merged_name(function)), ";", '_');
    g_string_truncate(folder->stack, depth ? g_array_index(folder->ends, gsize, depth - 1) : 0);
    g_string_append(g_string_append(folder->stack, depth ? ";" : ""), *name);
    g_array_set_size(folder->ends, depth);
    g_array_append_val(folder->ends, folder->stack->len);
    if (cost && vt_reading_selects(reading, function->routine)) {
        fwrite(folder->stack->str, 1, folder->stack->len, folder->export->file);
        fprintf(folder->export->file, " %" PRIu64 "\n", cost);
    }
}

bool vt_export_folded(const struct vt_export *export, GError **error)
{
    struct vt_reading *reading = export->reading;
    g_autoptr(GString) stack = g_string_new(NULL);
    g_autoptr(GArray) ends = g_array_new(FALSE, FALSE, sizeof(gsize));
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    vt_reading_need(reading, VT_NEED_CONTEXTS);
    if (!vt_reading_run(reading, error))
        return false;
    g_ptr_array_set_size(names, (int)reading->functions->list->len);
    vt_tree_walk(reading->functions, reading->options.ranking, 1, write_stack,
                 &(struct folder){export, stack, ends, names});
    return true;
}
