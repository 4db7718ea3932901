#include "decoder/flow/dict.h"

#include <string.h>
#include <sys/mman.h>

#define BLOCK_SIZE (256U << 10)

uint64_t vt_hash_words(const void *words, size_t count)
{
    uint64_t hash = count;

    for (size_t i = 0; i < count; i++) {
        uint64_t word;

        memcpy(&word, (const char *)words + i * sizeof(word), sizeof(word));
        hash = (hash << 23 | hash >> 41) + vt_hash(word, i);
    }
    return hash;
}

void *vt_dict_insert(struct vt_dict *table, uint64_t a, uint64_t b, void *value)
{
    if (table->count >= table->size / 4 * 3) {
        struct vt_dict grown = {.size = MAX(table->size * 2, 256), .count = table->count};

        grown.slots = vt_zeroed_new(grown.size * sizeof(*grown.slots));
        for (const struct vt_slot *slot = table->slots; slot < table->slots + table->size; slot++)
            if (slot->value)
                *vt_dict_slot(&grown, slot->a, slot->b) = *slot;
        vt_dict_clear(table);
        *table = grown;
    }
    table->count++;
    *vt_dict_slot(table, a, b) = (struct vt_slot){a, b, value};
    return value;
}

void vt_dict_clear(struct vt_dict *table)
{
    vt_zeroed_free(table->slots, table->size * sizeof(*table->slots));
    *table = (struct vt_dict){0};
}

struct block {
    void *pages;
    size_t size;
};

void *vt_arena_alloc(struct vt_arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (size > arena->left || !arena->free) {
        struct block block = {.size = MAX(size, BLOCK_SIZE)};

        arena->free = block.pages = vt_zeroed_new(block.size);
        arena->left = block.size;
        arena->blocks = g_slist_prepend(arena->blocks, g_memdup2(&block, sizeof(block)));
    }
    arena->free += size;
    arena->left -= size;
    arena->size += size;
    return arena->free - size;
}

void *vt_arena_copy(struct vt_arena *arena, const void *data, size_t size)
{
    void *copy = vt_arena_alloc(arena, size);

    return size ? memcpy(copy, data, size) : copy;
}

void *vt_intern(struct vt_dict *table, struct vt_arena *arena, const void *key, size_t words,
                size_t size, bool *made)
{
    uint64_t hash = vt_hash_words(key, words);

    for (uint64_t variant = (uint64_t)words << 32;; variant++) {
        void *object = vt_dict_get(table, hash, variant);

        *made = !object;
        if (!object)
            return vt_dict_put(table, hash, variant,
                               memcpy(vt_arena_alloc(arena, size), key, words * 8));
        if (!memcmp(object, key, words * 8))
            return object;
    }
}

static void block_free(void *data)
{
    struct block *block = data;

    vt_zeroed_free(block->pages, block->size);
    g_free(block);
}

void vt_arena_clear(struct vt_arena *arena)
{
    g_slist_free_full(arena->blocks, block_free);
    *arena = (struct vt_arena){0};
}

static void *map_pages(size_t size, int flags)
{
    void *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

    if (pages == MAP_FAILED)
        g_error("cannot allocate %zu bytes", size);
    return pages;
}

void *vt_zeroed_new(size_t size)
{
    /* One call fills in all its pages faster than their faults would. */
    return map_pages(size, MAP_POPULATE);
}

void *vt_zeroed_reserve(size_t size)
{
    return map_pages(size, 0);
}

void *vt_zeroed_grow(void *pages, size_t old_count, size_t count, size_t element_size)
{
    if (!pages)
        return vt_zeroed_new(count * element_size);
    pages = mremap(pages, old_count * element_size, count * element_size, MREMAP_MAYMOVE);
    if (pages == MAP_FAILED)
        g_error("cannot allocate %zu bytes", count * element_size);
    return pages;
}

void vt_zeroed_free(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}
