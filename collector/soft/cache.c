#include "collector/soft/cache.h"

#include <sys/mman.h>

#include "collector/soft/stubs.h"

/* Far more than one unit of VT_UNIT_MAX_INSTRUCTIONS can take. */
#define RESERVED_CODE (8 << 20)
#define RESERVED_WORDS (128 << 10)
#define RESERVED_MARKS (512 << 10)
#define MAX_MARKS (16 << 20)
#define SMALL_TABLE_SIZE (1 << 20)
#define LABELS_PER_BLOCK 256
#define EFFECT_BLOCK_SIZE (64 << 10)
#define WATCH_ALL (1U << 31)

struct link {
    struct vt_group *from;
    uint32_t displacement;
    uint32_t next : 30;
    uint32_t kind : 2;
};

static void group_free(void *data)
{
    struct vt_group *group = data;

    g_ptr_array_unref(group->labels);
    g_array_unref(group->return_checks);
    g_free(group->bytes);
    g_free(group);
}

static void set_listed(struct vt_cache *cache, bool second, uint16_t slot, uint32_t entry)
{
    cache->listed[second][slot] = entry;
    __atomic_store_n(&cache->shared->lookup[second][slot], entry, __ATOMIC_RELEASE);
}

static void start_lookup(struct vt_cache *cache)
{
    vt_stub_lookup(cache);
    cache->shared->lookup_resume[cache->second] = cache->lookup[cache->second];
    for (uint32_t slot = 0; slot < VT_LOOKUP_SLOTS; slot++)
        set_listed(cache, cache->second, slot, cache->lookup_miss);
}

/* Zeroed. Only a large program gets past its start, and then gains much from huge pages. */
static void *table_new(size_t size)
{
    uint8_t *table = mmap(NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (table == MAP_FAILED)
        g_error("cannot allocate %zu bytes", size);
    madvise(table + SMALL_TABLE_SIZE, size - SMALL_TABLE_SIZE, MADV_HUGEPAGE);
    return table;
}

struct vt_cache *vt_cache_new(struct vt_shared *shared)
{
    struct vt_cache *cache = g_new0(struct vt_cache, 1);

    cache->shared = shared;
    cache->code =
        (struct vt_asm){shared->code, -(int32_t)(VT_AREA_SPAN + offsetof(struct vt_shared, code))};
    cache->words = table_new(VT_MAX_WORDS * sizeof(*cache->words));
    cache->spots = g_new0(struct vt_spot, VT_MAX_WORDS);
    cache->effects = g_new0(const struct vt_effect *, VT_MAX_WORDS);
    cache->effect_blocks = g_ptr_array_new_with_free_func(g_free);
    cache->marks = table_new(MAX_MARKS * sizeof(*cache->marks));
    cache->labels = g_hash_table_new(NULL, NULL);
    cache->label_blocks = g_ptr_array_new_with_free_func(g_free);
    cache->links = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct link)), 1);
    cache->unclaimed = g_array_new(FALSE, FALSE, sizeof(struct vt_body));
    cache->groups = g_ptr_array_new_with_free_func(group_free);
    cache->probes = g_hash_table_new(NULL, NULL);
    cache->plans =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    cache->quick_jumps = g_array_new(FALSE, FALSE, sizeof(struct vt_quick_jump));

    memcpy(shared->runtime, vt_runtime_image, vt_runtime_image_end - vt_runtime_image);
    vt_stub_shared(cache);
    start_lookup(cache);
    return cache;
}

void vt_cache_allow(struct vt_cache *cache, enum vt_second kind)
{
    cache->second_kind = kind;
    cache->second = true;
    start_lookup(cache);
}

void vt_cache_free(struct vt_cache *cache)
{
    munmap(cache->words, VT_MAX_WORDS * sizeof(*cache->words));
    g_free(cache->schedule);
    g_free(cache->spots);
    g_free(cache->effects);
    g_ptr_array_unref(cache->effect_blocks);
    munmap(cache->marks, MAX_MARKS * sizeof(*cache->marks));
    g_hash_table_unref(cache->labels);
    g_ptr_array_unref(cache->label_blocks);
    g_array_unref(cache->links);
    g_array_unref(cache->unclaimed);
    g_ptr_array_unref(cache->groups);
    g_hash_table_unref(cache->probes);
    g_hash_table_unref(cache->plans);
    g_array_unref(cache->quick_jumps);
    g_free(cache);
}

