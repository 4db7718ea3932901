#include "collector/soft/space.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/process.h"
#include "collector/soft/syscalls.h"
#include "lib/base/io.h"
#include "lib/base/lock.h"

#define PAGE 4096ULL
#define LOOKUP_SIZE sizeof(((struct vt_shared *)0)->lookup)
#define ALIGNED(size) (((size) + VT_SEGMENT_SIZE - 1) & -(uint64_t)VT_SEGMENT_SIZE)
/* A view of the memfd ends with the first page of the next area, from which mremap makes the next
 * view. */
#define SHARED_SPAN ALIGNED(sizeof(struct vt_shared) + PAGE)
#define SLOT_SPAN ALIGNED(LOOKUP_SIZE + sizeof(struct vt_area) + PAGE)

/* The kernel loads position-independent programs in this range. */
#define PROGRAMS_START 0x555500000000ULL
#define PROGRAMS_END 0x6f0000000000ULL
#define PROGRAM_MARGIN (16 << 20)
#define PLACEMENT_TRIES 64

/* Later threads get less, so that memory stays modest with hundreds of them. */
#define LARGE_RINGS 8
#define SMALL_RING_SIZE (256 << 10)

/* Reserves @size bytes that end at or below @top. Returns their address, or 0. */
static uint64_t reserve(struct vt_injector *injector, uint64_t top, uint64_t size)
{
    for (int i = 1; i <= PLACEMENT_TRIES; i++) {
        uint64_t address = top - size * i;

        if (VT_INJECT(injector, SYS_mmap, address, size, PROT_READ,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE,
                      -1ULL) != -1)
            return address;
        if (errno != EEXIST)
            break;
    }
    return 0;
}

/* Just below the program if it can be, so that its RIP-relative operands stay within reach. */
static uint64_t placement_top(pid_t tid)
{
    g_autoptr(GArray) mappings = vt_process_mappings(tid, NULL);

    for (guint i = 0; mappings && i < mappings->len; i++) {
        uint64_t start = g_array_index(mappings, struct vt_mapping, i).start;

        if (start >= PROGRAMS_START && start < PROGRAMS_END)
            return ALIGNED(start - PROGRAM_MARGIN);
    }
    return PROGRAMS_START - (uint64_t)g_random_int_range(0, 1 << 20) * VT_SEGMENT_SIZE;
}

static bool map_memfd(struct vt_space *space, struct vt_injector *injector, uint64_t base, long fd)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%ld", injector->tid, fd);
    uint64_t size = sizeof(struct vt_shared);

    space->shared_fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    /* Sealed, the file cannot shrink under vtrace's own mapping of it. Only a memfd takes seals. */
    return space->shared_fd >= 0 &&
           fcntl(space->shared_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0 &&
           ftruncate(space->shared_fd, (off_t)size) == 0 &&
           VT_INJECT(injector, SYS_mmap, base, size, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED,
                     fd, 0) != -1 &&
           VT_INJECT(injector, SYS_mmap, base + size, PAGE, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_FIXED, fd, size) != -1 &&
           VT_INJECT(injector, SYS_madvise, base, SHARED_SPAN, MADV_DONTFORK) != -1 &&
           VT_INJECT(injector, SYS_madvise, base, SHARED_SPAN, MADV_DONTDUMP) != -1;
}

/* Returns the address of the struct vt_shared in the target, or 0 with errno set. */
static uint64_t map_shared(struct vt_space *space, struct vt_injector *injector)
{
    static const union {
        char text[8];
        unsigned long word;
    } name = {"vtrace"};
    uint64_t base = reserve(injector, placement_top(injector->tid), SHARED_SPAN);

    if (!base)
        return 0;
    ptrace(PTRACE_POKEDATA, injector->tid, base, name.word);

    long fd = VT_INJECT(injector, SYS_memfd_create, base, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool mapped = fd >= 0 && map_memfd(space, injector, base, fd);
    int cause = errno;

    if (fd >= 0)
        VT_INJECT(injector, SYS_close, fd);
    if (!mapped)
        VT_INJECT(injector, SYS_munmap, base, SHARED_SPAN);
    errno = cause;
    return mapped ? base : 0;
}

static bool fail_to_share(GError **error)
{
    return errno == EFBIG ? vt_fail(error, VT_ERROR_LIMIT,
                                    "the file size limit leaves no room for the memory that vtrace "
                                    "shares with it: raise `ulimit -f`")
                          : vt_fail_errno(error, "cannot share memory with it");
}

static void *map_here(const struct vt_space *space, uint64_t offset, size_t size)
{
    void *view =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, space->shared_fd, (off_t)offset);

    return view == MAP_FAILED ? NULL : view;
}

static bool move_in(struct vt_space *space, pid_t tid, bool *job_stopped, GError **error)
{
    struct vt_injector injector;

    space->memory_fd = vt_process_open(tid, "mem", O_RDWR);
    if (space->memory_fd < 0)
        return vt_fail_errno(error, "cannot open its memory");
    if (!vt_inject_find(tid, space->memory_fd, &space->syscall_instruction, error))
        return false;
    vt_inject_begin(&injector, tid, space->syscall_instruction);

    uint64_t base = map_shared(space, &injector);
    struct vt_shared *shared = base ? map_here(space, 0, sizeof(*shared)) : NULL;

    if (!shared)
        fail_to_share(error);
    if (base && !shared)
        VT_INJECT(&injector, SYS_munmap, base, SHARED_SPAN);
    *job_stopped = vt_inject_end(&injector);
    if (!shared)
        return false;
    space->cache = vt_cache_new(shared, (struct vt_range){base, base + SHARED_SPAN});
    space->cookie = shared->cookie = (uint64_t)g_random_int() << 32 | g_random_int();
    vt_syscalls_classify(shared->syscall_actions);
    return true;
}

