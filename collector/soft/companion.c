#include "collector/soft/companion.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/soft/translate.h"
#include "lib/base/lock.h"
#include "lib/base/units.h"

/* New code comes in runs, so the next question is worth waiting for awake. */
#define SPIN_NS (60 * VT_US)
#define NAP_NS (100 * VT_MS)
/* A recording that is cut short loses at most about this much. */
#define PIECE_MAX_AGE_NS VT_SECOND

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_SEQ_CST)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_SEQ_CST)

static uint64_t ring_address(const struct vt_slot *slot)
{
    return slot->address + offsetof(struct vt_area, ring);
}

static void report_progress(struct vt_area *area)
{
    STORE(area->progress, area->progress + 1);
    if (LOAD(area->thread_sleeps))
        syscall(SYS_futex, &area->progress, FUTEX_WAKE, 1);
}

/* Encodes up to the end of the next segment. Without @partly, only if the thread has filled it. */
static bool drain_segment(struct vt_companion *companion, bool partly)
{
    const struct vt_slot *slot = companion->slot;
    uint32_t mask = slot->ring_size - 1;
    uint32_t backlog =
        (LOAD(slot->area->log) - ring_address(slot) - companion->drained) & mask & ~3U;
    uint32_t size = VT_SEGMENT_SIZE - companion->drained % VT_SEGMENT_SIZE;

    if (!backlog || (backlog < size && !partly))
        return false;
    size = MIN(size, backlog);
    vt_encoder_add(&companion->encoder, slot->area->ring + companion->drained / 4, size / 4);
    companion->drained = (companion->drained + size) & mask;
    STORE(slot->area->drained, companion->drained);
    if (backlog - size <= slot->ring_size / 2)
        report_progress(slot->area);
    return true;
}

void vt_companion_drain(struct vt_companion *companion)
{
    /* Bounded, as a running thread may log for ever. */
    for (uint32_t i = 0; i <= companion->slot->ring_size / VT_SEGMENT_SIZE; i++)
        if (!drain_segment(companion, true))
            break;
}

static void start_afresh(struct vt_companion *companion)
{
    struct vt_area *area = companion->slot->area;

    area->log = ring_address(companion->slot);
    area->drained = companion->drained = 0;
    area->answered = companion->seen = area->asked;
    area->thread_sleeps = 0;
}

void vt_companion_reset(struct vt_companion *companion)
{
    vt_companion_drain(companion);
    start_afresh(companion);
}

static bool answer(struct vt_companion *companion)
{
    struct vt_space *space = companion->space;
    struct vt_area *area = companion->slot->area;
    uint32_t asked = LOAD(area->asked), reason = area->reason, place = 0;
    GError *error = NULL;

    if (asked == companion->seen)
        return false;
    companion->seen = asked;
    if (reason == VT_REASON_LINK || reason == VT_REASON_LOOKUP) {
        VT_LOCKED(&space->lock);

        place = vt_translate(space->unit, space->regions, companion->tid, area->target,
                             reason == VT_REASON_LOOKUP, &error);
    }
    if (!place || error) {
        companion->hand_over(companion->data, companion->tid, error);
        return false;
    }
    area->answer = place;
    STORE(area->answered, asked);
    report_progress(area);
    return true;
}

/* Returns false if the bell did not ring in time. */
static bool wait_for_bell(struct vt_area *area, uint32_t bell, uint64_t spin_until_ns)
{
    struct timespec nap = {0, NAP_NS};

    while (LOAD(area->bell) == bell && vt_now_ns() < spin_until_ns)
        __builtin_ia32_pause();
    if (LOAD(area->bell) != bell)
        return true;
    STORE(area->vtrace_sleeps, 1);

    bool timed_out =
        syscall(SYS_futex, &area->bell, FUTEX_WAIT, bell, &nap) < 0 && errno == ETIMEDOUT;

    STORE(area->vtrace_sleeps, 0);
    return !timed_out;
}

