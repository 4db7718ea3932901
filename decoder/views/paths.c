#include "decoder/views/paths.h"

#include "lib/base/units.h"

static int compare_copies(const void *left, const void *right, void *functions)
{
    const struct vt_path *a = *(struct vt_path *const *)left, *b = *(struct vt_path *const *)right;
    int order = vt_descending(vt_functions_get(functions, b->routine)->index, vt_functions_get(functions, a->routine)->index)
        ?: vt_descending(a->range_count, b->range_count) ?: vt_descending(a->start, b->start) ?: vt_descending(a->end, b->end)
        ?: a->enters_loop - b->enters_loop;

    for (uint32_t i = 0; !order && i < a->range_count; i++)
        order = vt_descending(b->ranges[i].start, a->ranges[i].start)
                    ?: vt_descending(b->ranges[i].end, a->ranges[i].end);
    return order;
}

static int compare_ranks(const void *left, const void *right, void *ranking)
{
    const struct vt_merged_path *a = left, *b = right;
    enum vt_ranking by = *(enum vt_ranking *)ranking;

    return vt_descending(vt_cost_by(a->cost, by), vt_cost_by(b->cost, by));
}

static void estimate_time(struct vt_merged_path *merged, struct vt_counted_code code)
{
    const struct vt_path *path = merged->copies[0];
    double ns = 0, wait_ns = 0;

    for (const struct vt_range *range = path->ranges; range < path->ranges + path->range_count;
         range++) {
        for (size_t i = vt_counted_code_find(code, range->start);
             i < code.count && code.insns[i].offset < range->end; i++) {
            struct vt_cost cost = code.insns[i].cost;

            ns += (double)cost.ns / (double)cost.instructions;
            wait_ns += (double)cost.wait_ns / (double)cost.instructions;
        }
    }
    merged->cost.ns = vt_whole(ns * (double)merged->count);
    merged->cost.wait_ns = vt_whole(wait_ns * (double)merged->count);
}

struct vt_merged_paths *vt_merged_paths_new(struct vt_functions *functions,
                                            struct vt_counts *counts, enum vt_ranking ranking)
{
    struct vt_merged_paths *paths = g_new(struct vt_merged_paths, 1);
    bool merging = functions->flows->len > 1;

    paths->list = g_array_new(FALSE, FALSE, sizeof(struct vt_merged_path));
    paths->copies = g_ptr_array_new();
    for (guint i = 0; i < functions->flows->len; i++)
        g_ptr_array_extend(paths->copies, ((struct vt_flow *)functions->flows->pdata[i])->paths,
                           NULL, NULL);
    if (merging)
        g_ptr_array_sort_with_data(paths->copies, compare_copies, functions);

    const struct vt_path *const *copies = (const struct vt_path *const *)paths->copies->pdata;

    for (guint i = 0; i < paths->copies->len;) {
        struct vt_merged_path merged = {vt_functions_get(functions, copies[i]->routine),
                                        &copies[i]};

        do {
            merged.count += copies[i++]->count;
            merged.copy_count++;
        } while (merging && i < paths->copies->len &&
                 !compare_copies(merged.copies, &copies[i], functions));
        merged.cost.instructions = merged.count * merged.copies[0]->instructions;
        if (counts)
            estimate_time(&merged, vt_counts_of(counts, merged.function));
        if (merged.count)
            g_array_append_val(paths->list, merged);
    }
    g_array_sort_with_data(paths->list, compare_ranks, &ranking);
    return paths;
}

void vt_merged_paths_free(struct vt_merged_paths *paths)
{
    g_array_unref(paths->list);
    g_ptr_array_unref(paths->copies);
    g_free(paths);
}
