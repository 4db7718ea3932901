#include "collector/bpf/hot.h"

#include <math.h>

#include "collector/process.h"

/* After this many ticks, all heat and turns are halved, so that a new phase soon takes over. */
#define HALF_LIFE 2000

struct vt_hot {
    const struct vt_family *family;
    GArray *clocks;        /* struct vt_attachment */
    GHashTable *functions; /* to struct vt_hot_function */
    uint64_t ticks;
};

struct vt_hot *vt_hot_new(struct vt_bpf *bpf, const struct vt_family *family)
{
    struct vt_hot *hot = g_new(struct vt_hot, 1);

    *hot = (struct vt_hot){family, g_array_new(FALSE, FALSE, sizeof(struct vt_attachment)),
                           g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    for (guint i = 0; i < family->members->len; i++) {
        g_autoptr(GArray) tids =
            vt_process_threads(((struct vt_relative *)family->members->pdata[i])->pid);

        for (guint j = 0; j < tids->len; j++) {
            struct vt_attachment clock = vt_bpf_watch_thread(bpf, g_array_index(tids, pid_t, j));

            g_array_append_val(hot->clocks, clock);
        }
    }
    return hot;
}

void vt_hot_free(struct vt_hot *hot)
{
    for (guint i = 0; i < hot->clocks->len; i++)
        vt_attachment_close(&g_array_index(hot->clocks, struct vt_attachment, i));
    g_array_unref(hot->clocks);
    g_hash_table_unref(hot->functions);
    g_free(hot);
}

static gboolean cool(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *data)
{
    struct vt_hot_function *entry = value;

    entry->heat /= 2;
    entry->turns /= 2;
    return entry->heat < 1;
}

void vt_hot_tick(struct vt_hot *hot, pid_t pid, uint64_t address)
{
    const struct vt_code_range *range = vt_family_locate(hot->family, pid, address);

    if (++hot->ticks % HALF_LIFE == 0)
        g_hash_table_foreach_remove(hot->functions, cool, NULL);
    if (!range || !vt_image_has_dwarf(range->file->image))
        return;

    const struct vt_function *function =
        vt_image_function_at(range->file->image, address - range->start + range->file_offset)
            .function;
    struct vt_hot_function *entry = g_hash_table_lookup(hot->functions, function);

    if (!function || function->stub)
        return;
    if (!entry) {
        entry = g_memdup2(&(struct vt_hot_function){range->file, function}, sizeof(*entry));
        g_hash_table_insert(hot->functions, (void *)function, entry);
    }
    entry->pid = pid;
    entry->heat++;
}

static double claim(const struct vt_hot_function *entry)
{
    return sqrt(entry->heat) / (entry->turns + 1);
}

const struct vt_hot_function *vt_hot_next(struct vt_hot *hot)
{
    struct vt_hot_function *best = NULL;
    struct vt_hot_function *entry;
    GHashTableIter iterator;

    for (g_hash_table_iter_init(&iterator, hot->functions);
         g_hash_table_iter_next(&iterator, NULL, (void **)&entry);) {
        if (!best || claim(entry) > claim(best))
            best = entry;
    }
    if (best)
        best->turns++;
    return best;
}