bool vt_cache_has_room(const struct vt_cache *cache)
{
    return cache->code.at < VT_CODE_SIZE - RESERVED_CODE &&
           cache->mark_count < MAX_MARKS - RESERVED_MARKS &&
           cache->word_count < VT_MAX_WORDS - RESERVED_WORDS;
}

bool vt_cache_has_room_to_spare(const struct vt_cache *cache)
{
    return cache->code.at < VT_CODE_SIZE / 2 && cache->mark_count < MAX_MARKS / 2 &&
           cache->word_count < VT_MAX_WORDS / 2;
}

const struct vt_mark *vt_cache_find_mark(const struct vt_cache *cache, uint32_t offset)
{
    const struct vt_mark *marks = cache->marks;
    size_t low = 0, high = cache->mark_count;

    while (high - low > 1) {
        size_t middle = (low + high) / 2;

        if (marks[middle].offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return &marks[low];
}

uint32_t vt_cache_add_word(struct vt_cache *cache, struct vt_word word)
{
    uint32_t id = cache->word_count;

    cache->words[id] = word;
    if (word.kind != VT_WORD_PROBE && word.replaced_ns > cache->replaced_ns)
        __atomic_store_n(&cache->replaced_ns, word.replaced_ns, __ATOMIC_RELAXED);
    cache->shared->points[id].address = word.address;
    __atomic_store_n(&cache->word_count, id + 1, __ATOMIC_RELEASE);
    return id;
}

struct vt_effect *vt_cache_effect_room(struct vt_cache *cache, size_t size)
{
    GPtrArray *blocks = cache->effect_blocks;

    if (!blocks->len || cache->effects_used + size > EFFECT_BLOCK_SIZE) {
        g_ptr_array_add(blocks, g_malloc(EFFECT_BLOCK_SIZE));
        cache->effects_used = 0;
    }
    return (struct vt_effect *)((uint8_t *)blocks->pdata[blocks->len - 1] + cache->effects_used);
}

struct vt_group *vt_cache_add_group(struct vt_cache *cache, struct vt_range range,
                                    const uint8_t *bytes)
{
    struct vt_group *group = g_new(struct vt_group, 1);

    *group = (struct vt_group){range, g_memdup2(bytes, range.end - range.start),
                               .labels = g_ptr_array_new(),
                               .return_checks = g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    g_ptr_array_add(cache->groups, group);
    return group;
}

/* Sends a check that passes the same way as one that fails. */
static void fail_check(struct vt_cache *cache, uint32_t displacement)
{
    vt_asm_link_short(&cache->code, displacement, displacement + 1);
}

static void unlist(struct vt_cache *cache, const struct vt_label *label)
{
    uint16_t slot = label->address;

    if (!label->listed)
        return;
    fail_check(cache, label->check_passed);
    if (cache->listed[label->second][slot] == label->check_entry)
        set_listed(cache, label->second, slot, label->next_listed);
}

static void drop_shortcuts(struct vt_cache *cache)
{
    struct vt_group *group = g_steal_pointer(&cache->shortcuts);

    group->dead = true;
    for (guint i = 0; i < group->labels->len; i++) {
        struct vt_label *label = group->labels->pdata[i];

        unlist(cache, g_steal_pointer(&label->shortcut));
        vt_cache_relink(cache, label);
    }
}

static void drop_label(struct vt_cache *cache, struct vt_label *label)
{
    unlist(cache, label);
    *label = (struct vt_label){.address = label->address,
                               .second = label->second,
                               .call_stub = label->call_stub,
                               .jump_stub = label->jump_stub,
                               .first_link = label->first_link};
    vt_cache_relink(cache, label);
}

void vt_cache_drop_group(struct vt_cache *cache, struct vt_group *group)
{
    group->dead = true;
    if (group->in_shortcuts && cache->shortcuts)
        drop_shortcuts(cache);
    for (guint i = 0; i < group->labels->len; i++)
        drop_label(cache, group->labels->pdata[i]);
    for (guint i = 0; i < group->return_checks->len; i++)
        fail_check(cache, g_array_index(group->return_checks, uint32_t, i));
    g_ptr_array_set_size(group->labels, 0);
    g_array_set_size(group->return_checks, 0);
}

static void *label_key(const struct vt_cache *cache, uint64_t address)
{
    return (void *)(address << 1 | cache->second);
}

struct vt_label *vt_cache_find_label(const struct vt_cache *cache, uint64_t address)
{
    return g_hash_table_lookup(cache->labels, label_key(cache, address));
}

static struct vt_label *new_label(struct vt_cache *cache, uint64_t address)
{
    uint32_t count = cache->label_count++;

    if (count % LABELS_PER_BLOCK == 0)
        g_ptr_array_add(cache->label_blocks, g_new0(struct vt_label, LABELS_PER_BLOCK));

    struct vt_label *label =
        (struct vt_label *)cache->label_blocks->pdata[count / LABELS_PER_BLOCK] +
        count % LABELS_PER_BLOCK;

    label->address = address;
    label->second = cache->second;
    return label;
}

struct vt_label *vt_cache_label(struct vt_cache *cache, uint64_t address)
{
    struct vt_label *label = vt_cache_find_label(cache, address);

    if (!label) {
        label = new_label(cache, address);
        g_hash_table_insert(cache->labels, label_key(cache, address), label);
    }
    return label;
}

struct vt_label *vt_cache_add_shortcut(struct vt_cache *cache, struct vt_label *label)
{
    cache->shortcuts = cache->shortcuts ?: vt_cache_add_group(cache, (struct vt_range){0}, NULL);
    g_ptr_array_add(cache->shortcuts->labels, label);
    label->shortcut = new_label(cache, label->address);
    label->shortcut->group = cache->shortcuts;
    return label->shortcut;
}

static void aim(struct vt_cache *cache, const struct link *link, struct vt_label *label)
{
    const struct vt_label *entries =
        label->shortcut && link->kind != VT_LINK_LONG_WAY ? label->shortcut : label;
    bool call = link->kind == VT_LINK_CALL;
    uint32_t to = call ? entries->call_entry : entries->jump_entry;

    if (!to || link->from->dead) {
        if (!label->jump_stub)
            vt_stub_ask(cache, label);
        to = call ? label->call_stub : label->jump_stub;
    }
    vt_asm_link(&cache->code, link->displacement, to);
}

void vt_cache_link(struct vt_cache *cache, struct vt_group *from, uint32_t displacement,
                   enum vt_link_kind kind, struct vt_label *label)
{
    struct link link = {from, displacement, label->first_link, kind};

    label->first_link = cache->links->len;
    g_array_append_val(cache->links, link);
    aim(cache, &link, label);
}

/* Links from dropped code are aimed at the stub one last time, and forgotten. */
void vt_cache_relink(struct vt_cache *cache, struct vt_label *label)
{
    uint32_t next = label->first_link;

    label->first_link = 0;
    while (next) {
        uint32_t index = next;
        struct link *link = &g_array_index(cache->links, struct link, index);

        next = link->next;
        aim(cache, link, label);
        if (!link->from->dead) {
            link->next = label->first_link;
            label->first_link = index;
        }
    }
}

void vt_cache_list(struct vt_cache *cache, struct vt_label *label)
{
    uint16_t slot = label->address;

    label = label->shortcut ?: label;
    if (label->listed)
        return;
    label->listed = true;
    label->next_listed = cache->listed[label->second][slot];
    vt_asm_link(&cache->code, label->check_failed, label->next_listed);
    set_listed(cache, label->second, slot, label->check_entry);
}

/* Ranges only ever grow, so the runtime may read them while they change. */
void vt_cache_watch(struct vt_cache *cache, struct vt_range range)
{
    struct vt_shared *shared = cache->shared;
    uint32_t count = shared->watched_count & ~WATCH_ALL;

    if (count > VT_MAX_WATCHED)
        return;
    for (uint32_t i = 0; i < count; i++) {
        struct vt_range *watched = &shared->watched[i];

        if (range.start <= watched->end && watched->start <= range.end) {
            watched->start = MIN(watched->start, range.start);
            watched->end = MAX(watched->end, range.end);
            return;
        }
    }
    if (count < VT_MAX_WATCHED)
        shared->watched[count] = range;
    __atomic_fetch_add(&shared->watched_count, 1, __ATOMIC_SEQ_CST);
}

void vt_cache_watch_all(struct vt_cache *cache, bool all)
{
    uint32_t count = cache->shared->watched_count & ~WATCH_ALL;

    __atomic_store_n(&cache->shared->watched_count, all ? count | WATCH_ALL : count,
                     __ATOMIC_SEQ_CST);
}
