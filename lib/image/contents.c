#include "lib/image/contents.h"

#include <sys/mman.h>

#include "lib/base/lock.h"

#define BLOCK_SIZE (32U << 10)
#define MAX_FILE_SIZE (64ULL << 30)

enum block_state {
    BLOCK_UNREAD,
    BLOCK_READY,
    BLOCK_LOST,
};

void vt_contents_init(struct vt_contents *contents, uint64_t size, vt_fetch_fn *fetch, void *source)
{
    *contents = (struct vt_contents){.fetch = fetch, .source = source};
    g_mutex_init(&contents->lock);
    if (!size || size > MAX_FILE_SIZE)
        return;

    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (data == MAP_FAILED)
        return;
    contents->data = data;
    contents->size = size;
    contents->block_states = g_malloc0(size / BLOCK_SIZE + 1);
}

void vt_contents_clear(struct vt_contents *contents)
{
    if (contents->data)
        munmap(contents->data, contents->size);
    g_free(contents->block_states);
    g_mutex_clear(&contents->lock);
}

static enum block_state fetch_block(struct vt_contents *contents, uint64_t block)
{
    VT_LOCKED(&contents->lock);
    uint8_t *state = &contents->block_states[block];
    uint64_t start = block * BLOCK_SIZE;

    if (*state == BLOCK_UNREAD) {
        bool fetched = contents->fetch(contents->source, contents->data, start,
                                       MIN(start + BLOCK_SIZE, contents->size));

        __atomic_store_n(state, fetched ? BLOCK_READY : BLOCK_LOST, __ATOMIC_RELEASE);
    }
    return *state;
}

const uint8_t *vt_contents_get(struct vt_contents *contents, uint64_t offset, uint64_t size)
{
    if (offset >= contents->size || size > contents->size - offset)
        return NULL;
    for (uint64_t block = offset / BLOCK_SIZE; block * BLOCK_SIZE < offset + size; block++) {
        if (__atomic_load_n(&contents->block_states[block], __ATOMIC_ACQUIRE) != BLOCK_READY &&
            fetch_block(contents, block) != BLOCK_READY)
            return NULL;
    }
    return contents->data + offset;
}