struct vt_space *vt_space_new(struct vt_session *session, struct vt_sites *sites, pid_t pid,
                              pid_t tid, bool *job_stopped, GError **error)
{
    struct vt_space *space = g_new(struct vt_space, 1);

    *space = (struct vt_space){vt_writer_new_id(session->writer), pid, -1, -1};
    space->slots = g_ptr_array_new_with_free_func(g_free);
    space->free_slots = g_ptr_array_new();
    if (!move_in(space, tid, job_stopped, error)) {
        vt_space_free(space);
        return NULL;
    }
    space->mapped = true;
    space->regions = vt_regions_new(session, sites, space->cache, space->memory_fd, space->id);
    space->unit = vt_unit_new(space->cache);
    return space;
}

static bool map_slot(const struct vt_space *space, struct vt_injector *injector, uint64_t start)
{
    const struct vt_slot *last =
        space->slots->len ? space->slots->pdata[space->slots->len - 1] : NULL;
    uint64_t shared = vt_cache_shared_address(space->cache);
    uint64_t first_page =
        last ? last->address + sizeof(struct vt_area) : shared + sizeof(struct vt_shared);
    int flags = MREMAP_MAYMOVE | MREMAP_FIXED;

    /* With an old size of 0, mremap makes a second view of a shared mapping. */
    return VT_INJECT(injector, SYS_mremap, shared, 0, LOOKUP_SIZE, flags, start) != -1 &&
           VT_INJECT(injector, SYS_mremap, first_page, 0, SLOT_SPAN - LOOKUP_SIZE, flags,
                     start + LOOKUP_SIZE) != -1;
}

static struct vt_slot *add_slot(struct vt_space *space, struct vt_injector *injector,
                                GError **error)
{
    uint64_t offset = sizeof(struct vt_shared) + space->slots->len * sizeof(struct vt_area);
    uint64_t start = 0;
    struct vt_area *area = NULL;

    if (ftruncate(space->shared_fd, (off_t)(offset + sizeof(*area))) == 0)
        start = reserve(injector, space->cache->own.start, SLOT_SPAN);
    if (start && map_slot(space, injector, start))
        area = map_here(space, offset, sizeof(*area));
    if (!area) {
        fail_to_share(error);
        if (start)
            VT_INJECT(injector, SYS_munmap, start, SLOT_SPAN);
        return NULL;
    }

    VT_LOCKED(&space->lock);
    struct vt_slot *slot = g_new(struct vt_slot, 1);

    *slot = (struct vt_slot){area, start + LOOKUP_SIZE,
                             space->slots->len < LARGE_RINGS ? VT_RING_MAX_SIZE : SMALL_RING_SIZE};
    g_ptr_array_add(space->slots, slot);
    space->cache->own.start = start;
    vt_cache_watch(space->cache, (struct vt_range){start, start + SLOT_SPAN});
    return slot;
}

struct vt_slot *vt_space_take_slot(struct vt_space *space, pid_t tid, bool *job_stopped,
                                   GError **error)
{
    struct vt_injector injector;

    if (space->free_slots->len)
        return g_ptr_array_steal_index(space->free_slots, space->free_slots->len - 1);
    if (!vt_inject_find(tid, space->memory_fd, &space->syscall_instruction, error))
        return NULL;
    vt_inject_begin(&injector, tid, space->syscall_instruction);

    struct vt_slot *slot = add_slot(space, &injector, error);

    *job_stopped = vt_inject_end(&injector);
    return slot;
}

void vt_space_give_slot(struct vt_space *space, struct vt_slot *slot)
{
    g_ptr_array_add(space->free_slots, slot);
}

void vt_space_unmap(struct vt_space *space, pid_t tid, bool *job_stopped)
{
    struct vt_range run = {vt_cache_shared_address(space->cache), space->cache->own.end};
    struct vt_injector injector;

    if (!space->mapped || !vt_space_holds(space, tid) ||
        !vt_inject_find(tid, space->memory_fd, &space->syscall_instruction, NULL))
        return;
    vt_inject_begin(&injector, tid, space->syscall_instruction);
    /* Slots go downwards, and mostly touch. */
    for (guint i = 0; i < space->slots->len; i++) {
        uint64_t start = ((struct vt_slot *)space->slots->pdata[i])->address - LOOKUP_SIZE;

        if (start + SLOT_SPAN != run.start) {
            VT_INJECT(&injector, SYS_munmap, run.start, run.end - run.start);
            run.end = start + SLOT_SPAN;
        }
        run.start = start;
    }
    space->mapped = VT_INJECT(&injector, SYS_munmap, run.start, run.end - run.start) != 0;
    *job_stopped = vt_inject_end(&injector);
}

bool vt_space_holds(const struct vt_space *space, pid_t tid)
{
    uint64_t cookie = vt_cache_shared_address(space->cache) + offsetof(struct vt_shared, cookie);

    return vt_process_read(tid, cookie, &cookie, sizeof(cookie)) && cookie == space->cookie;
}

void vt_space_free(struct vt_space *space)
{
    for (guint i = 0; i < space->slots->len; i++)
        munmap(((struct vt_slot *)space->slots->pdata[i])->area, sizeof(struct vt_area));
    g_ptr_array_unref(space->slots);
    g_ptr_array_unref(space->free_slots);
    g_clear_pointer(&space->unit, vt_unit_free);
    g_clear_pointer(&space->regions, vt_regions_free);
    if (space->cache)
        munmap(space->cache->shared, sizeof(struct vt_shared));
    g_clear_pointer(&space->cache, vt_cache_free);
    vt_close(&space->memory_fd);
    vt_close(&space->shared_fd);
    g_free(space);
}
