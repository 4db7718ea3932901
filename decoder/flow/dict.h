/*
 * Containers for the decoder's hot loops: a map from two words to a pointer, and an arena. Both
 * start out zeroed, only grow, and belong to one thread at a time.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct vt_slot {
    uint64_t a;
    uint64_t b;
    void *value; /* NULL if the slot is free */
};

struct vt_dict {
    struct vt_slot *slots;
    size_t size; /* a power of two, or 0 */
    size_t count;
};

static inline uint64_t vt_hash(uint64_t a, uint64_t b)
{
    unsigned __int128 product =
        (unsigned __int128)(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xd6e8feb86659fd93);

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t vt_hash_words(const void *words, size_t count);

static inline struct vt_slot *vt_dict_slot(const struct vt_dict *table, uint64_t a, uint64_t b)
{
    for (size_t i = vt_hash(a, b);; i++) {
        struct vt_slot *slot = &table->slots[i & (table->size - 1)];

        if (!slot->value || (slot->a == a && slot->b == b))
            return slot;
    }
}

/* Keys may be numbers or pointers. Put only a key that is not there; it returns the value. */
#define vt_dict_get(table, a, b)                                                                   \
    ((table)->size ? vt_dict_slot(table, (uint64_t)(a), (uint64_t)(b))->value : NULL)
#define vt_dict_put(table, a, b, value)                                                            \
    vt_dict_insert(table, (uint64_t)(a), (uint64_t)(b), (void *)(value))

void *vt_dict_insert(struct vt_dict *table, uint64_t a, uint64_t b, void *value);
void vt_dict_clear(struct vt_dict *table);

struct vt_arena {
    GSList *blocks;
    char *free;
    size_t left;
    size_t size; /* handed out so far */
};

/* Zeroed, and aligned for pointers. */
void *vt_arena_alloc(struct vt_arena *arena, size_t size);
void *vt_arena_copy(struct vt_arena *arena, const void *data, size_t size);
void vt_arena_clear(struct vt_arena *arena);

/*
 * The one object in @table that starts with the @words of @key. If there is none, it makes one of
 * @size bytes and sets *@made.
 */
void *vt_intern(struct vt_dict *table, struct vt_arena *arena, const void *key, size_t words,
                size_t size, bool *made);

/* Zeroed and page-aligned memory for a large table. */
void *vt_zeroed_new(size_t size);
/* The same, where only the start may ever be used. */
void *vt_zeroed_reserve(size_t size);
void *vt_zeroed_grow(void *pages, size_t old_count, size_t count, size_t element_size);
void vt_zeroed_free(void *pages, size_t size);
