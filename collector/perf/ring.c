#include "collector/perf/ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collector/perf/event.h"

struct vt_ring {
    struct vt_ring_shape shape;
    struct perf_event_mmap_page *page;
    uint8_t *data;
    uint8_t *aux;
    uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

static void *map(int fd, size_t size, bool writable, size_t offset, GError **error)
{
    void *memory =
        mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, offset);
    int code = errno;

    if (memory != MAP_FAILED)
        return memory;
    g_set_error(error, VT_EVENT_ERROR, code == EPERM ? ENOBUFS : code,
                "cannot map a trace buffer: %s",
                code == EPERM ? "this user may lock no more memory: raise `ulimit -l` or "
                                "kernel.perf_event_mlock_kb"
                              : g_strerror(code));
    return NULL;
}

struct vt_ring *vt_ring_map(int fd, const struct vt_ring_shape *shape, GError **error)
{
    g_autoptr(vt_ring) ring = g_new0(struct vt_ring, 1);
    size_t aux_offset = getpagesize() + shape->data_size;

    ring->shape = *shape;
    if (!(ring->page = map(fd, aux_offset, true, 0, error)))
        return NULL;
    ring->data = (uint8_t *)ring->page + getpagesize();
    ring->page->aux_offset = aux_offset;
    ring->page->aux_size = shape->aux_size;
    if (shape->aux_size &&
        !(ring->aux = map(fd, shape->aux_size, !shape->overwrite, aux_offset, error)))
        return NULL;
    return g_steal_pointer(&ring);
}

void vt_ring_free(struct vt_ring *ring)
{
    if (ring->aux)
        munmap(ring->aux, ring->shape.aux_size);
    if (ring->page)
        munmap(ring->page, getpagesize() + ring->shape.data_size);
    g_free(ring);
}

const struct perf_event_mmap_page *vt_ring_page(const struct vt_ring *ring)
{
    return ring->page;
}

static void *copy_out(void *out, const uint8_t *area, size_t area_size, uint64_t offset,
                      size_t size)
{
    size_t start = offset % area_size, first = MIN(size, area_size - start);

    memcpy(mempcpy(out, area + start, first), area, size - first);
    return out;
}

const struct perf_event_header *vt_ring_next(struct vt_ring *ring)
{
    uint64_t tail = ring->page->data_tail;

    if (tail == __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE))
        return NULL;

    /* Records are multiples of 8 bytes, so a header is never split. */
    const struct perf_event_header *header = (void *)(ring->data + tail % ring->shape.data_size);

    header = copy_out(ring->record, ring->data, ring->shape.data_size, tail, header->size);
    __atomic_store_n(&ring->page->data_tail, tail + header->size, __ATOMIC_RELEASE);
    return header;
}

uint64_t vt_ring_aux_head(const struct vt_ring *ring)
{
    return __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
}

uint64_t vt_ring_aux_tail(const struct vt_ring *ring)
{
    return ring->page->aux_tail;
}

static GBytes *copy_aux(const struct vt_ring *ring, uint64_t offset, size_t size)
{
    if (!size)
        return g_bytes_new(NULL, 0);
    return g_bytes_new_take(copy_out(g_malloc(size), ring->aux, ring->shape.aux_size, offset, size),
                            size);
}

GBytes *vt_ring_take(struct vt_ring *ring, uint64_t end)
{
    uint64_t tail = vt_ring_aux_tail(ring), size = end > tail ? end - tail : 0;
    GBytes *bytes = copy_aux(ring, tail, MIN(size, ring->shape.aux_size));

    __atomic_store_n(&ring->page->aux_tail, tail + size, __ATOMIC_RELEASE);
    return bytes;
}

GBytes *vt_ring_snapshot(const struct vt_ring *ring)
{
    size_t size = ring->shape.aux_size, head = vt_ring_aux_head(ring) % size;

    /* Intel PT's head is only an offset. The ring began as zeros, so any other byte shows a wrap.
     */
    for (size_t at = head; at < size; at++)
        if (ring->aux[at])
            return copy_aux(ring, head, size);
    return copy_aux(ring, 0, head);
}