static void catch_up(struct vt_companion *companion)
{
    VT_LOCKED(&companion->lock);
    struct vt_encoder *encoder = &companion->encoder;

    vt_companion_drain(companion);
    if (encoder->piece && vt_now_ns() > encoder->walk.start_ns + PIECE_MAX_AGE_NS)
        vt_encoder_flush(encoder);
}

static void serve(struct vt_companion *companion)
{
    struct vt_area *area = companion->slot->area;
    uint64_t spin_until_ns = 0;

    for (;;) {
        uint32_t bell = LOAD(area->bell);

        g_mutex_lock(&companion->lock);

        bool running = companion->running;
        bool answered = running && answer(companion);
        bool drained = running && !answered && drain_segment(companion, false);

        g_mutex_unlock(&companion->lock);
        if (!running)
            return;
        if (answered)
            spin_until_ns = vt_now_ns() + SPIN_NS;
        else if (!drained && !wait_for_bell(area, bell, spin_until_ns))
            catch_up(companion);
    }
}

/* The list lives here, where the target cannot reach it; only the futex word is in the area. */
static void *run(void *data)
{
    struct vt_companion *companion = data;
    uint32_t *owner = &companion->slot->area->owner;
    struct robust_list entry;
    struct robust_list_head head = {{&entry}, (long)((uintptr_t)owner - (uintptr_t)&entry)};

    entry.next = &head.list;
    STORE(*owner, gettid());
    syscall(SYS_set_robust_list, &head, sizeof(head));
    g_mutex_lock(&companion->lock);
    companion->running = true;
    g_cond_signal(&companion->started);
    g_mutex_unlock(&companion->lock);
    serve(companion);
    syscall(SYS_set_robust_list, NULL, sizeof(head));
    return NULL;
}

static void prepare_area(struct vt_companion *companion)
{
    const struct vt_slot *slot = companion->slot;
    struct vt_area *area = slot->area;

    area->returns_base = (slot->address + offsetof(struct vt_area, returns)) / 8;
    area->ring_size = slot->ring_size;
    area->random = g_random_int();
    area->pid = 0;
    start_afresh(companion);
}

struct vt_companion *vt_companion_new(pid_t tid, struct vt_space *space, struct vt_slot *slot,
                                      struct vt_output *output, uint32_t stream,
                                      vt_hand_over_fn *hand_over, void *data, GError **error)
{
    struct vt_companion *companion = g_new(struct vt_companion, 1);

    *companion = (struct vt_companion){tid, space, slot, hand_over, data};
    vt_encoder_init(&companion->encoder, space->cache, output, stream, slot->ring_size);
    prepare_area(companion);
    companion->thread = g_thread_try_new("vtrace-serve", run, companion, error);
    if (!companion->thread) {
        vt_space_give_slot(space, slot);
        g_free(companion);
        return NULL;
    }

    VT_LOCKED(&companion->lock);

    while (!companion->running)
        g_cond_wait(&companion->started, &companion->lock);
    return companion;
}

void vt_companion_free(struct vt_companion *companion)
{
    struct vt_area *area = companion->slot->area;
    struct vt_encoder *encoder = &companion->encoder;

    g_mutex_lock(&companion->lock);
    companion->running = false;
    g_mutex_unlock(&companion->lock);
    STORE(area->bell, area->bell + 1);
    syscall(SYS_futex, &area->bell, FUTEX_WAKE, 1);
    g_thread_join(companion->thread);

    vt_companion_drain(companion);
    vt_encoder_stop(encoder,
                    (struct vt_position){VT_POSITION_ON_PATH, encoder->walk.at.word->address,
                                         encoder->walk.at.word->remaining});
    vt_encoder_flush(encoder);
    vt_walk_clear(&encoder->walk);
    vt_space_give_slot(companion->space, companion->slot);
    g_free(companion);
}
