#include "collector/soft/pages.h"

#include "lib/base/units.h"

struct page {
    uint64_t address;
    uint64_t replaced_ns;
    GPtrArray *groups;
    uint64_t recorded[VT_PAGE_SIZE / 64]; /* a bit for each byte that a code record gave */
    bool reused;                          /* some bytes that it recorded have been forgotten */
    uint8_t bytes[VT_PAGE_SIZE];
};

struct vt_pages {
    struct vt_cache *cache;
    struct vt_writer *writer;
    uint32_t space;
    GTree *pages;
    GArray *maps; /* the range of every map record so far */
};

static int compare_addresses(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    return (a > b) - (a < b);
}

static void page_free(void *data)
{
    struct page *page = data;

    g_ptr_array_unref(page->groups);
    g_free(page);
}

struct vt_pages *vt_pages_new(struct vt_cache *cache, struct vt_writer *writer, uint32_t space)
{
    struct vt_pages *pages = g_new(struct vt_pages, 1);

    *pages = (struct vt_pages){cache, writer, space,
                               g_tree_new_full(compare_addresses, NULL, NULL, page_free),
                               g_array_new(FALSE, FALSE, sizeof(struct vt_range))};
    return pages;
}

void vt_pages_free(struct vt_pages *pages)
{
    g_tree_unref(pages->pages);
    g_array_unref(pages->maps);
    g_free(pages);
}

static struct page *page_at(struct vt_pages *pages, uint64_t address)
{
    uint64_t start = address & -VT_PAGE_SIZE;
    struct page *page = g_tree_lookup(pages->pages, (void *)start);

    if (!page) {
        page = g_new0(struct page, 1);
        page->address = start;
        page->groups = g_ptr_array_new();
        g_tree_insert(pages->pages, (void *)start, page);
    }
    return page;
}

/* The first known page that ends after @address, if it starts before @end. */
static struct page *next_page(struct vt_pages *pages, uint64_t address, uint64_t end)
{
    GTreeNode *node = g_tree_lower_bound(pages->pages, (void *)(address & -VT_PAGE_SIZE));
    struct page *page = node ? g_tree_node_value(node) : NULL;

    return page && page->address < end ? page : NULL;
}

#define FOR_EACH_PAGE(page, pages, range)                                                          \
    for (struct page *page = next_page(pages, (range).start, (range).end); page;                   \
         page = next_page(pages, page->address + VT_PAGE_SIZE, (range).end))

void vt_pages_drop(struct vt_pages *pages, struct vt_range range)
{
    FOR_EACH_PAGE(page, pages, range)
    {
        for (guint i = page->groups->len; i--;) {
            struct vt_group *group = page->groups->pdata[i];

            if (!group->dead && vt_ranges_overlap(group->range, range))
                vt_cache_drop_group(pages->cache, group);
            if (group->dead)
                g_ptr_array_remove_index_fast(page->groups, i);
        }
    }
}

void vt_pages_forget(struct vt_pages *pages, struct vt_range range)
{
    vt_pages_drop(pages, range);
    FOR_EACH_PAGE(page, pages, range)
    {
        uint64_t end = MIN(range.end - page->address, VT_PAGE_SIZE);

        for (uint64_t at = MAX(range.start, page->address) - page->address; at < end; at++)
            page->recorded[at / 64] &= ~(1ULL << at % 64);
        page->reused = true;
    }
}

static bool was_mapped(const struct vt_pages *pages, struct vt_range range)
{
    for (guint i = 0; i < pages->maps->len; i++)
        if (vt_ranges_overlap(g_array_index(pages->maps, struct vt_range, i), range))
            return true;
    return false;
}

bool vt_pages_mapped(struct vt_pages *pages, struct vt_range range)
{
    bool replaces = was_mapped(pages, range);

    vt_pages_drop(pages, range);
    FOR_EACH_PAGE(page, pages, range)
    {
        memset(page->recorded, 0, sizeof(page->recorded));
        replaces = true;
    }
    g_array_append_val(pages->maps, range);
    return replaces;
}

/* How the recording differs from @bytes at @range. */
struct difference {
    bool unknown;
    struct vt_range changed;
};

static struct difference compare(struct vt_pages *pages, struct vt_range range,
                                 const uint8_t *bytes, const uint8_t *mapped)
{
    struct difference difference = {0};
    struct page *page = NULL;

    for (uint64_t address = range.start; address < range.end; address++) {
        size_t at = address % VT_PAGE_SIZE, index = address - range.start;

        page = page && at ? page : page_at(pages, address);

        bool recorded = page->recorded[at / 64] >> at % 64 & 1;

        if (!recorded && !mapped) {
            difference.unknown = true;
        } else if (bytes[index] != (recorded ? page->bytes[at] : mapped[index])) {
            difference.changed.start = difference.changed.end ? difference.changed.start : address;
            difference.changed.end = address + 1;
        }
    }
    return difference;
}

static void record(struct vt_pages *pages, struct vt_range range, const uint8_t *bytes,
                   bool replaces)
{
    struct vt_code_record record = {vt_now_ns(), range.start, pages->space};

    vt_writer_record(pages->writer, VT_RECORD_CODE, &record, sizeof(record), bytes,
                     range.end - range.start);
    FOR_EACH_PAGE(page, pages, range)
    {
        uint64_t end = MIN(range.end, page->address + VT_PAGE_SIZE);

        for (uint64_t address = MAX(range.start, page->address); address < end; address++) {
            size_t at = address % VT_PAGE_SIZE;

            page->recorded[at / 64] |= 1ULL << at % 64;
            page->bytes[at] = bytes[address - range.start];
        }
        if (replaces || page->reused)
            page->replaced_ns = record.time_ns;
    }
}

uint64_t vt_pages_pin(struct vt_pages *pages, struct vt_group *group, const uint8_t *bytes,
                      const uint8_t *mapped)
{
    struct difference difference = compare(pages, group->range, bytes, mapped);
    uint64_t replaced_ns = 0;

    if (difference.changed.end)
        vt_pages_drop(pages, difference.changed);
    if (difference.changed.end || difference.unknown)
        record(pages, group->range, bytes,
               difference.changed.end || was_mapped(pages, group->range));
    FOR_EACH_PAGE(page, pages, group->range)
    {
        g_ptr_array_add(page->groups, group);
        replaced_ns = MAX(replaced_ns, page->replaced_ns);
    }
    return replaced_ns;
}
