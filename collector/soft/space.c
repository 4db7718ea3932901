#include "collector/soft/space.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/markers.h"
#include "collector/process.h"
#include "collector/soft/memory/schedule.h"
#include "collector/soft/syscalls.h"
#include "lib/base/io.h"
#include "lib/base/lock.h"

#define PAGE 4096ULL
#define ALIGNMENT (1ULL << 20)
#define VIEW_SPAN ((VT_AREA_SPAN + sizeof(struct vt_shared) + ALIGNMENT - 1) & -ALIGNMENT)

/*
 * With an old size of 0, mremap makes another mapping of a shared file, of any length, from one
 * page of it. So the target needs the descriptor only at the start, to map these seeds. Each area
 * is mapped with the first page of the next, which is that one's seed.
 */
#define SEED_SHARED 0
#define SEED_AREA PAGE
#define SEED_COOKIE (2 * PAGE)

/* Just below where the kernel loads programs, and in what every sanitizer leaves to them. */
#define PLACEMENT_TOP 0x555000000000ULL
#define PLACEMENT_SPREAD 256
/* A position-independent program is loaded between the two, and its libraries above. */
#define LIBRARIES_BOTTOM 0x700000000000ULL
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

static bool map_memfd(struct vt_space *space, struct vt_injector *injector, uint64_t base, long fd)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%ld", injector->tid, fd);
    uint64_t size = sizeof(struct vt_shared);

    space->shared_fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    /* Sealed, the file cannot shrink under vtrace's own mapping of it. Only a memfd takes seals. */
    return space->shared_fd >= 0 &&
           fcntl(space->shared_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0 &&
           ftruncate(space->shared_fd, (off_t)size) == 0 &&
           VT_INJECT(injector, SYS_mmap, base + SEED_SHARED, PAGE, PROT_READ | PROT_EXEC,
                     MAP_SHARED | MAP_FIXED, fd, 0) != -1 &&
           VT_INJECT(injector, SYS_mmap, base + SEED_AREA, PAGE, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_FIXED, fd, size) != -1 &&
           VT_INJECT(injector, SYS_madvise, base, ALIGNMENT, MADV_DONTFORK) != -1 &&
           VT_INJECT(injector, SYS_madvise, base, ALIGNMENT, MADV_DONTDUMP) != -1;
}

/* Right below such a program, the first thread's view is within reach of its data. */
static uint64_t placement_top(pid_t tid)
{
    g_autoptr(GArray) mappings = vt_process_mappings(tid, NULL);

    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct vt_vma *mapping = &g_array_index(mappings, struct vt_vma, i);

        if (mapping->start > PLACEMENT_TOP && mapping->start < LIBRARIES_BOTTOM && mapping->inode)
            return mapping->start & -ALIGNMENT;
    }
    return PLACEMENT_TOP;
}

