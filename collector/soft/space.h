/*
 * vtrace's presence in one address space: a memfd that holds the cache and each thread's area.
 *
 * It is mapped where the kernel places nothing by itself, so the program's own mappings land where
 * they would untraced. A forked child inherits none of it.
 */
#pragma once

#include "collector/soft/inject.h"
#include "collector/soft/unit.h"

/* An area, as vtrace and as the target see it. */
struct vt_slot {
    struct vt_area *area;
    uint64_t address;
    uint32_t ring_size;
};

/* Where the thread in @slot sees a @field of the struct vt_shared. */
#define VT_SHARED_ADDRESS(slot, field)                                                             \
    ((slot)->address + VT_AREA_SPAN + offsetof(struct vt_shared, field))

struct vt_space {
    uint32_t id;
    pid_t pid;
    int memory_fd;
    int shared_fd;
    uint64_t syscall_instruction;
    uint64_t seeds;  /* the address of the pages that views are made from */
    uint64_t cookie; /* stored after them, it tells this space from any other */
    bool mapped;
    GPtrArray *slots;
    GPtrArray *free_slots;

    GMutex lock; /* for these three */
    struct vt_cache *cache;
    struct vt_regions *regions;
    struct vt_unit *unit;
};

/*
 * Each of these works through @tid, a stopped thread of the space, and updates *@job_stopped as
 * vt_inject_end() finds it.
 */
struct vt_space *vt_space_new(struct vt_session *session, struct vt_sites *sites, pid_t pid,
                              pid_t tid, bool *job_stopped, GError **error);
struct vt_slot *vt_space_take_slot(struct vt_space *space, pid_t tid, bool *job_stopped,
                                   GError **error);
void vt_space_unmap(struct vt_space *space, pid_t tid, bool *job_stopped);

void vt_space_give_slot(struct vt_space *space, struct vt_slot *slot);
void vt_space_free(struct vt_space *space);

/* Whether thread @tid has left @space by an exec, which may have gone unseen. Exiting is not that.
 */
bool vt_space_has_gone(const struct vt_space *space, pid_t tid);
