#include "decoder/views/histogram.h"

#define SIGNIFICANT_BITS 12

void vt_histogram_add(struct vt_histogram *histogram, uint64_t value)
{
    unsigned dropped = MAX(g_bit_storage(value), SIGNIFICANT_BITS) - SIGNIFICANT_BITS;
    void *key = GSIZE_TO_POINTER(value >> dropped << dropped);

    if (!histogram->counts)
        histogram->counts = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    uint64_t *count = g_hash_table_lookup(histogram->counts, key);

    if (!count) {
        count = g_new0(uint64_t, 1);
        g_hash_table_insert(histogram->counts, key, count);
    }
    ++*count;
    histogram->total++;
    histogram->max = MAX(histogram->max, value);
}

void vt_histogram_clear(struct vt_histogram *histogram)
{
    g_clear_pointer(&histogram->counts, g_hash_table_destroy);
}

static int compare_keys(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

uint64_t vt_histogram_percentile(const struct vt_histogram *histogram, unsigned percent)
{
    g_autoptr(GList) keys =
        histogram->total ? g_list_sort(g_hash_table_get_keys(histogram->counts), compare_keys)
                         : NULL;
    uint64_t seen = 0;

    for (const GList *key = keys; key && key->next; key = key->next) {
        seen += *(uint64_t *)g_hash_table_lookup(histogram->counts, key->data);
        if (seen * 100 >= histogram->total * percent)
            return GPOINTER_TO_SIZE(key->data);
    }
    return histogram->max;
}
