/* The thread's side of its log, and of its questions to vtrace. */
#include <asm/unistd.h>
#include <linux/futex.h>
#include <linux/time_types.h>

#include "runtime.h"

#define NAP_NS 20000000

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_SEQ_CST)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_SEQ_CST)

bool vt_supervised(const struct vt_area *area)
{
    return !(LOAD(area->owner) & FUTEX_OWNER_DIED);
}

static void ring_bell(struct vt_area *area)
{
    STORE(area->bell, area->bell + 1);
    if (LOAD(area->vtrace_sleeps))
        vt_syscall(__NR_futex, (long)&area->bell, FUTEX_WAKE, 1, 0, 0);
}

void vt_hurry(struct vt_area *area)
{
    STORE(area->urgent, 1);
    ring_bell(area);
}

static bool wait_until(struct vt_area *area, bool (*done)(const struct vt_area *))
{
    struct __kernel_timespec nap = {0, NAP_NS};

    while (!done(area) && vt_supervised(area)) {
        STORE(area->thread_sleeps, 1);

        uint32_t progress = LOAD(area->progress);

        if (!done(area))
            vt_syscall(__NR_futex, (long)&area->progress, FUTEX_WAIT, progress, (long)&nap, 0);
        STORE(area->thread_sleeps, 0);
    }
    return vt_supervised(area);
}

static uint32_t backlog(const struct vt_area *area)
{
    return (area->log - (uint64_t)area->ring - LOAD(area->drained)) & (area->ring_size - 1);
}

/* The ring never fills to the brim, where it would look empty. */
static bool has_room(const struct vt_area *area)
{
    return backlog(area) + VT_SEGMENT_SIZE < area->ring_size;
}

static bool is_half_empty(const struct vt_area *area)
{
    return backlog(area) <= area->ring_size / 2;
}

static bool is_answered(const struct vt_area *area)
{
    return LOAD(area->answered) == area->asked;
}

void vt_log_commit(struct vt_area *area, const void *end)
{
    __atomic_store_n(&area->log, (uint64_t)end, __ATOMIC_RELEASE);
}

static void finish_time(struct vt_area *area, struct vt_log_time *time, uint64_t start_tsc,
                        bool waited)
{
    time->start_tsc = start_tsc;
    time->end_tsc = waited ? __builtin_ia32_rdtsc() : start_tsc;
    vt_log_commit(area, time + 1);
}

static uint32_t segment_room(const struct vt_area *area)
{
    return VT_SEGMENT_SIZE - (area->log - VT_SEGMENT_SLACK) % VT_SEGMENT_SIZE;
}

bool vt_log_next_segment(struct vt_area *area)
{
    area->segments_left -= area->segments_left > 1;
    *(uint32_t *)area->log = VT_LOG_PAD;
    vt_log_commit(area, (void *)(area->log + segment_room(area)));

    uint64_t start_tsc = __builtin_ia32_rdtsc();
    bool waits = !has_room(area);

    if (backlog(area) >= area->ring_size / 4)
        ring_bell(area);
    if (waits && !wait_until(area, is_half_empty))
        return false;

    uint32_t *tag = area->ring + ((area->log - (uint64_t)area->ring) & (area->ring_size - 1)) / 4;

    *tag = VT_LOG_TIME;
    finish_time(area, (struct vt_log_time *)(tag + 1), start_tsc, waits);
    return vt_supervised(area);
}

void *vt_log_begin(struct vt_area *area, uint32_t tag, uint32_t size)
{
    if (segment_room(area) <= VT_SEGMENT_SLACK + sizeof(uint32_t) + size &&
        !vt_log_next_segment(area))
        return NULL;

    uint32_t *at = (uint32_t *)area->log;

    *at = tag;
    return at + 1;
}

static void spin_for_answer(struct vt_area *area, uint64_t start_tsc)
{
    /* Counted first: a fast timer's signals may cut every spin short, and never let vtrace run. */
    bool spins = vt_should_spin(area->vain_spins);
    uint64_t before = area->spun_ticks, spun;

    STORE(area->vain_spins, area->vain_spins + 1);
    while (spins && !is_answered(area) &&
           (spun = __builtin_ia32_rdtsc() - start_tsc) < VT_SPIN_CYCLES) {
        area->spun_ticks = before + spun;
        __asm__ volatile("pause" ::: "memory");
    }
    if (is_answered(area))
        area->vain_spins = 0;
}

bool vt_ask(struct vt_area *area, bool soon)
{
    uint64_t start_tsc = __builtin_ia32_rdtsc();

    STORE(area->asked, area->asked + 1);
    ring_bell(area);
    if (soon)
        spin_for_answer(area, start_tsc);
    if (!wait_until(area, is_answered))
        return false;

    struct vt_log_time *time = vt_log_begin(area, VT_LOG_TIME, sizeof(*time));

    if (time)
        finish_time(area, time, start_tsc, true);
    return time;
}