/* Returns the address of the seeds, or 0 with errno set. */
static uint64_t map_shared(struct vt_space *space, struct vt_injector *injector)
{
    static const union {
        char text[8];
        unsigned long word;
    } name = {"vtrace"};
    uint64_t base =
        reserve(injector,
                placement_top(injector->tid) - g_random_int_range(0, PLACEMENT_SPREAD) * ALIGNMENT,
                ALIGNMENT);

    if (!base)
        return 0;
    ptrace(PTRACE_POKEDATA, injector->tid, base, name.word);
    ptrace(PTRACE_POKEDATA, injector->tid, base + SEED_COOKIE, space->cookie);

    long fd = VT_INJECT(injector, SYS_memfd_create, base, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool mapped = fd >= 0 && map_memfd(space, injector, base, fd);
    int cause = errno;

    if (fd >= 0)
        VT_INJECT(injector, SYS_close, fd);
    if (!mapped)
        VT_INJECT(injector, SYS_munmap, base, ALIGNMENT);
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
    struct rlimit limit;

    if (prlimit(tid, RLIMIT_AS, NULL, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        return vt_fail(error, VT_ERROR_UNSUPPORTED, VT_ADDRESS_SPACE_LIMITED);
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
        VT_INJECT(&injector, SYS_munmap, base, ALIGNMENT);
    *job_stopped = vt_inject_end(&injector);
    if (!shared)
        return false;
    space->seeds = base;
    space->cache = vt_cache_new(shared);
    space->cache->own = (struct vt_range){base, base + ALIGNMENT};
    vt_cache_watch(space->cache, space->cache->own);
    vt_syscalls_classify(shared->syscall_actions);
    return true;
}

struct vt_space *vt_space_new(struct vt_session *session, struct vt_sites *sites, pid_t pid,
                              pid_t tid, bool *job_stopped, GError **error)
{
    struct vt_space *space = g_new(struct vt_space, 1);

    *space = (struct vt_space){vt_writer_new_id(session->writer), pid, -1, -1};
    space->cookie = (uint64_t)g_random_int() << 32 | g_random_int();
    space->slots = g_ptr_array_new_with_free_func(g_free);
    space->free_slots = g_ptr_array_new();
    if (!move_in(space, tid, job_stopped, error)) {
        vt_space_free(space);
        return NULL;
    }
    space->mapped = true;
    if (session->options->memory)
        vt_schedule_init(space->cache, session->options);
    else if (vt_markers_are_given(session->options))
        vt_cache_allow(space->cache, VT_SECOND_SILENT);
    space->regions = vt_regions_new(session, sites, space->cache, space->memory_fd, space->id);
    space->unit = vt_unit_new(space->cache);
    return space;
}

static bool map_slot(const struct vt_space *space, struct vt_injector *injector, uint64_t start)
{
    const struct vt_slot *last =
        space->slots->len ? space->slots->pdata[space->slots->len - 1] : NULL;
    uint64_t seed = last ? last->address + sizeof(struct vt_area) : space->seeds + SEED_AREA;
    int flags = MREMAP_MAYMOVE | MREMAP_FIXED;

    return VT_INJECT(injector, SYS_mremap, seed, 0, sizeof(struct vt_area) + PAGE, flags, start) !=
               -1 &&
           VT_INJECT(injector, SYS_mremap, space->seeds + SEED_SHARED, 0, sizeof(struct vt_shared),
                     flags, start + VT_AREA_SPAN) != -1 &&
           VT_INJECT(injector, SYS_madvise, start, VIEW_SPAN, MADV_DONTFORK) != -1;
}

static struct vt_slot *add_slot(struct vt_space *space, struct vt_injector *injector,
                                GError **error)
{
    uint64_t offset = sizeof(struct vt_shared) + space->slots->len * sizeof(struct vt_area);
    uint64_t start = 0;
    struct vt_area *area = NULL;

    if (ftruncate(space->shared_fd, (off_t)(offset + sizeof(*area))) == 0)
        start = reserve(injector, space->cache->own.start, VIEW_SPAN);
    if (start && map_slot(space, injector, start))
        area = map_here(space, offset, sizeof(*area));
    if (!area) {
        fail_to_share(error);
        if (start)
            VT_INJECT(injector, SYS_munmap, start, VIEW_SPAN);
        return NULL;
    }

    VT_LOCKED(&space->lock);
    struct vt_slot *slot = g_new(struct vt_slot, 1);

    *slot = (struct vt_slot){area, start,
                             space->slots->len < LARGE_RINGS ? VT_RING_MAX_SIZE : SMALL_RING_SIZE};
    vt_regions_set_view(space->regions, space->slots->len ? 0 : VT_SHARED_ADDRESS(slot, code));
    g_ptr_array_add(space->slots, slot);
    space->cache->own.start = start;
    vt_cache_watch(space->cache, (struct vt_range){start, start + VIEW_SPAN});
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

static bool holds(const struct vt_space *space, pid_t tid)
{
    uint64_t cookie;

    return vt_process_read(tid, space->seeds + SEED_COOKIE, &cookie, sizeof(cookie)) &&
           cookie == space->cookie;
}

void vt_space_unmap(struct vt_space *space, pid_t tid, bool *job_stopped)
{
    struct vt_range run = {space->seeds, space->seeds + ALIGNMENT};
    struct vt_injector injector;

    if (!space->mapped || !holds(space, tid) ||
        !vt_inject_find(tid, space->memory_fd, &space->syscall_instruction, NULL))
        return;
    vt_regions_release(space->regions, tid);
    vt_inject_begin(&injector, tid, space->syscall_instruction);
    /* Slots go downwards, and mostly touch. */
    for (guint i = 0; i < space->slots->len; i++) {
        uint64_t start = ((struct vt_slot *)space->slots->pdata[i])->address;

        if (start + VIEW_SPAN != run.start) {
            VT_INJECT(&injector, SYS_munmap, run.start, run.end - run.start);
            run.end = start + VIEW_SPAN;
        }
        run.start = start;
    }
    space->mapped = VT_INJECT(&injector, SYS_munmap, run.start, run.end - run.start) != 0;
    *job_stopped = vt_inject_end(&injector);
}

bool vt_space_has_gone(const struct vt_space *space, pid_t tid)
{
    errno = 0;
    return !holds(space, tid) && errno != ESRCH;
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
