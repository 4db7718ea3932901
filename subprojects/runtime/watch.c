/*
 * Sees when a call ends, however it does.
 *
 * A watched call's entry in area.returns leads into the runtime, which catches a return from the
 * function or from any that it tail-calls. A call that is unwound instead is found to be over the
 * next time that the thread comes by.
 */
#include "runtime.h"

/* A stack pointer this far above a call's is on another stack, as in a signal handler. */
#define STACK_REACH (8 << 20)

static void hook_return(struct vt_area *area, const struct vt_watch *watch)
{
    const struct vt_shared *shared = vt_shared(area);

    for (unsigned i = 0; i < VT_TRANSLATIONS; i++)
        area->returns[i].places[(uint16_t)watch->slot] =
            (uint64_t)shared->code + shared->watched_return;
}

static bool is_over(struct vt_area *area, const struct vt_watch *watch)
{
    uint64_t value = 0;

    return area->registers[VT_RSP] - watch->slot - 1 < STACK_REACH ||
           !vt_read_memory(area, watch->slot, &value, sizeof(value), false) ||
           value != watch->value;
}

static bool end_watch(struct vt_area *area, enum vt_watch_kind kind, uint64_t address)
{
    struct vt_watch *watch = &area->watches[kind];
    struct vt_log_return *record = vt_log_begin(area, VT_LOG_RETURN, sizeof(*record));

    if (!record)
        return false;
    *record = (struct vt_log_return){kind, address, __builtin_ia32_rdtsc()};
    vt_log_commit(area, record + 1);
    watch->slot = 0;
    /* A slow call may fire the trigger, while other threads push its trace out of the recorder. */
    if (kind == VT_WATCH_TRIGGER && record->tsc - watch->start_tsc > VT_SPIN_CYCLES)
        vt_hurry(area);
    return true;
}

bool vt_watches_check(struct vt_area *area, uint64_t returned_to)
{
    for (enum vt_watch_kind kind = 0; kind < VT_WATCHES; kind++) {
        const struct vt_watch *watch = &area->watches[kind];

        if (watch->slot && !is_over(area, watch))
            hook_return(area, watch);
        else if (watch->slot && !end_watch(area, kind, returned_to))
            return false;
    }
    return true;
}

uint32_t vt_watches_active(const struct vt_area *area)
{
    uint32_t active = 0;

    for (enum vt_watch_kind kind = 0; kind < VT_WATCHES; kind++)
        active |= (area->watches[kind].slot != 0) << kind;
    return active;
}

void vt_watches_begin(struct vt_area *area, uint32_t kinds)
{
    for (enum vt_watch_kind kind = 0; kind < VT_WATCHES; kind++) {
        struct vt_watch *watch = &area->watches[kind];

        if (!(kinds >> kind & 1) || watch->slot)
            continue;
        watch->start_tsc = __builtin_ia32_rdtsc();
        watch->value = *(const uint64_t *)area->registers[VT_RSP];
        __atomic_store_n(&watch->slot, area->registers[VT_RSP], __ATOMIC_RELEASE);
        hook_return(area, watch);
    }
}
